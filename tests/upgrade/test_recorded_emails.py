"""A recorded e-mail gives the same bytes in every later release, to its server and to `show`."""

import json
from datetime import timedelta
from hashlib import sha256

import msgspec
import pytest
from aiohttp import web

from fanfold_jobs.deliveries.email.message import ComposedEmail
from fanfold_jobs.deliveries.email.mime import envelope_of
from tests.harness.mail_server import MailServer
from tests.harness.outside import customers
from tests.upgrade.make_store import STORES

# The entries of a record's journal, and the message that release 0.1.0 made of them.
RELEASED = json.loads((STORES / "0.1.0.email.json").read_text("utf-8"))


@pytest.mark.parametrize("entries", [("lookup pdf", "document"), ("lookup pdf",)])
async def test_a_record_goes_on_from_the_journal_of_release_0_1(deployment, outside, entries):
    outside.orders = {"A": customers(1)}

    async def come_back_later():
        return web.Response(status=503, headers={"Retry-After": "600"})

    outside.on_lookup = come_back_later
    async with MailServer().serving() as server:
        await deployment.serve()
        run_id = await deployment.start(f"""
            {outside.mail_job(server.url)}
            attachments = ["pdf"]
            [lookups.pdf]
            url = "{outside.url}/greeting"
            format = "bytes"
        """)
        await deployment.has(1, "instances WHERE wake_at > now() + '5 minutes'")
        [(record,)] = await deployment.sql(
            "DELETE FROM steps WHERE name = 'lookup pdf' RETURNING instance_id"
        )
        for name in entries:
            insert = "INSERT INTO steps VALUES ($1, $2, 'completed', $3)"
            await deployment.sql(insert, record, name, RELEASED[name].encode())
        await deployment.skip_time(timedelta(minutes=11))
        assert (await deployment.ended(run_id)).sent == 1

    [mail], shown = server.accepted, await deployment.runs.document(run_id, "A0")
    assert (mail.content == RELEASED["sent"].encode()) == ("document" in entries)
    assert (shown.body, shown.recipient) == (mail.content, "A0@example.com")
    assert [each.content for each in shown.files] == [bytes(range(100))]


def test_the_bytes_of_an_email_with_an_image_never_change():
    image = {"filename": "a.png", "content_type": "image/png", "size": 3, "base64": "AAAA"}
    recorded = json.loads(RELEASED["document"]) | {"text": "Zoë"}
    recorded["enclosures"] = [image, image | {"content_id": "a@fanfold"}]
    content = envelope_of(msgspec.convert(recorded, ComposedEmail)).content
    assert sha256(content).hexdigest()[:16] == "f243e6ceeba911dc"
