"""The URLs at which outside systems report. Any replica takes any report."""

import asyncio
import re

from aiohttp import web
from aiohttp.http import HttpProcessingError

from fanfold.host.inbox_router import REFUSALS, content
from fanfold.runtime.commits import Commits
from fanfold.workflows.callback import PATH
from fanfold_contracts.engine.errors import UsageError
from fanfold_store.messaging import callbacks
from fanfold_store.messaging.callbacks import Report, ReportResult

PATIENCE_SECONDS = 10
BODY_SECONDS = 30
_TOKEN = re.compile(r"[A-Za-z0-9_-]{43}")
_STATUS = {ReportResult.UNKNOWN: 404, ReportResult.GONE: 410}


def callback_routes(commits: Commits) -> list[web.RouteDef]:
    async def take(request: web.Request, failed: bool) -> web.Response:
        if not _TOKEN.fullmatch(token := request.match_info["token"]):
            return _refusal(404, REFUSALS[ReportResult.UNKNOWN])
        try:
            async with asyncio.timeout(BODY_SECONDS):
                body = await request.read()
        except (TimeoutError, ConnectionError):
            return _refusal(408, "The body did not arrive whole; send the same report again.")
        except (HttpProcessingError, web.RequestPayloadError):
            return _refusal(400, "The body is not encoded as its headers say.")
        try:
            said = content(body or b"null", body.decode(errors="replace") if failed else None)
            async with asyncio.timeout(PATIENCE_SECONDS):
                verdict = await commits.run(callbacks.report, Report(token, *said))
        except UsageError as problem:
            return _refusal(400, str(problem))
        except TimeoutError:
            return _refusal(503, "The store cannot be reached; send the same report again.")
        if verdict is ReportResult.TAKEN:
            return web.json_response({"accepted": True})
        return _refusal(_STATUS[verdict], REFUSALS[verdict])

    async def complete(request: web.Request) -> web.Response:
        return await take(request, failed=False)

    async def fail(request: web.Request) -> web.Response:
        return await take(request, failed=True)

    return [web.post(f"{PATH}/{{token}}", complete), web.post(f"{PATH}/{{token}}/fail", fail)]


def _refusal(status: int, reason: str) -> web.Response:
    return web.json_response({"error": reason}, status=status)
