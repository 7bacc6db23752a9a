"""The `auth` key of a call."""

from typing import Any

from fanfold.connectors.http.oauth2 import OAuth2
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.jobfile.definition import Basic
from fanfold_jobs.jobfile.table import Table


def read_auth(call: Table) -> dict[str, Any]:
    """The field of a `Call` that it sets, if any."""
    if "auth" not in call:
        return {}
    auth = call.table("auth")
    auth.allow(("basic", "oauth2"))
    if len(auth.values) != 1:
        raise UsageError(f"{auth.name} takes one of basic and oauth2.")
    for name in call.table("headers").values:
        if name.lower() == "authorization":
            raise call.table("headers").wrong(name, "cannot stand beside auth, which sets it.")
    if "basic" in auth:
        return {"basic": _basic(auth.table("basic"))}
    return {"oauth2": _oauth2(auth.table("oauth2"))}


def _basic(table: Table) -> Basic:
    table.allow(("user", "username", "password"))
    user = table.required_text("username" if "username" in table else "user")
    # Some APIs take their key as the user, with no password.
    return Basic(user=user, password=table.typed("password", str, "text in quotes") or "")


def _oauth2(table: Table) -> OAuth2:
    table.allow(("token_url", "client_id", "client_secret", "scope", "params", "in"))
    params = table.table("params")
    return OAuth2(
        token_url=table.required_text("token_url"),
        client_id=table.required_text("client_id"),
        client_secret=table.required_text("client_secret"),
        scope=table.text("scope"),
        params={name: params.required_text(name) for name in params.values},
        in_body=table.choice("in", ("header", "body")) == "body",
    )
