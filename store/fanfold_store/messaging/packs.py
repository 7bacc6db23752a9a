"""Packing starts and replies into outbox messages."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, json

from fanfold_contracts.engine.messages import (
    MAX_PACK,
    REPLY,
    START,
    VERSION,
    Outgoing,
    ReplyPack,
    StartPack,
    reply_queue,
)
from fanfold_store.messaging.outbox import new_id


class PackRoute(Struct, frozen=True):
    """Who calls whom in a fan-out."""

    fan_out_id: str
    service: str
    child_service: str
    child_workflow: str
    pack: int


def starts(
    namespace: str, route: PackRoute, positions: list[int], now: float
) -> Iterator[Outgoing]:
    for pack in _split(positions, route.pack):
        yield Outgoing(
            id=new_id(),
            service=route.child_service,
            type=START,
            reply_to=reply_queue(namespace, route.service),
            correlation_id=route.fan_out_id,
            body=json.encode(StartPack(VERSION, route.child_workflow, pack, now)),
        )


def replies(reply_to: str, fan_out_id: str, positions: list[int]) -> Iterator[Outgoing]:
    for pack in _split(positions, MAX_PACK):
        yield Outgoing(
            id=new_id(),
            queue=reply_to,
            type=REPLY,
            correlation_id=fan_out_id,
            body=json.encode(ReplyPack(VERSION, pack)),
        )


def _split(positions: Sequence[int], size: int) -> Iterator[list[int]]:
    return (list(positions[at : at + size]) for at in range(0, len(positions), size))
