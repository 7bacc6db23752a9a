"""The jobs in `examples/`, as they stand, against stand-ins for the systems that they name."""

from collections import Counter
from contextlib import asynccontextmanager
from shutil import copy

from aiohttp import BasicAuth, web
from aiohttp.test_utils import TestServer as Server
from yarl import URL

from fanfold_jobs import read_job
from tests.harness.file_servers import ftp_server
from tests.harness.mail_server import MailServer
from tests.harness.replicas import ROOT

EXAMPLES = ROOT / "examples"


@asynccontextmanager
async def serving(*routes):
    app = web.Application()
    app.add_routes(routes)
    async with Server(app, host="127.0.0.1") as server:
        yield str(server.make_url(""))


async def run(deployment, example, **secrets):
    deployment.configure(**{f"secret_{name}": value for name, value in secrets.items()})
    await deployment.serve()
    job = read_job(EXAMPLES / example / "job.toml")
    await deployment.runs.apply(job, arm=False)
    return await deployment.ended(await deployment.runs.start(job.name))


async def test_a_csv_on_ftp_becomes_mail_with_a_pdf(deployment, tmp_path):
    async def pdf(request):
        content = b"%PDF\xff" + request.match_info["account"].encode()
        return web.Response(body=content, content_type="application/pdf")

    copy(EXAMPLES / "statements_by_email" / "customers.csv", tmp_path)
    mail = MailServer(tmp_path, tls="starttls", login=("statements", "password-1"))
    async with mail.serving(), serving(web.get("/statements/{account}.pdf", pdf)) as billing:
        deployment.environment["SSL_CERT_FILE"] = str(mail.ca_file)
        with ftp_server(tmp_path) as ftp:
            summary = await run(
                deployment,
                "statements_by_email",
                partner_ftp=ftp.url_with_login,
                billing_url=billing,
                smtp_url=mail.url,
                smtp_password="password-1",
            )

    assert (summary.state, summary.sent, summary.skipped) == ("completed", 2, 1)
    letters = {each.recipients[0]: each.message for each in mail.accepted}
    assert letters["billing@example.org"]["To"].addresses[0].display_name == "Example, Inc."
    letter = letters["office@example.com"]
    assert "Dear Müller &amp; Söhne" in letter.get_body(["html"]).get_content()
    [attached] = letter.iter_attachments()
    assert attached.get_filename() == "statement-00101.pdf"
    assert attached.get_content() == b"%PDF\xff00101"


async def test_a_query_becomes_text_messages(deployment):
    texts = []

    async def message(request):
        assert BasicAuth.decode(request.headers["Authorization"])[:2] == ("shop", "key-1")
        form = await request.post()
        texts.append((form["To"], form["Body"]))
        return web.json_response({"sid": f"SM{form['To'][-1]}"}, status=201)

    async with deployment.connection() as shop:
        await shop.execute((EXAMPLES / "reminders_by_sms" / "shop.sql").read_text())
    database = URL(deployment.database_url).update_query(search_path=deployment.namespace)
    async with serving(web.post("/messages", message)) as sms:
        summary = await run(
            deployment, "reminders_by_sms", shop_database=database, sms_url=sms, sms_key="key-1"
        )

    assert sorted(texts) == [
        ("+15555550101", "Invoice 0001 for 1,234.50 EUR was due on 31.01.2020."),
        ("+15555550104", "Invoice 0004 for 19.99 EUR was due on 30.04.2020."),
    ]
    assert (await deployment.ledger(summary.id))["0004"].receiver_id == "SM4"


async def test_a_paged_api_behind_oauth2_becomes_json(deployment):
    tokens, offers, pushed = [], Counter(), []

    async def token(request):
        assert BasicAuth.decode(request.headers["Authorization"]).password == "client-1"
        tokens.append(f"token-{len(tokens)}")
        return web.json_response({"access_token": tokens[-1], "expires_in": 3600})

    async def campaigns(_):
        return web.json_response({"data": [{"id": 1, "title": "Spring"}]})

    async def members(request):
        after = int(request.query.get("after", 0))
        # The first page's token is revoked before the second.
        if request.headers["Authorization"] == "Bearer token-1" and after:
            return web.Response(status=401)
        rows = [{"id": after + n, "segment": "ab"[n % 2]} for n in range(50)]
        return web.json_response({"data": rows, "meta": {"next": after < 100 and after + 50}})

    async def offer(request):
        offers[segment := request.match_info["segment"]] += 1
        return web.json_response({"discount": {"a": 5, "b": 7.5}[segment]})

    async def push(request):
        pushed.append(await request.json())
        return web.Response(status=202)

    async with serving(
        web.post("/token", token),
        web.get("/campaigns", campaigns),
        web.get("/campaigns/1/members", members),
        web.get("/offers/{segment}", offer),
        web.post("/notifications", push),
    ) as url:
        urls = dict.fromkeys(("crm_url", "cms_url", "push_url"), url)
        await run(deployment, "offers_by_api", crm_client="client-1", push_token="push-1", **urls)

    assert sorted(pushed, key=lambda it: it["member"]) == [
        {"member": n, "title": "Spring", "discount": 7.5 if n % 2 else 5} for n in range(150)
    ]
    assert (len(tokens), offers) == (3, {"a": 1, "b": 1})
