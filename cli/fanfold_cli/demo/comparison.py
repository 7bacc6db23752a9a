"""The ledger, held against what the delivery system accepted."""

from collections.abc import Sequence

from msgspec import Struct


class Accepted(Struct, frozen=True, array_like=True):
    """A message, with the id that the delivery system gave it."""

    order: str | None
    customer: str | None
    id: str | None


class Comparison(Struct, frozen=True, kw_only=True):
    received: int
    missed: int
    """Customers who got nothing."""
    repeated: int
    """Messages beyond a customer's first."""
    disputed: int
    """Messages that only one of the ledger and the delivery system knows."""

    @property
    def matches(self) -> bool:
        return not (self.missed or self.repeated or self.disputed)

    def describe(self, who: str) -> str:
        if self.matches:
            return (
                f"The delivery system received {self.received:,}: {who} exactly once,"
                " as the ledger says."
            )
        return (
            f"MISMATCH: the delivery system received {self.received:,}, with {self.missed:,}"
            f" missed, {self.repeated:,} repeated and {self.disputed:,} at odds with the ledger."
        )


def compare(customers: int, sent: Sequence[Accepted], received: Sequence[Accepted]) -> Comparison:
    reached = len({message.customer for message in received})
    return Comparison(
        received=len(received),
        missed=customers - reached,
        repeated=len(received) - reached,
        disputed=len(set(sent) ^ set(received)) + len(sent) - len(set(sent)),
    )
