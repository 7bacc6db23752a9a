"""A job that sends e-mail, from the list to the ledger."""

from collections import Counter

from aiohttp import web

from tests.harness.mail_server import MailServer
from tests.harness.outside import customers


async def test_a_refused_login_pauses_and_then_each_reply_settles_its_record(
    deployment, outside, tmp_path
):
    outside.orders = {"A": customers(30)}
    tries = Counter()

    async def pdf():
        return web.Response(body=b"%PDF\xff", content_type="application/pdf")

    async def answer(connection, mail):
        tries[who := mail.recipients[0].partition("@")[0]] += 1
        if who == "A1" and tries[who] == 1:
            return "451 Try later"
        if who == "A3":
            connection.transport.abort()
        return "554 Spam" if who == "A2" else f"250 Ok: queued as Q{who}"

    async with MailServer(tmp_path, tls="starttls", login=("shop", "other")).serving() as server:
        outside.on_lookup, server.on_message = pdf, answer
        deployment.environment["SSL_CERT_FILE"] = str(server.ca_file)
        deployment.configure(secret_smtp=server.url.replace("//", "//shop:password-1@"))
        await deployment.serve()
        run_id = await deployment.start(f"""
            name = "statements"
            [customers]
            url = "{outside.url}/batches/A/people"
            items = "people"
            key = "ref"
            [lookups.pdf]
            url = "{outside.url}/greeting"
            format = "bytes"
            [deliver]
            url = "{{{{ secret.SMTP }}}}"
            retry.first = "50ms"
            [deliver.email]
            from = "shop@example.com"
            to = "{{{{ customer.name }}}} <{{{{ customer.ref }}}}@example.com>"
            subject = "Your statement"
            text = "Dear {{{{ customer.name }}}}"
            attachments = ["pdf"]
        """)
        paused = await deployment.reaches(run_id, lambda it: it.state == "paused")
        assert (paused.failed, server.offered) == (0, [])
        server.login = ("shop", "password-1")
        await deployment.command("resume", run_id)
        summary = await deployment.ended(run_id)

    ledger = await deployment.ledger(run_id)
    assert (summary.sent, ledger["A2"].state, ledger["A3"].state) == (28, "failed", "unknown")
    assert ledger["A1"].receiver_id == "QA1"
    assert tries == outside.everyone_once + Counter(["A1"])
    assert len({mail.content for mail in server.offered}) == 30
    assert len({mail.message["Message-ID"] for mail in server.offered}) == 30
    assert {next(it.message.iter_attachments()).get_content() for it in server.offered} == {
        b"%PDF\xff"
    }
