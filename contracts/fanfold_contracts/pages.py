"""What a source hands to `collect`."""

from collections.abc import Sequence

from msgspec import Struct

# The cursor of a source, such as a file, that cannot go on where it stopped. After an interruption
# its rows are discarded, and it is read again.
FROM_THE_TOP = "from the top"


class Row(Struct, frozen=True):
    """One item: its key and its JSON. With a `problem` it is entered as failed, and never runs."""

    key: str | None
    data: bytes
    problem: str | None = None


class Page(Struct, frozen=True):
    """Rows that commit together with the cursor of the next page. The last page has no cursor."""

    rows: Sequence[Row]
    cursor: str | None = None
