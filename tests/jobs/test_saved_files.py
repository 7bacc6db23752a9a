"""Files as people save them: each gives the clean one's records, or names the row and a setting."""

import gzip
import json
import re

import pytest

from fanfold.connectors.files.columns import plain_name
from fanfold.outcomes import Failed
from fanfold_jobs import read_job
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.plan import Plan

CLEAN = 'id,first_name,street\n00123,Zoë,"Hof 1\nKöln"\n00124,"Ann ""A"", Jr.",\n'
HEADER, BODY = CLEAN.split("\n", 1)
RECORDS = {
    "00123": {"id": "00123", "first_name": "Zoë", "street": "Hof 1\nKöln"},
    "00124": {"id": "00124", "first_name": 'Ann "A", Jr.', "street": ""},
}
JSON_LINES = "".join(f"{json.dumps(it, ensure_ascii=False)}\n" for it in RECORDS.values())


def split_at(delimiter):
    return re.sub(",(?! )", delimiter, CLEAN)


@pytest.fixture
def read(tmp_path):
    """The good records by key, and the problems of the others."""

    async def read(content, settings="", name="customers.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        top = 'name = "a"\ndeliver.url = "http://127.0.0.1/"\n[customers]'
        (tmp_path / "job.toml").write_text(f'{top}\nfile = "{name}"\n{settings}')
        source = Plan(read_job(tmp_path / "job.toml"), Pools()).customers
        rows = [row async for page in source.pages({}, None) for row in page.rows]
        records = {
            row.key: {plain_name(name): cell for name, cell in json.loads(row.data).items()}
            for row in rows
            if not row.problem
        }
        problems = [row.problem for row in rows if row.problem]
        assert len(records) + len(problems) == len(rows)
        return records, problems

    return read


SAVED = {
    "clean": CLEAN,
    "BOM": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "Ctrl-Z": CLEAN + "\x1a",
    "UTF-16": split_at("\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode("utf-8-sig")),
    "semicolons": split_at(";"),
    "tabs": split_at("\t"),
    "bars": split_at("|"),
    "sep line": f"sep=;\r\n{split_at(';')}".encode("utf-8-sig"),
    "sep line, rare delimiter": f"sep=~\n{split_at('~')}",
    "padded header": f" id , first_name\xa0,street \n{BODY}",
    "cased header": f"ID,First Name,STREET\n{BODY}",
    "padded cells": CLEAN.replace("00123,Zoë,", " 00123 , Zoë , "),
    "title": f"Customers, January 2026\n\n{CLEAN}",
    "title, filled out": f"Customers;;\nAs of 31.01.2026;;\n;;\n{split_at(';')}",
    "empty rows": f"\n{HEADER}\n\n{BODY}".replace("00124", ",,\n \n00124") + ",,\n\n",
    "empty last columns": re.sub(r'(street|Köln"|Jr.",)\n', r"\1,,\n", CLEAN),
    "empty first column": re.sub(r"(?m)^(?=id|001)", ",", CLEAN),
    "two files joined": CLEAN.replace("00124", f"\ufeff{HEADER}\n00124"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
async def test_a_saved_table_gives_the_clean_ones_records(read, content):
    assert await read(content) == (RECORDS, [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.TSV", split_at("\t")),
        ("a.jsonl", JSON_LINES),
        ("a.ndjson", JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("a.jsonl.gz", gzip.compress(JSON_LINES.encode("utf-8-sig"), mtime=0)),
    ],
    ids=lambda it: it[:10] if isinstance(it, str) else "bytes",
)
async def test_the_name_gives_the_format(read, name, content):
    assert await read(content, name=name) == (RECORDS, [])


SETTLED = {
    "Windows-1252": (
        CLEAN.encode("cp1252"),
        "row 2 is not utf-8.*csv.encoding",
        'csv.encoding = "windows-1252"',
    ),
    "Mac Roman": (
        CLEAN.replace("\n", "\r").encode("mac-roman"),
        "row 2 is not utf-8.*csv.encoding",
        'csv.encoding = "macintosh"',
    ),
    "UTF-16 with no BOM": (
        CLEAN.encode("utf-16-le"),
        "row [12] .*csv.encoding",
        'csv.encoding = "utf-16le"',
    ),
    "rare delimiter": (split_at("~"), "row 1 is 'id~.*csv.delimiter", 'csv.delimiter = "~"'),
    "title like data": (f"Shop,Berlin,2026\n{CLEAN}", "row 1 .*csv.header = 2", "csv.header = 2"),
    "no header": (
        BODY,
        "row 1 is '00123.*csv.header",
        'csv = { header = 0, columns = ["id", "first_name", "street"] }',
    ),
    "a name twice": (
        f"id,Name,name\n{BODY}",
        "row 1 has two columns named 'Name'.*csv.columns",
        'csv.columns = ["id", "first_name", "street"]',
    ),
    "JSON Lines": (JSON_LINES, 'row 1 is JSON.*format = "jsonl"', 'format = "jsonl"'),
}


@pytest.mark.parametrize(("content", "reason", "setting"), SETTLED.values(), ids=SETTLED)
async def test_a_file_in_doubt_names_the_setting_that_settles_it(read, content, reason, setting):
    with pytest.raises(Failed, match=f"customers.csv: .*{reason}"):
        await read(content)
    assert await read(content, setting) == (RECORDS, [])


async def test_two_delimiters_that_fit_are_not_chosen_between(read):
    content = "id,a;id\n1,2;3\n"
    with pytest.raises(Failed, match=r"row 1 can be split at ',' or at ';'; set csv\.delimiter"):
        await read(content)
    assert await read(content, 'csv.delimiter = ";"') == ({"3": {"id,a": "1,2", "id": "3"}}, [])


async def test_a_byte_order_mark_outranks_the_setting(read):
    assert await read(CLEAN.encode("utf-8-sig"), 'csv.encoding = "cp1252"') == (RECORDS, [])


@pytest.mark.parametrize("key", ["Customer No.", "customer no.", "join('', [A, b])"])
async def test_the_key_is_a_name_or_a_path(read, key):
    records, _ = await read("Customer No.,a,B\n007,00,7\n", f'key = "{key}"')
    assert list(records) == ["007"]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("00125,Smith, John,Hof 2", "row 5 has 4 cells, not 3; put quotes"),
        ("00125,John", "row 5 has 2 cells, not 3; set csv.ragged"),
        (",John,Hof 2", "row 5: the record has no key"),
        ("Total,,2", "row 5 looks like a total or a note; csv.footer = 1"),
        ('00125,"John,Hof 2\n00126,Jo",Hof 3', "row 5 has a quote that takes in .*csv.quotes"),
    ],
)
async def test_a_row_in_doubt_fails_alone(read, row, reason):
    records, [problem] = await read(f"{CLEAN}{row}\n")
    assert records == RECORDS
    assert re.match(reason, problem)


@pytest.mark.parametrize(
    "keys",
    [
        ["07700 900001", "07700 900002", "07700 900003"],
        ["07700900001", "+44 (0)7700 900002"],
        ["07700 900002"],
        ["Ada", "Mary Ann", "Bob"],
    ],
)
@pytest.mark.parametrize("first_name", ["", "Ada"])
async def test_a_row_with_only_its_key_is_a_record(read, keys, first_name):
    first, *others = keys
    content = f"id,name\n{first},{first_name}\n" + "".join(f"{key},\n" for key in others)
    records, problems = await read(content + ("Eve,Eve\n" if "Ada" in keys else ""))
    assert (list(records)[: len(keys)], problems) == (keys, [])


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        (("Ada Byron", "Bob Hale"), "North Region"),
        (("Ada", "Bob"), "All amounts in euros"),
        (("1001", "1002"), "2026-12-26 10.30"),
    ],
)
async def test_a_heading_among_full_records_is_not_sent(read, keys, note):
    records, [problem] = await read(f"id,town\n{keys[0]},York\n{note},\n{keys[1]},Hull\n")
    assert tuple(records) == keys
    assert problem.startswith("row 3 looks like a total or a note")


async def test_a_last_row_like_the_one_above_is_a_record(read):
    records, problems = await read("id,name\nSW1A 1AA,Ada\nEC1A 1BB,\nPage 1 of 1,\n")
    assert (list(records), len(problems)) == (["SW1A 1AA", "EC1A 1BB"], 1)


@pytest.mark.parametrize("note", ["Subtotal,,2", "Northern region,,", "As of 31.01.2026"])
async def test_the_advice_for_a_note_drops_no_record(read, note):
    records, [problem] = await read(CLEAN.replace("00124", f"{note}\n00124"))
    assert records == RECORDS
    assert problem.startswith("row 4 looks like a total or a note; remove it if")

    content = f"{CLEAN}{note}\nEnd of report,,\n"
    records, problems = await read(content)
    assert (records, ["csv.footer = 2 leaves" in it for it in problems]) == (RECORDS, [True, True])
    assert await read(content, "csv.footer = 2") == (RECORDS, [])


async def test_a_setting_settles_rows_in_doubt(read):
    assert await read(f"{CLEAN}Total,,2\n", "csv.footer = 1") == (RECORDS, [])
    assert await read(CLEAN.removesuffix(",\n"), "csv.ragged = true") == (RECORDS, [])
    quoted = {"1": {"id": "1", "size": '"5'}}
    assert await read('id,size\n1,"5\n', "csv.quotes = false") == (quoted, [])


async def test_a_broken_json_line_fails_alone(read):
    found = await read(JSON_LINES + '{"id": "00125", "fir', name="a.jsonl")
    assert found == (RECORDS, ["row 3 is not valid JSON"])


REFUSED = {
    "empty": (b"\xef\xbb\xbf\r\n", "the file is empty; set expect"),
    "open quote": (f'{CLEAN}00125,"John\n00126,Jo,\n', "row 5 opens a quote"),
    "workbook": (b"PK\x03\x04\x14\x00", "an .xlsx workbook.*save it as CSV"),
    "error page": ("<!DOCTYPE html>\n<p>id</p>", "row 1 begins HTML"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-6], "cut short or damaged"),
    "endless row": (gzip.compress(b"id\n" + b"a" * 2**23), "row 2 is over"),
}


@pytest.mark.parametrize(("content", "reason"), REFUSED.values(), ids=REFUSED)
async def test_a_file_that_is_no_table_fails_whole(read, content, reason):
    with pytest.raises(Failed, match=reason):
        await read(content)


async def test_a_file_may_have_no_rows(read):
    assert await read(HEADER) == await read("", "expect.min = 0") == ({}, [])
