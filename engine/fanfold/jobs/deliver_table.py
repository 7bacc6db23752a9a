"""The `[deliver]` table."""

from fanfold.jobs.call_tables import (
    CALL_KEYS,
    HEADER_NAME,
    OWN_HEADERS,
    read_call,
)
from fanfold.jobs.email_table import read_email_delivery, sends_email
from fanfold.jobs.table import Table, stated
from fanfold.jobs.template_files import TemplateFiles
from fanfold_contracts.job import IDEMPOTENCY_HEADER, Deliver, Idempotent, ReplyRules


def read_deliver(table: Table, files: TemplateFiles) -> Deliver:
    if sends_email(table):
        return read_email_delivery(table, files)
    table.allow((*CALL_KEYS, "idempotent", "reply", "email"))
    call, idempotent = read_call(table, files, delivers=True), _idempotent(table)
    key_header = idempotent.header if idempotent else IDEMPOTENCY_HEADER
    for name in call.headers:
        if name.lower() == key_header.lower():
            raise table.table("headers").wrong(name, "is set by Fanfold, to each record's key.")
    reply, rules = table.table("reply"), ReplyRules.__struct_fields__
    reply.allow(rules)
    return Deliver(
        call=call,
        idempotent=idempotent,
        reply=ReplyRules(**{rule: reply.text(rule) for rule in rules}),
    )


def _idempotent(deliver: Table) -> Idempotent | None:
    given = deliver.values.get("idempotent", False)
    if isinstance(given, bool):
        return Idempotent() if given else None
    deliver.typed("idempotent", dict, "true, false, or a table with header and remembered")
    table = deliver.table("idempotent")
    table.allow(("header", "remembered"))
    header = table.text("header")
    if header and (not HEADER_NAME.fullmatch(header) or header.lower() in OWN_HEADERS):
        raise table.wrong("header", "is not a usable name for a header.")
    return Idempotent(**stated(header=header, remembered=table.duration("remembered")))
