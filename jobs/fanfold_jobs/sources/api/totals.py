"""How many rows or pages a reply says that the whole list has."""

import re
from typing import Any, NamedTuple

from fanfold_jobs.sources.api.further_pages import PAGE_COUNTS, PAGE_NUMBERS
from fanfold_jobs.sources.api.page_fields import ReplyField, ReplySection

_ROW_COUNT = re.compile(
    r"total(item|record|result)?count|total(results|items|records|entries|elements|hits)"
    r"|odatacount|numfound|nbhits"
)
_PAGE_SIZES = ("limit", "perpage", "pagesize", "maxresults")
_POSITIONS = ("offset", "skip", "startat", *PAGE_NUMBERS)
_PAGING_FIELD = re.compile(
    "|".join((*_PAGE_SIZES, *_POSITIONS))
    + r"|\w+perpage|startindex|hasmore|(has)?(next|prev(ious)?)(page)?(cursor|token|link|url)?"
)
_COUNTS = ("total", "count", *PAGE_COUNTS)
_PAGING_OBJECT = re.compile(r"[_@]?(pagin|pages?(_?info)?$|cursor)", re.I)
_REPLY_METADATA = re.compile(r"[_@]?(response_?)?(meta(data)?|info|links)", re.I)
_ESTIMATE = re.compile(r"estimat|approx")
_RANGE = re.compile(r"(?!bytes)(?:\w+[ =])?(?:\d+-\d+|\*)/(\d+)", re.I)


class StatedTotal(NamedTuple):
    number: int
    field: ReplyField

    @property
    def is_lower_bound(self) -> bool:
        """Elasticsearch stops counting at 10,000, which is also where it refuses to page on."""
        return isinstance(self.field.value, dict) and self.field.value.get("relation") == "gte"


class Totals(NamedTuple):
    rows: StatedTotal | None = None
    pages: StatedTotal | None = None
    page: StatedTotal | None = None
    """Which of the pages this one is."""


def totals_in(sections: list[ReplySection], page_rows: int) -> Totals:
    rows = pages = page = None
    for section in sections:
        fields = section.fields.values()
        if any(field.value is True and _ESTIMATE.search(field.name) for field in fields):
            return Totals()
        for field in fields if section.about_items else ():
            rows = rows or _stated(_row_count(field, section, page_rows), field)
            if _counts_pages(field, section):
                pages = pages or _stated(field.value, field)
            elif field.name in PAGE_NUMBERS:
                page = page or _stated(field.value, field)
    return Totals(rows, pages, page)


def _counts_pages(field: ReplyField, section: ReplySection) -> bool:
    """Among other data, a number of pages may be the length of a document."""
    if field.name == "totalpages":
        return not _describes_record(field, section)
    return field.name in PAGE_COUNTS and _describes_page(field, section)


def _describes_page(field: ReplyField, section: ReplySection) -> bool:
    """Whether an object such as `meta` is about paging, since it may hold anything else too."""
    if field.in_header or not section.about_paging:
        return field.in_header
    if _PAGING_OBJECT.match(field.path[-2]) or _has_paging_field(section):
        return True
    only_counts = all(name in _COUNTS or _ROW_COUNT.fullmatch(name) for name in section.fields)
    has_both_totals = "total" in section.fields and any(it in section.fields for it in PAGE_COUNTS)
    return bool(_REPLY_METADATA.fullmatch(field.path[-2])) and (only_counts or has_both_totals)


def _describes_record(field: ReplyField, section: ReplySection) -> bool:
    """Whether the list is part of something like an order, whose `total_items` is a quantity."""
    if section.about_paging or _has_paging_field(section):
        return False
    has_other_data = any(
        not (isinstance(value, list) or name in _COUNTS or _ROW_COUNT.fullmatch(name))
        for name, value, *_ in section.fields.values()
    )
    return "id" in section.fields or (len(field.path) > 1 and has_other_data)


def _has_paging_field(section: ReplySection) -> bool:
    return any(_PAGING_FIELD.fullmatch(name) for name in section.fields)


def _row_count(field: ReplyField, section: ReplySection, page_rows: int) -> Any:
    name, value, path, in_header = field
    if in_header and name == "contentrange":
        return (found := _RANGE.fullmatch(value)) and found[1]
    if name in ("totalitems", "totalitemcount") and _describes_record(field, section):
        return None
    if _ROW_COUNT.fullmatch(name) or (in_header and name == "itemcount") or path[-1] == "__count":
        return value
    # Elsewhere than beside Salesforce's `done`, this may be a number of bytes.
    if name == "totalsize" and "done" in section.fields:
        return value
    if name != "total":
        return None
    if path[-2:] == ("hits", "total"):
        return value.get("value") if isinstance(value, dict) else value
    # A bare `total` may be a sum of money. It counts rows only among other fields about paging,
    # and not if they show that this page had room for more.
    sizes = [_stated(section.fields[it].value, field) for it in _PAGE_SIZES if it in section.fields]
    if not in_header and any(size and size.number > page_rows for size in sizes):
        return None
    among_paging = sizes or any(it in section.fields for it in _POSITIONS)
    return value if among_paging or _describes_page(field, section) else None


def _stated(value: Any, field: ReplyField) -> StatedTotal | None:
    if isinstance(value, int | str) and re.fullmatch(r"[0-9]{1,15}", str(value)):
        return StatedTotal(int(value), field)
    return None
