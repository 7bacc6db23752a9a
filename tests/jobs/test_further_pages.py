"""A source reads the whole list or fails, whichever way an API says how long the list is."""

import gzip
import math
import re

import pytest
from aiohttp import web

from fanfold.connectors.transfer.get_file import get_file
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.pages import FROM_THE_TOP

DATA = 'items = "data"\n'
BY_PAGE = 'next = { page = "page" }'
BY_CURSOR = 'next = { cursor = "c", param = "c" }'


def people(start, stop):
    return [{"id": number, "active": number % 20 < 2} for number in range(start, stop)]


def reply(body, headers=None, status=200):
    return web.json_response(body, headers=headers, status=status)


@pytest.fixture
def read(stand_in, plan_of, variables):
    """The ids that a source gives, having checked that it gives the same from every cursor."""

    async def ids(answer, lines="", path="/people", cursor=None):
        api = await stand_in(answer)
        source = plan_of(source=api.url + path, customers=lines).customers
        pages = [page async for page in source.pages(variables, cursor)]
        assert pages[-1].cursor is None
        for done, page in enumerate(pages[:-1], 1):
            if page.cursor != FROM_THE_TOP:
                rest = [it.rows async for it in source.pages(variables, page.cursor)]
                assert rest == [it.rows for it in pages[done:]]
        return [int(row.key) for page in pages for row in page.rows]

    return ids


HEADERS_OF_A_FIRST_PAGE = [
    {"Content-Range": "0-9/500"},
    {"Content-Range": "people 0-9/11"},
    {"X-Total-Count": "500"},
    {"X-Total": "500"},
    {"X-WP-Total": "500"},
    {"X-Pagination-Total-Count": "500"},
    {"X-Total-Pages": "50"},
    {"X-WP-TotalPages": "2"},
    {"X-Pagination-Page-Count": "2", "X-Pagination-Current-Page": "1"},
    {"X-Next-Page": "2"},
    {"X-Next-Cursor": "abc"},
    {"X-Has-More": "true"},
    {"x-ms-continuation": '{"token":"+RID:~a"}'},
    {"x-ms-continuation-NextPartitionKey": "1!8!YQ--"},
    {"Sforce-Locator": "MTAwMDA"},
    {"Next-Range": "id ]9..; max=10"},
]
FIELDS_OF_A_FIRST_PAGE = {
    "LastEvaluatedKey": {"LastEvaluatedKey": {"id": {"N": "9"}}},
    "IsTruncated": {"IsTruncated": True},
    "exceededTransferLimit": {"exceededTransferLimit": True},
    "metadata.continue": {"metadata": {"continue": "eyJ2"}},
    "offset": {"offset": "itrA1/recB2"},
    "total": {"startAt": 0, "maxResults": 10, "total": 500},
    "meta.total": {"meta": {"total": 500}},
    "info.total": {"info": {"total": 500, "per_page": 10, "currency": "EUR"}},
    "_meta.total": {"_meta": {"total": 500, "count": 10}},
    "pagination.total": {"pagination": {"total": 500, "sort": "name"}},
    "meta.pages": {"meta": {"pages": 50}},
    "metadata.pages": {"metadata": {"pages": 50, "total": 500, "took": 3}},
    "totalItems": {"kind": "people", "totalItems": 500},
    "total_records": {"total_records": 500, "included": people(0, 4)},
    "total_count": {"total_count": 11},
    "totalSize": {"totalSize": 500, "done": False},
    "totalElements": {"totalElements": 500, "number": 0},
    "totalResults": {"totalResults": 500, "startIndex": 1, "itemsPerPage": 10},
    "@odata.count": {"@odata.count": 500},
    "__count": {"__count": "500"},
    "numFound": {"numFound": 500},
    "total_pages": {"total_pages": 2},
}


@pytest.mark.parametrize("headers", HEADERS_OF_A_FIRST_PAGE, ids=str)
async def test_a_header_that_shows_more_fails_the_source(read, headers):
    with pytest.raises(Failed, match=f"(?i)header {next(iter(headers))} "):
        await read(lambda _: reply(people(0, 10), headers))


@pytest.mark.parametrize("sign", FIELDS_OF_A_FIRST_PAGE)
async def test_a_field_that_shows_more_fails_the_source(read, sign):
    with pytest.raises(Failed, match=f"that {sign} "):
        await read(lambda _: {"data": people(0, 10), **FIELDS_OF_A_FIRST_PAGE[sign]}, DATA)


@pytest.mark.parametrize(
    ("headers", "sign"), [({"Content-Range": "0-9/500"}, "Content-Range"), ({}, "206")]
)
async def test_partial_content_is_not_the_list(read, headers, sign):
    with pytest.raises(Failed, match=sign):
        await read(lambda _: reply(people(0, 10), headers, 206))


async def test_a_scan_may_have_more_after_a_page_with_no_match(read):
    with pytest.raises(Failed, match=r"LastEvaluatedKey.*cannot send.*python"):
        await read(lambda _: {"data": [], "LastEvaluatedKey": {"id": {"N": "9"}}}, DATA)
    with pytest.raises(Failed, match=r"x-ms-continuation.*cannot.*python"):
        await read(lambda _: reply([], {"x-ms-continuation": "abc"}))


async def test_a_total_is_found_beside_the_list_that_items_reshapes(read):
    hits = [{"_source": person} for person in people(0, 10)]
    found = {"hits": {"total": {"value": 500, "relation": "eq"}, "hits": hits}}
    with pytest.raises(Failed, match=r"hits\.total"):
        await read(lambda _: found, 'items = "hits.hits[*]._source"')


@pytest.mark.parametrize(
    ("fields", "headers"),
    [
        ({"total": 1250, "currency": "EUR"}, {}),
        ({"total": 1250, "page": 1, "per_page": 50}, {}),
        ({"total": 1250, "page": 1, "total_pages": 1}, {}),
        ({"meta": {"total": 1250.5}}, {}),
        ({"meta": {"total": 4500, "currency": "EUR"}}, {}),
        ({"metadata": {"title": "Statement", "pages": 4}}, {}),
        ({"document_metadata": {"page_count": 4}}, {}),
        ({"id": "order-1", "total_items": 70, "total_pages": 4}, {}),
        ({"summary": {"total": 1250, "total_count": 90}}, {}),
        ({"total_count": 10, "offset": "0", "LastEvaluatedKey": {}}, {}),
        ({"total_count": 500, "has_more": False}, {}),
        ({"total_count": 500, "next": None}, {}),
        ({"total_count": 500, "total_is_estimate": True}, {}),
        ({"resultSizeEstimate": 201, "totalSize": 1048576}, {}),
        ({}, {"X-Total": "10", "X-Total-Pages": "1", "X-Next-Page": "", "X-Page": "1"}),
        ({}, {"X-WP-Total": "12", "X-WP-TotalPages": "1"}),
        ({}, {"Content-Range": "0-9/10"}),
        ({}, {"Content-Range": "0-9/*"}),
        ({}, {"Content-Range": "bytes 0-299/300"}),
        ({}, {"Sforce-Locator": "null", "X-Total-Count": "9" * 5000, "X-RateLimit-Total": "99"}),
    ],
    ids=lambda value: str(value)[:60],
)
async def test_a_whole_list_raises_no_alarm(read, fields, headers):
    answer = {"data": people(0, 10), **fields}
    assert await read(lambda _: reply(answer, headers), DATA) == list(range(10))


async def test_a_quantity_in_an_order_is_no_total(read):
    lines = 'items = "order.lines"'
    order = {"number": "A1", "total_items": 7, "lines": people(0, 3)}
    assert await read(lambda _: {"order": order}, lines) == [0, 1, 2]
    with pytest.raises(Failed, match=r"order\.total_items"):
        await read(lambda _: {"order": {**order, "per_page": 3}}, lines)


GROUPS = [{"members": people(0, 3)}, *[{"members": []}] * 4]


@pytest.mark.parametrize(
    ("items", "answer"),
    [
        ("active", {"active": people(0, 3), "inactive": people(3, 5)}),
        ("data[].members[]", {"data": GROUPS}),
        ("data[0].members", {"data": GROUPS}),
    ],
)
async def test_a_total_may_count_other_lists_of_the_reply(read, items, answer):
    lines = f'items = "{items}"'
    assert await read(lambda _: {**answer, "total_count": 5}, lines) == [0, 1, 2]
    assert await read(lambda _: reply(answer, {"X-Total-Count": "5"}), lines) == [0, 1, 2]
    with pytest.raises(Failed, match="total_count"):
        await read(lambda _: {**answer, "total_count": 6}, lines)


@pytest.mark.parametrize("paging", [BY_CURSOR, 'next = { url = "links.forward" }'])
async def test_an_only_page_without_the_jobs_pointer_may_state_an_estimate(read, paging):
    def answer(rows, stated):
        return lambda _: {"data": people(0, rows), "pageInfo": {"totalResults": stated}}

    assert await read(answer(7, 9), DATA + paging) == list(range(7))
    for stated in (20, 500):
        with pytest.raises(Failed, match="totalResults"):
            await read(answer(10, stated), DATA + paging)


async def test_a_guess_that_the_job_asked_for_is_no_total(read):
    lines = 'headers = { Prefer = "count=planned" }'
    ids = await read(lambda _: reply(people(0, 10), {"Content-Range": "0-9/1200"}, 206), lines)
    assert ids == list(range(10))


async def test_while_overrules_every_sign(read):
    signs = {"X-Total-Count": "500", "X-Next-Page": "2"}
    lines = 'next = { while = "`false`" }'
    assert await read(lambda _: reply(people(0, 10), signs, 206), lines) == list(range(10))


def numbered(rows, stated=None, past_the_end=None, first=1):
    """Ten a page, with the totals in headers."""
    stated = rows if stated is None else stated
    totals = {"X-WP-Total": str(stated), "X-WP-TotalPages": str(math.ceil(stated / 10))}

    def answer(request):
        start = (int(request.query.get("page", first)) - first) * 10
        if start < 0 or (start >= rows and past_the_end == "refuses"):
            return reply({"code": "rest_post_invalid_page_number"}, status=400)
        if start >= rows and past_the_end == "repeats":
            start = (rows - 1) // 10 * 10
        return reply(people(start, min(start + 10, rows)), totals)

    return answer


def by_offset(request):
    start = int(request.query.get("offset", 0))
    if start >= 30:
        return reply({"code": "PGRST103"}, {"Content-Range": "*/30"}, 416)
    return reply(people(start, start + 10), {"Content-Range": f"{start}-{start + 9}/30"}, 206)


def by_cursor(rows, stated):
    def answer(request):
        start = int(request.query.get("c", 0))
        onward = {"c": start + 10} if start + 10 < rows else {}
        return {"data": people(start, min(start + 10, rows)), "total_count": stated, **onward}

    return answer


@pytest.mark.parametrize("past_the_end", ["refuses", "repeats"])
@pytest.mark.parametrize("rows", [7, 25, 30])
async def test_a_stated_total_ends_the_pages(read, rows, past_the_end):
    assert await read(numbered(rows, past_the_end=past_the_end), BY_PAGE) == list(range(rows))


async def test_a_stated_total_ends_the_offsets(read):
    assert await read(by_offset, 'next = { offset = "offset" }') == list(range(30))


def refusing_page_two(status):
    def answer(request):
        is_first = request.query["page"] == "1"
        return {"data": people(0, 10), "total_count": 10} if is_first else reply({}, status=status)

    return answer


@pytest.mark.parametrize("status", [400, 404, 416, 422])
async def test_some_statuses_mean_past_the_stated_end(read, status):
    assert await read(refusing_page_two(status), DATA + BY_PAGE, "/?page=1") == list(range(10))


@pytest.mark.parametrize(
    ("status", "error"), [(200, Failed), (403, Failed), (409, Failed), (500, TryAgain)]
)
async def test_other_trouble_past_the_stated_end_is_not_the_end(read, status, error):
    with pytest.raises(error, match="matches nothing" if status == 200 else f"HTTP {status}"):
        await read(refusing_page_two(status), DATA + BY_PAGE, "/?page=1")


async def test_a_lower_bound_shows_more_but_ends_nothing(read):
    def answer(request):
        start = int(request.query.get("from", 0))
        found = {"total": {"value": 20, "relation": "gte"}, "hits": people(start, start + 10)}
        return {"hits": found} if start < 20 else reply({"error": "window"}, status=400)

    with pytest.raises(Failed, match="HTTP 400"):
        await read(answer, 'items = "hits.hits"\nnext = { offset = "from" }')
    with pytest.raises(Failed, match=r"hits\.total"):
        await read(answer, 'items = "hits.hits"')


async def test_a_short_page_at_an_understated_total_is_not_the_end(read):
    pages = {"1": people(0, 10), "2": people(10, 18), "3": people(18, 28), "4": people(28, 30)}

    def answer(request):
        return {"data": pages.get(request.query["page"], []), "total_pages": 2}

    assert await read(answer, DATA + BY_PAGE) == list(range(30))


async def test_a_refusal_before_the_stated_end_fails_the_source(read):
    with pytest.raises(Failed, match="HTTP 400"):
        await read(numbered(20, stated=50, past_the_end="refuses"), BY_PAGE)


@pytest.mark.parametrize(("rows", "stated"), [(35, 10), (35, 20), (25, 500), (30, 34)])
async def test_a_total_that_is_only_an_estimate_neither_cuts_nor_fails(read, rows, stated):
    assert await read(numbered(rows, stated), BY_PAGE) == list(range(rows))
    assert await read(by_cursor(rows, stated), DATA + BY_CURSOR) == list(range(rows))


async def test_a_list_that_the_api_caps_fails_the_source(read):
    with pytest.raises(Failed, match="after 30 rows, but the header X-WP-Total states 500"):
        await read(numbered(30, 500), BY_PAGE)
    with pytest.raises(Failed, match="after 30 rows, but total_count states 500"):
        await read(by_cursor(30, 500), DATA + BY_CURSOR)


@pytest.mark.parametrize("rows", [7, 20, 25])
async def test_pages_may_count_from_zero(read, rows):
    assert await read(numbered(rows, first=0), BY_PAGE) == list(range(rows))


async def test_a_job_may_begin_at_a_later_page(read):
    assert await read(numbered(50), BY_PAGE, "/people?page=4") == list(range(30, 50))


async def test_rows_that_items_leaves_out_count_as_read(read):
    lines = 'items = "data[?active]"\n'
    assert await read(by_cursor(10, 10), lines) == [0, 1]
    assert await read(by_cursor(50, 50), lines + BY_CURSOR) == [0, 1, 20, 21, 40, 41]
    assert await read(numbered(50), f'items = "[?active]"\n{BY_PAGE}') == [0, 1, 20, 21, 40, 41]
    with pytest.raises(Failed, match="total_count"):
        await read(by_cursor(50, 50), lines)


async def test_a_cursor_of_the_first_release_goes_on(read):
    stored = '{"value":3,"before":20,"trail":[2,"0f",0]}'
    assert await read(numbered(30), BY_PAGE, cursor=stored) == list(range(20, 30))
    stored = '{"value":40,"before":4,"trail":[4,"0f",0]}'
    lines = f'items = "data[?active]"\n{BY_CURSOR}'
    assert await read(by_cursor(50, 50), lines, cursor=stored) == [40, 41]


def pointing(sign):
    def answer(request):
        start = int(request.query.get("p", 0))
        return {"data": people(start, start + 10), **(sign(start + 10) if start < 20 else {})}

    return answer


@pytest.mark.parametrize(
    ("answer", "lines", "param"),
    [
        (numbered(30, past_the_end="refuses"), "", "page"),
        (by_offset, "", "offset"),
        (pointing(lambda n: {"@odata.nextLink": f"/people?p={n}"}), DATA, None),
        (pointing(lambda n: {"_links": {"next": {"href": f"?p={n}"}}}), DATA, None),
        (pointing(lambda n: {"meta": {"next-cursor": str(n)}}), DATA, "p"),
    ],
)
async def test_the_advice_of_the_error_reads_the_whole_list(read, answer, lines, param):
    with pytest.raises(Failed) as failure:
        await read(answer, lines)
    advice = re.search(r"next = \{.*?\}", str(failure.value))[0]
    assert await read(answer, lines + advice.replace("NAME", param or "")) == list(range(30))


CSV = b"id\r\n" + b"".join(b"%d\r\n" % number for number in range(10))
LINES = b"\n".join(b'{"id": %d}' % number for number in range(10))


@pytest.mark.parametrize(
    "headers",
    [
        {"Link": '</people.csv?page=2>; rel="next"'},
        {"Sforce-Locator": "MTAwMDA"},
        {"X-Next-Page": "2"},
        {"X-Total-Pages": "2"},
        {"X-Total-Count": "500"},
        {"Content-Range": "0-9/500"},
    ],
    ids=str,
)
@pytest.mark.parametrize(("path", "content"), [("/a.csv", CSV), ("/a.jsonl", LINES)], ids=[1, 2])
async def test_a_file_that_is_one_page_of_several_fails(read, headers, path, content):
    with pytest.raises(Failed, match=f"header {next(iter(headers))} .*python"):
        await read(lambda _: web.Response(body=content, headers=headers), path=path)


@pytest.mark.parametrize(
    ("path", "content"),
    [("/a.csv", CSV), ("/a.jsonl", LINES), ("/a.csv.gz", gzip.compress(CSV))],
    ids=["csv", "jsonl", "gzip"],
)
async def test_a_file_may_state_its_own_length(read, path, content):
    headers = {"X-Total-Count": "10", "X-Total-Pages": "1", "Sforce-Locator": "null"}
    ids = await read(lambda _: web.Response(body=content, headers=headers), path=path)
    assert ids == list(range(10))


async def test_a_workflow_may_get_a_file_page_by_page(stand_in, tmp_path):
    api = await stand_in(lambda _: web.Response(body=CSV, headers={"X-Next-Page": "2"}))
    assert (await get_file(api.url, tmp_path / "got")).size == len(CSV)
