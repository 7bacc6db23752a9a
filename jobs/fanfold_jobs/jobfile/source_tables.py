"""The `[orders]` and `[customers]` tables."""

from typing import Any

from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.jobfile.call_tables import READ_KEYS, read_call
from fanfold_jobs.jobfile.definition import Call, Expect, Next, Source
from fanfold_jobs.jobfile.file_table import FILE_KEYS, names_a_file, read_file_source
from fanfold_jobs.jobfile.python_table import read_python
from fanfold_jobs.jobfile.query_table import QUERY_KEYS, SLOW_PACE, read_query
from fanfold_jobs.jobfile.table import Table, stated
from fanfold_jobs.keys.template_files import TemplateFiles

_MAX_ROWS = 10**12


def read_source(table: Table, files: TemplateFiles, *, may_skip: bool) -> Source:
    shared = ("key", "expect", *(["skip_if"] if may_skip else []))
    own: dict[str, Any]
    if "python" in table:
        own = {"call": read_python(table, files, shared, **SLOW_PACE)}
    elif "database" in table or "query" in table:
        table.allow((*QUERY_KEYS, *shared))
        own = read_query(table, files)
    elif names_a_file(table):
        own = read_file_source(table, files, shared)
    else:
        table.allow((*READ_KEYS, "items", "next", "python", *FILE_KEYS, *shared))
        call = read_call(table, files)
        own = {"call": call, "items": table.text("items"), "next": _next(table.table("next"), call)}
    return Source(
        **own,
        expect=_expect(table.table("expect")),
        skip_if=table.text("skip_if"),
        **stated(key=table.text("key")),
    )


def _next(table: Table, call: Call) -> Next:
    table.allow(("cursor", "param", "url", "page", "offset", "while", "in"))
    styles = [style for style in ("cursor", "url", "page", "offset") if style in table]
    if len(styles) > 1:
        raise UsageError(f"{table.name} takes only one of cursor, url, page and offset.")
    if "param" in table and styles != ["cursor"]:
        raise table.wrong("param", "goes only with cursor.")
    place = table.text("in") or "query"
    if place not in ("query", "body") or ("in" in table and styles in ([], ["url"])):
        raise table.wrong("in", 'must be "query" or "body", beside cursor, page or offset.')
    if place == "body" and not isinstance(call.json, dict) and call.form is None:
        raise table.wrong("in", "needs a json or form table to put the value in.")
    shared = stated(only_while=table.text("while"), in_body=place == "body")
    if "cursor" in table:
        param = table.required_text("param")
        return Next(style="cursor", path=table.text("cursor"), param=param, **shared)
    if "url" in table:
        return Next(style="url", path=table.text("url"), **shared)
    if "page" in table:
        return Next(style="page", param=table.text("page"), **shared)
    if "offset" in table:
        return Next(style="offset", param=table.text("offset"), **shared)
    return Next(**shared)


def _expect(table: Table) -> Expect:
    table.allow(("min", "max"))
    least, most = table.number("min", 0, _MAX_ROWS) or 0, table.number("max", 0, _MAX_ROWS)
    if most is not None and least > most:
        raise table.wrong("min", "must not be more than max.")
    return Expect(min=least, max=most)
