"""A client of the HTTP API, with a token for each role."""

from contextlib import asynccontextmanager

import aiohttp

from fanfold_contracts.jobs.access import Role
from fanfold_jobs import Tokens


class Api:
    def __init__(self, url, session, secrets):
        self.url = url
        self.session = session
        self.secrets = secrets
        """By role, which is also the token's name."""

    def link(self, role):
        return f"{self.url}/#token={self.secrets[role]}"

    async def call(self, method, path, role="operator", headers=None, **options):
        signed = {"Authorization": f"Bearer {self.secrets[role]}"} if role else {}
        response = await self.session.request(
            method, self.url + path, headers=signed | (headers or {}), **options
        )
        await response.read()
        return response

    async def get(self, path, status=200, **query):
        return await _answer(await self.call("GET", f"/api{path}", "viewer", params=query), status)

    async def post(self, path, body=None, status=200, role="operator"):
        return await _answer(await self.call("POST", f"/api{path}", role, json=body), status)

    async def every(self, path, **query):
        """All of a list, page by page."""
        page = await self.get(path, **query)
        items = page["items"]
        while page["next"]:
            assert len(page["items"]) == query["limit"]
            page = await self.get(path, after=page["next"], **query)
            assert page["items"]
            items = items + page["items"]
        return items


async def _answer(response, status):
    assert response.status == status, await response.text()
    return None if status == 204 else await response.json()


@asynccontextmanager
async def signed_in(deployment, url):
    tokens = Tokens(deployment.client)
    secrets = {role: await tokens.create(role, role) for role in Role}
    async with aiohttp.ClientSession() as session:
        yield Api(url, session, secrets)
