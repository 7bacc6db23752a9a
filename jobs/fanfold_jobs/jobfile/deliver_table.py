"""The `[deliver]` table."""

from fanfold_jobs.jobfile.call_tables import CALL_KEYS, HEADER_NAME, OWN_HEADERS, read_call
from fanfold_jobs.jobfile.definition import Deliver, Idempotent, ReplyRules
from fanfold_jobs.jobfile.email_table import read_email_delivery, sends_email
from fanfold_jobs.jobfile.python_table import read_python
from fanfold_jobs.jobfile.table import Table, stated
from fanfold_jobs.keys.template_files import TemplateFiles


def read_deliver(table: Table, files: TemplateFiles) -> Deliver:
    if "python" in table:
        call = read_python(table, files, ("json", "body", "content_type", "idempotent"))
        return Deliver(call=call, idempotent=_idempotent(table, ("remembered",)))
    if sends_email(table):
        return read_email_delivery(table, files)
    table.allow((*CALL_KEYS, "idempotent", "reply", "reuse", "email", "python"))
    call = read_call(table, files, delivers=True)
    idempotent = _idempotent(table, ("header", "remembered", "quoted"))
    key_header = (idempotent or Idempotent()).header.lower()
    for name, value in call.headers.items():
        if name.lower() == key_header and value.strip() and "{" not in value:
            raise table.table("headers").wrong(
                name, "is the same for every record, so the receiver would drop all but one."
            )
    reply, rules = table.table("reply"), ReplyRules.__struct_fields__
    reply.allow(rules)
    return Deliver(
        call=call,
        idempotent=idempotent,
        reply=ReplyRules(**{rule: reply.text(rule) for rule in rules}),
        reuse=table.typed("reuse", bool, "true or false") is not False,
    )


def _idempotent(deliver: Table, keys: tuple[str, ...]) -> Idempotent | None:
    given = deliver.values.get("idempotent", False)
    if isinstance(given, bool):
        return Idempotent() if given else None
    deliver.typed("idempotent", dict, f"true, false, or a table with {' and '.join(keys)}")
    table = deliver.table("idempotent")
    table.allow(keys)
    header = table.text("header")
    if header and (not HEADER_NAME.fullmatch(header) or header.lower() in OWN_HEADERS):
        raise table.wrong("header", "is not a usable name for a header.")
    return Idempotent(
        quoted=table.typed("quoted", bool, "true or false"),
        **stated(header=header, remembered=table.duration("remembered")),
    )
