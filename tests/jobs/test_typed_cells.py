"""The filters, on cells as people type them."""

import pytest

from fanfold.outcomes import Failed
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text


def render(cell, filters):
    text = Text(f"{{{{ customer.cell | {filters} }}}}", Scope("t", ("customer",)))
    return text.render({"customer": {"cell": cell}})


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-01-31", " 2026-1-31 ", "20260131", "2026/01/31", "2026-01-31 00:00:00"),
        *("31.01.2026", "31. 1. 2026", "31/01/2026", "1/31/2026", "1/31/2026 11:05 PM"),
        *("31 Jan 2026", "31-Jan-2026", "January 31, 2026"),
    ],
)
def test_a_date_with_one_meaning_is_read(cell):
    assert render(cell, "date") == "2026-01-31"


@pytest.mark.parametrize(
    "cell",
    [
        *("-1234.5", " -1,234.50 ", "-1.234,50", "-1234,5", "-1 234,50", "-1\u202f234,50"),
        *("-1'234.50", "\u22121234.50", "-1.2345E+03", "-1.234,50 EUR", "EUR -1,234.50"),
    ],
)
def test_an_amount_with_one_meaning_is_read(cell):
    assert render(cell, "money('EUR')") == "-1,234.50 EUR"


@pytest.mark.parametrize(
    ("cell", "filters", "expected"),
    [
        ("01/02/2026", "date(given='%d/%m/%Y')", "2026-02-01"),
        ("01/02/26", "date('%d %B', given='%m/%d/%y')", "02 January"),
        (20260131, "date(given='%Y%m%d')", "2026-01-31"),
        ("01.02.2026", "date", "2026-02-01"),
        ("02/02/2026 1:05 PM", "date('%F %R')", "2026-02-02 13:05"),
        ("1.234", "money(given=',')", "1,234.00"),
        ("1.234", "float(given='.')", "1.234"),
        ("1,234", "int(given='.')", "1234"),
        ("1,234", "float(given=',')", "1.234"),
        (1.234, "float(given=',')", "1.234"),
        ("0.125", "float", "0.125"),
        ("12,34,567", "int", "1234567"),
        ("", "int(0)", "0"),
        ("WAHR", "bool", "true"),
    ],
)
def test_a_cell_is_read_as_the_filter_is_told(cell, filters, expected):
    assert render(cell, filters) == expected


@pytest.mark.parametrize(
    ("cell", "filters", "reason"),
    [
        ("01/02/2026", "date", "may have the day or the month first; .*given="),
        ("31.01.26", "date", "is not a date .*given="),
        ("46053", "date", "is not a date"),
        ("30.02.2026", "date", "is not a date"),
        ("2026-01-31", "date(given='%d/%m/%Y')", "is not a date laid out as %d/%m/%Y"),
        ("1.234", "money", "may have a decimal mark or a thousands mark; .*given="),
        ("1,234", "int(0)", "may have a decimal mark"),
        ("1,234.50", "float(0, given=',')", "is not a number with the decimal mark ','"),
        ("1", "float(0, given=';')", "cannot be read: given is the decimal mark"),
        ("12 USD", "money('EUR')", "is not a number"),
        ("1,2,3", "float", "is not a number"),
        ("NaN", "float", "is not a usable number"),
    ],
)
def test_a_cell_in_doubt_fails_and_names_the_field(cell, filters, reason):
    with pytest.raises(Failed, match=f"customer.cell {reason}"):
        render(cell, filters)
