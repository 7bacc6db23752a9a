"""A job with no Python mails PDF statements from PostgreSQL, and they can be seen afterwards."""

import base64
import json
import re

from yarl import URL

from tests.harness.mailpit import mailpit
from tests.harness.statements import pages_of, write_templates
from tests.jobs.pictures import PNG
from tests.web.api import signed_in

SHOP = """
    CREATE TABLE customers (id int, name text, email text, language text, street text, city text);
    INSERT INTO customers VALUES
        (1, 'One <&> Co', 'one@example.com', 'en', '1 Example Street', 'Dublin'),
        (2, 'Café Süd', 'two@example.com', 'DE', 'Musterstraße 2', 'München'),
        (3, '山田', 'three@example.com', 'en', '3 Example Street', 'Cork'),
        (4, 'Four', 'four@example.com', 'fr', '4 Example Street', 'Paris');
    CREATE TABLE lines (customer int, day date, text text, amount numeric(10, 2));
    INSERT INTO lines VALUES
        (1, '2026-12-01', 'Espresso', 1200.50), (1, '2026-12-09', 'Credit', -0.25);
    INSERT INTO lines SELECT 2, DATE '2026-10-01' + n, 'Posten ' || n, n * 1.5
    FROM generate_series(1, 60) n;
"""
JOB = """
    name = "statements"
    locale = "{{ customer.language }}"
    [customers]
    database = "{{ secret.SHOP }}"
    query = "SELECT * FROM customers"
    [lookups.lines]
    database = "{{ secret.SHOP }}"
    query = "SELECT day, text, amount FROM lines WHERE customer = {{ customer.id }} ORDER BY day"
    [documents.statement]
    html = { file = "statement.{{ customer.language }}.html" }
    filename = "statement-{{ customer.id }}.pdf"
    [deliver]
    url = "{{ secret.SMTP }}"
    [deliver.email]
    from = "accounts@example.com"
    to = "{{ customer.name }} <{{ customer.email }}>"
    subject = "{{ run.date | date('%Y') }}"
    html = "<img src='logo.png'>{% include 'letter.' ~ customer.language ~ '.html' %}"
    attachments = ["statement"]
"""


async def test_statements_in_two_languages_arrive_and_are_shown(deployment, tmp_path):
    write_templates(tmp_path)
    (tmp_path / "logo.png").write_bytes(PNG)
    async with deployment.connection() as shop:
        await shop.execute(SHOP)
    database = URL(deployment.database_url).update_query(search_path=deployment.namespace)
    async with mailpit(tmp_path) as server:
        deployment.configure(secret_shop=database, secret_smtp=server.url)
        management, *_ = await deployment.serve()
        summary = await deployment.run(JOB)
        mails = await server.messages()
        english, german = mails.pop("one@example.com"), mails.pop("two@example.com")
        pdfs = [await server.part(it, it["Attachments"][0]) for it in (english, german)]
        logo = await server.part(english, english["Inline"][0])
        raw = await server.get(f"message/{german['ID']}/raw")

    ledger = await deployment.ledger(summary.id)
    assert (summary.sent, summary.failed, mails) == (2, 2, {})
    assert ledger["3"].error.startswith("documents.statement: no font has '山' (U+5C71)")
    assert "no file 'statement.fr.html', only statement.de.html" in ledger["4"].error

    [page] = pages_of(pdfs[0])
    assert "One <&> Co" in page
    assert "Dec 1, 2026 Espresso €1,200.50 Dec 9, 2026 Credit -€0.25 Balance €1,200.25" in page
    pages = pages_of(pdfs[1])
    assert len(pages) == 3
    for number, page in enumerate(pages, start=1):
        assert "Datum Beschreibung Betrag" in page
        assert f"Seite {number} von 3" in page
    assert re.findall(r"Posten (\d+)", " ".join(pages)) == [str(n) for n in range(1, 61)]
    assert "30.11.2026 Posten 60 90,00 € Saldo 2.745,00 €" in pages[2]

    assert logo == PNG
    assert f"cid:{english['Inline'][0]['ContentID']}" in english["HTML"]
    assert english["Text"].startswith("Dear One <&> Co,")
    assert "Der Saldo beträgt 2.745,00\xa0€." in german["Text"]

    await deployment.apply(JOB.replace("%Y", "%m"))
    code, shown, _ = await deployment.command("show", summary.id, "2", "--out", tmp_path / "out")
    assert code == 0
    assert re.search(
        "Recipient: +two@example.com\nState: +sent 20.*\nJob: +statements, version 1", shown
    )
    # The mail server has put its own headers in front.
    assert raw.endswith(message := (tmp_path / "out" / "message.eml").read_bytes())
    assert (tmp_path / "out" / "statement-2.pdf").read_bytes() == pdfs[1]

    address = re.search(r"probes on (\S+)\.", management.output)[1]
    async with signed_in(deployment, f"http://{address}") as api:
        found = await api.get(f"/runs/{summary.id}/document", customer="2")
        refusal = await api.get(f"/runs/{summary.id}/document", 404, customer="3")
    assert base64.b64decode(found["body"]) == message
    assert found == json.loads((await deployment.command("show", summary.id, "2", "--json"))[1])
    assert refusal["error"] == "Nothing was sent to '3', whose record is failed."
