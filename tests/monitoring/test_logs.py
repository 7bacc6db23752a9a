"""Logs as JSON."""

import json
from datetime import datetime

import aio_pika
import pytest
from yarl import URL

from fanfold import Failed
from tests.harness.waiting import until
from tests.monitoring import chatty


async def test_each_line_is_json_with_the_ids_of_its_instance(deployment):
    deployment.configure(log_format="json")
    deployment.expects_tracebacks = True
    replica = deployment.spawn("tests.monitoring.chatty")
    root = await deployment.client.start(chatty.parent)
    with pytest.raises(Failed):
        await deployment.client.result(chatty.parent, root)
    async with deployment.channel() as channel:
        stray = aio_pika.Message(b"?", correlation_id="mine")
        await channel.default_exchange.publish(stray, deployment.queue("chatty"))
    await until(lambda: "dead letters" in replica.output)
    assert await replica.term() == 0

    lines = [json.loads(line) for line in replica.output.splitlines()]

    def line(words):
        return next(each for each in lines if words in each["message"])

    def ids(words):
        return [line(words).get(f"{kind}_id") for kind in ("run", "instance", "correlation")]

    [child] = await deployment.sql("SELECT id, fan_out_id FROM instances WHERE workflow = 'child'")
    assert ids("Beginning without OpenTelemetry.") == [root, root, None]
    assert ids("In a thread.") == ids("The workflow child failed") == [root, *child]
    assert ids("dead letters") == [None, None, "mine"]
    assert ids("is draining") == [None, None, None]
    assert line("child failed")["exception"].endswith('ValueError: two\n"lines" \x1b \ud800')
    assert (line("child failed")["level"], line("In a thread")["workflow"]) == ("error", "child")
    assert all(datetime.fromisoformat(each["time"]).tzinfo for each in lines)
    assert {each["service"] for each in lines} == {"chatty"}
    assert "hunter2" not in replica.output


async def test_a_failure_to_start_is_json_too_and_holds_no_password(deployment):
    deployment.configure(broker_url=URL(deployment.broker_url).with_password("hunter2"))

    code, _, errors = await deployment.command(
        "serve", "send", "--log-format=json", "--log-level=debug"
    )

    last = [json.loads(line) for line in errors.splitlines()][-1]
    assert (code, last["level"], "RabbitMQ" in last["message"]) == (1, "error", True)
    assert "hunter2" not in errors
