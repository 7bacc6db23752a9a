"""How many rows or pages a reply says that the whole list has."""

import re
from typing import Any, NamedTuple

from fanfold.connectors.further_pages import PAGE_COUNTS, PAGE_NUMBERS
from fanfold.connectors.page_fields import Field, Place

_ROW_COUNT = re.compile(
    r"total(item|record|result)?count|total(results|items|records|entries|elements|hits)"
    r"|odatacount|numfound|nbhits"
)
_PAGE_SIZES = ("limit", "perpage", "pagesize", "maxresults")
_POSITIONS = ("offset", "skip", "startat", *PAGE_NUMBERS)
_ESTIMATE = re.compile(r"estimat|approx")
_RANGE = re.compile(r"(?!bytes)(?:\w+[ =])?(?:\d+-\d+|\*)/(\d+)", re.I)


class Stated(NamedTuple):
    number: int
    field: Field


class Totals(NamedTuple):
    rows: Stated | None = None
    pages: Stated | None = None
    page: Stated | None = None
    """Which of the pages this one is."""


def totals_in(places: list[Place], page_rows: int) -> Totals:
    rows = pages = page = None
    for place in places:
        fields = place.fields.values()
        if any(field.value is True and _ESTIMATE.search(field.name) for field in fields):
            return Totals()
        for field in fields if place.about_items else ():
            rows = rows or _stated(_row_count(field, place, page_rows), field)
            # Among other data, `pages` may be the length of a document.
            if field.name in (PAGE_COUNTS if place.about_paging else ("totalpages",)):
                pages = pages or _stated(field.value, field)
            elif field.name in PAGE_NUMBERS:
                page = page or _stated(field.value, field)
    return Totals(rows, pages, page)


def _row_count(field: Field, place: Place, page_rows: int) -> Any:
    name, value, path, in_header = field
    if in_header and name == "contentrange":
        return (found := _RANGE.fullmatch(value)) and found[1]
    if _ROW_COUNT.fullmatch(name) or (in_header and name == "itemcount") or path[-1] == "__count":
        return value
    # Elsewhere than beside Salesforce's `done`, this may be a number of bytes.
    if name == "totalsize" and "done" in place.fields:
        return value
    if name != "total":
        return None
    if path[-2:] == ("hits", "total"):
        return value.get("value") if isinstance(value, dict) else value
    # A bare `total` may be a sum of money. It counts rows only among other fields about paging,
    # and not if they show that this page had room for more.
    sizes = [_stated(place.fields[it].value, field) for it in _PAGE_SIZES if it in place.fields]
    if not in_header and any(size and size.number > page_rows for size in sizes):
        return None
    among_paging = place.about_paging or sizes or any(it in place.fields for it in _POSITIONS)
    return value if among_paging else None


def _stated(value: Any, field: Field) -> Stated | None:
    if isinstance(value, int | str) and re.fullmatch(r"[0-9]{1,15}", str(value)):
        return Stated(int(value), field)
    return None
