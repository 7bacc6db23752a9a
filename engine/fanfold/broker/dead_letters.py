"""Messages that could not be handled, each kept whole with its reason."""

from aiormq import spec

REASON = "x-fanfold-reason"
QUEUE = "x-fanfold-queue"


def as_dead_letter(given: spec.Basic.Properties, queue: str, reason: str) -> spec.Basic.Properties:
    return _copy(given, {REASON: reason, QUEUE: queue})


def _copy(given: spec.Basic.Properties, headers: dict[str, str]) -> spec.Basic.Properties:
    """Keep what Fanfold reads. An expiry, a user id or a CC header would act on the broker."""
    return spec.Basic.Properties(
        content_type=given.content_type,
        delivery_mode=2,
        headers=dict(headers),
        message_id=given.message_id,
        message_type=given.message_type,
        reply_to=given.reply_to,
        correlation_id=given.correlation_id,
    )
