"""Errors that a person can put right."""


class FanfoldError(Exception):
    """Something is wrong, and the message says what in one sentence that holds no secret."""


class UsageError(FanfoldError):
    """A setting, an argument or a job file is wrong."""


class Unavailable(FanfoldError):
    """A server cannot be reached just now."""


class NotFound(UsageError):
    """There is nothing by that name or id."""


class Forbidden(UsageError):
    """This person may not do that."""
