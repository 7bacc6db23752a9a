"""A job as release 0.1.0 stored it, turned into today's stored form.

That release wrote every field, defaults included, and gave each connector one `call` from whose
empty fields its kind was guessed. Its jobs stay in stores for ever, so this module never changes
but to follow today's form.
"""

from typing import Any

Json = dict[str, Any]

_UNCHANGED = "name once_per in_flight deadline schedule approvals pause_on retention files"
_CHANGED = "orders customers lookups deliver notify tracked"


def is_of_release_0_1(job: Json) -> bool:
    return job.keys() == {*_UNCHANGED.split(), *_CHANGED.split()}


def from_release_0_1(job: Json) -> Json:
    return _pick(job, _UNCHANGED) | {
        "orders": job["orders"] and _source(job["orders"]),
        "customers": _source(job["customers"]),
        "lookups": {each["name"]: _connector(each, "cache format") for each in job["lookups"]},
        "deliver": _delivery(job["deliver"]),
        "notify": job["notify"] and _pick(job["notify"], "events") | _http(job["notify"]["call"]),
        "tracking": {"profile": job["tracked"]},
    }


def _source(source: Json) -> Json:
    call, file, query, expect = source["call"], source["file"], source["query"], source["expect"]
    least = expect["min"] or (0 if file and file["may_be_empty"] else None)
    shared = _pick(source, "key skip_if") | {"expect": expect | {"min": least}}
    if call["python"]:
        return shared | _python(call)
    if query:
        own = {"kind": "query", "database": query["database"], "query": query["sql"]}
        return shared | _limits(call) | own
    if not file:
        own = {"kind": "api", "items": source["items"], "next": _next(source["next"])}
        return shared | _http(call) | own
    shared |= _pick(file, "format csv max_age")
    if file["path"] is None:
        return shared | _http(call) | _pick(file, "host_key private_key") | {"kind": "remote file"}
    own = {"kind": "local file", "file": file["path"], "folder": file["folder"]}
    return shared | _limits(call) | own


def _next(paging: Json) -> Json:
    style, path, param = paging["style"], paging["path"], paging["param"]
    by_style = {"link": {}, "url": {"url": path}, "cursor": {"cursor": path, "param": param}}
    shared = {"while": paging["only_while"], "in": "body" if paging["in_body"] else "query"}
    return by_style.get(style, {style: param}) | shared


def _delivery(deliver: Json) -> Json:
    call, email, idempotent = deliver["call"], deliver["email"], deliver["idempotent"]
    if call["python"]:
        return _python(call) | {
            "document": _pick(call, "json body content_type"),
            "idempotent": idempotent and _pick(idempotent, "remembered"),
        }
    if email:
        message = {"from" if key == "sender" else key: value for key, value in email.items()}
        own = {"kind": "email", "url": call["url"], "auth": _auth(call), "email": message}
        return _limits(call) | own
    return _connector(deliver, "idempotent reply")


def _connector(table: Json, keys: str) -> Json:
    call = table["call"]
    return _pick(table, keys) | (
        _python(call) if call["python"] else _http(call) | {"kind": "http"}
    )


def _python(call: Json) -> Json:
    function = {"python": call["python"]["function"]} | _pick(call["python"], "folder args")
    return _limits(call) | {"kind": "python", "function": function}


def _http(call: Json) -> Json:
    request = _pick(call, "url method headers json form body content_type") | {"auth": _auth(call)}
    return _limits(call) | {"request": request}


def _auth(call: Json) -> Json | None:
    if grant := call["oauth2"]:
        place = {"in": "body" if grant["in_body"] else "header"}
        return {"oauth2": _pick(grant, "token_url client_id client_secret scope params") | place}
    return {"basic": call["basic"]} if call["basic"] else None


def _limits(call: Json) -> Json:
    return _pick(call, "timeout retry concurrency rate")


def _pick(table: Json, keys: str) -> Json:
    return {key: table[key] for key in keys.split()}
