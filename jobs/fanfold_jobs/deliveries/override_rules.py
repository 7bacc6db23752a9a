"""A delivery's `unknown_if` and `pause_if`, which come before whatever else a reply would mean."""

from typing import Annotated

from fanfold.outcomes import MustPause, MustPauseInDoubt, OutcomeUnknown
from fanfold_jobs.calls.reply_rules import is_met, reply_condition
from fanfold_jobs.keys.table import Table, doc
from fanfold_jobs.templates.expressions import variables_of
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope


class OverrideTable(Table, frozen=True, kw_only=True):
    unknown_if: Annotated[str, doc("A condition: the attempt may have had its effect.")] | None = (
        None
    )
    pause_if: Annotated[str, doc("A condition: pause, and keep the record pending.")] | None = None


class OverrideRules:
    """The compiled conditions. It is false if the job has neither."""

    def __init__(self, rules: OverrideTable, scope: Scope) -> None:
        self.unknown_if = reply_condition(rules.unknown_if, scope.at("unknown_if"))
        self.pause_if = reply_condition(rules.pause_if, scope.at("pause_if"))
        self.variables = variables_of(self.unknown_if, self.pause_if)

    def __bool__(self) -> bool:
        return bool(self.unknown_if or self.pause_if)

    def outcome(self, variables: Variables, reason: str, *, in_doubt: bool) -> Exception | None:
        """`in_doubt` says that the attempt may have had its effect, which no pause can undo."""
        doubted = is_met(self.unknown_if, variables)
        if is_met(self.pause_if, variables):
            kind = MustPauseInDoubt if in_doubt or doubted else MustPause
            return kind(f"The reply meets pause_if: {reason}")
        return OutcomeUnknown(f"The reply meets unknown_if: {reason}") if doubted else None
