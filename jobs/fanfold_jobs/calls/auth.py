"""The `auth` key of a call, and its templates."""

from fanfold.connectors.http.oauth2 import Grant, OAuth2
from fanfold_jobs.jobfile.definition import Basic
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text
from fanfold_jobs.templates.urls import UrlTemplate


class LoginTemplate:
    def __init__(self, basic: Basic, scope: Scope) -> None:
        self.parts = [
            Text(basic.user, scope.at("user"), OutputContext.HEADER),
            Text(basic.password, scope.at("password"), OutputContext.HEADER),
        ]

    def render(self, variables: Variables) -> tuple[str, str]:
        user, password = (part.render(variables) for part in self.parts)
        return user, password


class GrantTemplate:
    def __init__(self, oauth2: OAuth2, scope: Scope) -> None:
        # Not a record's data, or there would be a token for each.
        scope = Scope(scope.key, tuple({"params", "secret"} & set(scope.variables)))
        self._in_body = oauth2.in_body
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
