"""What a step or a workflow raises to say how an attempt went."""

from datetime import timedelta

from fanfold_contracts.engine.states import Outcome


class Failed(Exception):
    """The work definitely did not work, and trying again would not help."""


class Unauthorized(Failed):
    """Access was refused, so the same would happen to every other call."""


class MustPause(Failed):
    """Only a person can mend the cause, so the root is paused and the call waits for a resume."""


class MissingCode(MustPause):
    """This process lacks the code for something that a job names."""


class TimedOut(Failed, TimeoutError):
    """A wait's timeout came first."""


class DialogEnded(Failed):
    """The other side will say no more. `error` is its reason, or None for an ordinary end."""

    def __init__(self, error: str | None = None) -> None:
        super().__init__("The other side " + (f"failed: {error}" if error else "ended the dialog."))
        self.error = error


class Cancelled(Exception):
    """The root was cancelled. A workflow may tidy up in steps that are not stoppable."""


class Skipped(Exception):
    """There was nothing to do."""


class OutcomeUnknown(Exception):
    """The attempt had no definite answer: its effect may or may not have happened."""


class MustPauseInDoubt(OutcomeUnknown):
    """The root is paused, and the attempt that showed the cause may have had its effect."""


class TryAgain(Exception):
    """The attempt definitely had no effect. Naming a time to come back spends no attempt."""

    def __init__(self, reason: str, *, after: timedelta | None = None) -> None:
        super().__init__(reason)
        self.after = after


class SlowDown(TryAgain):
    """The receiver is getting too many calls, so a step's rate is lowered in every replica."""


class Postponed(Exception):
    """No attempt was made, and none is to be made for this many seconds."""

    def __init__(self, seconds: float = 0) -> None:
        self.seconds = seconds


_RAISED: dict[Outcome, type[Exception]] = {
    Outcome.FAILED: Failed,
    Outcome.SKIPPED: Skipped,
    Outcome.CANCELLED: Cancelled,
    Outcome.UNKNOWN: OutcomeUnknown,
}


def outcome_of(error: BaseException) -> Outcome | None:
    return next((outcome for outcome, kind in _RAISED.items() if isinstance(error, kind)), None)


def error_for(outcome: str, reason: str) -> Exception:
    return _RAISED[Outcome(outcome)](reason)
