"""A report's cells, as a spreadsheet splits them."""

import csv
import io

import pytest

from fanfold_contracts.jobs.ledger import Record
from fanfold_contracts.jobs.report import as_csv
from fanfold_contracts.jobs.states import RecordState


async def report_of(text, **options):
    async def records():
        texts = dict.fromkeys(("order", "customer", "error", "receiver_id"), text)
        yield Record(**texts, state=RecordState.FAILED, attempts=1, time=None, instance=None)

    return "".join([portion async for portion in as_csv(records(), **options)])


@pytest.mark.parametrize("excel", [False, True])
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("before", ["", " ", "\t", "\r", "a,", "a;", 'a;"', "a\t", "a\n", "a\r"])
async def test_no_cell_begins_a_formula(before, delimiter, excel):
    for sign in "=+-@\uff1d":
        report = await report_of(f"{before}{sign}SUM(A1)", excel=excel)
        rows = csv.reader(io.StringIO(report, newline=""), delimiter=delimiter)
        cells = [cell.lstrip() for row in rows for cell in row]
        assert "".join(cells).count("SUM(A1)") == 4
        assert [cell for cell in cells if cell.startswith(sign)] == []


@pytest.mark.parametrize(
    ("text", "for_excel"),
    [("00123", '="00123"'), ("+4930123", '="+4930123"'), ("3-4", '="3-4"'), ("Zoë; a", "Zoë; a")],
)
async def test_a_key_is_printed_as_it_is_and_for_excel_kept_as_text(text, for_excel):
    [plain] = csv.DictReader(io.StringIO(await report_of(text)))
    [excel] = csv.DictReader(io.StringIO(await report_of(text, excel=True)))
    assert (plain["order"], excel["\ufefforder"]) == (text, for_excel)
