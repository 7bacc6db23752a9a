"""Templates in several files and languages, and the parts of an HTML e-mail."""

import json
from email import message_from_bytes
from email.policy import default

import pytest

from fanfold import Failed
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.deliveries.email.mime import envelope_of
from fanfold_jobs.deliveries.email.plain_text import text_of
from fanfold_jobs.preview.warnings import warnings_about
from tests.jobs.pictures import PNG


@pytest.fixture
def letter(plan_of, tmp_path, variables):
    def render(text, files=None, top="", **customer):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(content)
        source = text if text.startswith("{ file") else json.dumps(text)
        plan = plan_of(top=top, deliver=f"json.text = {source}")
        return json.loads(plan.compose(variables | {"customer": customer}, "k").body)["text"]

    return render


def test_a_letter_extends_a_layout_and_includes_parts(letter):
    files = {
        "en/letter.html": "{% extends '../layout.html' %}{% set title = 'Hi' %}"
        "{% block body %}{{ super() }}"
        "{% for line in customer.lines %}{% include 'row.html' %}{% endfor %}{% endblock %}",
        "en/row.html": "<li>{{ loop.index }} {{ line }}",
        "layout.html": "<h1>{{ title }}</h1>{% block body %}<ul>{% endblock %}"
        "{% include 'gone.html' ignore missing %}",
    }
    text = letter('{ file = "en/letter.html" }', files, lines=["a&b", "<c>"])
    assert text == "<h1>Hi</h1><ul><li>1 a&amp;b<li>2 &lt;c&gt;"


@pytest.mark.parametrize(
    "text",
    [
        '{ file = "letter.{{ customer.lang }}.txt" }',
        "{% include 'letter.' ~ customer.lang ~ '.txt' %}",
    ],
)
def test_a_value_chooses_among_the_jobs_files(letter, text):
    files = {"letter.de-CH.txt": "Grüezi", "letter.en.txt": "Hello", "private.txt": "key"}
    for spelling in "de-CH", "DE_ch", " de-ch ":
        assert letter(text, files, lang=spelling) == "Grüezi"
    for other in "fr", "", "en.txt/../private", "*":
        with pytest.raises(Failed, match="the job has no file"):
            letter(text, files, lang=other)


@pytest.mark.parametrize(
    ("text", "part", "problem"),
    [
        ("{% include '../a.txt' %}", "", "outside the job file's folder"),
        ("{% include '/etc/hosts' %}", "", "outside the job file's folder"),
        ("{% include customer.name %}", "", "must include a file by its name"),
        ("{% extends 'a.txt' %}", "\n", "'a.txt', which is empty"),
        ('{ file = "{{ customer.name }}.txt" }', "", "'a.txt', which is empty"),
        ("{% import 'a.txt' as a %}", "", "cannot import"),
        ("{% include 'a.txt' %}", "{{ custmer.id }}", r"\(a.txt\) uses custmer"),
        ("{% include 'a.txt' %}", "{{ secret.KEY }}", r"\(a.txt\) uses a secret"),
        ("{% include 'a.txt' %}", "\n.\n{% if %}", r"\(a.txt\) has a syntax error on line 3"),
        ('{ file = "{{ customer.name }}" }', "", "names no file"),
        ('{ file = "b.{{ customer.name }}.txt" }', "", r"none is like 'b.\*.txt'"),
    ],
)
def test_a_wrong_file_is_refused_with_the_job(letter, text, part, problem):
    with pytest.raises(UsageError, match=problem):
        letter(text, {"a.txt": part})


def test_a_file_that_includes_itself_fails_the_record(letter):
    with pytest.raises(Failed, match="nested too deeply"):
        letter("{% include 'a.txt' %}", {"a.txt": "{% include 'a.txt' %}"})


@pytest.mark.parametrize(
    ("language", "expression", "text"),
    [
        ("de", "'2026-12-01' | date('%A, %d. %B %Y %%B')", "Dienstag, 01. Dezember 2026 %B"),
        ("pl", "'2026-12-01' | date('%-d %B')", "1 grudnia"),
        ("pl", "'2026-12-01' | date('%B %Y')", "grudzień 2026"),
        (" EN_gb", "'2026-12-01' | date(style='long')", "1 December 2026"),
        ("de-US", "'2026-12-01' | date(style='medium')", "01.12.2026"),
        (
            "de",
            "'2026-12-31T23:30:00Z' | date(style='long', timezone='Europe/Berlin')",
            "1. Januar 2027",
        ),
        ("de", "'2026-12-01' | date", "2026-12-01"),
        ("de", "1234.565 | currency('EUR')", "1.234,57\xa0€"),
        ("en", "0.125 | currency('usd')", "$0.13"),
        ("en", "-0.001 | currency('USD')", "$0.00"),
        ("en", "'1.234,50 EUR' | currency('EUR')", "€1,234.50"),
        ("en", "1999 | currency('USD', minor=true)", "$19.99"),
        ("en", "1999 | currency('JPY', minor=true)", "¥1,999"),
        ("en", "1999 | currency('KWD', minor=true)", "KWD1.999"),
    ],
)
def test_dates_and_amounts_follow_the_locale(letter, language, expression, text):
    top = 'locale = "{{ customer.language }}"'
    assert letter(f"{{{{ {expression} }}}}", top=top, language=language) == text


@pytest.mark.parametrize(
    ("language", "expression", "reason"),
    [
        ("German", "1 | currency('EUR')", "the locale 'German' is not a locale"),
        ("", "'2026-12-01' | date('%B')", "the locale '' is not a locale"),
        ("de", "1 | currency('€')", "'€' is not a currency's code"),
        ("de", "'1.234' | currency('EUR')", "may have a decimal mark or a thousands mark"),
        ("de", "'2026-12-01' | date('%Y', style='long')", "a layout or a style, not both"),
    ],
)
def test_what_the_locale_cannot_show_fails_the_record(letter, language, expression, reason):
    with pytest.raises(Failed, match=reason):
        letter(
            f"{{{{ {expression} }}}}", top='locale = "{{ customer.language }}"', language=language
        )


def test_the_locale_is_english_by_default_and_never_changes_once_per(letter, plan_of, variables):
    assert letter("{{ run.date | date(style='long') }} {{ 5 | currency('EUR') }}") == (
        "January 31, 2026 €5.00"
    )
    plan = plan_of(top='locale = "de"\nonce_per = "{{ run.date | date(\'%B\') }}"')
    assert plan.once_scope(variables) == "January"
    with pytest.raises(UsageError, match="locale is not a locale"):
        plan_of(top='locale = "Deutsch"')


@pytest.fixture
def mail_of(plan_of, tmp_path):
    def compile_html(html, *images):
        for number, name in enumerate(images):
            (tmp_path / name).write_bytes(PNG + b" " * number)
        (tmp_path / "a.html").write_text(html)
        table = """
            email.from = "a@example.com"
            email.to = "B <b@example.com>"
            email.subject = "Hi"
            email.html = { file = "a.html" }
        """
        return plan_of(receiver="smtp://127.0.0.1", deliver=table)

    return compile_html


def test_an_html_mail_carries_its_images_and_a_text_part(mail_of, variables):
    shown = """<img alt="" SRC='@'><td background=@ style="background: url('@')">"""
    shown += "<style>p { background: url(@) }</style>"
    others = '<img src="https://example.com/logo.png"><!-- <img src="gone.png"> -->'
    rest = '{% if false %}<img src="unused.png">{% endif %}<p>For {{ recipient }}'
    plan = mail_of(shown.replace("@", "logo.png") + others + rest, "logo.png", "unused.png")
    email = plan.compose(variables, "k")

    message = message_from_bytes(envelope_of(email).content, policy=default)
    kinds = "multipart/alternative text/plain multipart/related text/html image/png"
    assert [part.get_content_type() for part in message.walk()] == kinds.split()
    _, text, _, html, image = message.walk()
    assert (text.get_content().strip(), image.get_content()) == ("For b@example.com", PNG)
    link = f"cid:{image['Content-ID'][1:-1]}"
    assert html.get_content().startswith(shown.replace("@", link) + others)
    assert [file.content for file in plan.files_of(email, variables)] == [PNG]


def test_a_customer_gets_their_own_image_and_no_other(mail_of, variables):
    html = '<img src="chart-{{ customer.id }}.png" alt="{{ customer.note }}">{{ customer.note }}'
    plan, note = (
        mail_of(html, "chart-1.png", "chart-2.png"),
        "url(chart-2.png) background=chart-2.png",
    )
    email = plan.compose(variables | {"customer": {"id": 1, "note": note}}, "k")
    assert ([it.filename for it in email.enclosures], email.html.count(note)) == (
        ["chart-1.png"],
        2,
    )
    with pytest.raises(Failed, match=r"'chart-3\.png' is not among the job's files"):
        plan.compose(variables | {"customer": {"id": 3, "note": ""}}, "k")


def test_a_mail_with_no_image_of_its_own_keeps_its_links(mail_of, variables):
    plan = mail_of('<img src="{{ customer.name }}.png"><img src="gone.png">', "photo.png")
    assert plan.job.resources == {}
    assert plan.compose(variables, "k").html == '<img src="Ada.png"><img src="gone.png">'
    assert "names the image 'gone.png'" in "".join(warnings_about(plan, []))


@pytest.mark.parametrize(
    ("html", "text"),
    [
        (
            "<!doctype html><title>t</title><style>p { a: b }</style><!-- <p> -->a  &amp;\n b",
            "a & b",
        ),
        ("<div><p>One<br>two</p></div><div><h1>Three</h1></div>", "One\ntwo\n\nThree"),
        (
            "<table><tr><td>a</td> <td>1</td></tr>\n<tr><td>b</td><td>2</td></tr></table>",
            "a  1\nb  2",
        ),
        ("<ul>\n<li>a</li>\n<li><b>b</b></li></ul>", "- a\n- b"),
        (
            '<A title="a > b" HREF="https://a.example/?a=1&amp;b">Pay</A>',
            "Pay (https://a.example/?a=1&b)",
        ),
        (
            "<a href='mailto:a@example.com'>a@example.com</a> <a href=#top>up</a>",
            "a@example.com up",
        ),
        ("<table><tr><td>Fee<td>12<td>34<tr><th>Sum</table>", "Fee  12  34\nSum"),
        ("<pre>a\nb</pre>c\nd", "a\nb\n\nc d"),
        (
            "<img alt=Logo><a href='https://a.example'><img alt='Pay'></a>",
            "Pay (https://a.example)",
        ),
        ("1 < 2 &lt;b&gt;", "1 < 2 <b>"),
    ],
)
def test_the_text_part_has_the_words_of_the_html(html, text):
    assert text_of(html) == f"{text}\n"
