"""Connections, TLS and outcomes, against a real mail server."""

import asyncio
from contextlib import AsyncExitStack
from datetime import timedelta
from email.message import EmailMessage
from email.mime.text import MIMEText

import pytest
from yarl import URL

from fanfold.connectors.mail import pool
from fanfold.connectors.mail.mailer import Mailer
from fanfold.connectors.mail.server import SmtpServer
from fanfold.outcomes import Failed, MustPause, OutcomeUnknown, SlowDown, TryAgain, Unauthorized
from tests.harness.mail_server import MailServer
from tests.harness.waiting import until

LOGIN = ("shop@example.com", "pässword/9")
IN_URL = "shop%40example.com:p%C3%A4ssword%2F9"
EMAIL = """
    [deliver.email]
    from = "shop@example.com"
    to = "ada@example.com"
    cc = "{{ customer.cc | default('') }}"
    subject = "Hi"
    text = "{{ customer.name }}"
"""


@pytest.fixture
async def mail_server(tmp_path, monkeypatch):
    async with AsyncExitStack() as stack:

        async def start(**options):
            server = await stack.enter_async_context(MailServer(tmp_path, **options).serving())
            if server.ca_file:
                monkeypatch.setenv("SSL_CERT_FILE", str(server.ca_file))
            return server

        yield start


@pytest.fixture
def sender_to(plan_of, variables, monkeypatch):
    """Gives a function that makes one attempt at the same letter."""

    def sender(url, deliver="", login=None):
        monkeypatch.setenv(
            "FANFOLD_SECRET_SMTP", url.replace("//", f"//{login}@") if login else url
        )
        delivery = plan_of(receiver="{{ secret.SMTP }}", deliver=deliver, more=EMAIL).delivery
        letter = delivery.compose(variables, "key-1")
        return lambda: delivery.send(letter, variables)

    return sender


def replying(*replies):
    """A hook that gives these replies, and then the usual one."""
    left = list(replies)

    async def hook(*_):
        return left.pop(0) if left else None

    return hook


async def cut(connection, _):
    connection.transport.abort()


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
async def test_a_login_goes_over_verified_tls(mail_server, sender_to, variables, tls):
    server = await mail_server(tls=tls, login=LOGIN)
    variables["customer"]["name"] = text = ".a line\n" * 100_000
    assert await sender_to(server.url, login=IN_URL)() == "<key-1@example.com>"
    [mail] = server.accepted
    assert (mail.encrypted, mail.message.get_content() == text) == (True, True)

    with pytest.raises(Unauthorized, match="SMTP 535 for the login"):
        await sender_to(server.url, login="shop:wrong")()
    assert server.logins == [LOGIN, ("shop", "wrong")]
    with pytest.raises(Unauthorized, match="SMTP 530"):
        await sender_to(server.url)()


@pytest.mark.parametrize(
    ("tls", "scheme", "reason"),
    [
        (None, "smtp", "offers no TLS, so the login was not sent"),
        ("starttls", "smtp", "certificate of .* is not trusted"),
        ("implicit", "smtps", "certificate of .* is not trusted"),
        ("starttls", "smtps", "handshake .* a port with STARTTLS takes smtp://"),
        (None, "http", "is not an address such as smtps://"),
    ],
)
async def test_a_fault_of_the_setup_is_no_record_s_own(
    mail_server, sender_to, monkeypatch, tls, scheme, reason
):
    server = await mail_server(tls=tls, login=LOGIN)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with pytest.raises(Unauthorized, match=reason) as refusal:
        await sender_to(f"{scheme}://127.0.0.1:{server.port}", login=IN_URL)()
    assert (server.logins, "127.0.0.1" in str(refusal.value)) == ([], False)


async def test_without_a_login_any_tls_on_offer_is_used(mail_server, sender_to, monkeypatch):
    server = await mail_server(tls="starttls")
    monkeypatch.delenv("SSL_CERT_FILE")
    await sender_to(server.url)()
    assert [mail.encrypted for mail in server.accepted] == [True]


@pytest.mark.parametrize("stage", ["on_sender", "on_recipient", "on_message"])
@pytest.mark.parametrize(("code", "outcome"), [(421, TryAgain), (451, TryAgain), (550, Failed)])
async def test_a_refusal_is_definite(mail_server, sender_to, stage, code, outcome):
    server = await mail_server()
    setattr(server, stage, replying(f"{code} Not now"))
    send = sender_to(server.url)
    with pytest.raises(outcome, match=f"SMTP {code} for the .*: Not now") as refusal:
        await send()
    assert not isinstance(refusal.value, Unauthorized)
    await send()
    assert [mail.recipients for mail in server.accepted] == [["ada@example.com"]]
    assert len({mail.content for mail in server.offered}) == 1


@pytest.mark.parametrize("stage", ["on_sender", "on_recipient", "on_message"])
@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("454 Throttling failure: Maximum sending rate exceeded", SlowDown),
        ("421 4.7.0 Try again later, closing connection", SlowDown),
        ("432 4.3.2 Concurrent connections limit exceeded", SlowDown),
        ("450 4.7.1 Error: too much mail from 192.0.2.1", SlowDown),
        ("454 Throttling failure: Daily message quota exceeded", Unauthorized),
        ("550 5.4.5 Daily user sending limit exceeded", Unauthorized),
        ("554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException", Unauthorized),
        ("504 5.5.2 <send-1>: Helo command rejected: need fully-qualified hostname", Unauthorized),
        ("452 4.2.2 The recipient's inbox is over quota", TryAgain),
        ("552 5.2.2 Mailbox quota exceeded", Failed),
    ],
)
async def test_a_reply_is_about_the_pace_the_account_or_the_record(
    mail_server, sender_to, stage, reply, kind
):
    server = await mail_server()
    setattr(server, stage, replying(reply))
    with pytest.raises((TryAgain, Failed)) as refusal:
        await sender_to(server.url)()
    kinds = SlowDown, Unauthorized, TryAgain, Failed
    assert next(it for it in kinds if isinstance(refusal.value, it)) is kind


async def test_a_relay_that_lost_the_next_server_leaves_a_doubt(mail_server, sender_to):
    server = await mail_server()
    server.on_message = replying("451 4.4.2 Lost connection while sending end of data")
    with pytest.raises(OutcomeUnknown, match="Lost connection"):
        await sender_to(server.url)()


async def test_the_jobs_own_rules_judge_a_mail_servers_reply(mail_server, sender_to):
    server = await mail_server()
    rules = """
        reply.pause_if = "reply.status == 550 and 'credit' in reply.text"
        reply.unknown_if = "'filter' in reply.text"
    """
    server.on_recipient = replying("550 No credit", "550 No such filter")
    server.on_message = replying("451 The filter timed out")
    send = sender_to(server.url, rules)
    for kind in MustPause, Failed, OutcomeUnknown:
        with pytest.raises(kind) as refusal:
            await send()
        assert refusal.type is kind
    await send()


@pytest.mark.parametrize(
    ("own_name", "deliver", "greeting"),
    [
        ("send-7f9c", "", "[127.0.0.1]"),
        ("send.example.com", "", "send.example.com"),
        ("send-7f9c", 'ehlo = "mail.example.com"', "mail.example.com"),
    ],
)
async def test_the_greeting_is_one_that_a_strict_server_takes(
    mail_server, sender_to, monkeypatch, own_name, deliver, greeting
):
    monkeypatch.setattr("socket.getfqdn", lambda: own_name)
    server = await mail_server(tls="starttls")
    await sender_to(server.url, deliver)()
    assert server.connections[0].session.host_name == greeting


async def test_without_reuse_each_message_has_its_own_connection(mail_server, sender_to):
    server = await mail_server()
    send = sender_to(server.url, "reuse = false")
    await send()
    await send()
    assert (len(server.accepted), len(server.connections)) == (2, 2)


@pytest.mark.parametrize("stalls", [True, False])
@pytest.mark.parametrize(
    ("stage", "outcome"),
    [("on_sender", TryAgain), ("on_recipient", TryAgain), ("on_message", OutcomeUnknown)],
)
async def test_only_silence_after_the_message_is_unknown(
    mail_server, sender_to, stage, outcome, stalls
):
    server = await mail_server()
    send = sender_to(server.url, 'timeout = "500ms"' if stalls else "")
    await send()
    setattr(server, stage, server.hang if stalls else cut)
    with pytest.raises(outcome, match="was silent for 0.5s" if stalls else "closed the connection"):
        await send()
    assert len(server.offered) == (2 if outcome is OutcomeUnknown else 1)
    await until(lambda: not server.open)


@pytest.mark.parametrize("stalls", [True, False])
async def test_a_cut_inside_the_message_is_definite(sender_to, variables, stalls):
    done = asyncio.Event()

    async def take_a_part(reader, writer):
        for reply in b"220", b"250", b"250", b"250", b"354":
            writer.write(reply + b" Go on\r\n")
            await reader.readline()
        if stalls:
            await done.wait()
        writer.transport.abort()

    variables["customer"]["name"] = "é" * 3_000_000
    async with await asyncio.start_server(take_a_part, "127.0.0.1", 0) as listener:
        url = f"smtp://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        with pytest.raises(TryAgain, match="before it had the message"):
            await sender_to(url, 'timeout = "500ms"')()
        done.set()
    with pytest.raises(TryAgain, match=r"cannot connect to .*: connection refused"):
        await sender_to(url)()


async def test_one_refused_recipient_holds_back_the_whole(mail_server, sender_to, variables):
    server = await mail_server()
    server.on_recipient = replying(None, "450 Greylisted", None, "550 No such user")
    variables["customer"]["cc"] = "bob@example.com"
    send = sender_to(server.url)
    for outcome in TryAgain, Failed:
        with pytest.raises(outcome, match=r"recipient bob@example\.com, so nobody was sent it"):
            await send()
    await send()
    assert [mail.recipients for mail in server.offered] == [["ada@example.com", "bob@example.com"]]
    assert len(server.connections) == 1


async def test_what_a_server_cannot_take_fails(mail_server, sender_to, variables):
    server = await mail_server(enable_SMTPUTF8=False, data_size_limit=1000)
    variables["customer"]["name"] = "a" * 1000
    with pytest.raises(Failed, match="SMTP 552"):
        await sender_to(server.url)()
    variables["customer"]["cc"] = "jörg@example.com"
    with pytest.raises(Failed, match="lacks SMTPUTF8"):
        await sender_to(server.url)()


async def test_the_server_s_id_is_kept_and_a_secret_is_not(mail_server, sender_to):
    server = await mail_server(tls="starttls", login=("shop", "hunter2"))
    server.on_message = replying("250 2.0.0 Ok: queued as 4Xy1", "554 Not with hunter2")
    send = sender_to(server.url, login="shop:hunter2")
    assert await send() == "4Xy1"
    with pytest.raises(Failed, match=r"Not with \[secret\]"):
        await send()


async def test_connections_are_few_reused_and_closed(mail_server, sender_to, monkeypatch):
    server = await mail_server()
    send = sender_to(server.url, "concurrency = 2")
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.5)
    await asyncio.gather(*(send() for _ in range(30)))
    assert (len(server.accepted), len(server.connections)) == (30, 2)
    await until(lambda: not server.open)


async def test_a_kept_connection_that_has_ended_costs_nothing(mail_server, sender_to):
    server = await mail_server()
    send = sender_to(server.url)
    await send()
    server.cut()
    await send()
    server.on_sender = replying("421 Too many messages")
    await send()
    assert (len(server.offered), len(server.connections)) == (3, 3)


def message_of(**headers):
    message = EmailMessage()
    for name, value in ({"From": "shop@example.com", "To": "ada@example.com"} | headers).items():
        message[name] = value
    message.set_content("Grüße\n.\n")
    return message


async def test_a_mailer_sends_a_message_and_leaves_it_unchanged(mail_server):
    server = await mail_server(tls="implicit", login=LOGIN)
    name = "Zoë Müller-Lüdenscheidt von und zu Öttingen, Geschäftsführerin der Bücherei"
    message = message_of(To=f'"{name}" <zoe@bücher.example>', Bcc="b@example.com", Subject="Ça")
    message.add_attachment(b"\x00\n", "application", "pdf", filename="März.pdf")
    message["List-Unsubscribe"] = link = f"<https://example.com/{'a' * 100}>"
    before = message.items()
    async with Mailer(server.url, user=LOGIN[0], password=LOGIN[1]) as mailer:
        receipt = await mailer.send(message)
    [mail] = server.accepted
    assert mail.recipients == ["zoe@xn--bcher-kva.example", "b@example.com"]
    assert (mail.content.isascii(), b"b@example.com" in mail.content) == (True, False)
    assert (mail.message["Message-ID"], mail.message["Subject"]) == (receipt, "Ça")
    assert mail.message["To"].addresses[0].display_name == name
    assert mail.message.get_body().get_content().splitlines() == ["Grüße", "."]
    assert [it.get_content() for it in mail.message.iter_attachments()] == [b"\x00\n"]
    assert link.encode() in mail.content
    assert message.items() == before
    await until(lambda: not server.open)


async def test_a_mailer_raises_the_same_outcomes(mail_server):
    server = await mail_server()
    server.on_message = server.hang
    async with Mailer(server.url, timeout=timedelta(seconds=0.5)) as mailer:
        for wrong in {"Subject": "=?utf-8?q?a=0Ab?="}, {"To": "a@b.com c@d.com"}, {"To": ""}:
            with pytest.raises(Failed, match="cannot be sent"):
                await mailer.send(message_of(**wrong))
        with pytest.raises(OutcomeUnknown):
            await mailer.send(message_of())
    assert len(server.offered) == 1
    with pytest.raises(ValueError, match="url must be an address such as smtps://"):
        Mailer("mail.example.com")


async def test_a_mailer_leaves_no_doubt_about_an_older_kind_of_message(mail_server):
    message = MIMEText("Hi")
    message["From"] = message["To"] = "ada@example.com"
    async with Mailer((await mail_server()).url) as mailer:
        with pytest.raises(Failed, match="must be an EmailMessage"):
            await mailer.send(message)


@pytest.mark.parametrize(("port", "at_once"), [(465, True), (587, False)])
def test_port_465_begins_with_tls(port, at_once):
    assert SmtpServer.at(URL(f"smtp://127.0.0.1:{port}"), LOGIN, "", {}).tls_at_once is at_once
