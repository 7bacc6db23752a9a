"""`[notify]`: what a hook is told, and that it is told whatever happens in between."""

import json
from datetime import timedelta

from aiohttp import web

from fanfold_jobs import Jobs
from tests.harness.outside import customers
from tests.harness.waiting import until


class Hook:
    def __init__(self):
        self.status = 200
        self.calls = []
        self.heard = {}

    async def handle(self, request):
        key, body = request.headers["Idempotency-Key"], await request.read()
        self.calls.append((key, body))
        if self.status == 200:
            self.heard[key] = json.loads(body)
        return web.Response(status=self.status)

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self.handle), shutdown_timeout=0.2)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.table = f'[notify]\nurl = "http://127.0.0.1:{self._runner.addresses[0][1]}/hook"\n'
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()


async def test_notices_outlast_an_outage_of_the_hook_and_a_kill(deployment, outside):
    outside.orders = {"A": customers(3)}
    deployment.configure(lease="3s")
    management, *_ = await deployment.serve()
    async with Hook() as hook:
        hook.status = 500
        summary = await deployment.run(f'{outside.job()}\n{hook.table}retry.max = "200ms"')
        await until(lambda: len(dict(hook.calls)) == 2)
        await management.kill()
        hook.status = 200

        await deployment.serve("management")
        await until(lambda: len(hook.heard) == 2)

    assert len(set(hook.calls)) == 2 < len(hook.calls)
    heard = {notice["event"]: notice for notice in hook.heard.values()}
    assert (heard["order_ended"]["order"], heard["order_ended"]["run"]) == ("A", summary.id)
    assert heard["run_ended"]["summary"]["sent"] == 3
    assert heard["run_ended"]["text"] == (
        f"Run {summary.id} of job letters has ended, completed: 3 of 3 sent."
    )


async def test_missed_ticks_are_one_notice_and_old_notices_are_deleted(deployment, outside):
    outside.orders = {"A": customers(1)}
    async with Hook() as hook:
        job = outside.job(top='once_per = "ever"')
        schedule = '[schedule]\ncron = "0 0 1 1 *"\ncatch_up = "1s"'
        own = 'events = ["tick_missed"]\njson = { content = "{{ notice.text }}" }'
        await deployment.apply(f"{job}\n{schedule}\n{hook.table}{own}")
        jobs = Jobs(deployment.client)
        [info] = await jobs.listed()
        [(now,)] = await deployment.sql("SELECT now()")
        await deployment.skip_time(info.next_tick - now + timedelta(days=400))

        replicas = await deployment.serve()
        await deployment.ended(await deployment.runs.start("letters"))
        await until(lambda: hook.heard)
        await deployment.has(0, "instances WHERE ended_at IS NULL")

    year = info.next_tick.year
    told = f"2 ticks, from {year}-01-01 00:00 UTC to {year + 1}-01-01 00:00 UTC, were not run."
    assert list(hook.heard.values()) == [{"content": f"Job letters missed its schedule: {told}"}]

    for replica in replicas:
        await replica.kill()
    assert await deployment.count("instances WHERE workflow = 'notify'") > 0
    await deployment.skip_time(timedelta(days=31))
    await deployment.serve("management")
    await deployment.has(0, "instances")
    assert await deployment.count("steps") == 0
