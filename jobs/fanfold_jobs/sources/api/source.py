"""Orders or customers from a paged JSON API."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterable
from typing import Annotated, Any, NamedTuple, Self

from msgspec.structs import replace

from fanfold.base import lenient_json
from fanfold.base.text import kind_of
from fanfold.connectors.http.exchange import Reply, Request, described
from fanfold.connectors.http.fetching import ServerFault, whole_reply
from fanfold.connectors.json_path import JsonPath
from fanfold.connectors.redaction import redactor_of
from fanfold.connectors.rows import in_batches, row_of
from fanfold.outcomes import Failed
from fanfold_contracts.engine.limits import ERROR_CHARACTERS, KIB, PAGE_BYTES
from fanfold_contracts.engine.pages import Page, Row
from fanfold_jobs.calls.endpoint import Endpoint
from fanfold_jobs.calls.errors import prefixed_errors
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.request_keys import ReadRequestKeys
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.table import Placement, doc
from fanfold_jobs.sources.api.cursor import Cursor, PagingHistory
from fanfold_jobs.sources.api.items import unfiltered
from fanfold_jobs.sources.api.paging import NextRequest, NextTable, Paging, Position, ReadSoFar
from fanfold_jobs.sources.api.reply_page import ReplyPage
from fanfold_jobs.sources.source import Source, SourceTable
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope

MAX_EMPTY_PAGES = 1000
_PARSED_ON_THE_LOOP = 256 * KIB
_PAST_THE_END = (400, 404, 416, 422)


class _ParsedPage(NamedTuple):
    items: list[Any]
    listed: int
    """How many rows the reply held, before any filter in `items`."""
    onward: NextRequest


class ApiSourceTable(SourceTable, frozen=True, kw_only=True, tag="api"):
    request: Annotated[ReadRequestKeys, Placement.INLINE]
    items: Annotated[str, doc("JMESPath of the list in a reply.")] | None = None
    next: Annotated[NextTable, doc("How to get to the next page.")] = NextTable()

    def completed(self, given: Given) -> Self:
        has_fields = isinstance(self.request.json, dict) or self.request.form is not None
        if self.next.in_ == "body" and not has_fields:
            raise given["next"]["in"].wrong("needs a json or form table to put the value in.")
        return self

    def compile(self, scope: Scope, pools: Pools) -> Source:
        return ApiSource(self, scope, pools)


class ApiSource(Source):
    """Reads a list page by page, with a cursor from which an interrupted read goes on."""

    def __init__(self, table: ApiSourceTable, scope: Scope, pools: Pools) -> None:
        super().__init__(table, scope, pools)
        self._endpoint = Endpoint(table.request, self.timeout, scope, pools)
        self.secrets = self._endpoint.secrets
        self._items = JsonPath(table.items, scope.at("items").key) if table.items else None
        self._row_key = JsonPath(table.key, scope.at("key").key)
        self._paging = Paging(table.next, scope.at("next"))

    async def pages(self, variables: Variables, cursor: str | None) -> AsyncIterator[Page]:
        """One try a request, from the cursor on. Raises TryAgain or Failed."""
        start = Cursor.decode(cursor) if cursor else Cursor()
        request = await self._request(variables, Position())
        if cursor:
            here: Position | None = start.position(redactor_of(request.secrets))
        else:
            here = self._paging.first(self._stated_start(variables, request))
        visited: set[str] = set()
        contents: set[str] = set()
        before, trail = start.before, start.trail
        visited.add(trail.landmark)
        while here is not None:
            visited.add(_fingerprint(here))
            request = await self._request(variables, here)
            items, listed, (following, total_met, shortfall) = await self._read_unless_past_end(
                request, here, before, trail
            )
            # The redactor is made after the read, which may have replaced the access token.
            redactor = redactor_of(request.secrets)
            if here.assumed and await self._has_page_zero(variables, items):
                here, visited = Position(value=0), set()
                continue
            if shortfall:
                raise Failed(redactor.redact(shortfall)[:ERROR_CHARACTERS])
            if following and _fingerprint(following) in visited:
                raise Failed(f"{self.key}.next repeats, leading back to a page already read")
            next_trail = trail.past(_fingerprint(here), kept=len(items), listed=listed)
            if next_trail.empty_in_a_row > MAX_EMPTY_PAGES:
                raise Failed(f"{self.key}.next leads on after {MAX_EMPTY_PAGES:,} empty pages")
            self._check_count(before + len(items), complete=following is None)

            taken, digest = await self._resume(items, start)
            for rows in in_batches(row_of(item, self._row_key) for item in items[taken:]):
                taken, digest = taken + len(rows), _chained(digest, rows)
                if taken < len(items):
                    within = Cursor.at(here, redactor, trail, before, taken, digest)
                    yield Page(rows, within.encode())
                    await asyncio.sleep(0)
                    continue
                if items and digest in contents:
                    raise Failed(f"{self.key}.next brings the same page again")
                contents.add(digest)
                before += taken
                if total_met:
                    next_trail = replace(next_trail, last_by_total=digest)
                onward = Cursor.at(following, redactor, next_trail, before) if following else None
                yield Page(rows, onward.encode() if onward else None)
            here, start, trail = following, Cursor(), next_trail

    async def _has_page_zero(self, variables: Variables, page_one: list[Any]) -> bool:
        """An API that counts from 1 answers page 0 with an error, with nothing, or with page 1."""
        zero = Position(value=0)
        try:
            items, *_ = await self._read(await self._request(variables, zero), zero, ReadSoFar())
        except (Failed, ServerFault):
            return False
        keys = {row_of(item, self._row_key).key for item in page_one}
        return bool(items) and all(row_of(item, self._row_key).key not in keys for item in items)

    async def _request(self, variables: Variables, here: Position) -> Request:
        in_body = self._paging.in_body and here.value is not None
        added = {self._paging.param: here.value} if in_body else None
        request = self._endpoint.request_with_body(variables, added)
        # Get the token now, so that it stays out of the stored cursor if a link repeats it.
        with prefixed_errors(self.key):
            await self._endpoint.authorize(request)
        return request

    def _stated_start(self, variables: Variables, request: Request) -> object:
        if self._paging.in_body and self._endpoint.body:
            return self._endpoint.body.field(variables, self._paging.param)
        return request.url.query.get(self._paging.param)

    async def _read_unless_past_end(
        self, request: Request, here: Position, before: int, trail: PagingHistory
    ) -> _ParsedPage:
        """Asked for a page past its stated total, an API may refuse, or repeat the last page."""
        progress = ReadSoFar(trail.replies, before + trail.left_out, trail.page_size)
        read = await self._read(request, here, progress, total_met=bool(trail.last_by_total))
        is_repeat = trail.last_by_total and await self._digest(read.items) == trail.last_by_total
        return _ParsedPage([], 0, NextRequest()) if is_repeat else read

    async def _read(
        self, request: Request, here: Position, progress: ReadSoFar, *, total_met: bool = False
    ) -> _ParsedPage:
        url = self._paging.url_of(here, request.url)
        status = None

        async def exchange(sent: Request, limit: int, host: str | None) -> Reply:
            nonlocal status
            answer = await self._endpoint.exchange(sent, limit, host)
            status = answer.status
            return answer

        try:
            async with self.slot:
                with prefixed_errors(self.key):
                    reply = await whole_reply(exchange, request, PAGE_BYTES, url)
        except Failed:
            if total_met and status in _PAST_THE_END:
                return _ParsedPage([], 0, NextRequest())
            raise
        try:
            if len(reply.body) <= _PARSED_ON_THE_LOOP:
                return self._parse(reply, request, here, progress)
            return await asyncio.to_thread(self._parse, reply, request, here, progress)
        except Failed as failure:
            reason = redactor_of(request.secrets).redact(str(failure))
            raise Failed(reason[:ERROR_CHARACTERS]) from None

    def _parse(
        self, reply: Reply, request: Request, here: Position, progress: ReadSoFar
    ) -> _ParsedPage:
        try:
            data = lenient_json.loads(reply.body)
        except ValueError:
            raise Failed(f"{self.key}: {described(reply, request, ' is not JSON')}") from None
        items = self._items.search(data) if self._items else data
        if not isinstance(items, list):
            fields = ", ".join(list(data)[:12]) if isinstance(data, dict) else ""
            found = "nothing" if items is None else f"{kind_of(items)}, not a list"
            path = self._items.source if self._items else "the whole reply, as it is not set"
            hint = f"; the reply has {redactor_of(request.secrets).excerpt(fields)}"
            raise Failed(f"{self.key}.items ({path}) matches {found}{hint if fields else ''}")
        listed = unfiltered(self._items, data, items) if self._items else items
        page = ReplyPage(request, reply, data, items, listed)
        return _ParsedPage(items, len(page.listed), self._paging.after(here, page, progress))

    async def _resume(self, items: list[Any], start: Cursor) -> tuple[int, str]:
        """Skip the rows already handed over, unless they have moved: that would lose others."""
        digest = await self._digest(items[: start.taken])
        return (start.taken, digest) if digest == start.digest else (0, "")

    async def _digest(self, items: list[Any]) -> str:
        digest = ""
        for rows in in_batches(row_of(item, self._row_key) for item in items):
            digest = _chained(digest, rows)
            await asyncio.sleep(0)
        return digest


def _fingerprint(position: Position) -> str:
    return hashlib.blake2b(f"{position.link} {position.value}".encode(), digest_size=16).hexdigest()


def _chained(digest: str, rows: Iterable[Row]) -> str:
    for row in rows:
        identity = row.data if row.key is None else row.key.encode()
        digest = hashlib.blake2b(digest.encode() + identity, digest_size=16).hexdigest()
    return digest
