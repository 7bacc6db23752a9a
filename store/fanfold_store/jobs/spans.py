"""Ranges of items, by which a large run is read or cleared a batch at a time."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

SPANS = """unnest(CAST(:fan_out_id AS text[]), CAST(:after AS int[]), CAST(:last AS int[]))
    WITH ORDINALITY AS s(fan_out_id, after, last, n)"""


class Span(Struct, frozen=True):
    """The items of a fan-out with `after < position <= last`."""

    fan_out_id: str
    after: int
    last: int


def in_batches(spans: Iterable[Span], size: int) -> Iterator[list[Span]]:
    """Cut and group the spans into batches of up to `size` positions. An empty span is kept."""
    batch: list[Span] = []
    filled = 0
    for span in spans:
        for after in range(span.after, span.last or 1, size):
            last = min(after + size, span.last)
            if filled + last - after > size:
                yield batch
                batch, filled = [], 0
            batch.append(Span(span.fan_out_id, after, last))
            filled += last - after
    yield batch
