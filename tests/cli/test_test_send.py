"""`fanfold test`: a real send, to one address alone, with no servers."""

import json
import os

import pytest
from aiohttp import web

from tests.cli.forked import AsyncCommand
from tests.harness.mail_server import MailServer
from tests.harness.outside import customers
from tests.harness.statements import pages_of

ENVIRONMENT = {name: it for name, it in os.environ.items() if "FANFOLD_" not in name}
RECIPIENT = 'recipient = "{{ customer.phone }}"'


@pytest.fixture
def send(outside, tmp_path):
    outside.orders = {
        "A": [
            row
            | {"phone": f"+1 555 010 000{n}", "local": f"(555) 010-000{n}", "boss": "b@example.com"}
            for n, row in enumerate(customers(3))
        ]
    }

    async def run(*arguments, code=0, to="{{ recipient }}", **parts):
        job = outside.job(**parts).replace("{{ customer.ref }}", to)
        (tmp_path / "job.toml").write_text(job)
        command = AsyncCommand(ENVIRONMENT | {"FANFOLD_HOME": str(tmp_path / "home")})
        said = await command(
            "test", tmp_path / "job.toml", "--to", "+49 30 1234", *arguments, code=code
        )
        assert not (tmp_path / "home").exists()
        return said.stdout + said.stderr

    return run


async def test_an_email_goes_to_the_tester_and_to_nobody_else(tmp_path):
    async with MailServer().serving() as server:
        fanfold = AsyncCommand(ENVIRONMENT | {"FANFOLD_SECRET_SMTP_URL": server.url})
        await fanfold("init", tmp_path)
        job = tmp_path / "job.toml"
        copies = """
            cc = "a@example.com"
            bcc = "{{ customer.email }}"
            headers.X-SMTPAPI = '{"to": ["{{ customer.email }}"]}'
        """
        job.write_text(job.read_text() + copies)
        said = await fanfold("test", job, "--to", "me@example.com", "--limit", 5)
        await fanfold("test", job, "--to", "me@example.com", "--customer", "00103")
        skipped = await fanfold.json(
            "test", job, "--to", "me@example.com", "--customer", "00102", code=1
        )
        refusal = await fanfold("test", job, "--to", "me@example.com, you@example.com", code=2)

    assert said.stdout.count("sent to me@example.com") == 2
    assert [mail.recipients for mail in server.offered] == [["me@example.com"]] * 3
    assert len({mail.message["Message-ID"] for mail in server.offered}) == 3
    assert (server.offered[2].message["To"], server.offered[2].message["Cc"]) == (
        "me@example.com",
        None,
    )
    assert server.offered[2].message["X-SMTPAPI"] == '{"to": ["me@example.com"]}'
    [attached] = server.offered[2].message.iter_attachments()
    assert "Mustercafé Süd" in pages_of(attached.get_content())[0]
    assert [each["state"] for each in skipped] == ["skipped"]
    assert "is more than one e-mail address" in refusal.stderr


async def test_a_call_gets_the_testers_address_and_uses_up_no_key(send, outside):
    own_key = f'{RECIPIENT}\nidempotent = true\nheaders.Idempotency-Key = "{{{{ customer.name }}}}"'
    for _ in range(2):
        assert "customer A0 of order A: sent to +49 30 1234" in await send(deliver=own_key)

    letter = {"to": "+49 30 1234", "text": "Hello, Customer 0"}
    assert [json.loads(call.body) for call in outside.calls] == [letter] * 2
    assert len({call.key for call in outside.calls} - {"Customer 0"}) == 2


@pytest.mark.parametrize(
    ("parts", "problem"),
    [
        ({"to": "{{ customer.phone }}"}, "cannot tell where this job's address is"),
        ({"to": "{{ customer.phone }}", "deliver": RECIPIENT}, "cannot tell where"),
        ({"deliver": RECIPIENT, "text": "{{ customer.local }}"}, "own address"),
        ({"deliver": RECIPIENT, "text": "cc {{ customer.boss }}"}, "own address 'b@example.com'"),
        ({"deliver": RECIPIENT, "text": "{{ customer.phone | replace(' ', '') }}"}, "own address"),
        (
            {"deliver": RECIPIENT + '\nheaders.To = "{{ customer.phone | urlencode }}"'},
            "own address",
        ),
    ],
)
async def test_a_job_that_could_reach_the_customer_is_refused(send, outside, parts, problem):
    assert problem in await send(code=2, **parts)
    assert outside.calls == []


async def test_an_outcome_other_than_sent_is_reported(send, outside):
    async def fail(_call, _request):
        return web.Response(status=500)

    outside.on_delivery = fail
    assert "unknown: HTTP 500" in await send(deliver=RECIPIENT, code=1)
    assert "has no customer 'A9'" in await send("--customer", "A9", deliver=RECIPIENT, code=2)
    assert len(outside.calls) == 1
