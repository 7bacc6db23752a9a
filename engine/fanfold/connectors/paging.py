"""From one page of a source to the next."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote_plus

from yarl import URL

from fanfold.connectors.fetching import resolved
from fanfold.connectors.further_pages import says_no_more, sign_of_more
from fanfold.connectors.http import Reply
from fanfold.connectors.json_path import JsonPath
from fanfold.outcomes import Failed
from fanfold.templates.scope import Scope
from fanfold.templates.values import kind_of
from fanfold_contracts.job import Next

_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^,<"])*)')
_RELATION = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;]+))', re.I)


@dataclass(frozen=True)
class Position:
    """A request: a link that the server gave, or else the job's URL with a value for its param."""

    link: str | None = None
    value: str | int | None = None
    assumed: bool = False
    """It is page 1, and the job does not say whether there is a page 0."""


class Paging:
    def __init__(self, paging: Next, scope: Scope) -> None:
        self._style, self._key = paging.style, scope.key
        self.param, self.in_body = paging.param or "", paging.in_body
        self._path = JsonPath(paging.path, scope.at(paging.style)) if paging.path else None
        self._while = JsonPath(paging.only_while, scope.at("while")) if paging.only_while else None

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

    def after(self, here: Position, reply: Reply, data: Any, items: list[Any]) -> Position | None:
        wanted = self._while.search(data) if self._while else None
        if wanted is False:
            return None
        following = None
        if wanted or not self._while:
            following = self._following(here, reply, data, items, insist=bool(wanted))
        if following is None and wanted:
            raise Failed(f"{self._key}: while holds, but the reply leads to no further page")
        if following is None and (sign := sign_of_more(data, items)):
            raise Failed(f"{self._key} does not lead to the further page that {sign} announces")
        return following

    def _following(
        self, here: Position, reply: Reply, data: Any, items: list[Any], *, insist: bool
    ) -> Position | None:
        link = _next_link(reply)
        if not (insist or link) and says_no_more(data, items):
            return None
        if isinstance(here.value, int) and self._style in ("page", "offset"):
            step = 1 if self._style == "page" else len(items)
            go_on = items or (step and (insist or sign_of_more(data, items)))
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


def _next_link(reply: Reply) -> str | None:
    for target, options in _LINK.findall(", ".join(reply.headers.getall("Link", []))):
        relation = _RELATION.search(options)
        if relation and "next" in (relation[1] or relation[2] or "").lower().split():
            return str(target)
    return None
