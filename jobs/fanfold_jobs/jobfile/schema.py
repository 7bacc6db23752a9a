"""The job file's JSON Schema, for editors. Reading the file checks more than a schema can."""

from typing import Any

from fanfold_contracts.engine.policies import PROFILES, Event
from fanfold_jobs.jobfile.definition import NOTICES

Schema = dict[str, Any]

_TEMPLATE_FILE = {
    "type": "object",
    "properties": {"file": {"type": "string", "description": "Relative to the job file."}},
    "required": ["file"],
    "additionalProperties": False,
}
_TEXTS = {"type": "array", "items": {"type": "string"}}


def _of(kinds: str, description: str, **more: Any) -> Schema:
    listed = kinds.split()
    return {"type": listed if len(listed) > 1 else kinds, "description": description, **more}


def _text(description: str) -> Schema:
    return _of("string", description)


def _duration(description: str) -> Schema:
    return _of("string", description, examples=["30s", "5m", "2h", "7d"])


def _one_of(description: str, *values: str) -> Schema:
    return _of("string", description, enum=list(values))


def _either(description: str, *options: Schema) -> Schema:
    return {"description": description, "anyOf": list(options)}


def _template(description: str) -> Schema:
    return _either(description, {"type": "string"}, _TEMPLATE_FILE)


def _table(description: str, keys: Schema, *required: str) -> Schema:
    table = _of("object", description, properties=keys, additionalProperties=False)
    return table | ({"required": list(required)} if required else {})


def _headers(description: str) -> Schema:
    return _of("object", description, additionalProperties={"type": ["string", "integer"]})


def _call() -> Schema:
    basic = {
        "user": _text("A template."),
        "username": _text("Another name for user."),
        "password": _text("A template, such as {{ secret.PASSWORD }}."),
    }
    oauth2 = {
        "token_url": _text("Where tokens are issued."),
        "client_id": _text("A template over params and secrets."),
        "client_secret": _text("A template, such as {{ secret.CLIENT }}."),
        "scope": _text("Scopes, separated by spaces."),
        "params": _of("object", "Further fields of the token request, such as audience."),
        "in": _one_of("Where the client's id and secret go.", "header", "body"),
    }
    auth = {
        "basic": _table("A user and a password.", basic),
        "oauth2": _table("Client credentials.", oauth2, "token_url", "client_id", "client_secret"),
    }
    retry = {
        "attempts": _of("integer", "The most tries.", minimum=1),
        "first": _duration("The first wait, which then doubles."),
        "max": _duration("The longest wait."),
    }
    return {
        "url": _text("A template. Only params and secrets can supply its host."),
        "method": _of("string", "The HTTP method.", examples=["GET", "POST", "PUT", "PATCH"]),
        "headers": _headers("Templates, which may use secrets."),
        "auth": _table("How to log in.", auth),
        "json": {"description": "A JSON body: a tree of templates."},
        "form": _of("object", "A form-encoded body: a table of templates."),
        "body": _template("A body of any content_type."),
        "content_type": _text("The body's media type."),
        "timeout": _duration("How long to wait for an answer."),
        "retry": _table("How often, and how soon, to try again.", retry),
        "concurrency": _of("integer", "Open calls in each replica.", minimum=1),
        "rate": _of("string", "Calls over all replicas.", examples=["500/s", "100/m", "1000/h"]),
    }


def _call_or_function() -> Schema:
    retry_if = _text("A condition over reply: try again if true.")
    return _call() | {
        "reply": _table("What a reply means.", {"retry_if": retry_if}),
        "python": _of("string", "A function to call in the url's place.", examples=["shop:send"]),
        "args": _of("object", "Further arguments of that function: a tree of templates."),
    }


def _source() -> Schema:
    following = {
        "cursor": _text("JMESPath of the next page's cursor."),
        "param": _text("The parameter that takes the cursor."),
        "url": _text("JMESPath of the next page's link."),
        "page": _text("The parameter that takes the page's number."),
        "offset": _text("The parameter that takes the number of rows read."),
        "while": _text("JMESPath that holds while there are more pages."),
        "in": _one_of("Where the parameter goes.", "query", "body"),
    }
    expect = {"min": _of("integer", "The fewest rows."), "max": _of("integer", "The most rows.")}
    csv = {
        "encoding": _of("string", "Of a file with no BOM.", examples=["windows-1252"]),
        "delimiter": _of("string", "What separates cells.", examples=[",", ";", "\t", "|"]),
        "header": _of("integer", "The header's row, or 0 if there is none.", minimum=0),
        "columns": {**_TEXTS, "description": "The columns' names, in the header's place."},
        "footer": _of("integer", "Rows at the end that are no records.", minimum=0),
        "ragged": _of("boolean", "Whether a row may leave out its last cells."),
        "quotes": _of("boolean", "False if a double quote is ordinary text."),
    }
    return _call_or_function() | {
        "file": _text("A CSV, TSV or JSON Lines file, relative to the job file."),
        "database": _text("A database's URL, such as {{ secret.DATABASE }}."),
        "query": _template("SQL, in which each {{ value }} is a bound parameter."),
        "items": _text("JMESPath of the list in a reply."),
        "key": _text("JMESPath of a row's key, or a column's name."),
        "next": _table("How to get to the next page.", following),
        "expect": _table("Fail, with nothing sent, outside these bounds.", expect),
        "format": _one_of("By default, what the extension says.", "csv", "tsv", "jsonl"),
        "csv": _table("What the file leaves in doubt.", csv),
        "max_age": _duration("Refuse a file that is older."),
        "host_key": _text("An SFTP server's fingerprint or public key."),
        "private_key": _text("For SFTP: a template, such as {{ secret.KEY }}."),
    }


def _email() -> Schema:
    attachment = {
        "lookup": _text('A lookup with format = "bytes".'),
        "filename": _text("A template."),
        "content_type": _text("By default, the reply's."),
    }
    attachments = _either("A lookup's name.", {"type": "string"}, _table("", attachment, "lookup"))
    addresses = _either("Addresses, as templates.", {"type": "string"}, _TEXTS)
    keys = {
        "from": _text("One address."),
        **dict.fromkeys(("to", "cc", "bcc", "reply_to"), addresses),
        "subject": _text("A template."),
        "text": _template("The plain text."),
        "html": _template("The HTML, in which values are escaped."),
        "headers": _headers("Further headers."),
        "attachments": _of("array", "Files from lookups.", items=attachments),
    }
    return _table("The message, for an smtp:// or smtps:// url.", keys, "from", "to", "subject")


def _deliver() -> Schema:
    remembering = {
        "header": _text("The header that carries a record's key."),
        "remembered": _duration("How long the receiver knows a key."),
        "quoted": _of("boolean", "Whether the key stands in double quotes."),
    }
    reply = {
        "ok_if": _text("A condition over reply: sent if true, failed if false."),
        "skip_if": _text("A condition over reply: skipped if true."),
        "retry_if": _text("A condition over reply: the attempt had no effect."),
        "unknown_if": _text("A condition over reply: the attempt may have had its effect."),
        "pause_if": _text("A condition over reply: pause the run, and keep the record pending."),
        "id": _text("An expression for the receiver's id."),
    }
    return _call_or_function() | {
        "idempotent": _either(
            "Whether the receiver drops repeats.", {"type": "boolean"}, _table("", remembering)
        ),
        "reply": _table("What a reply means.", reply),
        "reuse": _of("boolean", "False opens a new connection for each call."),
        "ehlo": _text("The name that a mail server is greeted with."),
        "email": _email(),
    }


def _oversight() -> Schema:
    schedule = {
        "cron": _of("string", "Minute, hour, day, month, weekday.", examples=["0 6 * * 1-5"]),
        "timezone": _of("string", "An IANA name.", examples=["Europe/Berlin"]),
        "catch_up": _duration("An older tick is recorded as missed."),
        "overlap": _one_of("Whether a tick runs beside an earlier run.", "allow", "skip"),
        "params": _of("object", "The params of scheduled runs."),
    }
    approval = {
        "name": _text("Unique in the file."),
        "per": _one_of("What one decision covers.", "order", "run"),
        "when": _text("A condition over total, run, params and order."),
        "approvers": {**_TEXTS, "description": "Names of the tokens that may decide."},
        "timeout": _duration("How long to wait."),
        "on_timeout": _one_of("The decision then.", "reject", "approve"),
    }
    pause_on = {
        "auth": _of("boolean", "When access is refused."),
        "outage": _of("string boolean", "After only retryable errors for this long."),
        "failed": _of("string integer boolean", 'At a count, or a share such as "50%".'),
        "unknown": _of("string integer boolean", 'At a count, or a share such as "1%".'),
        "streak": _of("integer boolean", "At this many failed or unknown records in a row."),
        "min_sample": _of("integer", "The outcomes that a share needs.", minimum=1),
    }
    events = _of("array", "What to tell of.", items={"enum": list(NOTICES)})
    listed = {"type": "array", "items": {"enum": [event.value for event in Event]}}
    profile = _either("Which events are written.", {"enum": list(PROFILES)}, listed)
    retention = {
        "tracking": _duration("For events, instances and recorded bodies."),
        "ledger": _duration("For each record's outcome."),
    }
    return {
        "schedule": _table("When runs start by themselves.", schedule, "cron"),
        "approvals": _of("array", "Asked in order.", items=_table("", approval, "name")),
        "pause_on": _table("When a run pauses itself. Each rule may be false.", pause_on),
        "notify": _table("A hook that is told of events.", _call() | {"events": events}, "url"),
        "tracking": _table("What is recorded about instances.", {"profile": profile}),
        "retention": _table("How long after a run's end things are kept.", retention),
    }


def job_schema() -> Schema:
    lookup = _call_or_function() | {
        "cache": _duration("How long a replica keeps a reply."),
        "format": _one_of("How the reply is read.", "json", "text", "bytes"),
    }
    skip_if = _text("A condition over customer.")
    param = {
        "default": {"description": "Without one, each start must give a value."},
        "description": _text("What it means."),
    }
    keys = {
        "name": _text("The job's name."),
        "timezone": _of("string", "For run.date and times.", examples=["Europe/Berlin"]),
        "params": _of(
            "object", "The parameters that a run takes.", additionalProperties=_table("", param)
        ),
        "once_per": _of(
            "string", "How often each is taken.", examples=["ever", "run", "{{ run.date }}"]
        ),
        "in_flight": _of("integer", "The most records out at once in a run.", minimum=1),
        "deadline": _duration("How long a record may take."),
        "orders": _table("Where the orders come from. Without it, a run is one.", _source()),
        "customers": _table("Where the customers come from.", _source() | {"skip_if": skip_if}),
        "lookups": _of(
            "object", "Each becomes a template variable.", additionalProperties=_table("", lookup)
        ),
        "deliver": _table("Where each document goes.", _deliver()),
        **_oversight(),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Fanfold job",
        **_table("A job file.", keys, "name", "customers", "deliver"),
    }
