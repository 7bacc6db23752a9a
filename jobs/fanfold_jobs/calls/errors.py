"""Saying which of a job's calls has failed."""

from fanfold.outcomes import Failed, TryAgain


class prefixed_errors:
    """Begin a failure's reason with the job's key for the call."""

    def __init__(self, key: str) -> None:
        self._key = key

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, TryAgain):
            raise type(error)(f"{self._key}: {error}", after=error.after) from None
        if isinstance(error, Failed):
            raise type(error)(f"{self._key}: {error}") from None
