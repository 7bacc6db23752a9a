"""The `auth` key of a call, and its templates."""

from typing import Annotated, Literal, Self

from msgspec import field, structs

from fanfold.connectors.http.oauth2 import Grant
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.table import Table, doc
from fanfold_jobs.keys.values import TextOrBlank
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text
from fanfold_jobs.templates.urls import UrlTemplate


class BasicTable(Table, frozen=True, kw_only=True):
    user: Annotated[str, doc("A template.")] = ""
    username: Annotated[str, doc("Another name for user.")] | None = None
    # Some APIs take their key as the user, with no password.
    password: Annotated[TextOrBlank, doc("A template, such as {{ secret.PASSWORD }}.")] = ""

    def completed(self, given: Given) -> Self:
        if not (user := self.username or self.user):
            raise given["user"].wrong("is missing.")
        return structs.replace(self, user=user, username=None)


class OAuth2Table(Table, frozen=True, kw_only=True):
    token_url: Annotated[str, doc("Where tokens are issued.")]
    client_id: Annotated[str, doc("A template over params and secrets.")]
    client_secret: Annotated[str, doc("A template, such as {{ secret.CLIENT }}.")]
    scope: Annotated[str, doc("Scopes, separated by spaces.")] | None = None
    params: Annotated[dict[str, str], doc("Further fields of the token request.")] = {}
    in_: Annotated[Literal["header", "body"], doc("Where the client's id and secret go.")] = field(
        name="in", default="header"
    )


class AuthTable(Table, frozen=True, kw_only=True):
    basic: Annotated[BasicTable, doc("A user and a password.")] | None = None
    oauth2: Annotated[OAuth2Table, doc("Client credentials.")] | None = None

    def completed(self, given: Given) -> Self:
        if len(given.value) != 1:
            raise given.wrong("takes one of basic and oauth2.")
        return self


class LoginTemplate:
    """A compiled `auth.basic`, which renders to a user and a password."""

    def __init__(self, basic: BasicTable, scope: Scope) -> None:
        self.parts = [
            Text(basic.user, scope.at("user"), OutputContext.HEADER),
            Text(basic.password, scope.at("password"), OutputContext.HEADER),
        ]

    def render(self, variables: Variables) -> tuple[str, str]:
        user, password = (part.render(variables) for part in self.parts)
        return user, password


class GrantTemplate:
    """A compiled `auth.oauth2`, which renders to the request for a token."""

    def __init__(self, oauth2: OAuth2Table, scope: Scope) -> None:
        # A grant may not use a record's data, or there would be a token for each record.
        scope = scope.only("params", "secret")
        self._in_body = oauth2.in_ == "body"
        self._url = UrlTemplate(oauth2.token_url, scope.at("token_url"))
        self._id = Text(oauth2.client_id, scope.at("client_id"))
        self._secret = Text(oauth2.client_secret, scope.at("client_secret"))
        fields = oauth2.params | ({"scope": oauth2.scope} if oauth2.scope else {})
        self._fields = {name: Text(source, scope.at(name)) for name, source in fields.items()}
        self.parts: list[UrlTemplate | Text] = [self._url, self._id, self._secret]
        self.parts += self._fields.values()
        self._secrets = sorted({name for part in self.parts for name in part.secrets})

    def render(self, variables: Variables) -> Grant:
        return Grant(
            self._url.render(variables),
            self._url.shown,
            self._id.render(variables),
            self._secret.render(variables),
            tuple((name, text.render(variables)) for name, text in self._fields.items()),
            self._in_body,
            tuple((name, variables["secret"][name]) for name in self._secrets),
        )
