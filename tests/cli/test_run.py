"""`run`, `up` and the commands that look at what they did."""

import csv
import io
import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from urllib.request import Request, urlopen

import psutil

from tests.cli.processes import alive, family, until


def test_a_killed_run_leaves_no_process_and_the_same_command_finishes_it(private, job, receiver):
    receiver.answering.clear()
    first = private.begin("run", job)
    until(lambda: receiver.letters)
    [begun] = json.loads(private("runs", "--json").stdout)
    processes = family(first.process.pid)
    assert {"postgres", "beam.smp", "epmd"} <= {process.name() for process in alive(processes)}

    first.process.kill()
    receiver.answering.set()
    until(lambda: not alive(processes))

    summary = json.loads(private("--json", "run", job).stdout)
    assert (summary["id"], summary["state"], summary["sent"]) == (begun["id"], "completed", 60)
    receiver.assert_everyone_once()
    assert json.loads(private("status", begun["id"], "--json").stdout) == summary


def test_ctrl_c_ends_the_services_and_the_run_goes_on_later(named, job, receiver):
    receiver.answering.clear()
    first = named.begin("run", job)
    until(lambda: receiver.letters)
    processes = family(first.process.pid)

    first.process.send_signal(signal.SIGINT)
    first.until_it_says("goes on with this run")
    receiver.answering.set()

    assert first.process.wait(60) == 130
    assert "Traceback" not in first.stderr
    assert not alive(processes)
    assert named("owners", "--json").stdout == "[]\n"
    assert "Going on with run" in named("run", job).stderr
    receiver.assert_everyone_once()
    assert "60 customers that an earlier run took" in named("run", job).stdout


def test_a_run_waits_for_a_person_stays_paused_and_goes_on_after_resume(named, job, receiver):
    schedule = 'once_per = "run"\nschedule = { cron = "* * * * *" }'
    job.write_text(f'{schedule}{job.read_text()}[[approvals]]\nname = "legal"\nper = "run"')
    receiver.authorised = False
    first = named.begin("run", job)
    first.until_it_says("To approve: fanfold approve")
    named("approve", re.search(r"fanfold approve (\S+)", first.stderr)[1])

    assert first.process.wait(60) == 1
    assert "401" in first.stdout
    [run] = re.findall(r"To go on: fanfold resume (\S+)", first.stdout)
    receiver.authorised = True
    assert f"fanfold resume {run}" in named("run", job, code=1).stderr
    assert not receiver.letters

    assert "fanfold run" in named("resume", run).stderr
    assert named("run", job).stdout.startswith(f"Run {run} of letters: completed")
    receiver.assert_everyone_once()
    assert [each["next_tick"] for each in json.loads(named("jobs", "--json").stdout)] == [None]


def test_a_service_that_dies_is_started_again(named, job, receiver):
    receiver.answering.clear()
    run = named.begin("run", job)
    until(lambda: receiver.letters)

    run.service("send").kill()
    run.until_it_says("The send service ended")
    receiver.answering.set()

    assert run.process.wait(90) == 0, run.stderr
    receiver.assert_everyone_once()


def test_a_service_that_keeps_dying_ends_the_command(named):
    up = named.begin("up")
    up.until_it_says("Fanfold is up")
    up.service("management").kill()
    # The new one listens elsewhere, and the same token signs in there.
    up.until_it_says(up.stdout.strip().partition("/#")[2])
    others = [up.service("management"), up.service("processing")]

    def kill_send_until_up_ends():
        with suppress(ValueError, psutil.NoSuchProcess):
            up.service("send").kill()
        return up.process.poll() is not None

    until(kill_send_until_up_ends)

    assert up.process.returncode == 1
    assert up.stderr.splitlines()[-1].startswith("Error: The send service does not stay up")
    assert not alive(others)


def test_up_serves_other_commands_and_rides_out_a_crash_of_its_store(private, job, receiver):
    private("migrate")
    private("apply", job)
    receiver.answering.clear()
    waiting = private.begin("start", "letters", "--wait", "--json")
    waiting.until_it_says("No live replica of: management, processing, send")
    up = private.begin("up")
    up.until_it_says("Fanfold is up")
    address, secret = re.fullmatch(r"Dashboard: (http://\S+)/#token=(\S+)\n", up.stdout).groups()
    with urlopen(
        Request(f"{address}/api/runs", headers={"Authorization": f"Bearer {secret}"})
    ) as runs:
        assert b"letters" in runs.read()
    until(lambda: receiver.letters)

    os.kill(int((private.home / "postgresql/keeper.pid").read_text()), signal.SIGUSR1)
    receiver.answering.set()

    assert waiting.process.wait(90) == 0, waiting.stderr
    assert json.loads(waiting.stdout)["sent"] == 60
    receiver.assert_everyone_once()
    owners = json.loads(private("owners", "--json").stdout)
    assert {owner["service"] for owner in owners} == {"management", "processing", "send"}
    processes = family(up.process.pid)
    up.process.send_signal(signal.SIGINT)
    assert up.process.wait(60) == 0
    until(lambda: not alive(processes))


def test_the_summary_and_the_report_keep_data_as_text(named, job, receiver):
    keys = ["=1+1", "+4930123", "[red]a,\n\x1b[2J"]
    receiver.customers = [{"id": key, "name": "Ada"} for key in [*keys, keys[0]]] + [{"id": "x"}]

    said = named("run", job, code=1).stdout
    assert "completed with failures" in said
    assert "1 exact repeat" in said
    assert "name" in said.partition("1 failed:")[2]

    run = said.split()[1]
    assert run in named("runs").stdout
    rows = list(csv.DictReader(io.StringIO(named("report", run).stdout)))
    assert [(row["customer"], row["state"]) for row in rows] == [
        ("'=1+1", "sent"),
        ("+4930123", "sent"),
        ("[red]a,\n\\x1b[2J", "sent"),
        ("x", "failed"),
    ]
    exact = json.loads(named("report", run, "--state", "sent", "--json").stdout)
    assert [record["customer"] for record in exact] == keys

    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        result = subprocess.run(
            named.line("report", run), env=named.environment, stdout=closed, stderr=subprocess.PIPE
        )
    assert result.stderr == b""
