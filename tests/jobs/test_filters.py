"""Empty cells, time zones, arithmetic and filters' arguments, in a job's body."""

import json

import pytest

from fanfold.base import exact_json
from fanfold.outcomes import Failed
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.request_keys import ReadRequestKeys, RequestKeys
from fanfold_jobs.deliveries.http import HttpDeliveryTable
from fanfold_jobs.jobfile.definition import Job
from fanfold_jobs.plan import Plan
from fanfold_jobs.sources.api.source import ApiSourceTable

LOS_ANGELES = 'timezone = "America/Los_Angeles"'


@pytest.fixture
def render(plan_of, variables):
    def render(expression, value="null", **parts):
        variables["customer"]["v"] = variables["params"]["v"] = exact_json.loads(value)
        body = json.dumps(f"{{{{ {expression} }}}}")
        plan = plan_of(deliver=f'body = {body}\ncontent_type = "text/plain"', **parts)
        return plan.delivery.compose(variables, "key").body

    return render


@pytest.mark.parametrize("value", ['""', '"  "', r'"\t\u00a0\u200b"', "null"])
def test_default_covers_blank_text(render, value):
    assert render("customer.v | default('friend')", value) == "friend"
    assert render("[customer.v] | map('d', 'friend') | join", value) == "friend"


@pytest.mark.parametrize("value", ["0", "0.00", "false", '"0"', '" a "'])
def test_default_keeps_zero_and_false(render, value):
    assert render("customer.v | default('friend')", value) == value.strip('"')


def test_blank_text_stays_when_its_default_is_missing_too(render):
    assert render("'a' ~ customer.v | default(customer.other)", '""') == "a"


def test_a_parameter_that_is_given_as_empty_stays_empty(render):
    assert render("'a' ~ params.v | default('-test')", '""') == "a"
    assert render("params.other | default('north')") == "north"


@pytest.mark.parametrize(
    ("value", "by_the_job", "by_the_filter"),
    [
        ('"2027-01-13T01:00:00Z"', "Tue 17:00", "Wed 10:00"),
        ('"2027-01-13T01:00:00+00:00"', "Tue 17:00", "Wed 10:00"),
        ("1799802000", "Tue 17:00", "Wed 10:00"),
        ('"1799802000"', "Tue 17:00", "Wed 10:00"),
        ('"2027-07-13T01:00:00Z"', "Mon 18:00", "Tue 10:00"),
        ('"2027-01-13T02:00:00+01:00"', "Wed 02:00", "Wed 10:00"),
        ('"2027-01-13T01:00:00"', "Wed 01:00", "Wed 01:00"),
        ('"2027-01-13"', "Wed 00:00", "Wed 00:00"),
    ],
)
def test_date_shows_a_moment_in_a_zone(render, value, by_the_job, by_the_filter):
    assert render("customer.v | date('%a %H:%M')", value, top=LOS_ANGELES) == by_the_job
    assert (
        render("[customer.v] | map('date', '%a %R') | join", value, top=LOS_ANGELES) == by_the_job
    )
    in_tokyo = "customer.v | date('%a %H:%M', timezone='Asia/Tokyo')"
    assert render(in_tokyo, value, top=LOS_ANGELES) == render(in_tokyo, value) == by_the_filter


def test_a_layout_that_spells_out_utc_gives_a_moment(render):
    expression = "customer.v | date('%a %R', given='%d/%m/%Y %H:%M UTC')"
    assert render(expression, '"13/01/2027 01:00 UTC"', top=LOS_ANGELES) == "Tue 17:00"


def test_a_schedule_s_zone_moves_no_time_and_no_zone_moves_a_day(render):
    schedule = f'[schedule]\ncron = "0 6 * * *"\n{LOS_ANGELES}'
    shown = render("1799802000 | date('%a %R')", top='once_per = "run"', more=schedule)
    assert shown == "Wed 01:00"
    assert render("run.date | date(timezone='Pacific/Honolulu')", top=LOS_ANGELES) == "2026-01-31"


@pytest.mark.parametrize("zone", ['"Mars/Base"', '"../UTC"', '"Europe"', '""', "null", "1"])
def test_a_record_with_no_true_zone_fails(render, zone):
    with pytest.raises(Failed, match=r"is not a time zone such as|timezone is null"):
        render("1799802000 | date(timezone=customer.v)", zone)


@pytest.mark.parametrize(
    ("expression", "value", "expected"),
    [
        ("customer.v | sum", "[0.10, 0.20]", "0.30"),
        ("customer.v | sum | tojson", "[0.10, 0.40, 1]", "1.50"),
        ("customer.v | sum(attribute='a', start=1)", '[{"a": 0.1}, {"a": 0.2}]', "1.3"),
        ("customer.v | map('float') | sum", '["0,10", "0,20"]', "0.3"),
        ("customer.v | sum", "[12345678901234567.89, 0.01]", "12345678901234567.90"),
        ("customer.v | sum", "[1, 2]", "3"),
        ("customer.v | sum(start=[]) | join", "[[1], [2]]", "12"),
        ("customer.v + 0.2", "0.10", "0.30"),
        ("customer.v + 0.2 == 0.3", "0.10", "true"),
        ("customer.v - 99.99", "100.00", "0.01"),
        ("customer.v * 3", "1.10", "3.3"),
        ("(customer.v * 100) | int", "19.99", "1999"),
        ("customer.v / 0.1", "0.3", "3.0"),
        ("customer.v // 0.1", "0.3", "3.0"),
        ("customer.v % 0.25", "-1.1", "0.15"),
        ("customer.v ** 2", "1.1", "1.21"),
        ("customer.v / 3 * 3", "1.0", "1.0"),
        ("customer.v + 1", "1e-999999999", "1.0"),
        ("customer.v | round(none)", "2.5", "2"),
        ("customer.v | round(2, 'ceil')", "1.10", "1.1"),
        ("customer.v | round(2, method='floor')", "4.35", "4.35"),
        ("customer.v | round", "-2.5", "-2.0"),
        ("customer.v | round", "7", "7"),
    ],
)
def test_arithmetic_is_decimal(render, expression, value, expected):
    assert render(expression, value) == expected


@pytest.mark.parametrize(
    ("value", "reason"), [('["1"]', r"holds text; .*map\('float'\)"), ("[null]", "is null")]
)
def test_a_sum_of_what_is_no_number_says_so(render, value, reason):
    with pytest.raises(Failed, match=reason):
        render("customer.v | sum", value)


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("customer.v | money(decimal=0)", "filter money .* decimal, .*; did you mean decimals"),
        (
            "customer.v | date(format='%d')",
            "filter date .* format.* layout, style, given, timezone",
        ),
        ("customer.v | upper(1)", "filter upper too many arguments"),
        ("customer.v | first(2)", "filter first too many arguments"),
        ("customer.v | money('EUR', 2)", "too many arguments.*decimals="),
        ("customer.v | replace('a')", "filter replace no value for new"),
        ("customer.v | round(2, precision=2)", "filter round two values for precision"),
        ("customer.v is divisibleby", "test divisibleby no value for num"),
        ("customer.v is odd(1)", "test odd too many arguments"),
        ("customer.v | map('uper') | join", "unknown filter uper; did you mean upper"),
        ("customer.v | map('money', decimal=0) | join", "filter money .* decimal,"),
        ("customer.v | map(atribute='a') | join", "did you mean attribute"),
        ("customer.v | select('od') | join", "unknown test od; did you mean odd"),
        ("customer.v | rejectattr('a', 'eq') | join", "test eq no value"),
        ("customer.v | date(timezone='Berlin')", "'Berlin', which is not a time zone"),
    ],
)
def test_a_call_that_could_never_work_is_refused_with_the_job(render, expression, problem):
    with pytest.raises(UsageError, match=f"deliver.body .*{problem}"):
        render(expression)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("customer.v | sort(reverse=true) | unique(case_sensitive=true) | join(d='-')", "2-1"),
        ("customer.v | select | select('gt', 1) | map('money', decimals=0) | first", "2"),
        ("customer.v | slice(2) | map(attribute=1, default=5) | join", "55"),
        ("'%(a)s' | format(a=1) | replace(*['1', '2']) | truncate(length=9)", "2"),
        ("customer.v | map('up' ~ 'per') | join", "12"),
    ],
)
def test_every_true_argument_is_taken(render, expression, expected):
    assert render(expression, "[1, 2]") == expected


def test_a_wrong_argument_in_a_stored_job_fails_only_the_records_that_reach_it(variables):
    url, body = "http://127.0.0.1/", "{{ 1 | money(decimal=0) if customer.id == 8 }}Hi"
    job = Job(
        name="a",
        customers=ApiSourceTable(request=ReadRequestKeys(url=url)),
        deliver=HttpDeliveryTable(request=RequestKeys(url=url, body=body)),
    )
    delivery = Plan(job, Pools(), stored=True).delivery
    assert delivery.compose(variables, "key").body == "Hi"
    with pytest.raises(Failed, match="decimal"):
        delivery.compose(variables | {"customer": {"id": 8}}, "key")
