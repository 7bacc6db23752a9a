"""An operator's commands, on runs of real services."""

import asyncio
import getpass
import json
import socket

from aiohttp import web

from tests.harness.outside import customers
from tests.harness.waiting import until

ME = f"{getpass.getuser()}@{socket.gethostname()}"
APPROVAL = """
    [[approvals]]
    name = "finance"
    per = "order"
    approvers = ["finance-1"]
"""


async def test_approving_one_order_and_rejecting_another(deployment, outside, fanfold):
    outside.orders = {"A": [{"ref": "A0", "name": "Ada"}], "B\x1b[2J": customers(2, "B")}
    await deployment.serve()
    await deployment.apply(outside.job(top='tracking = { profile = "all" }') + APPROVAL)
    waiting = asyncio.create_task(deployment.command("start", "letters", "--wait", "--json"))

    async def both_asked():
        asked = await fanfold.json("approvals")
        return len(asked) == 2 and sorted(asked, key=lambda each: each["order"])

    first, second = await until(both_asked)
    run = first["run"]
    assert [(each["name"], each["total"]) for each in (first, second)] == [
        ("finance", 1),
        ("finance", 2),
    ]
    listed = (await fanfold("approvals", "--run", run)).stdout
    assert "Hello, Ada" in listed
    assert "order B\\x1b[2J (2 records)" in listed
    assert f"fanfold approve {first['id']}" in (await fanfold("status", run)).stdout
    assert outside.calls == []

    assert "Approved: finance" in (await fanfold("approve", first["id"], "--note", "Fine")).stdout
    await until(lambda: outside.accepted)
    rejected = await fanfold.json("reject", second["id"], "--note", "Too many")
    assert (rejected["state"], rejected["decided_by"]) == ("rejected", ME)
    await fanfold("approve", second["id"], code=2)

    code, printed, _ = await waiting
    summary = json.loads(printed)
    assert (code, summary["sent"], summary["cancelled"]) == (1, 1, 2)
    assert "No approval is open" in (await fanfold("approvals")).stdout
    assert {action["by"] for action in await fanfold.json("audit", run)} == {ME}
    audit = (await fanfold("audit", run)).stdout
    assert audit.index("Fine") < audit.index("Too many")

    [sending] = await fanfold.json("history", "A0")
    assert (sending["run"], sending["order"], sending["state"]) == (run, "A", "sent")
    assert "cancelled" in (await fanfold("history", "B0", "--job", "letters")).stdout
    assert "No run has a record" in (await fanfold("history", "nobody")).stdout
    trace = await fanfold.json("trace", sending["instance"])
    assert trace["ancestors"][0]["id"] == run
    tree = (await fanfold("trace", run)).stdout
    assert tree.startswith(f"> {run}  management: ")
    assert "processing A: completed" in tree
    assert "started" in tree.partition("EVENT")[2]
    assert "\x1b" not in tree + audit + listed


async def test_retrying_and_resolving(deployment, outside, fanfold):
    outside.orders = {"A": customers(4)}
    statuses = {"A0": 400, "A1": 500, "A2": 500}

    async def answer(call, _request):
        return web.Response(status=statuses[call.who]) if call.who in statuses else None

    outside.on_delivery = answer
    await deployment.serve()
    run = (await deployment.run(outside.job())).id
    said = (await fanfold("status", run)).stdout
    assert f"fanfold retry {run}" in said
    assert f"fanfold resolve {run}" in said
    statuses.clear()

    resolved = await fanfold.json("resolve", run, "--only", "A1", "--as", "sent")
    assert (resolved["sent"], resolved["unknown"]) == (2, 1)
    await fanfold("resolve", run, "--only", "A3", "--as", "failed", code=2)
    assert "Nothing to retry" in (await fanfold("retry", run, "--only", "A2")).stderr

    await deployment.apply(outside.job(text="Mended"))
    again = await fanfold.json("retry", run, "--latest", "--wait", code=1)
    assert (again["retried"], again["sent"], again["unknown"]) == (1, 3, 1)
    assert b"Mended" in outside.calls_for("A0")[-1].body

    said = (await fanfold("retry", run, "--unknown", "--only", "A2", "--wait")).stdout
    assert "4 records: 4 sent." in said
    assert outside.received == {"A0": 1, "A2": 1, "A3": 1}


async def test_steering_a_run_while_no_service_is_live(deployment, outside, fanfold):
    outside.orders = {"A": customers(2)}
    run = await deployment.start(outside.job() + APPROVAL)

    paused = await fanfold.json("pause", run)
    assert paused["state"] == "paused"
    said = (await fanfold("status", run, "--wait", code=1)).stdout
    assert paused["reason"] in said
    assert f"fanfold resume {run}" in said
    await fanfold("retry", run, code=2)
    assert "fanfold up" in (await fanfold("resume", run)).stderr

    await deployment.serve()
    await deployment.reaches(run, lambda summary: summary.state == "waiting")
    cancelled = await fanfold.json("cancel", run, "--wait", code=1)
    assert (cancelled["state"], cancelled["cancelled"]) == ("cancelled", 2)
    assert ME in cancelled["reason"]

    await deployment.apply(outside.job())
    assert (await fanfold.json("retry", run, "--cancelled", "--latest", "--wait"))["sent"] == 2
    assert outside.received == outside.everyone_once


async def test_jobs_and_their_schedules(outside, fanfold, tmp_path):
    assert "No job" in (await fanfold("jobs")).stdout
    path = tmp_path / "letters.toml"
    path.write_text(outside.job(top='once_per = "run"\nschedule = { cron = "0 6 1 1 *" }'))
    assert "next tick" in (await fanfold("apply", path)).stdout
    assert "0 6 1 1 *" in (await fanfold("jobs")).stdout

    assert "fanfold enable letters" in (await fanfold("disable", "letters")).stdout
    [job] = await fanfold.json("jobs")
    assert (job["disabled"], job["next_tick"]) == (True, None)
    assert "-01-01T06:00:00" in (await fanfold.json("enable", "letters"))["next_tick"]
    assert "letters" in (await fanfold("disable", "leters", code=2)).stderr


async def test_tokens(fanfold):
    [secret] = (await fanfold("token", "create", "ada", "--role", "approver")).stdout.split()
    await fanfold("token", "create", "ada", "--role", "viewer", code=2)
    other = await fanfold.json("token", "create", "bob", "--role", "viewer")
    assert other["token"] != secret
    await fanfold("token", "revoke", "ada")

    listed = await fanfold.json("token", "list")
    assert [(each["name"], each["role"], bool(each["revoked_at"])) for each in listed] == [
        ("ada", "approver", True),
        ("bob", "viewer", False),
    ]
    table = (await fanfold("token", "list")).stdout
    assert "approver" in table
    assert secret not in table + json.dumps(listed)


async def test_an_unknown_id_is_a_wrong_call(fanfold):
    for name in ("pause", "resume", "cancel", "retry", "audit", "trace", "approve", "reject"):
        refused = await fanfold(name, "nothing", code=2)
        assert (refused.stdout, "nothing" in refused.stderr) == ("", True), name
    await fanfold("approvals", "--run", "nothing", code=2)
