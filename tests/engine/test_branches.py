"""An instance unloads only when every one of its branches waits."""

import asyncio

import pytest

from fanfold import App, Context

app = App("branches")
asked = []


async def ask(ctx):
    await asyncio.sleep(0.5)
    await ctx.step("ask", asked.append, ctx.id)


async def in_a_task_group(*branches):
    async with asyncio.TaskGroup() as group:
        for branch in branches:
            group.create_task(branch)


@app.workflow
async def asking(ctx: Context, way: str) -> None:
    together = {
        "all": ctx.all,
        "nested": lambda first, second: ctx.all(ctx.all(first), second),
        "gather": asyncio.gather,
        "task_group": in_a_task_group,
    }[way]
    await together(ask(ctx), ctx.receive("answer", str))


@pytest.mark.parametrize("way", ["all", "nested", "gather", "task_group"])
async def test_a_branch_in_plain_io_keeps_its_instance_loaded(deployment, way):
    async with deployment.running(app):
        instance_id = await deployment.client.start(asking, way)

        waiting = await deployment.client.unloaded(instance_id)

        assert (waiting.state, asked.count(instance_id)) == ("waiting", 1)
        await deployment.client.send(instance_id, "answer", "yes")
        await deployment.client.result(asking, instance_id)
    assert asked.count(instance_id) == 1
