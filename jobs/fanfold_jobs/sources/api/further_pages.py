"""Recognising a reply that says whether there is more, whatever the job file makes of it."""

import json
import re
from typing import Any

from multidict import CIMultiDictProxy

from fanfold_jobs.sources.api.page_fields import ReplyField, ReplySection

PAGE_NUMBERS = ("page", "currentpage", "pagenumber")
PAGE_COUNTS = ("totalpages", "lastpage", "pagecount", "pages")
BY_PAGE = 'write next = { page = "NAME" }, with the name of the API\'s parameter'
BY_OFFSET = BY_PAGE.replace("{ page", '{ offset = "NAME" } or { page')

_MORE = re.compile(
    r"(has)?more(results|items|records|pages|data)?(available|incollection)?|hasnext(page)?"
    r"|istruncated|exceededtransferlimit"
)
_LAST = re.compile(r"islast(page)?")
_POINTER = re.compile(
    r"(odata)?next(page)?(cursor|token|link|url|uri|marker|offset)|nextpage|nextrecordsurl"
    r"|(next)?continuationtoken"
)
_HEADER_POINTER = re.compile(r"continuation(next\w+)?|sforcelocator|nextrange")
# DynamoDB, Cosmos DB and Azure's tables give an empty page when no row of a stretch matched.
_POINTS_PAST_EMPTY_PAGES = re.compile(r"lastevaluatedkey|continuation(next\w+)?")
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^,<"])*)')
_RELATION = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;]+))', re.I)


def next_link(headers: CIMultiDictProxy[str]) -> str | None:
    for target, options in _LINK.findall(", ".join(headers.getall("Link", []))):
        relation = _RELATION.search(options)
        if relation and "next" in (relation[1] or relation[2] or "").lower().split():
            return str(target)
    return None


def says_no_more(sections: list[ReplySection]) -> bool:
    return any(
        (value is False and _MORE.fullmatch(name)) or (value is True and _LAST.fullmatch(name))
        for section in sections
        if section.about_items
        for name, value, *_ in section.fields.values()
    )


def has_blank_pointer(sections: list[ReplySection]) -> bool:
    """As in `"next": null`, where the API would have named a further page."""
    return any(
        _is_pointer(field, section) and not _points(field.value)
        for section in sections
        if section.about_items
        for field in section.fields.values()
    )


def sign_of_more(sections: list[ReplySection], *, empty: bool) -> ReplyField | None:
    """The field which shows that a further page exists. Best is one that also leads there."""
    if says_no_more(sections):
        return None
    signs = [
        field
        for section in sections
        for field in section.fields.values()
        if _shows_more(field, section, empty)
    ]
    return max(signs, key=lambda it: (not it.in_header, _is_address(it.value)), default=None)


def unfollowed(sign: ReplyField | str, advice: str) -> str:
    """A reason, to follow the name of the job's `next`."""
    return (
        f"does not lead to the further page that {sign} announces; {advice};"
        ' or to stop early on purpose, set a next.while that gives false, such as "`false`"'
    )


def advice_for(sign: ReplyField) -> str:
    """What a job file needs in order to reach the page that the sign announces."""
    if sign.name in PAGE_COUNTS or (sign.name == "nextpage" and str(sign.value).isdecimal()):
        return BY_PAGE
    if _MORE.fullmatch(sign.name) or _LAST.fullmatch(sign.name):
        return "set next to the API's cursor, url, page or offset"
    if sign.in_header and sign.name == "nextoffset":
        return BY_OFFSET
    if sign.in_header:
        return "next cannot follow this header, so read the list with a python source"
    inner = sign.value.items() if isinstance(sign.value, dict) else ()
    for path, value in [(sign.path, sign.value), *(((*sign.path, n), it) for n, it in inner)]:
        if isinstance(value, str) and re.match(r"https?://|/\w|\?", value):
            return f"write next = {{ url = {_as_toml(path)} }}"
    if isinstance(sign.value, dict):
        return (
            "next cannot send an object back, so unless one field of it will do as next.cursor,"
            " read the list with a python source"
        )
    return (
        f'write next = {{ cursor = {_as_toml(sign.path)}, param = "NAME" }},'
        " with the name of the API's parameter"
    )


def _shows_more(field: ReplyField, section: ReplySection, empty: bool) -> bool:
    name, value, *_ = field
    if _MORE.fullmatch(name):
        return value in (True, "true", "True")
    if _LAST.fullmatch(name):
        return value is False
    if _is_pointer(field, section):
        # Feeds hand out a cursor with their empty last page too.
        return _points(value) and (not empty or bool(_POINTS_PAST_EMPTY_PAGES.fullmatch(name)))
    if name in PAGE_COUNTS and isinstance(value, int) and section.about_items and not empty:
        page = next((section.fields[it].value for it in PAGE_NUMBERS if it in section.fields), None)
        return isinstance(page, int) and value > (page or 1)
    return False


def _is_pointer(field: ReplyField, section: ReplySection) -> bool:
    name = field.name
    if _POINTER.fullmatch(name) or (field.in_header and _HEADER_POINTER.fullmatch(name)):
        return True
    # Airtable calls its cursor `offset`, which elsewhere is a number or a time zone's.
    is_airtable_cursor = name == "offset" and str(field.value).startswith("itr")
    return section.about_items and (
        name in ("next", "continue", "lastevaluatedkey") or is_airtable_cursor
    )


def _points(value: Any) -> bool:
    if isinstance(value, dict):
        return any(value.values())
    if isinstance(value, str):
        return not re.fullmatch(r"|0|-1|null|None|false|\d{4}-\d\d-\d\d", value)
    return isinstance(value, int) and value > 0


def _is_address(value: Any) -> bool:
    return isinstance(value, str | dict)


def _as_toml(path: tuple[str, ...]) -> str:
    """A JMESPath, as a TOML string."""
    names = (it if re.fullmatch(r"[A-Za-z_]\w*", it, re.A) else json.dumps(it) for it in path)
    source = ".".join(names)
    return f"'{source}'" if '"' in source else f'"{source}"'
