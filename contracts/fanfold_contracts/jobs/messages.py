"""The message that starts a run."""

from msgspec import Raw, Struct

RUN_START = "run.start"


class RunRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """The body of `run.start`."""

    job: str
    params: dict[str, Raw] = {}
