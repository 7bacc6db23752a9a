"""How one service names another's workflow without importing it."""

import datetime
from dataclasses import dataclass
from typing import Generic, TypeVar

from msgspec import Raw, Struct

from fanfold_contracts.ledger import Started, Summary
from fanfold_contracts.messages import LARGEST_PACK

Result_co = TypeVar("Result_co", covariant=True)


@dataclass(frozen=True)
class Signature(Generic[Result_co]):
    """A workflow's address, the type of its result, and how many starts share a message."""

    service: str
    name: str
    result: type[Result_co]
    pack: int = 25

    def __post_init__(self) -> None:
        if not 1 <= self.pack <= LARGEST_PACK:
            raise ValueError(f"A pack holds 1 to {LARGEST_PACK} starts, not {self.pack}.")


class Run(Struct, frozen=True):
    """What every workflow of a run knows about it."""

    id: str
    job: str
    version: int
    date: datetime.date
    params: Raw


class Order(Struct, frozen=True):
    """What every record of an order shares."""

    run: Run
    data: Raw


MANAGE_RUN = Signature("management", "manage_run", Summary, pack=5)
PROCESS_ORDER = Signature("processing", "process_order", type(None), pack=5)
NOTIFY = Signature("management", "notify", type(None), pack=5)
SEND_DOCUMENT = Signature("send", "send_document", object, pack=25)
EXISTING_RUN = Signature("management", "existing_run", Started, pack=5)
OF_JOBS = (MANAGE_RUN, EXISTING_RUN, PROCESS_ORDER, NOTIFY, SEND_DOCUMENT)

# The names under which a run collects its orders, and an order its customers. The ledger is
# read by them.
ORDERS = "orders"
CUSTOMERS = "customers"
