"""A mistake gets one sentence and the right exit code."""

import re
import socket

import pytest
from click.testing import CliRunner

from fanfold_cli.main import fanfold


def sentence(result):
    assert result.stdout == ""
    [line] = result.stderr.splitlines()
    return line


@pytest.fixture
def closed_port():
    # Bound but not listening, so that nobody else can be there.
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_every_listed_command_has_help(private):
    names = re.findall(r"^  (\w+)  ", private("--help").stdout.partition("Commands:")[2], re.M)
    assert {"demo", "run", "up", "serve", "report"} <= set(names)
    for name in names:
        assert "--json" in CliRunner().invoke(fanfold, [name, "--help"]).stdout
    assert re.fullmatch(r"fanfold \d+\.\d+\S*\n", private("--version").stdout)


@pytest.mark.parametrize(
    ("old", "new", "named_in_error"),
    [
        ("idempotent", "idempotnt", "idempotent"),
        ('name = "letters"', "name = letters", "TOML"),
        ("/letters", "/letters?key={{ secret.POST }}", "FANFOLD_SECRET_POST"),
    ],
)
def test_a_wrong_job_is_refused_before_any_server_starts(private, job, old, new, named_in_error):
    job.write_text(job.read_text().replace(old, new))
    assert named_in_error in sentence(private("run", job, code=2))
    assert not private.home.exists()


def test_a_wrong_setting_is_refused_before_any_server_starts(private):
    assert "FANFOLD_LEASE" in sentence(private("serve", "send", "--lease", "soon", code=2))
    assert "no private store" in sentence(private("runs", code=2))
    assert "NAME=VALUE" in private("start", "letters", "--param", "day", code=2).stderr
    assert not private.home.exists()


def test_one_url_without_the_other(private, closed_port):
    database = {"FANFOLD_DATABASE_URL": f"postgresql://127.0.0.1:{closed_port}/x"}
    broker = {"FANFOLD_BROKER_URL": f"amqp://127.0.0.1:{closed_port}/"}
    assert "FANFOLD_BROKER_URL is not" in sentence(private("up", code=2, **database))
    assert "FANFOLD_DATABASE_URL is not" in sentence(private("runs", code=2, **broker))


def test_an_unreachable_store_is_named_without_its_password(private, closed_port):
    url = f"postgresql://me:hunter2@127.0.0.1:{closed_port}/x"
    said = sentence(private("runs", code=1, FANFOLD_DATABASE_URL=url))
    assert str(closed_port) in said
    assert "hunter2" not in said


def test_a_refused_broker_login_is_said_once_and_starts_no_run(named, job):
    url = re.sub(r"//.*@", "//nobody:hunter2@", named.environment["FANFOLD_BROKER_URL"])
    said = sentence(named("run", job, code=1, FANFOLD_BROKER_URL=url))
    assert "could not start" in said
    assert "hunter2" not in said
    assert named("runs", "--json").stdout == "[]\n"


def test_what_the_store_does_not_know(named):
    assert "migrate" in sentence(named("runs", code=1))
    named("migrate")
    assert "nothing" in sentence(named("start", "nothing", code=2))
    assert "nothing" in sentence(named("report", "nothing", code=2))


def test_a_home_that_cannot_be_made(private, job):
    assert str(job) in sentence(private("migrate", "--home", job / "home", code=1))
