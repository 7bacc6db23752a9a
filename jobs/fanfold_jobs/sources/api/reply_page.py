"""One reply of a paged API, and whether its totals show that the list goes on."""

from typing import Any

from fanfold.connectors.http.exchange import Reply, Request
from fanfold_jobs.sources.api.further_pages import BY_OFFSET, BY_PAGE, has_blank_pointer, unfollowed
from fanfold_jobs.sources.api.page_fields import sections_in
from fanfold_jobs.sources.api.totals import Totals, totals_in


class ReplyPage:
    """A parsed reply: its rows, and what it says about the whole list."""

    def __init__(
        self, request: Request, reply: Reply, data: Any, items: list[Any], listed: list[Any] | None
    ) -> None:
        """`listed` is the reply's own list, before any filter in `items`, if that is known."""
        self.reply, self.data, self.items = reply, data, items
        self.listed = items if listed is None else listed
        self.sections = sections_in(reply.headers, data, self.listed)
        # On request, PostgREST guesses the total: always for `planned`, and for `estimated` if
        # there is more than a page.
        self._prefer = next((v for n, v in request.headers.items() if n.lower() == "prefer"), "")
        self._countable = listed is not None and "count=planned" not in self._prefer
        self.totals = totals_in(self.sections, len(self.listed)) if self._countable else Totals()

    def shortfall_as_only_page(self, read: int, *, follows_pointer: bool) -> str | None:
        """`follows_pointer` says that the job names a cursor or link, which this reply lacks."""
        rows, pages, number = self.totals
        if has_blank_pointer(self.sections):
            return None
        if pages:
            is_last = pages.number <= max(number.number if number else 1, 1)
            return None if is_last else unfollowed(pages.field, BY_PAGE)
        if rows:
            # With a whole page missing, the job has more likely misspelt the pointer's path.
            is_estimate = follows_pointer and rows.number < read + len(self.listed)
            is_whole = rows.number <= read or is_estimate or rows.number in self._list_lengths()
            return None if is_whole else unfollowed(rows.field, BY_OFFSET)
        is_partial = self._countable and self.reply.status == 206
        return unfollowed("HTTP 206", BY_OFFSET) if is_partial else None

    def shortfall_as_last_page(self, read: int, page_size: int) -> str | None:
        """Paging worked and came to an end, so a larger total is an estimate or has drifted,
        unless the end looks like an API's limit: after a full page, with a whole page missing."""
        stated = self.totals.rows or self.totals.pages
        if not (stated and page_size) or read % page_size or "count=estimated" in self._prefer:
            return None
        at_least = stated.number if self.totals.rows else (stated.number - 1) * page_size
        if at_least < read + page_size:
            return None
        return (
            f"ends after {read:,} rows, but {stated.field} states {stated.number:,}; if the API"
            " gives no more for one query, narrow the query; if the total is only an estimate,"
            " set a next.while that is false on the last page"
        )

    def _list_lengths(self) -> set[int]:
        """A total may count another list than `items` does, or several lists side by side."""
        found = {len(self.data)} if isinstance(self.data, list) else set()
        for section in self.sections:
            lengths = [
                len(it.value) for it in section.fields.values() if isinstance(it.value, list)
            ]
            found.update(lengths, [sum(lengths)])
        return found
