"""A job's delivery by e-mail."""

from dataclasses import replace
from datetime import timedelta

from yarl import URL

from fanfold.connectors.endpoint import Endpoint
from fanfold.connectors.mail.composer import Composer
from fanfold.connectors.mail.letter import Letter
from fanfold.connectors.mail.mime import parcel_of
from fanfold.connectors.mail.pool import Pool
from fanfold.connectors.mail.server import SCHEMES, Server
from fanfold.connectors.pools import Pools
from fanfold.outcomes import Failed, Unauthorized
from fanfold.templates.program import Variables
from fanfold.templates.scope import Scope
from fanfold_contracts.job import Call
from fanfold_contracts.mail import Email


class MailDelivery:
    def __init__(self, job: str, call: Call, email: Email, scope: Scope, pools: Pools) -> None:
        # Connections are shared, so a record has no say in the server or the login.
        endpoint = Endpoint(job, call, replace(scope, variables=("params",)), pools, SCHEMES)
        self.retry = call.retry
        self.slot = endpoint.slot
        self.rate = endpoint.rate
        self.secrets = endpoint.secrets
        self.concurrency = call.concurrency
        self.remembered: timedelta | None = None
        self._endpoint = endpoint
        self._composer = Composer(email, scope.at("email"))
        self._pool = pools.shared(
            ("mail", job, call.concurrency), lambda: Pool(call.concurrency), Pool.close
        )
        if "{" not in call.url:
            try:
                Server.at(URL(call.url.strip()), None, endpoint.shown, {})
            except ValueError as problem:
                raise scope.at("url").wrong(f"{problem}.") from None

    def compose(self, variables: Variables, key: str) -> Letter:
        return self._composer.compose(variables, key)

    def check(self, variables: Variables) -> None:
        self._server(variables)

    async def send(self, document: Letter, variables: Variables) -> str | None:
        server, parcel = self._server(variables), parcel_of(document, variables)
        return await self._pool.send(server, parcel, self._endpoint.timeout)

    def legible(self, document: Letter) -> tuple[str | None, str | None]:
        return "text/plain", document.legible()

    def _server(self, variables: Variables) -> Server:
        """A fault here is the same for every record, so it pauses the run."""
        try:
            request = self._endpoint.request(variables, None, None)
            return Server.at(request.url, request.login, self._endpoint.shown, request.secrets)
        except Failed as failure:
            raise Unauthorized(str(failure)) from None
        except ValueError as problem:
            raise Unauthorized(f"{self._endpoint.key}.url {problem}") from None
