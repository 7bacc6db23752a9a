from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fanfold.base import exact_json
from fanfold.outcomes import Failed
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.expressions import Condition, Expression
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text
from fanfold_jobs.templates.urls import UrlTemplate

SCOPE = Scope("t", ("customer", "run", "params"))
CUSTOMER = exact_json.loads(
    """{"name": "Ada", "none": null, "items": [{"sku": "a", "n": 2}, {"sku": "b", "n": 3}],
        "price": 12.50, "big": 123456789012345678901234567890, "no": "false", "yes": true,
        "born": "1990-03-04T05:06:07Z", "tags": ["x", null], "odd": "<a&\\"b\\">/?"}"""
)
VARIABLES = {"customer": CUSTOMER, "run": {"id": "r", "date": date(2026, 1, 31)}, "params": {}}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def render(source, context=OutputContext.TEXT):
    return Text(source, SCOPE, context).render(VARIABLES)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Dear {{ customer.name }}\n", "Dear Ada\n"),
        ("a\r\nb", "a\r\nb"),
        ("{{ customer.price }} {{ customer.price * 2 }}", "12.50 25.0"),
        ("{{ customer.big }} {{ customer.yes }}", "123456789012345678901234567890 true"),
        ("{% for i in customer.items %}{{ loop.index }}{{ i.sku }}{% endfor %}", "1a2b"),
        ("{% for k, v in customer.items[0].items() %}{{ k }}={{ v }};{% endfor %}", "sku=a;n=2;"),
        ("{{ customer.items | map(attribute='sku') | map('upper') | join('+') }}", "A+B"),
        ("{{ customer.items | sum(attribute='n') }} {{ customer.name[:2] }}", "5 Ad"),
        ("{{ customer.none | default('friend') }} {{ customer.a.b | default(1) }}", "friend 1"),
        ("{{ 'x' if customer.nick is defined }}{{ customer.get('nick', 'y') }}", "y"),
        ("{{ run.date }} {{ run.date.year }} {{ run.date.strftime('%d') }}", "2026-01-31 2026 31"),
        ("{{ customer.born | date('%d.%m.%Y %H') }}", "04.03.1990 05"),
        ("{{ 1769817600 | date }}", "2026-01-31"),
        ("{{ 1234.565 | money }} {{ '-0.001' | money }}", "1,234.57 0.00"),
        ("{{ 1234.5 | money('€', thousands='.', point=',') }}", "1.234,50 €"),
        ("{{ customer.big | money(decimals=0) }}", "123,456,789,012,345,678,901,234,567,890"),
        ("{{ customer.no | bool }} {{ '007' | int }} {{ 'x' | int(3) }}", "false 7 3"),
        ("{{ '%05.1f' | format(customer.price) }} {{ '{:>4}'.format('a') }}", "012.5    a"),
        ("{{ '-'.join(['a', 'b']).upper() ~ 1 }}", "A-B1"),
        ("{% set n = namespace(t=0) %}{% set n.t = n.t + 2 %}{{ n.t }}", "2"),
        ("{% filter upper %}a{{ customer.name }}{% endfilter %}", "AADA"),
    ],
)
def test_a_template_renders(source, expected):
    assert render(source) == expected


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("{{ customer.nick }}", "customer.nick is missing"),
        ("{{ customer.none }}", "customer.none is null"),
        ("{{ customer.none.city }}", "customer.none is null"),
        ("{{ customer.none | upper }}", "customer.none is null"),
        ("{{ 'Dear ' ~ customer.none }}", "customer.none is null"),
        ("{{ customer.none + 1 }}", "customer.none is null"),
        ("{{ customer.nick | money }}", "customer.nick is missing"),
        ("{{ customer.nick | date }}", "customer.nick is missing"),
        ("{{ customer.name | money }}", "customer.name is not a number"),
        ("{{ customer.name | int }}", "customer.name is not a number"),
        ("{{ customer.name | date }}", "customer.name is not a date"),
        ("{{ customer.name | bool }}", "customer.name is neither true nor false"),
        ("{{ customer.tags | join }}", "null"),
        ("{{ '%s' % customer.none }}", "null"),
        ("{{ '{}'.format(customer.none) }}", "null"),
        ("{{ 'a' | replace('a', customer.none) }}", "null"),
        ("{{ customer.tags }}", "customer.tags is a list"),
        ("{{ customer.keys }}", "customer.keys is missing"),
        ("{% if customer.nick %}x{% endif %}", "customer.nick is missing"),
        ("{% for x in customer.none %}{% endfor %}", "customer.none is null"),
        ("{{ customer.name.__class__ }}", "is missing"),
        ("{{ run.date.__class__ }}", "is missing"),
        ("{{ customer.clear() }}", "customer has no method clear"),
        ("{{ 1 / 0 }}", "division by zero"),
    ],
)
def test_a_template_is_strict(source, reason):
    with pytest.raises(Failed, match=reason):
        render(source)


@pytest.mark.parametrize(
    "source",
    [
        "{{ 'a' * 10**10 }}",
        "{{ ([0] * 10**10) | length }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ range(10**10) | length }}",
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{% for a in range(9999) %}{{ 'a' * 9999 }}{% endfor %}",
        "{% set x %}{% for a in range(9999) %}" + "a" * 9999 + "{% endfor %}{% endset %}",
        "{% set n = namespace(t='a') %}{% for _ in range(99) %}{% set n.t=n.t~n.t %}{% endfor %}",
        "{% set n = namespace(t=9) %}{% for _ in range(99) %}{% set n.t = n.t * n.t %}{% endfor %}",
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "{{ 'a' | center(10**10) }}",
        "{{ 'a'.zfill(10**10) }}",
        "{{ ('a\n' * 999999) | indent(9999) }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ '%*d' | format(10**10, 1) }}",
        "{{ '{:9999999999}'.format(1) }}",
        "{{ '{:{}}'.format(1, 10**10) }}",
        "{{ ('a' * 999999) | replace('a', 'b' * 999999) }}",
        "{{ range(99999) | join('a' * 999999) }}",
        "{{ ([['a' * 9999] * 9999] * 9999) | tojson }}",
        "{{ [1] | batch(10**10, 0) | list | length }}",
        "{{ 1 | round(10**10, 'ceil') }}",
    ],
    ids=lambda source: source[:50],
)
def test_a_template_cannot_run_away(source):
    with pytest.raises(Failed, match=r"over|too |more than|must state"):
        render(source)


@pytest.mark.parametrize(
    ("context", "escaped"),
    [
        (OutputContext.HTML, "&lt;a&amp;&#34;b&#34;&gt;/?"),
        (OutputContext.JSON, '<a&\\"b\\">/?'),
        (OutputContext.URL, "%3Ca%26%22b%22%3E%2F%3F"),
    ],
)
@pytest.mark.parametrize(
    "source",
    [
        "<{{ customer.odd }}",
        "<{{ customer.odd | trim }}",
        "<{{ '' ~ customer.odd }}",
        "<{{ [customer.odd] | join }}",
        "{% macro m(x) %}<{{ x }}{% endmacro %}{{ m(customer.odd) }}",
        "{% set x %}<{{ customer.odd }}{% endset %}{{ x }}",
    ],
)
def test_a_value_is_escaped_exactly_once(source, context, escaped):
    assert render(source, context) == "<" + escaped


def test_a_value_that_is_already_escaped_is_left_alone():
    assert render("{{ customer.odd | safe }}", OutputContext.HTML) == CUSTOMER["odd"]
    assert render("{{ customer.tags | tojson }}", OutputContext.JSON) == '["x",null]'
    assert render("{{ 'a b' | urlencode }}", OutputContext.URL) == "a%20b"


def test_a_condition_must_give_a_boolean():
    assert Condition("customer.yes and not (customer.no | bool)", SCOPE).holds(VARIABLES)
    assert Condition("{{ not customer.none }}", SCOPE).holds(VARIABLES)
    for source in "customer.no", "not customer.no", "customer.none", "customer.items | length":
        with pytest.raises(Failed, match="bool filter"):
            Condition(source, SCOPE).holds(VARIABLES)


@pytest.mark.parametrize(
    ("source", "base", "expected"),
    [
        ("http://a/{{ customer.odd }}", "", "http://a/%3Ca%26%22b%22%3E%2F%3F"),
        ("http://a/é b?s=%2F&n={{ customer.price }}", "", "http://a/%C3%A9%20b?s=%2F&n=12.50"),
        ("{{ params.base }}", "https://a:8/x?k=%2B", "https://a:8/x?k=%2B"),
        ("{{ params.base }}/{{ customer.name }}", "https://a/v1/", "https://a/v1/Ada"),
        ("{{ params.base }}{{ customer.name }}", "https://a/v1/", "https://a/v1/Ada"),
        ("https://{{ params.base }}.example/x", "eu", "https://eu.example/x"),
        ("http://{{ params.base }}/x", "127.0.0.1:81", "http://127.0.0.1:81/x"),
        ("https://bücher.example/x", "", "https://xn--bcher-kva.example/x"),
    ],
)
def test_an_address_renders(source, base, expected):
    assert (
        str(UrlTemplate(source, SCOPE).render(VARIABLES | {"params": {"base": base}})) == expected
    )


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("http://a/x/{{ customer.v }}/y", ".."),
        ("http://a/x/.{{ customer.v }}", "."),
        ("http://a/x/{{ customer.v | safe }}", "b/../../c"),
        ("{{ params.base }}{{ customer.v }}", ".other.example"),
        ("https://{{ params.v }}.example/x", "other.example/"),
        ("https://{{ params.v }}.example/x", "me@other"),
        ("{{ params.v }}/x", "file:///etc"),
    ],
)
def test_a_value_cannot_leave_its_place_in_an_address(source, value):
    variables = {"customer": {"v": value}, "params": {"base": "http://a", "v": value}}
    with pytest.raises(Failed):
        UrlTemplate(source, SCOPE).render(variables)


@seeded
@given(st.text(min_size=3))
def test_any_text_arrives_intact_in_a_path_and_a_query(value):
    address = UrlTemplate("http://a/x/{{ customer.v }}?q={{ customer.v }}", SCOPE)
    url = address.render({"customer": {"v": value}})
    assert (url.host, url.parts, dict(url.query)) == ("a", ("/", "x", value), {"q": value})


NAMES = st.sampled_from(["a", "items", "year"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.dates()
DATA = st.recursive(
    SCALARS | st.just(CUSTOMER["price"]),
    lambda inner: st.dictionaries(NAMES, inner) | st.lists(inner, max_size=1),
    max_leaves=4,
)
CUSTOMERS = st.fixed_dictionaries({"a": DATA, "items": SCALARS, "year": DATA})
PATHS = st.lists(NAMES, min_size=1, max_size=2).map(lambda p: f"{{{{ customer.{'.'.join(p)} }}}}")


def outcome(run, customer):
    try:
        return repr(run({"customer": customer}))
    except Failed as failure:
        return f"failed: {failure}"


@seeded
@given(st.lists(PATHS | st.text("a<\n\r "), max_size=3), st.sampled_from(OutputContext), CUSTOMERS)
def test_plain_substitution_equals_jinja(pieces, context, customer):
    text = Text("".join(pieces), SCOPE, context)
    assert outcome(text.render, customer) == outcome(text.interpret, customer)


@seeded
@given(PATHS, CUSTOMERS)
def test_a_plain_expression_equals_jinja(source, customer):
    expression = Expression(source, SCOPE)
    assert outcome(expression.evaluate, customer) == outcome(expression.interpret, customer)


@seeded
@given(st.from_regex(r"-?[1-9][0-9]{0,35}(\.[0-9]{1,25})?([eE][+-]?[0-9]{1,3})?", fullmatch=True))
def test_a_number_prints_and_encodes_as_it_was_written(number):
    value = exact_json.loads(number.encode())
    assert exact_json.dumps([value]) == f"[{number}]".encode()
    assert Text("{{ customer.n }}", SCOPE).render({"customer": {"n": value}}) == number
