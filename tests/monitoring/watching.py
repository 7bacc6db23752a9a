"""Looking at a replica as Prometheus and a kubelet do."""

import json

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.harness.waiting import until


class Watcher:
    def __init__(self, address):
        self.address = address

    @classmethod
    async def of(cls, client, service):
        async def addresses():
            return [owner.http for owner in await client.owners() if owner.service == service]

        return cls((await until(addresses))[0])

    async def get(self, path):
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10)) as session,
            session.get(f"http://{self.address}{path}") as response,
        ):
            return response.status, await response.text()

    async def faults(self):
        status, text = await self.get("/healthz")
        said = json.loads(text)
        assert (status, said["alive"]) == ((503, False) if said["faults"] else (200, True))
        return said["faults"]

    async def metrics(self):
        """Each value under its name without `fanfold_`, then its labels' values, in one string."""
        status, text = await self.get("/metrics")
        assert status == 200
        return {
            " ".join([sample.name.removeprefix("fanfold_"), *sample.labels.values()]): sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
        }

    async def shows(self, wanted):
        """None stands for a metric that is absent."""
        seen = {}

        async def showing():
            metrics = await self.metrics()
            seen.update({name: metrics.get(name) for name in wanted})
            return seen == wanted and metrics

        return await until(showing, 30, what=(wanted, seen))
