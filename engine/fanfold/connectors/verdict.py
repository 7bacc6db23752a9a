"""What a delivery system's reply means for the record."""

from contextlib import suppress
from typing import Any

from fanfold.connectors import lenient_json
from fanfold.connectors.endpoint import described
from fanfold.connectors.http import NO_EFFECT_STATUSES, Reply, Request
from fanfold.connectors.redaction import redactor_of
from fanfold.outcomes import Failed, OutcomeUnknown, Skipped, SlowDown, TryAgain, Unauthorized
from fanfold.templates.escaping import CONTROL
from fanfold.templates.expressions import Condition, Expression
from fanfold.templates.program import Variables
from fanfold.templates.scope import Scope
from fanfold_contracts.job import ReplyRules
from fanfold_contracts.limits import KEY_CHARACTERS


class Verdict:
    def __init__(self, rules: ReplyRules, scope: Scope, *, idempotent: bool) -> None:
        scope = scope.knowing("reply")
        sources = {"retry_if": rules.retry_if, "skip_if": rules.skip_if, "ok_if": rules.ok_if}
        self._conditions = {
            name: Condition(source, scope.at(name)) for name, source in sources.items() if source
        }
        self._id = Expression(rules.id, scope.at("id")) if rules.id else None
        self._idempotent = idempotent

    def judge(self, reply: Reply, request: Request, variables: Variables) -> str | None:
        """The receiver's id if the record is sent. Any other outcome is raised."""
        if self._conditions or self._id:
            variables = {**variables, "reply": _as_variable(reply)}
        holds: dict[str, bool] = {}
        doubt = None
        for name, condition in self._conditions.items():
            try:
                holds[name] = condition.holds(variables)
            except Failed as failure:
                doubt = redactor_of(request.secrets).excerpt(str(failure))

        if reply.status in NO_EFFECT_STATUSES:
            kind = SlowDown if reply.status == 429 else TryAgain
            raise kind(described(reply, request), after=reply.retry_after)
        if not 200 <= reply.status < 500:
            raise OutcomeUnknown(described(reply, request))
        if holds.get("retry_if"):
            raise TryAgain(described(reply, request, " meets retry_if"), after=reply.retry_after)
        if holds.get("skip_if"):
            raise Skipped(described(reply, request, " meets skip_if"))
        if reply.status == 409 and self._idempotent:
            raise OutcomeUnknown(described(reply, request))
        if reply.status == 401:
            raise Unauthorized(described(reply, request))
        if not reply.ok:
            remark = ", a redirect, which a delivery never follows" if reply.status < 400 else ""
            raise Failed(described(reply, request, remark))
        if holds.get("ok_if") is False:
            raise Failed(described(reply, request, " fails ok_if"))
        # A good reply often lacks the field that retry_if or skip_if looks at.
        if doubt and not holds.get("ok_if"):
            raise OutcomeUnknown(described(reply, request, f" cannot be judged ({doubt})"))
        return self._receiver_id(request, variables)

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


def _as_variable(reply: Reply) -> dict[str, Any]:
    """Half a body could meet a condition that the whole does not, so it counts as missing."""
    variable: dict[str, Any] = {"status": reply.status, "headers": reply.headers}
    if not (reply.cut or reply.oversized):
        variable["text"] = reply.text
        with suppress(ValueError):
            variable["json"] = lenient_json.loads(reply.body)
    return variable
