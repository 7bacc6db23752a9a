"""Refusing a file from an HTTP server that is only one page of a list."""

from functools import partial
from pathlib import Path

from multidict import CIMultiDictProxy

from fanfold.outcomes import Failed
from fanfold_contracts.engine.limits import MIB
from fanfold_jobs.sources.api.further_pages import next_link, sign_of_more
from fanfold_jobs.sources.api.page_fields import sections_in
from fanfold_jobs.sources.api.totals import StatedTotal, totals_in

_GZIP_START = b"\x1f\x8b"


class WholeListCheck:
    """Checks one download: its headers when they arrive, and then its length against them."""

    _rows: StatedTotal | None = None

    def check_headers(self, headers: CIMultiDictProxy[str]) -> None:
        if next_link(headers):
            raise _only_a_page("the header Link")
        sections = sections_in(headers, None, [])
        if sign := sign_of_more(sections, empty=False):
            raise _only_a_page(sign)
        self._rows, pages, _ = totals_in(sections, 0)
        if pages and pages.number > 1:
            raise _only_a_page(pages.field)

    def check_length(self, path: Path) -> None:
        """In every format a row takes at least a line. A .gz file's lines are not counted."""
        if self._rows is None:
            return
        line_feeds = returns = 0
        with path.open("rb") as file:
            if file.peek().startswith(_GZIP_START):
                return
            for chunk in iter(partial(file.read, MIB), b""):
                line_feeds += chunk.count(b"\n")
                returns += chunk.count(b"\r")
        if max(line_feeds, returns) + 1 < self._rows.number:
            raise _only_a_page(self._rows.field)


def _only_a_page(sign: object) -> Failed:
    return Failed(
        f"{sign} shows that the file is only a part of the list, and a file cannot be paged;"
        " ask for all rows at once or for JSON, or read the list with a python source"
    )
