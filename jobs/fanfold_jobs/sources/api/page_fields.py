"""The parts of a reply that may describe its page: the headers, and some objects of the body."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_ABOUT_PAGING = re.compile(
    r"^[_@]?(.*meta(data)?|pag(es?|ing|ination)(_?info)?|links|cursors?|info)$", re.I
)
_HEADER_PREFIX = re.compile(r"^(x-)?(wp-|ms-|pagination-|paging-)?", re.I)


class ReplyField(NamedTuple):
    name: str
    """Only its letters, in lower case, and without a header's prefix: `nextpage`."""
    value: Any
    path: tuple[str, ...]
    """As the reply spells it."""
    in_header: bool = False

    def __str__(self) -> str:
        return f"the header {self.path[0]}" if self.in_header else ".".join(self.path)


class ReplySection(NamedTuple):
    fields: dict[str, ReplyField]
    about_items: bool = True
    """The section surely speaks of this page's items."""
    about_paging: bool = False
    """The section's name says that it is where an API would describe the page, as `meta` does."""


def sections_in(headers: Mapping[str, str], body: Any, items: list[Any]) -> list[ReplySection]:
    fields = (
        ReplyField(_plain(_HEADER_PREFIX.sub("", name)), value, (name,), in_header=True)
        for name, value in headers.items()
    )
    in_headers = ReplySection({field.name: field for field in fields}, about_paging=True)
    return [*_sections(body, items, ()), in_headers]


def _sections(holder: Any, items: list[Any], path: tuple[str, ...]) -> Iterator[ReplySection]:
    if not isinstance(holder, dict):
        return
    yield ReplySection(
        _fields(holder, path), about_paging=bool(path and _ABOUT_PAGING.search(path[-1]))
    )
    for name, child in holder.items():
        if not isinstance(child, dict):
            continue
        has_list = any(isinstance(value, list) for value in child.values())
        if _leads_to(items, child) or (_ABOUT_PAGING.search(name) and len(path) < 4):
            yield from _sections(child, items, (*path, name))
        # An object with another list in it is that list's page.
        elif not path and not has_list:
            yield ReplySection(_fields(child, (name,)), about_items=False)


def _leads_to(items: list[Any], value: Any, depth: int = 4) -> bool:
    if not (depth and isinstance(value, dict)):
        return value is items
    return any(_leads_to(items, child, depth - 1) for child in value.values())


def _fields(holder: dict[str, Any], path: tuple[str, ...]) -> dict[str, ReplyField]:
    fields = (ReplyField(_plain(name), value, (*path, name)) for name, value in holder.items())
    return {field.name: field for field in fields}


def _plain(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
