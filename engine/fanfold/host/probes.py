"""A replica's liveness and readiness over HTTP."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from fanfold_contracts.errors import FanfoldError

READY = {"store": "connected", "broker": "connected", "work": "taking"}


@asynccontextmanager
async def probes(
    application: web.Application, address: tuple[str, int], condition: Callable[[], dict[str, str]]
) -> AsyncIterator[str]:
    """Serve `/healthz` and `/readyz`, and give the `host:port` that they are on."""

    async def alive(_: web.Request) -> web.Response:
        return web.json_response({"alive": True})

    async def ready(_: web.Request) -> web.Response:
        now = condition()
        return web.json_response(
            {"ready": now == READY, **now}, status=200 if now == READY else 503
        )

    application.add_routes([web.get("/healthz", alive), web.get("/readyz", ready)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.25)
    await runner.setup()
    host, port = address
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise FanfoldError(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
        yield f"{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
