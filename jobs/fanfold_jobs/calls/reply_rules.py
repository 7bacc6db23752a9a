"""A job's `unknown_if` and `pause_if`, which come before whatever else a reply would mean."""

from fanfold.outcomes import Failed, MustPause, MustPauseInDoubt, OutcomeUnknown
from fanfold_jobs.jobfile.definition import ReplyRules
from fanfold_jobs.templates.expressions import Condition
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class OverrideRules:
    def __init__(self, rules: ReplyRules, scope: Scope) -> None:
        self.unknown_if = reply_condition(rules.unknown_if, scope.at("unknown_if"))
        self.pause_if = reply_condition(rules.pause_if, scope.at("pause_if"))

    def __bool__(self) -> bool:
        return bool(self.unknown_if or self.pause_if)

    def outcome(self, variables: Variables, reason: str, *, in_doubt: bool) -> Exception | None:
        """`in_doubt` says that the attempt may have had its effect, which no pause can undo."""
        doubted = is_met(self.unknown_if, variables)
        if is_met(self.pause_if, variables):
            kind = MustPauseInDoubt if in_doubt or doubted else MustPause
            return kind(f"The reply meets pause_if: {reason}")
        return OutcomeUnknown(f"The reply meets unknown_if: {reason}") if doubted else None


def reply_condition(source: str | None, scope: Scope) -> Condition | None:
    return Condition(source, scope.knowing("reply")) if source else None


def is_met(condition: Condition | None, variables: Variables) -> bool:
    """Most replies lack the field that marks a rare one, so a missing field means no."""
    try:
        return condition is not None and condition.holds(variables)
    except Failed:
        return False
