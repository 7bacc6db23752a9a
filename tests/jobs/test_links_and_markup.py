"""Values in the links and the HTML that a template's own text shows."""

import json
from html.parser import HTMLParser
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.outcomes import Failed
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text

CUSTOMER = {
    "e": "ivy+club@example.com",
    "name": "A & <B>",
    "link": "https://a.example/x?k=%2B&l=1",
    "path": "a/b%20c?d=1",
    "phone": "+44 7700",
    "note": "<1\n2",
    "token": "a%2Bb%3D",
}
E, NAME, ESCAPED = "ivy%2Bclub%40example.com", "A & <B>", "A &amp; &lt;B&gt;"


def spelled_out(source):
    """`$e` is short for `customer.e`."""
    return source.replace("$", "customer.")


@pytest.fixture
def deliver(plan_of, variables, stand_in):
    """The request that a receiver gets."""

    async def deliver(table, path=""):
        receiver = await stand_in(lambda _: {})
        variables["customer"] = CUSTOMER
        delivery = plan_of(receiver=receiver.url + spelled_out(path), deliver=table).delivery
        await delivery.send(delivery.compose(variables, "key"), variables)
        return receiver.received[0]

    return deliver


@pytest.fixture
def in_json(deliver):
    async def in_json(source):
        return json.loads((await deliver(f"json.v = {json.dumps(spelled_out(source))}")).body)["v"]

    return in_json


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Go: https://a.b/x?e={{ $e }}&f={{ $e }} {{ $e }}", "Go: https://a.b/x?e=E&f=E {e}"),
        ("a.example/x?e={{ $e | lower }}", "a.example/x?e=E"),
        ("app://x#e={{ $e }}", "app://x#e=E"),
        ("{{ $link }}&e={{ $e }}", "{link}&e=E"),
        ("{{ $path }}/x?e={{ $e }}", "{path}/x?e=E"),
        ("mailto:{{ $e }}?cc={{ $e }}", "mailto:{e}?cc=E"),
        ("[a](https://a.b?e={{ $e }}){{ $e }}", "[a](https://a.b?e=E){e}"),
        ("<https://a.b?e={{ $e }}|{{ $e }}>", "<https://a.b?e=E|{e}>"),
        ("https://a.b?e={{ $e }}\u3002{{ $e }}", "https://a.b?e=E\u3002{e}"),
        ("https://a.b/{{ $phone }}#{{ $phone }}", "https://a.b/+44%207700#+44%207700"),
        ("{{ 'https://a.b?e=' ~ $e }}", "https://a.b?e=E"),
        ("{{ 'https://a.b?e=' + $e if $e else none }}", "https://a.b?e=E"),
        ("{% set to = 'https://a.b?e=' ~ $e %}{{ to }}", "https://a.b?e=E"),
        ("{% macro to(e) %}https://a.b?e={{ e }}{% endmacro %}{{ to($e) }}", "https://a.b?e=E"),
        ("https://a.b?a=1{{ '&e=' ~ $e if $e }}", "https://a.b?a=1&e=E"),
        ("https://a.b?{% for n in 'ab' %}{{ n }}={{ $e }}&{% endfor %}", "https://a.b?a=E&b=E&"),
        ("https://a.b?{% if not $e %}a=1&{% endif %}e={{ $e }}", "https://a.b?e=E"),
        ("{% if not $e %}https://a.b?e={% else %}{{ $link }}{% endif %}", "{link}"),
        ("{% if not $e %}https://a.b?e=1{% endif %}{{ $e }}", "{e}"),
        ("https://a.b/x_(y)?e={{ $e }}", "https://a.b/x_(y)?e=E"),
        ("{{ 'https://a.b?e=%s' | format($e) }}", "https://a.b?e=E"),
        ("Go {{ 'https://a.b?e={}'.format($e) }}", "Go https://a.b?e=E"),
        ("https://a.b?t={{ $token }}", "https://a.b?t={token}"),
        ("https://a.b?e={{ $e }}{{ params.more | d('&t=1') }}", "https://a.b?e=E&t=1"),
        ("s3://a/{{ $phone }}", "s3://a/{phone}"),
        ("{% set tail = '&t=1' %}https://a.b?e={{ $e }}{{ tail }}", "https://a.b?e=E&t=1"),
    ],
)
async def test_a_value_in_a_link_is_encoded(in_json, source, expected):
    assert await in_json(source) == expected.replace("E", E).format(**CUSTOMER)


@pytest.mark.parametrize(
    "source",
    [
        "{{ $e | urlencode }}",
        "{{ $e | urlencode | trim }}",
        "{{ $e | e }}",
        "{{ [$e] | map('urlencode') | join }}",
        "{{ $e | replace('+', '%2B') | replace('@', '%40') }}",
        "{{ $e.replace('+', '%2B').replace('@', '%40') }}",
        "{% set a = $e | urlencode %}{% set b = a %}{{ b }}",
        "{% set a %}{{ $e | urlencode }}{% endset %}{{ a }}",
        "{% macro m(a) %}{{ a | urlencode }}{% endmacro %}{{ m($e) }}",
        "{% macro m(a) %}{{ a }}{% endmacro %}{{ m($e) }}",
        "{% filter urlencode %}{{ $e }}{% endfilter %}",
    ],
)
@pytest.mark.parametrize("link", ["https://a.b?e=…", '<a href="/x?a=1&amp;e=…">'])
async def test_a_value_is_encoded_once(in_json, source, link):
    assert await in_json(link.replace("…", source)) == link.replace("…", E)


async def test_a_value_that_was_encoded_earlier_is_not_encoded_again(deliver, in_json):
    macro = "{% macro m(a) %}https://a.b?e={{ a }}{% endmacro %}"
    assert await in_json(macro + "{{ m($e | urlencode) }}") == f"https://a.b?e={E}"
    received = await deliver("", "/?{% set e = $e | urlencode %}e={{ e }}")
    assert received.url.query["e"] == CUSTOMER["e"]


@pytest.mark.parametrize(
    "source",
    [
        "{{ $name }} <{{ $e }}>",
        "{{ $name }} <p@example.com> <https://a.b/> 1 < 2 > 0",
        "See {{ $link }} or https://a.b/{{ $path }} or https://a.b/x?{{ $path }}",
        "https://{{ $phone }}/ tel:{{ $phone }} mailto:{{ $e }} {{ $name }}/{{ $name }}",
        "Why?{{ $name }} a={{ $name }}&b={{ $name }} https://a.b/x.{{ $name }}",
    ],
)
async def test_what_is_neither_html_nor_in_a_query_stays(in_json, source):
    plain = source.replace("{{ $", "{").replace(" }}", "}")
    assert await in_json(source) == plain.format(**CUSTOMER)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<p>Hi {{ $name }}</p>", "<p>Hi …</p>"),
        ("{{ $name }}<BR>", "…<BR>"),
        ("<Say>{{ $name }}</Say>", "<Say>…</Say>"),
        ("{{ '<b>' ~ $name ~ '</b>' }}", "<b>…</b>"),
        ("{{ '<b>' + $name + '</b>' }}", "<b>…</b>"),
        ("{{ '<b>%s</b>' | format($name) }}", "<b>…</b>"),
        ("{{ '<b>' ~ $name ~ '</b>' if $name else none }}", "<b>…</b>"),
        ("<p>{{ $name | e }}{{ $name | safe }}", f"<p>…{NAME}"),
        ("<p>{{ $name | replace('&', '&amp;') | replace('<', '&lt;') }}", "<p>…"),
        ("<p>{{ $note | replace('\\n', '<br>') }}", "<p>&lt;1<br>2"),
        ("<p>{{ $note | e | replace('\\n', '<br>') }}", "<p>&lt;1<br>2"),
        ("<p>{{ $note.replace('\\n', '<br>') }}", "<p>&lt;1<br>2"),
        ("<p>{{ $name | replace('<B>', 'C') }}", "<p>A &amp; C"),
        ("<p>{{ [$name, $name] | join('<br>') }}{{ $x | d('&nbsp;') }}", "<p>…<br>…&nbsp;"),
        ("<p>{{ 1000 | money('&euro;', thousands='&nbsp;') }}", "<p>1&nbsp;000.00 &euro;"),
        (
            "<p{{ ' id=\"a\"' if $e }}>{{ '<b>%s</b>' | format($name) }}</p>",
            '<p id="a"><b>…</b></p>',
        ),
        ("<a><![CDATA[{{ $name }}]]>{{ $name }}</a>", f"<a><![CDATA[{NAME}]]>…</a>"),
        ('<a href="{{ $link }}">', '<a href="https://a.example/x?k=%2B&amp;l=1">'),
        ('<a href="tel:{{ $phone }}">', '<a href="tel:+44 7700">'),
        ("<a href='mailto:?body=To {{ $e }}'>", f"<a href='mailto:?body=To {E}'>"),
        ('<a href="?e={{ $e | safe }}">', '<a href="?e=ivy+club@example.com">'),
        ("<p>https://a.b?e={{ $e }}&nbsp;{{ $name }}", f"<p>https://a.b?e={E}&nbsp;…"),
        ("<img alt={{ $phone }} title='{{ $phone }}'>", "<img alt=+44&#32;7700 title='+44 7700'>"),
    ],
)
async def test_a_template_whose_text_is_html_escapes_its_values(in_json, source, expected):
    assert await in_json(source) == expected.replace("…", ESCAPED)


HTML = spelled_out('{{ $name }}<a href="https://a.b?e={{ $e }}">x</a>')
SAFE = f'{ESCAPED}<a href="https://a.b?e={E}">x</a>'


@pytest.mark.parametrize("name", ["a.html", "a.txt", "a.mjml", None])
async def test_forms_and_files_of_any_name_are_treated_alike(deliver, tmp_path, name):
    (tmp_path / (name or "unused")).write_text(HTML)
    value = f'{{ file = "{name}" }}' if name else json.dumps(HTML)
    assert parse_qs((await deliver(f"form.v = {value}")).body.decode()) == {"v": [SAFE]}
    assert json.loads((await deliver(f"json.v = [{value}]")).body) == {"v": [SAFE]}


@pytest.mark.parametrize(
    ("content_type", "name"),
    [("text/html", ESCAPED), ("text/plain", NAME)],
)
async def test_a_body_s_content_type_comes_first(deliver, content_type, name):
    table = f'body = {json.dumps(HTML)}\ncontent_type = "{content_type}"'
    assert (await deliver(table)).body.decode() == SAFE.replace(ESCAPED, name)


async def test_each_string_of_a_json_body_is_judged_alone(deliver):
    body = spelled_out(
        '{"to": "{{ $name }}", "html": "{{ $name }}<a href=\\"https://a.b?e={{ $e }}\\">x<\\/a>",'
        ' "text": "https://a.b?e={{ $e }}\\n{{ $name }}", "name": {{ $name | tojson }},'
        ' "own": "<p>{{ $name | e }}{{ $name | safe }}"}'
    )
    received = await deliver(f"body = '''{body}'''\ncontent_type = 'application/json'")
    assert json.loads(received.body) == {
        "to": NAME,
        "html": SAFE,
        "text": f"https://a.b?e={E}\n{NAME}",
        "name": NAME,
        "own": f"<p>{ESCAPED}{NAME}",
    }


async def test_a_header_s_link_is_encoded(deliver):
    received = await deliver('headers.Callback = "https://a.b?e={{ customer.e }}"')
    assert received.headers["Callback"] == f"https://a.b?e={E}"


async def test_a_secret_in_a_header_s_link_stays_as_it_is(deliver, monkeypatch):
    monkeypatch.setenv("FANFOLD_SECRET_TOKEN", "a+b=&c=d")
    received = await deliver('headers.Callback = "https://a.b?t={{ secret.TOKEN }}"')
    assert received.headers["Callback"] == "https://a.b?t=a+b=&c=d"


def test_a_parameter_may_add_to_a_query():
    text = Text.of("https://a.b?e={{ params.e }}{{ params.more }}", Scope("t", ("params",)))
    assert text.render({"params": {"e": "&", "more": "&t=1"}}) == "https://a.b?e=%26&t=1"


def test_a_missing_field_in_html_is_named_as_it_was_written():
    with pytest.raises(Failed, match=r"customer\['R&D'\] is missing"):
        Text.of("<p>{{ customer['R&D'] }}", Scope("t", ("customer",))).render({"customer": {}})


def test_a_function_s_arguments_and_a_notice_are_treated_alike(plan_of, variables):
    notice = HTML.replace("customer.name", "notice.text").replace("customer.e", "notice.job")
    plan = plan_of(
        more=f"""
        [lookups.a]
        python = "shop:a"
        args.v = '{HTML}'
        [notify]
        url = "http://127.0.0.1/"
        json.v = '{notice}'
        """
    )
    assert plan.functions[0].args(variables | {"customer": CUSTOMER}) == {"v": SAFE}
    document = plan.hook.compose({"text": NAME, "job": CUSTOMER["e"]}, "key")
    assert json.loads(document.body) == {"v": SAFE}


def test_once_per_keeps_its_value_even_if_it_looks_like_a_link(plan_of, variables):
    plan = plan_of(top='once_per = "<p>a.b/?c={{ params.c }}"')
    assert plan.once_scope(variables | {"params": {"c": NAME}}) == f"<p>a.b/?c={NAME}"


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.text(min_size=1).filter(lambda text: unquote(text) == text), st.sampled_from(['"', "'", ""])
)
def test_any_text_reads_back_from_a_link(value, mark):
    source = f"<a href={mark}https://a.b/?v={{{{ customer.v }}}}&amp;w=1{mark}>x</a>"
    text, variables = Text.of(source, Scope("t", ("customer",))), {"customer": {"v": value}}
    assert text.substitute(variables) == text.interpret(variables)
    attributes, parser = [], HTMLParser()
    parser.handle_starttag = lambda _, found: attributes.extend(found)
    parser.feed(text.render(variables))
    [(_, link)] = attributes
    assert parse_qs(urlsplit(link).query) == {"v": [value], "w": ["1"]}
