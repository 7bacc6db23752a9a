import base64
import json
import os
import re
from email import message_from_bytes
from email.policy import default
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from fanfold_cli.demo import environment
from fanfold_cli.starter_job import as_installed
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs import preview, read_job
from fanfold_jobs.documents import renderer
from tests.cli.forked import AsyncCommand
from tests.harness.outside import customers
from tests.harness.statements import pages_of

ENVIRONMENT = {name: it for name, it in os.environ.items() if "FANFOLD_" not in name}
fanfold = AsyncCommand(ENVIRONMENT)


@pytest.fixture
def job(tmp_path, outside):
    def write(**parts):
        (tmp_path / "job.toml").write_text(outside.job(**parts))
        return tmp_path / "job.toml"

    return write


async def test_init_writes_a_job_that_preview_shows_at_once(tmp_path):
    await fanfold("init", tmp_path / "new")
    shown = (await fanfold("preview", tmp_path / "new" / "job.toml")).stdout
    assert "Der Saldo beträgt 1.242,40\xa0€." in shown
    assert "FANFOLD_SECRET_SMTP_URL is not set" in shown
    assert shown.endswith("3 records: 2 ready, 0 would fail, 1 skipped. Nothing was sent.\n")


async def test_preview_writes_each_sample_as_it_would_leave(tmp_path):
    await fanfold("init", tmp_path)
    found = await fanfold.json("preview", tmp_path / "job.toml", "--out", tmp_path / "out")

    eml, pdf = map(Path, found["documents"][0]["files"])
    assert [eml, pdf] == [
        tmp_path / "out/00101" / it for it in ("message.eml", "statement-00101.pdf")
    ]
    [attached] = message_from_bytes(eml.read_bytes(), policy=default).iter_attachments()
    assert attached.get_content() == pdf.read_bytes()
    assert "Balance €1,036.70" in pages_of(pdf.read_bytes())[0]


async def test_preview_writes_only_within_its_folder(tmp_path):
    (tmp_path / "a.csv").write_text("id,name\n../..,x\n/,x\n?,../../body.json\n")
    (tmp_path / "job.toml").write_text("""
        name = "letters"
        customers.file = "a.csv"
        documents.page = { html = "<p>{{ customer.id }}", filename = "{{ customer.name }}" }
        deliver.url = "http://127.0.0.1:1/"
        deliver.json.pdf = "{{ page.base64 }}"
    """)
    out = tmp_path / "a" / "b"
    found = await fanfold.json("preview", tmp_path / "job.toml", "--out", out)

    written = [Path(path) for each in found["documents"] for path in each["files"]]
    assert len(set(written)) == 6
    assert {path.resolve().parents[1] for path in written} == {out}
    assert base64.b64decode(json.loads(written[0].read_text())["pdf"]) == written[1].read_bytes()
    assert re.fullmatch(r'{"pdf":"\[x, [\d,]+ bytes]"}', found["documents"][0]["body"])


async def test_the_pdf_that_a_function_takes_is_previewed_and_shown(deployment, tmp_path):
    (tmp_path / "a.csv").write_text("id\n7\n")
    (tmp_path / "printer.py").write_text("def send(page): return str(page['size'])")
    await deployment.serve()
    summary = await deployment.run("""
        name = "letters"
        customers.file = "a.csv"
        documents.page.html = "<p>For {{ customer.id }}"
        deliver.python = "printer:send"
    """)
    await fanfold("preview", tmp_path / "job.toml", "--out", tmp_path)

    [file] = (await deployment.runs.document(summary.id, "7")).files
    assert str(len(file.content)) == (await deployment.ledger(summary.id))["7"].receiver_id
    assert pages_of(file.content) == pages_of((tmp_path / "7/page.pdf").read_bytes()) == ["For 7"]


async def test_without_the_extra_init_and_the_demo_leave_out_the_pdf(tmp_path, monkeypatch):
    await fanfold("init", tmp_path)
    monkeypatch.setattr(renderer, "is_installed", lambda: False)
    with pytest.raises(UsageError, match=r"pip install 'fanfold\[pdf]'"):
        await preview(read_job(path := tmp_path / "job.toml"))

    path.write_text(as_installed(path.read_text()))
    assert (await preview(read_job(path))).ready == 2
    assert environment.job_for("127.0.0.1:1").documents == {}


async def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "layout.html").write_text("mine")
    assert "layout.html exists already" in (await fanfold("init", tmp_path, code=2)).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("layout.html", "mine")
    ]


async def test_preview_stops_at_the_first_documents(outside, job):
    outside.orders = {"A": customers(2000), "B": customers(5, "B")}
    found = await fanfold.json("preview", job())
    assert [each["customer"] for each in found["documents"]] == ["A0", "A1", "A2"]
    assert found["documents"][0]["body"] == '{"to":"A0","text":"Hello, Customer 0"}'
    assert (found["whole"], list(outside.pages), outside.calls) == (False, [("A", 0)], [])


async def test_preview_tries_the_delivery_s_secrets_that_are_set(tmp_path):
    await fanfold("init", tmp_path)
    with_secret = AsyncCommand(ENVIRONMENT | {"FANFOLD_SECRET_SMTP_URL": "no-scheme"})
    shown = (await with_secret("preview", tmp_path / "job.toml", "--all", code=1)).stdout
    assert "2 records would fail: deliver.url: {{ secret.SMTP_URL }} is not an address" in shown


async def test_nobody_is_ready_whose_source_fails(tmp_path):
    (tmp_path / "few.csv").write_text("id\n" + "".join(f"{n}\n" for n in range(200)))
    (tmp_path / "job.toml").write_text("""
        name = "letters"
        customers = { file = "few.csv", expect = { min = 300 } }
        deliver.url = "{{ params.base }}/{{ customer.id }}"
    """)
    arguments = "--all", "--param", "base=http://127.0.0.1:1/to"
    shown = (await fanfold("preview", tmp_path / "job.toml", *arguments, code=1)).stdout
    assert "Customer 0, to http://127.0.0.1:1/to/0:" in shown
    assert "0 ready, 0 would fail, 0 skipped, 200 held back by their source" in shown


@pytest.fixture
def letter(tmp_path):
    def write(text, more=""):
        (tmp_path / "a.csv").write_text("id,first_name,at\n2,,2027-01-13T01:00:00Z\n")
        (tmp_path / "job.toml").write_text(f"""
            name = "letters"
            customers.file = "a.csv"
            deliver.url = "http://127.0.0.1:1/"
            deliver.json.text = "{text}"
            {more}
        """)
        return tmp_path / "job.toml"

    return write


async def test_preview_warns_of_a_time_in_utc_until_the_job_has_a_zone(letter):
    text = "Dear {{ customer.first_name | default('friend') }}, {{ customer.at | date('%a %R') }}"
    shown = (await fanfold("preview", letter(text))).stdout
    assert "Dear friend, Wed 01:00" in shown
    assert "Warning: deliver.json.text shows a time in UTC; set timezone" in shown
    for zone, time in ("America/Los_Angeles", "Tue 17:00"), ("UTC", "Wed 01:00"):
        found = await fanfold.json("preview", letter(text, f'timezone = "{zone}"'))
        assert (time in found["documents"][0]["body"], found["warnings"]) == (True, [])


async def test_preview_warns_of_a_parameter_that_nothing_uses(letter, tmp_path):
    path = letter("{{ params.region | default('north') }}")
    shown = (await fanfold("preview", path, "--param", "regoin=south")).stdout
    assert "Warning: no template uses the parameter regoin; did you mean region?" in shown

    (tmp_path / "shop.py").write_text("def offer(params): return 1\ndef plain(): return 1")
    oauth2 = "token_url = 'http://127.0.0.1:1/', client_id = '{{ params.a }}', client_secret = 'b'"
    for text, more, warnings in [
        ("{{ params.get('a') }}", "", 0),
        ("{{ params | tojson }}", "", 0),
        ("", f"deliver.auth.oauth2 = {{ {oauth2} }}", 0),
        ("", "lookups.offer.python = 'shop:offer'", 0),
        ("", "lookups.offer.python = 'shop:plain'", 1),
        ("{{ params.a }}", "params = { a = {}, b.default = 1 }", 1),
    ]:
        found = await fanfold.json("preview", letter(text, more), "--param", "a=1")
        assert len(found["warnings"]) == warnings, (text, more)


async def test_preview_holds_to_the_declared_parameters(letter):
    declared = "params = { fee = {}, region.default = 'north' }"
    path = letter("{{ params.fee }} {{ params.region }}", declared)
    assert '"5 north"' in (await fanfold("preview", path, "--param", "fee=5")).stdout
    assert "fee" in (await fanfold("preview", path, code=2)).stderr
    for text in "{{ params.fees }}", "{{ params.get('fees') }}":
        refusal = (await fanfold("preview", letter(text, declared), code=2)).stderr
        assert "uses params.fees, but params has only fee, region" in refusal
    every = letter("{% for name, it in params.items() %}{{ it }};{% endfor %}", declared)
    assert '"5;north;"' in (await fanfold("preview", every, "--param", "fee=5")).stdout


async def test_preview_gives_up_on_a_refused_login(tmp_path):
    calls = []

    async def refuse(request):
        calls.append(request.path)
        return web.Response(status=401)

    (tmp_path / "many.csv").write_text("id\n" + "".join(f"{n}\n" for n in range(1000)))
    async with RawTestServer(refuse, host="127.0.0.1") as cms:
        (tmp_path / "job.toml").write_text(f"""
            name = "letters"
            customers.file = "many.csv"
            lookups.cms.url = "{cms.make_url("/")}"
            deliver.url = "http://127.0.0.1:1/"
        """)
        shown = (await fanfold("preview", tmp_path / "job.toml", "--all", code=1)).stdout
    assert "100 records would fail: lookups.cms: HTTP 401" in shown
    assert "Gave up after 100 records" in shown
    assert len(calls) == 100


async def test_preview_all_finds_what_a_run_then_fails(outside, job, deployment):
    rows = customers(700)
    rows[3] = rows[650] = {"name": "No key"}
    rows[10], rows[600] = {"ref": "A10"}, {"ref": "A600", "name": None}
    outside.orders = {"A": [*rows, rows[0], {"ref": "A1", "name": "Other"}], "B": []}
    refusals = {("A", 500): [503], ("B", 0): [404] * 9}

    async def refuse(*page):
        return web.Response(status=refusals[page].pop()) if refusals.get(page) else None

    outside.on_page = refuse
    path = job(source='retry.first = "10ms"')
    found = await fanfold.json("preview", path, "--all", code=1)
    shown = (await fanfold("preview", path, "--all", code=1)).stdout
    assert outside.calls == []
    assert "2 records would fail: the record has no key (ref)" in shown
    assert "1 source would fail, with nothing sent: customers: HTTP 404\n  order B" in shown

    await deployment.serve()
    summary = await deployment.run(path.read_text())
    failed = [record async for record in deployment.runs.records(summary.id, state="failed")]
    assert [each["error"] for each in found["failures"]] == [record.error for record in failed]
    assert (found["ready"], found["duplicates"]) == (summary.sent, summary.duplicates) == (696, 1)
