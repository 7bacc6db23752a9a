import gzip
import json

import pytest
from aiohttp import web

from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.limits import MIB, NESTING, PAGE_BYTES

PEOPLE = [{"id": number} for number in range(7)]
KEYS = [str(number) for number in range(7)]


@pytest.fixture
def read(plan_of, variables):
    async def all_pages(url, customers="", cursor=None):
        source = plan_of(source=url, customers=customers).customers
        pages = [page async for page in source.pages(variables, cursor)]
        assert [page.cursor is None for page in pages] == [False] * (len(pages) - 1) + [True]
        return pages

    return all_pages


def keys(pages):
    return [row.key for page in pages for row in page.rows]


def three_from(start, **more):
    return {"data": PEOPLE[start : start + 3], **more}


def by_cursor(request):
    start = int(request.query.get("c", "+/0")[2:])
    return three_from(start, meta={"cursor": f"+/{start + 3}" if start < 6 else None})


def by_url(request):
    start = int(request.query.get("s", 0))
    return three_from(start, next=f"?tag=a%2Fb&s={start + 3}" if start < 6 else "")


def by_link(request):
    start = int(request.query.get("s", 0))
    link = f'</x?s=0>; rel="first", </x?tag=a%2Fb&s={start + 3}>; title="a, b"; rel="next"'
    return web.json_response(three_from(start), headers={"Link": link} if start < 6 else {})


def by_last_id(request):
    start = int(request.query.get("after", -1)) + 1
    return three_from(start, go=start < 6)


def by_clamped_page(request):
    page = min(int(request.query["p"]), 3)
    return three_from(page * 3 - 3, has_more=page < 3)


def by_lenient_page(request):
    return three_from(max(int(request.query["p"]), 1) * 3 - 3)


def by_strict_page(request):
    return web.Response(status=500) if request.query["p"] == "0" else by_lenient_page(request)


async def by_body(request):
    return three_from((await request.json())["from"])


STYLES = {
    "cursor": (by_cursor, "", 'next = { cursor = "meta.cursor", param = "c" }'),
    "url": (by_url, "", 'next = { url = "next" }'),
    "link": (by_link, "", ""),
    "while": (by_last_id, "", 'next = { cursor = "data[-1].id", param = "after", while = "go" }'),
    "page": (lambda r: three_from(int(r.query["p"]) * 3 - 3), "", 'next = { page = "p" }'),
    "page 0": (lambda r: three_from(int(r.query["p"]) * 3), "&p=0", 'next = { page = "p" }'),
    "page 0, unsaid": (lambda r: three_from(int(r.query["p"]) * 3), "", 'next = { page = "p" }'),
    "page 0 is 1": (by_lenient_page, "", 'next = { page = "p" }'),
    "page 0 is a fault": (by_strict_page, "", 'next = { page = "p" }'),
    "has_more": (by_clamped_page, "", 'next = { page = "p" }'),
    "offset": (lambda r: three_from(int(r.query["o"])), "", 'next = { offset = "o" }'),
    "body": (by_body, "", 'json = { q = 1 }\nnext = { offset = "from", in = "body" }'),
}


@pytest.mark.parametrize("style", STYLES)
async def test_every_style_reads_everyone_from_any_cursor(stand_in, read, style):
    answer, query, paging = STYLES[style]
    api = await stand_in(answer)
    url, lines = f"{api.url}/x?tag=a%2Fb{query}", f'items = "data"\nexpect.min = 7\n{paging}'
    pages = await read(url, lines)
    assert keys(pages) == KEYS
    for done, page in enumerate(pages[:-1], 1):
        assert keys(pages[:done] + await read(url, lines, page.cursor)) == KEYS
    assert all("tag=a%2Fb" in request.url.raw_query_string for request in api.received)


async def test_an_empty_list_is_one_empty_page(stand_in, read):
    api = await stand_in(lambda _: [])
    assert [page.rows for page in await read(api.url)] == [[]]


@pytest.mark.parametrize(
    ("reply", "lines", "reason"),
    [
        ({"people": []}, "", r"customers.items \(data\) matches nothing; the reply has people"),
        ({"data": {"id": 1}}, "", "matches an object, not a list"),
        (three_from(0), "expect.min = 4", "at least 4 rows, not 3"),
        (three_from(0), "expect.max = 2", "at most 2 rows"),
        (three_from(0, c="a"), 'next = { cursor = "c", param = "c" }', "repeats"),
        (three_from(0), 'next = { page = "p" }', "the same page again"),
        (three_from(0, go=True), 'next = { url = "u", while = "go" }', "while holds"),
        (three_from(0, u="mailto:a"), 'next = { url = "u" }', "no http"),
        (three_from(0, has_more=True), 'next = { cursor = "typo", param = "c" }', "has_more"),
        (three_from(0, has_more=True), 'next = { page = "p", while = "typo" }', "has_more"),
        (three_from(0, **{"@odata.nextLink": "/x"}), "", "@odata.nextLink"),
        (three_from(0, next="/x"), "", "that next announces"),
        (three_from(0, nextPageToken="t"), "", "nextPageToken"),
        (three_from(0, meta={"next_cursor": "t"}), "", "meta.next_cursor"),
        (three_from(0, _links={"next": {"href": "/x"}}), "", "_links.next"),
        (three_from(0, meta={"pagination": {"page": 1, "total_pages": 2}}), "", "total_pages"),
    ],
)
async def test_a_guard_fails_the_source(stand_in, read, reply, lines, reason):
    api = await stand_in(lambda _: reply)
    with pytest.raises(Failed, match=reason):
        await read(api.url, f'items = "data"\n{lines}')


@pytest.mark.parametrize(
    "more",
    [
        {"has_more": False, "next_cursor": "abc"},
        {"next": None, "next_page": 0, "next_cursor": "", "links": {"next": {"href": None}}},
        {"page": 2, "total_pages": 2},
        {"billing": {"next": "monthly"}, "next_invoice": "soon"},
        {"invoices": {"data": [1], "has_more": True}},
    ],
)
async def test_a_last_page_raises_no_alarm(stand_in, read, more):
    api = await stand_in(lambda _: three_from(0, **more))
    assert keys(await read(api.url, 'items = "data"')) == KEYS[:3]


@pytest.mark.parametrize(
    ("bad", "key", "problem"),
    [
        (b'{"name": "x"}', None, "no key"),
        (b"null", None, "no key"),
        (b'{"id": " "}', None, "no key"),
        (b'{"id": true}', None, "a boolean"),
        (b'{"id": "a\\u0000"}', None, "NUL"),
        (b'{"id": "\\ud800"}', None, "surrogate"),
        (b'{"id": "%b"}' % (b"k" * 401), None, "over 400"),
        (b'{"id": 2, "v": NaN}', "2", "NaN"),
        (b'{"id": 2, "v": %b}' % (b"9" * 5000), "2", "too long a number"),
        (b'{"id": 2, "v": "\\udc00"}', "2", "surrogate"),
        (b'{"id": 2, "v": "\xe9"}', "2", "not UTF-8"),
        (b'{"id": 2, "v": "%b"}' % (b"v" * MIB), "2", "over 1 MiB"),
        (b'{"id": 2, "v": %b}' % (b"[" * NESTING + b"]" * NESTING), "2", "nested"),
        (b'{"id": 2, "v": %b"]"%b}' % (b"[" * 50_000, b"]" * 50_000), "2", "nested"),
    ],
    ids=lambda value: repr(value)[:30],
)
async def test_a_bad_row_harms_only_itself(stand_in, read, bad, key, problem):
    first = b'{"id":123456789012345678901234567890,"v":["\\u0000",12.50,0.1234567890123456789]}'
    last = b'{"id":"3","v":%b}' % (b"[" * (NESTING - 1) + b"]" * (NESTING - 1))
    api = await stand_in(
        lambda _: web.Response(body=b"\xef\xbb\xbf[%b,%b,%b]" % (first, bad, last))
    )
    [page] = await read(api.url)
    before, row, after = page.rows
    assert (before.key, before.data, before.problem) == ("1234567890" * 3, first, None)
    assert (after.key, after.data, after.problem) == ("3", last, None)
    assert row.key == key
    assert problem in row.problem


async def test_a_big_reply_is_split_and_resumed_without_losing_anyone(stand_in, read):
    people = [{"id": n, "v": "v" * (900_000 if n < 9 else 1)} for n in range(4500)]
    api = await stand_in(lambda _: people)
    pages = await read(api.url)
    assert keys(pages) == [str(n) for n in range(4500)]
    assert max(len(page.rows) for page in pages) == 2000
    assert max(sum(len(row.data) for row in page.rows) for page in pages) <= 4 * MIB
    assert keys(await read(api.url, cursor=pages[1].cursor)) == keys(pages[2:])
    del people[0]
    assert keys(await read(api.url, cursor=pages[1].cursor)) == keys(pages)[1:]


async def test_a_compressed_reply_is_read_only_if_it_is_whole(stand_in, read):
    packed = gzip.compress(json.dumps(PEOPLE).encode())
    api = await stand_in(lambda _: web.Response(body=packed, headers={"Content-Encoding": "gzip"}))
    assert keys(await read(api.url)) == KEYS
    packed = packed[:-4]
    with pytest.raises(TryAgain, match="cut off"):
        await read(api.url)


async def test_a_reply_that_inflates_past_the_limit_is_refused(stand_in, read):
    packed = gzip.compress(b" " * (PAGE_BYTES + 1) + b"[]", 1)
    api = await stand_in(lambda _: web.Response(body=packed, headers={"Content-Encoding": "gzip"}))
    with pytest.raises(Failed, match="over 64 MiB"):
        await read(api.url)


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (lambda _: web.Response(status=500), TryAgain),
        (lambda _: web.Response(status=429), TryAgain),
        (lambda request: request.transport.close(), TryAgain),
        (lambda _: web.Response(status=404), Failed),
        (lambda _: web.Response(text="<html>"), Failed),
        (lambda _: web.Response(status=302, headers={"Location": "/"}), Failed),
    ],
)
async def test_trouble_is_transient_or_final(stand_in, read, answer, outcome):
    api = await stand_in(answer)
    with pytest.raises(outcome, match="customers: "):
        await read(api.url)


@pytest.mark.parametrize("way", ["redirect", "next"])
async def test_headers_and_logins_stay_on_their_origin(stand_in, read, way):
    other = await stand_in(lambda _: three_from(6))

    def answer(request):
        onward = other.url if request.path == "/second" else f"{api.url}/second"
        if way == "redirect":
            return web.Response(status=302, headers={"Location": onward})
        return web.Response(text=json.dumps(three_from(len(api.received), u=onward)))

    api = await stand_in(answer)
    lines = 'items = "data"\nnext.url = "u"\nheaders = { X-Key = "k" }'
    assert keys(await read(api.url.replace("//", "//me:pw@"), lines))[-1] == "6"
    credentials = [
        (request.headers.get("X-Key"), request.headers.get("Authorization"))
        for request in api.received + other.received
    ]
    assert credentials == [("k", "Basic bWU6cHc="), ("k", "Basic bWU6cHc="), (None, None)]
