"""Packing starts and replies into outbox messages."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec import Struct, json
from msgspec.structs import replace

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


def merged(replies: Iterable[Outgoing]) -> Iterator[tuple[Outgoing, list[str]]]:
    """As few messages as say the same, each with the ids of the outbox rows that it stands for."""
    groups: defaultdict[object, list[tuple[list[Outgoing], list[int]]]] = defaultdict(list)
    for reply in replies:
        positions = json.decode(reply.body, type=ReplyPack).positions
        group = groups[reply.queue, reply.correlation_id]
        if not group or len(group[-1][1]) + len(positions) > MAX_PACK:
            group.append(([], []))
        group[-1][0].append(reply)
        group[-1][1].extend(positions)
    for parts, positions in chain(*groups.values()):
        body = json.encode(ReplyPack(VERSION, positions))
        yield replace(parts[0], body=body), [part.id for part in parts]


def _split(positions: Sequence[int], size: int) -> Iterator[list[int]]:
    return (list(positions[at : at + size]) for at in range(0, len(positions), size))
