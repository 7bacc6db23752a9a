"""Recognising a reply that says whether there is more, whatever the job file makes of it."""

import re
from collections.abc import Iterator
from typing import Any

_MORE = re.compile(r"(has)?more(results|items|records|pages|data)?(available)?|hasnext(page)?")
_LAST = re.compile(r"islast(page)?")
_POINTER = re.compile(
    r"(odata)?next(page)?(cursor|token|link|url|uri|marker|offset)|nextpage|nextrecordsurl"
    r"|(next)?continuationtoken"
)
_PAGE = ("page", "currentpage", "pagenumber")
_PAGES = ("totalpages", "lastpage", "pagecount", "pages")
_ABOUT_PAGING = re.compile(
    r"^[_@]?(.*meta(data)?|pag(es?|ing|ination)(_?info)?|links|cursors?|info)$", re.I
)


def says_no_more(reply: Any, items: list[Any]) -> bool:
    return any(
        (value is False and _MORE.fullmatch(name)) or (value is True and _LAST.fullmatch(name))
        for _, fields, about_items in _places(reply, items)
        if about_items
        for name, (_, value) in fields.items()
    )


def sign_of_more(reply: Any, items: list[Any]) -> str | None:
    """The field which shows that a further page exists."""
    if says_no_more(reply, items):
        return None
    for prefix, fields, about_items in _places(reply, items):
        for name, (spelled, value) in fields.items():
            if (value in (True, "true") and _MORE.fullmatch(name)) or (
                value is False and _LAST.fullmatch(name)
            ):
                return prefix + spelled
            # Feeds hand out a cursor with their empty last page too.
            is_pointer = _POINTER.fullmatch(name) or (name == "next" and about_items)
            if items and is_pointer and _points(value):
                return prefix + spelled
        page = next((fields[name][1] for name in _PAGE if name in fields), None)
        for spelled, pages in (fields[name] for name in _PAGES if name in fields):
            numbered = isinstance(page, int) and isinstance(pages, int)
            if items and about_items and numbered and pages > (page or 1):
                return prefix + spelled
    return None


def _points(value: Any) -> bool:
    if isinstance(value, dict):
        return any(value.values())
    if isinstance(value, str):
        return value not in ("", "0") and not re.fullmatch(r"\d{4}-\d\d-\d\d", value)
    return isinstance(value, int) and value > 0


def _places(
    holder: Any, items: list[Any], prefix: str = ""
) -> Iterator[tuple[str, dict[str, tuple[str, Any]], bool]]:
    """The objects that may describe the page, each with whether it surely speaks of these items."""
    if not isinstance(holder, dict):
        return
    yield prefix, _by_plain_name(holder), True
    for name, child in holder.items():
        if not isinstance(child, dict):
            continue
        has_list = any(isinstance(value, list) for value in child.values())
        if _leads_to(items, child) or (_ABOUT_PAGING.search(name) and prefix.count(".") < 4):
            yield from _places(child, items, f"{prefix}{name}.")
        # An object with another list in it is that list's page.
        elif not prefix and not has_list:
            yield f"{name}.", _by_plain_name(child), False


def _leads_to(items: list[Any], value: Any, depth: int = 4) -> bool:
    if not (depth and isinstance(value, dict)):
        return value is items
    return any(_leads_to(items, child, depth - 1) for child in value.values())


def _by_plain_name(fields: dict[str, Any]) -> dict[str, tuple[str, Any]]:
    return {re.sub("[^a-z]", "", name.lower()): (name, value) for name, value in fields.items()}
