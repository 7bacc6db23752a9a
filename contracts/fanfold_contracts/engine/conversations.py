"""What reaches an instance from outside, and what it says in a dialog."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field

DIALOG = "fanfold.dialog"
MESSAGE = "fanfold.message"
CALLBACK = "fanfold.callback"
WAKE = "fanfold.wake"
"""Tells a service that the store has something for it, sooner than it would look."""

INSTANCE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:@/+=-]{0,199}")
INSTANCE_ID_WORDS = "up to 200 letters, digits and _.:@/+=-, beginning with a letter or digit"

NAME_WORDS = "a printable name of 1 to 500 characters"

Kind = Literal["message", "end", "error"]


def is_name(text: object) -> bool:
    """For a durable call, a topic or a message's key. An index entry holds any of these."""
    return isinstance(text, str) and 0 < len(text) <= 500 and text.isprintable()


def _null() -> Raw:
    """A factory, since msgspec cannot write a `Raw` default into a schema."""
    return Raw(b"null")


class DialogMessage(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A turn in the conversation that `correlation_id` names. It has a body, an end or an error."""

    version: Literal[1] = 1
    workflow: str | None = None
    """In every message of the side that began the conversation."""
    sequence: Annotated[int, Meta(ge=1, lt=2**62)]
    """Each side counts its own messages from 1."""
    body: Raw = field(default_factory=Raw)
    end: bool = False
    error: str | None = None

    def __post_init__(self) -> None:
        if bool(self.body) + self.end + (self.error is not None) != 1:
            raise ValueError("it must have exactly one of body, end and error")


class TopicMessage(Struct, frozen=True, forbid_unknown_fields=True):
    """For the instance that `correlation_id` names. A `message_id` arrives once on its topic."""

    topic: str
    body: Raw = field(default_factory=_null)

    def __post_init__(self) -> None:
        if not is_name(self.topic):
            raise ValueError(f"its topic must be {NAME_WORDS}")


class CallbackReport(Struct, frozen=True, forbid_unknown_fields=True):
    """How the work went that was given the token in `correlation_id`."""

    result: Raw = field(default_factory=_null)
    error: str | None = None
