"""The keys of a source that is a file."""

import re
from typing import Any

import webencodings

from fanfold.base.text import CONTROL
from fanfold.connectors.files.batches import FORMATS, can_delimit, format_of
from fanfold.connectors.files.columns import plain_name
from fanfold.connectors.files.options import FOOTER_ROWS, TITLE_ROWS, Csv, FileOptions
from fanfold.connectors.transfer.host_keys import fingerprints_in
from fanfold.outcomes import Failed
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.jobfile.call_tables import PACE_KEYS, READ_KEYS, read_call, read_pace
from fanfold_jobs.jobfile.definition import Call
from fanfold_jobs.jobfile.table import Table, stated
from fanfold_jobs.keys.template_files import TemplateFiles

_CONTENT_KEYS = ("format", "csv", "max_age")
_SSH_KEYS = ("host_key", "private_key")
FILE_KEYS = ("file", *_CONTENT_KEYS, *_SSH_KEYS)

_FTP_KEYS = ("url", "auth", *PACE_KEYS)
_URL_KEYS = {
    **dict.fromkeys(("http", "https"), READ_KEYS),
    **dict.fromkeys(("ftp", "ftps", "ftpis"), _FTP_KEYS),
    "sftp": (*_FTP_KEYS, *_SSH_KEYS),
}
_WORKBOOK = re.compile(r"\.(xls[xmb]?|ods|numbers)$", re.I)


def names_a_file(table: Table) -> bool:
    if any(key in table for key in FILE_KEYS):
        return True
    url = table.text("url") or ""
    return _scheme(url) in ("ftp", "ftps", "ftpis", "sftp") or _format_in(url) is not None


def read_file_source(table: Table, files: TemplateFiles, shared: tuple[str, ...]) -> dict[str, Any]:
    """The fields of a `Source` that they set."""
    kind = table.choice("format", FORMATS)
    if "file" in table:
        _allow(table, ("file", "retry", *_CONTENT_KEYS, *shared), "a local file")
        call = Call(**read_pace(table))
        place = stated(path=_path(table), folder=str(files.folder.resolve()))
    else:
        url = table.required_text("url")
        scheme = _scheme(url)
        own = _URL_KEYS.get(scheme, (*READ_KEYS, *_SSH_KEYS))
        _allow(table, (*own, *_CONTENT_KEYS, *shared), f"a file at {scheme or 'a'} URL")
        call, kind = read_call(table, files), kind or _format_in(url)
        if call.oauth2 and "ftp" in scheme:
            raise table.wrong("auth", f"can only be basic for {scheme}.")
        place = stated(host_key=_host_key(table), private_key=_private_key(table))
    file = FileOptions(
        **place,
        **stated(format=kind),
        csv=_csv(table.table("csv")),
        max_age=table.duration("max_age"),
        may_be_empty=table.table("expect").values.get("min") == 0,
    )
    return {"call": call, "file": file}


def _scheme(url: str) -> str:
    return match[1].lower() if (match := re.match(r"\s*(\w+)://", url)) else ""


def _format_in(url: str) -> str | None:
    literal = re.sub(r"\{\{.*?\}\}|\{%.*?%\}", "x", url.strip(), flags=re.S)
    return format_of(re.split("[?#]", literal)[0].split("://")[-1].partition("/")[2])


def _allow(table: Table, keys: tuple[str, ...], kind: str) -> None:
    for key in table.values:
        if key not in keys and key in (*READ_KEYS, *FILE_KEYS, "items", "next"):
            raise table.wrong(key, f"does not go with {kind}.")
    table.allow(keys)


def _path(table: Table) -> str:
    path = table.required_text("file")
    if CONTROL.search(path):
        raise table.wrong("file", "holds a control character; write / between folders, not \\.")
    if _scheme(path):
        raise table.wrong("file", "takes a path; for an address, use url.")
    if re.match(r"[A-Za-z]:[/\\]|\\\\", path):
        raise table.wrong("file", "names a Windows drive or share; make it relative to the job.")
    if _WORKBOOK.search(path):
        raise table.wrong("file", "names a workbook; save it as CSV UTF-8.")
    return path.strip()


def _host_key(table: Table) -> str | None:
    if (host_key := table.text("host_key")) is not None:
        try:
            fingerprints_in(host_key)
        except Failed as problem:
            raise UsageError(f"{table.name}.{problem}.") from None
    return host_key


def _private_key(table: Table) -> str | None:
    template = table.text("private_key")
    if template is not None and "{{" not in template:
        raise table.wrong("private_key", 'must come from a secret, as in "{{ secret.SFTP_KEY }}".')
    return template


def _csv(table: Table) -> Csv:
    table.allow(Csv.__struct_fields__)
    encoding = table.text("encoding")
    if encoding and not webencodings.lookup(encoding):
        raise table.wrong("encoding", 'must be one that browsers know, such as "windows-1252".')
    wanted = 'one character in quotes, such as ";" or "\\t"'
    delimiter = table.typed("delimiter", str, wanted)
    delimiter = "\t" if delimiter in ("\\t", "tab") else delimiter
    if delimiter is not None and not can_delimit(delimiter):
        raise table.wrong("delimiter", f"must be {wanted}.")
    header, columns = table.number("header", 0, TITLE_ROWS), table.texts("columns")
    if columns is not None:
        if not 0 < len(set(map(plain_name, columns))) == len(table.values["columns"]):
            raise table.wrong("columns", "must give each column a name of its own.")
    elif header == 0:
        raise table.wrong("header", "is 0, so columns must name the columns.")
    return Csv(
        **stated(
            encoding=encoding,
            delimiter=delimiter,
            header=header,
            columns=columns,
            footer=table.number("footer", 0, FOOTER_ROWS),
            ragged=table.typed("ragged", bool, "true or false"),
            quotes=table.typed("quotes", bool, "true or false"),
        )
    )
