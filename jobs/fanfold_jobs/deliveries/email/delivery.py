"""A job's delivery by e-mail."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from aiosmtplib import SMTPResponse
from yarl import URL

from fanfold.connectors.mail.pool import SmtpPool
from fanfold.connectors.mail.server import SCHEMES, SmtpServer
from fanfold.outcomes import Failed, MustPause, MustPauseInDoubt, OutcomeUnknown, Unauthorized
from fanfold_jobs.calls.endpoint import Endpoint
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.calls.reply_rules import OverrideRules
from fanfold_jobs.deliveries.email.composer import Composer
from fanfold_jobs.deliveries.email.message import ComposedEmail
from fanfold_jobs.deliveries.email.mime import envelope_of
from fanfold_jobs.jobfile.definition import Deliver
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class MailDelivery:
    def __init__(self, job: str, deliver: Deliver, scope: Scope, pools: Pools) -> None:
        call, email = deliver.call, deliver.email
        assert email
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
            ("mail", job, call.concurrency, deliver.reuse),
            lambda: SmtpPool(call.concurrency, reuse=deliver.reuse),
            SmtpPool.close,
        )
        self._ehlo = deliver.ehlo
        self._overrides = OverrideRules(deliver.reply, scope.at("reply"))
        if "{" not in call.url:
            try:
                SmtpServer.at(URL(call.url.strip()), None, endpoint.shown, {})
            except ValueError as problem:
                raise scope.at("url").wrong(f"{problem}.") from None

    def compose(self, variables: Variables, key: str) -> ComposedEmail:
        return self._composer.compose(variables, key)

    def check(self, variables: Variables) -> None:
        self._server(variables)

    async def send(self, document: ComposedEmail, variables: Variables) -> str | None:
        server, envelope = self._server(variables), envelope_of(document, variables)
        review = partial(self._review, server, variables) if self._overrides else None
        return await self._pool.send(server, envelope, self._endpoint.timeout, review)

    def _review(
        self,
        server: SmtpServer,
        variables: Variables,
        reply: SMTPResponse,
        usual: Exception | None,
        has_message: bool,
    ) -> Exception | None:
        outcome = self._overrides.outcome(
            {**variables, "reply": {"status": reply.code, "text": reply.message}},
            f"SMTP {reply.code}: {server.excerpt(reply.message)}",
            # A mail server that accepts a message sends it, whatever the job makes of its words.
            in_doubt=usual is None or isinstance(usual, OutcomeUnknown),
        )
        if has_message or not isinstance(outcome, OutcomeUnknown):
            return outcome
        return MustPause(str(outcome)) if isinstance(outcome, MustPauseInDoubt) else None

    def readable(self, document: ComposedEmail) -> tuple[str | None, str | None]:
        return "text/plain", document.readable()

    def _server(self, variables: Variables) -> SmtpServer:
        """A fault here is the same for every record, so it pauses the run."""
        try:
            request = self._endpoint.request(variables, None, None)
            server = SmtpServer.at(
                request.url, request.login, self._endpoint.shown, request.secrets
            )
        except Failed as failure:
            raise Unauthorized(str(failure)) from None
        except ValueError as problem:
            raise Unauthorized(f"{self._endpoint.key}.url {problem}") from None
        return replace(server, ehlo=self._ehlo) if self._ehlo else server
