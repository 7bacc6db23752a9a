"""The `[deliver]` table of a job that sends e-mail."""

import re
from typing import Any

from fanfold.connectors.mail.limits import CONNECTIONS, TIMEOUT, Attachment, Email
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.jobfile.auth_table import read_auth
from fanfold_jobs.jobfile.call_tables import CALL_KEYS, HEADER_NAME, PACE_KEYS, read_pace
from fanfold_jobs.jobfile.definition import Call, Deliver, Job, ReplyRules
from fanfold_jobs.jobfile.table import Table
from fanfold_jobs.keys.template_files import TemplateFiles, is_file

_DELIVER_KEYS = ("url", "auth", "email", "ehlo", "reply", "reuse", *PACE_KEYS)
_ADDRESS_KEYS = ("to", "cc", "bcc", "reply_to")
_KEYS = ("from", *_ADDRESS_KEYS, "subject", "text", "html", "headers", "attachments")
_NOT_FOR_EMAIL = {
    **{key: "is for HTTP, not for e-mail." for key in CALL_KEYS if key not in _DELIVER_KEYS},
    "headers": "is for HTTP; those of an e-mail go in deliver.email.headers.",
    "idempotent": "cannot be set for e-mail, as a mail server delivers a repeat again.",
}
_REPLY_RULES = ("unknown_if", "pause_if")
_OWN_HEADERS = re.compile(
    r"date|message-id|mime-version|content-(type|transfer-encoding|disposition)|resent-.*"
)
_MEDIA_TYPE = re.compile(r'[\w.+-]+/[\w.+-]+( *; *[\w-]+=([\w.+-]+|"[\w .+-]*"))*', re.ASCII)


def sends_email(deliver: Table) -> bool:
    url = (deliver.text("url") or "").strip().lower()
    return "email" in deliver or url.startswith(("smtp://", "smtps://"))


def read_email_delivery(table: Table, files: TemplateFiles) -> Deliver:
    if "email" not in table:
        raise UsageError("[deliver.email] is missing, which a mail server's url needs.")
    for key, problem in _NOT_FOR_EMAIL.items():
        if key in table:
            raise table.wrong(key, problem)
    table.allow(_DELIVER_KEYS)
    if "oauth2" in table.table("auth"):
        raise table.table("auth").wrong("oauth2", "is for HTTP; a mail server takes basic.")
    pace: dict[str, Any] = {"concurrency": CONNECTIONS, "timeout": TIMEOUT} | read_pace(table)
    call = Call(url=table.required_text("url"), **read_auth(table), **pace)
    return Deliver(
        call=call,
        email=_email(table.table("email"), files),
        reply=_reply(table.table("reply")),
        reuse=table.typed("reuse", bool, "true or false") is not False,
        ehlo=_ehlo(table),
    )


def _reply(table: Table) -> ReplyRules:
    for rule in ReplyRules.__struct_fields__:
        if rule in table and rule not in _REPLY_RULES:
            raise table.wrong(rule, "is for HTTP; a mail server's reply code settles the outcome.")
    table.allow(_REPLY_RULES)
    return ReplyRules(**{rule: table.text(rule) for rule in _REPLY_RULES})


def _ehlo(table: Table) -> str | None:
    name = table.text("ehlo")
    if name and not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,252}|\[[\w.:]{3,50}\]", name, re.ASCII):
        raise table.wrong("ehlo", 'must be a name such as "mail.example.com", or "[192.0.2.1]".')
    return name


def check_attachments(job: Job) -> None:
    files = [lookup.name for lookup in job.lookups if lookup.format == "bytes"]
    for attachment in job.deliver.email.attachments if job.deliver.email else ():
        if attachment.lookup not in files:
            raise UsageError(
                f"deliver.email.attachments names {attachment.lookup!r},"
                ' which is not a lookup with format = "bytes".'
            )


def _email(table: Table, files: TemplateFiles) -> Email:
    table.allow(_KEYS)
    to, cc, bcc, reply_to = (_addresses(table, key) for key in _ADDRESS_KEYS)
    if not to:
        raise table.wrong("to", "is missing.")
    if "text" not in table and "html" not in table:
        raise UsageError(f"{table.name} needs text, html or both.")
    return Email(
        sender=table.required_text("from"),
        to=to,
        cc=cc,
        bcc=bcc,
        reply_to=reply_to,
        subject=table.required_text("subject"),
        text=_body(table, "text", files),
        html=_body(table, "html", files),
        headers=_headers(table.table("headers")),
        attachments=_attachments(table),
    )


def _addresses(table: Table, key: str) -> tuple[str, ...]:
    given = table.values.get(key, [])
    listed = given if isinstance(given, list) else [given]
    if not all(isinstance(each, str) for each in listed):
        raise table.wrong(key, "must be an address in quotes, or a list of those.")
    return tuple(listed)


def _body(table: Table, key: str, files: TemplateFiles) -> str | dict[str, str] | None:
    if not is_file(table.values.get(key)):
        return table.typed(key, str, 'text in quotes, or { file = "letter.html" }')
    file: dict[str, str] = files.take(table.values[key], table.path(key))
    return file


def _headers(table: Table) -> dict[str, str]:
    names = [name.lower() for name in table.values]
    for name in table.values:
        if not HEADER_NAME.fullmatch(name) or len(name) > 76:
            raise table.wrong(name, "is not a valid name for a header.")
        if names.count(name.lower()) > 1:
            raise table.wrong(name, "is set twice.")
        if (key := name.lower().replace("-", "_")) in ("from", "subject", *_ADDRESS_KEYS):
            raise table.wrong(name, f"is set by deliver.email.{key}.")
        if _OWN_HEADERS.fullmatch(name.lower()):
            raise table.wrong(name, "is not a header that a job may set.")
    return {
        name: str(value) if type(value) is int else table.required_text(name)
        for name, value in table.values.items()
    }


def _attachments(email: Table) -> tuple[Attachment, ...]:
    wanted = 'a list such as ["pdf"] or [{ lookup = "pdf", filename = "letter.pdf" }]'
    attachments = []
    for index, given in enumerate(email.typed("attachments", list, wanted) or ()):
        if not isinstance(given, str | dict):
            raise email.wrong("attachments", f"must be {wanted}.")
        values = {"lookup": given} if isinstance(given, str) else given
        table = Table(email.path(f"attachments.{index}"), values)
        table.allow(Attachment.__struct_fields__)
        content_type = table.text("content_type")
        if content_type and not _MEDIA_TYPE.fullmatch(content_type):
            raise table.wrong("content_type", 'must be a fixed media type, such as "image/png".')
        attachments.append(
            Attachment(
                lookup=table.required_text("lookup"),
                filename=table.text("filename"),
                content_type=content_type,
            )
        )
    return tuple(attachments)
