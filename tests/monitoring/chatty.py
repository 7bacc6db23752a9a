"""A user's service that logs."""

import logging
import sys

from fanfold import App, Context

log = logging.getLogger(__name__)
app = App("chatty")


@app.workflow
async def child(ctx: Context) -> None:
    await ctx.step("print", lambda: log.info("In a thread.", extra={"token": "hunter2"}))
    raise ValueError('two\n"lines" \x1b \ud800')


@app.workflow
async def parent(ctx: Context) -> None:
    log.info("Beginning %s OpenTelemetry.", "with" if "opentelemetry" in sys.modules else "without")
    await ctx.child("ask", child)
