"""A source that is a file."""

from datetime import timedelta
from typing import Literal

from msgspec import Struct

from fanfold_contracts.engine.limits import MIB, RECORD_BYTES

Format = Literal["csv", "tsv", "jsonl"]

ROW_CHARACTERS = RECORD_BYTES
# A spreadsheet has 16,384 columns and 1,048,576 rows, and may save them all though they are empty.
COLUMNS = 16_384
EMPTY_ROWS = 1_100_000
TITLE_ROWS = FOOTER_ROWS = 1000
TEXT_BYTES = 16 * 1024 * MIB
GZIP_RATIO = 500


class Csv(Struct, frozen=True, kw_only=True):
    """What a job says of its file's layout. What is None is taken from the file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    header: int | None = None
    """The header's row, or 0 if there is none."""
    columns: tuple[str, ...] | None = None
    footer: int | None = None
    ragged: bool = False
    quotes: bool | None = None


class FileOptions(Struct, frozen=True, kw_only=True):
    path: str | None = None
    """A template, relative to `folder`. Without it the file is at the source's URL."""
    folder: str = ""
    format: Format | None = None
    csv: Csv = Csv()
    may_be_empty: bool = False
    max_age: timedelta | None = None
    host_key: str | None = None
    private_key: str | None = None
