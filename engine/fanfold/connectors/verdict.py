"""What a delivery system's reply means for the record."""

import re

from fanfold.connectors.endpoint import described
from fanfold.connectors.http import Reply, Request
from fanfold.connectors.redaction import redactor_of
from fanfold.connectors.reply_rules import Overrides
from fanfold.connectors.throttling import try_again, turned_away
from fanfold.outcomes import Failed, OutcomeUnknown, Skipped, Unauthorized
from fanfold.templates.escaping import CONTROL
from fanfold.templates.expressions import Condition, Expression
from fanfold.templates.program import Variables
from fanfold.templates.scope import Scope
from fanfold_contracts.job import ReplyRules
from fanfold_contracts.limits import KEY_CHARACTERS

# These ask for the same request at another address, so this address did not act on it.
_MOVED = (301, 307, 308)
_SEE_OTHER = 303
_CLOSED_MIDWAY = 499
# Envoy answers 503 or 408 also when it lost the receiver after passing the request on. Only these
# reasons show that it had no connection, and only if it made no earlier try of its own.
_PASSED_ON_BY_ENVOY = re.compile(
    r"^stream timeout|upstream connect error or disconnect/reset before headers(?!\. reset reason: "
    r"((local |remote )?(connection failure|refused stream reset)|connection timeout|overflow))"
)


class Verdict:
    def __init__(self, rules: ReplyRules, scope: Scope, *, idempotent: bool) -> None:
        self._overrides = Overrides(rules, scope)
        scope = scope.knowing("reply")
        sources = {"retry_if": rules.retry_if, "skip_if": rules.skip_if, "ok_if": rules.ok_if}
        self._conditions = {
            name: Condition(source, scope.at(name)) for name, source in sources.items() if source
        }
        self._id = Expression(rules.id, scope.at("id")) if rules.id else None
        self._idempotent = idempotent
        self._reads_reply = rules != ReplyRules()

    def judge(self, reply: Reply, request: Request, variables: Variables) -> str | None:
        """The receiver's id if the record is sent. Any other outcome is raised."""
        if self._reads_reply:
            variables = {**variables, "reply": reply.as_variable()}
        if self._overrides:
            self._apply_overrides(reply, request, variables)
        holds, doubt = self._evaluate(reply, request, variables)

        if _is_indefinite(reply):
            raise OutcomeUnknown(described(reply, request))
        # A job's rules know better than headers what a 403 means.
        if turned_away(reply) and not (reply.status == 403 and holds.get("skip_if")):
            raise try_again(reply, described(reply, request))
        if holds.get("retry_if"):
            raise try_again(reply, described(reply, request, " meets retry_if"))
        if holds.get("skip_if"):
            raise Skipped(described(reply, request, " meets skip_if"))
        if reply.status == 409 and self._idempotent:
            raise OutcomeUnknown(described(reply, request))
        if reply.status >= 400:
            raise (Unauthorized if reply.status in (401, 407) else Failed)(
                described(reply, request)
            )
        if not holds.get("ok_if"):
            self._check_accepted(reply, request, doubt, refused="ok_if" in holds)
        return self._receiver_id(request, variables)

    def _apply_overrides(self, reply: Reply, request: Request, variables: Variables) -> None:
        # The part of the body that is missing might have met unknown_if.
        unreadable = bool(self._overrides.unknown_if) and reply.cut and not reply.ok
        in_doubt = unreadable or _is_indefinite(reply)
        reason = described(reply, request)
        if outcome := self._overrides.outcome(variables, reason, in_doubt=in_doubt):
            raise outcome
        if unreadable:
            raise OutcomeUnknown(described(reply, request, " was cut off"))

    def _evaluate(
        self, reply: Reply, request: Request, variables: Variables
    ) -> tuple[dict[str, bool], str | None]:
        """Whether each condition holds, and why one could not be evaluated."""
        holds, doubt = {}, None
        for name, condition in self._conditions.items():
            seen = variables
            if name == "ok_if" and reply.status in _MOVED:
                # The body is the web server's own page, which would pass a test for "no error".
                seen = {**variables, "reply": {"status": reply.status, "headers": reply.headers}}
            try:
                holds[name] = condition.holds(seen)
            except Failed as failure:
                doubt = redactor_of(request.secrets).excerpt(str(failure))
        return holds, doubt

    def _check_accepted(
        self, reply: Reply, request: Request, doubt: str | None, *, refused: bool
    ) -> None:
        """For a 2xx or a 3xx that `ok_if` has not accepted."""
        if reply.status in _MOVED:
            raise Failed(described(reply, request, ", a redirect, which a delivery never follows"))
        if refused:
            raise Failed(described(reply, request, " fails ok_if"))
        if doubt:
            raise OutcomeUnknown(described(reply, request, f" cannot be judged ({doubt})"))
        if not (reply.ok or reply.status == _SEE_OTHER):
            raise OutcomeUnknown(described(reply, request, ", which only reply.ok_if can judge"))

    def _receiver_id(self, request: Request, variables: Variables) -> str | None:
        try:
            found = self._id.evaluate(variables) if self._id else None
        except Failed:
            return None
        if isinstance(found, bool) or not isinstance(found, str | int | float):
            return None
        text = str(found)
        if len(text) > KEY_CHARACTERS or CONTROL.search(text):
            return None
        return redactor_of(request.secrets).redact(text) if request.secrets else text


def _is_indefinite(reply: Reply) -> bool:
    if reply.status in (408, 503):
        return bool(_PASSED_ON_BY_ENVOY.search(reply.text))
    return not 200 <= reply.status < _CLOSED_MIDWAY
