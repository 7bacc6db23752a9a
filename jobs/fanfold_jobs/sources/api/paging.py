"""From one page of a source to the next."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import quote, unquote_plus

from msgspec import field
from yarl import URL

from fanfold.base.text import kind_of
from fanfold.connectors.http.fetching import resolved
from fanfold.connectors.json_path import JsonPath
from fanfold.outcomes import Failed
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.reader import read
from fanfold_jobs.keys.table import Reader, Table, doc
from fanfold_jobs.sources.api.further_pages import (
    advice_for,
    next_link,
    says_no_more,
    sign_of_more,
    unfollowed,
)
from fanfold_jobs.sources.api.reply_page import ReplyPage
from fanfold_jobs.templates.scope import Scope

_STYLES = ("cursor", "url", "page", "offset")


class NextTable(Table, frozen=True, kw_only=True):
    cursor: Annotated[str, doc("JMESPath of the next page's cursor.")] | None = None
    param: Annotated[str, doc("The parameter that takes the cursor.")] | None = None
    url: Annotated[str, doc("JMESPath of the next page's link.")] | None = None
    page: Annotated[str, doc("The parameter that takes the page's number.")] | None = None
    offset: Annotated[str, doc("The parameter that takes the number of rows read.")] | None = None
    while_: Annotated[str | None, doc("JMESPath that holds while there are more pages.")] = field(
        name="while", default=None
    )
    in_: Annotated[
        Literal["query", "body"],
        Reader(lambda given: read(str, given)),  # `completed` has better words for a wrong one
        doc("Where the parameter goes."),
    ] = field(name="in", default="query")

    @property
    def style(self) -> str:
        """With none of the keys, the `Link` header is followed."""
        return next((style for style in _STYLES if getattr(self, style)), "link")

    def completed(self, given: Given) -> Self:
        if sum(style in given for style in _STYLES) > 1:
            raise given.wrong("takes only one of cursor, url, page and offset.")
        if self.param and not self.cursor:
            raise given["param"].wrong("goes only with cursor.")
        if self.in_ not in ("query", "body") or ("in" in given and self.style in ("link", "url")):
            raise given["in"].wrong('must be "query" or "body", beside cursor, page or offset.')
        if self.cursor and not self.param:
            raise given["param"].wrong("is missing.")
        return self


@dataclass(frozen=True)
class Position:
    """A request: a link that the server gave, or else the job's URL with a value for its param."""

    link: str | None = None
    value: str | int | None = None
    assumed: bool = False
    """This is page 1, and the job does not say whether there is a page 0."""


class ReadSoFar(NamedTuple):
    """What the replies before this one held."""

    replies: int = 0
    rows: int = 0
    page_size: int = 0
    """Zero if it is not known."""


class NextRequest(NamedTuple):
    following: Position | None = None
    total_met: bool = False
    """A stated total makes this the last page. As that may be an estimate, `following` is still
    asked for, but the API may refuse it."""
    shortfall: str | None = None
    """Why the source must fail, if the list ends here and a stated total says that it doesn't."""


class Paging:
    """Finds the request for the following page, and notices a list that ends too early."""

    def __init__(self, table: NextTable, scope: Scope) -> None:
        self._style, self._key = table.style, scope.key
        self.param = table.param or table.page or table.offset or ""
        self.in_body = table.in_ == "body"
        path = table.cursor or table.url
        self._path = JsonPath(path, scope.at(table.style).key) if path else None
        self._while = JsonPath(table.while_, scope.at("while").key) if table.while_ else None

    def first(self, stated: object) -> Position:
        """`stated` is the param's value in the job's own request, if it has one."""
        if self._style not in ("page", "offset"):
            return Position()
        if stated is None:
            return Position(value=1, assumed=True) if self._style == "page" else Position(value=0)
        if not re.fullmatch(r"[0-9]{1,15}", str(stated)):
            raise Failed(f"{self._key}: {self.param} does not start at a whole number")
        return Position(value=int(str(stated)))

    def url_of(self, position: Position, url: URL) -> URL:
        if position.link is not None:
            return URL(position.link, encoded=True)
        if position.value is None or self.in_body:
            return url
        pairs = url.raw_query_string.split("&")
        pairs = [p for p in pairs if p and unquote_plus(p.partition("=")[0]) != self.param]
        pairs.append(f"{quote(self.param, safe='$[]')}={quote(str(position.value), safe='')}")
        return URL(
            f"{str(url).partition('#')[0].partition('?')[0]}?{'&'.join(pairs)}", encoded=True
        )

    def after(self, here: Position, page: ReplyPage, before: ReadSoFar) -> NextRequest:
        wanted = self._while.search(page.data) if self._while else None
        if wanted is False:
            return NextRequest()
        sign = sign_of_more(page.sections, empty=not page.listed)
        total_met = not (wanted or sign) and self._meets_total(here, page, before)
        if wanted or not self._while:
            # A page may hold rows of which `items` keeps none.
            unread = page.listed and (page.totals.rows or page.totals.pages) and not total_met
            more = bool(sign or unread)
            if following := self._following(here, page, insist=bool(wanted), more=more):
                return NextRequest(following, total_met)
        if wanted:
            raise Failed(f"{self._key}: while holds, but the reply leads to no further page")
        if sign:
            raise Failed(f"{self._key} {unfollowed(sign, advice_for(sign))}")
        shortfall = self._shortfall(here, page, before)
        return NextRequest(shortfall=shortfall and f"{self._key} {shortfall}")

    def _rows_passed(self, here: Position, page: ReplyPage, before: ReadSoFar) -> int:
        """Up to this page's end. An offset may count from 1, or the job may begin further on."""
        offset = here.value if self._style == "offset" and isinstance(here.value, int) else 0
        return (offset if offset > before.rows + 1 else before.rows) + len(page.listed)

    def _meets_total(self, here: Position, page: ReplyPage, before: ReadSoFar) -> bool:
        if not page.listed or self._style not in ("page", "offset"):
            return False
        rows, pages, _ = page.totals
        if rows and rows.is_lower_bound:
            return False
        if pages and self._style == "page" and pages.number == here.value:
            return True
        return rows is not None and rows.number == self._rows_passed(here, page, before)

    def _shortfall(self, here: Position, page: ReplyPage, before: ReadSoFar) -> str | None:
        # A job that begins at a later page has not seen the rows before it.
        begins_later = self._style == "page" and int(here.value or 0) - before.replies > 1
        if begins_later or says_no_more(page.sections):
            return None
        read = self._rows_passed(here, page, before)
        if before.replies:
            return page.shortfall_as_last_page(read, before.page_size)
        return page.shortfall_as_only_page(read, follows_pointer=self._path is not None)

    def _following(
        self, here: Position, page: ReplyPage, *, insist: bool, more: bool
    ) -> Position | None:
        reply, data = page.reply, page.data
        link = next_link(reply.headers)
        if not (insist or link) and says_no_more(page.sections):
            return None
        if isinstance(here.value, int) and self._style in ("page", "offset"):
            step = 1 if self._style == "page" else len(page.listed)
            go_on = page.items or (step and (insist or more))
            return Position(value=here.value + step) if go_on else None
        if self._path and (found := self._found(self._path, data)) is not None:
            if self._style == "cursor":
                return Position(value=found)
            link = str(found)
        try:
            return Position(link=str(resolved(reply.url, link))) if link else None
        except Failed as failure:
            raise Failed(f"{self._key}: {failure}") from None

    def _found(self, path: JsonPath, data: Any) -> str | int | None:
        found = path.search(data)
        if found is None or found is False or found == "":
            return None
        if found is True or not isinstance(found, str | int | float):
            raise Failed(f"{path.key} ({path.source}) is {kind_of(found)}, not text or a number")
        if re.search(r"[\ud800-\udfff]", str(found)):
            raise Failed(f"{path.key} ({path.source}) is not valid Unicode")
        return found if isinstance(found, int) else str(found)
