import asyncio

import pytest
from aiohttp import web

from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.limits import REPLY_BYTES
from fanfold_jobs.lookups import cache


@pytest.fixture
def lookup_at(plan_of):
    def compiled(system, lines=""):
        table = f'[lookups.cms]\nurl = "{system.url}/{{{{ customer.id }}}}"\n{lines}'
        return plan_of(more=table).lookups[0]

    return compiled


def of(customer, **fields):
    return {"customer": {"id": customer, **fields}}


async def test_a_reply_comes_back_as_written_and_uncached(stand_in, lookup_at):
    cms = await stand_in(lambda _: web.Response(body=b'\xef\xbb\xbf{"price": 12.50}\n'))
    lookup = lookup_at(cms)
    assert [bytes(await lookup.fetch(of(1))) for _ in range(2)] == [b'{"price": 12.50}'] * 2
    assert len(cms.received) == 2


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"<html>", "not valid JSON: <html>"),
        (b'{"a": NaN}', "not valid JSON"),
        (b'"\\ud800"', "not valid JSON"),
        (b"[" * 65 + b"]" * 65, "nested"),
        (b"[" * 9999 + b"]" * 9999, "nested"),
        (b" " * REPLY_BYTES + b"1", "over 8 MiB"),
    ],
    ids=lambda value: repr(value)[:20],
)
async def test_an_unusable_reply_fails(stand_in, lookup_at, body, reason):
    cms = await stand_in(lambda _: web.Response(body=body))
    with pytest.raises(Failed, match=f"lookups.cms: .*{reason}"):
        await lookup_at(cms).fetch(of(1))


async def test_many_records_share_a_call_even_if_the_first_is_cancelled(stand_in, lookup_at):
    asked, release = asyncio.Event(), asyncio.Event()

    async def answer(request):
        asked.set()
        await release.wait()
        return request.path

    cms = await stand_in(answer)
    lookup = lookup_at(cms, 'cache = "5m"')
    first, *rest = [asyncio.create_task(lookup.fetch(of(n % 2))) for n in range(41)]
    await asyncio.wait_for(asked.wait(), 10)
    first.cancel()
    release.set()
    assert [bytes(reply) for reply in await asyncio.gather(*rest)] == [b'"/1"', b'"/0"'] * 20
    await lookup.fetch(of(0))
    assert len(cms.received) == 2


async def test_the_cache_tells_requests_apart_and_keeps_no_error(stand_in, lookup_at):
    cms = await stand_in(lambda _: web.Response(status=502))
    lines = 'cache = "5m"\nheaders.A = "{{ customer.a }}"\njson.b = "{{ customer.b }}"'
    lookup = lookup_at(cms, lines)
    with pytest.raises(TryAgain, match="HTTP 502"):
        await lookup.fetch(of(1, a=1, b=1))
    cms.answer = lambda _: len(cms.received)
    asked = [(1, 1), (2, 1), (1, 2), (1, 1)]
    replies = [bytes(await lookup.fetch(of(1, a=a, b=b))) for a, b in asked]
    assert replies == [b"2", b"3", b"4", b"2"]


async def test_a_cached_reply_expires(stand_in, lookup_at):
    cms = await stand_in(lambda _: len(cms.received))
    lookup = lookup_at(cms, 'cache = "20ms"')
    async with asyncio.timeout(10):
        while (reply := bytes(await lookup.fetch(of(1)))) == b"1":
            assert len(cms.received) == 1
            await asyncio.sleep(0)
    assert reply == b"2"


@pytest.mark.parametrize(("bound", "size"), [("MAX_ENTRIES", 2), ("MAX_BYTES", 5)])
async def test_a_full_cache_drops_the_least_used(stand_in, lookup_at, monkeypatch, bound, size):
    monkeypatch.setattr(cache, bound, size)
    cms = await stand_in(lambda _: {})
    lookup = lookup_at(cms, 'cache = "5m"')
    for customer in 1, 2, 1, 3, 1, 2:
        await lookup.fetch(of(customer))
    assert [request.url.path for request in cms.received] == ["/1", "/2", "/3", "/2"]


async def test_without_a_store_a_cached_lookup_waits_out_a_slow_rate(stand_in, lookup_at):
    cms = await stand_in(lambda _: {})
    lookup = lookup_at(cms, 'cache = "1h"\nrate = "50/m"')
    await asyncio.gather(lookup.fetch(of(1)), lookup.fetch(of(2)))
    assert len(cms.received) == 2
