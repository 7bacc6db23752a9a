"""What a reply means for a request that has an effect, and so may not simply be repeated."""

import re
from functools import partial

from fanfold.connectors.http.exchange import Reply, Request, described
from fanfold.connectors.http.throttling import is_temporary_refusal, try_again
from fanfold.outcomes import Failed, OutcomeUnknown, Unauthorized

# These statuses ask for the same request at another address, so this address did not act on it.
MOVED = (301, 307, 308)
_SEE_OTHER = 303
_CLOSED_MIDWAY = 499
# Envoy answers 503 or 408 also when it lost the receiver after passing the request on. Only these
# reasons show that it had no connection, and only if it made no earlier try of its own.
_PASSED_ON_BY_ENVOY = re.compile(
    r"^stream timeout|upstream connect error or disconnect/reset before headers(?!\. reset reason: "
    r"((local |remote )?(connection failure|refused stream reset)|connection timeout|overflow))"
)


def error_of_send(reply: Reply, request: Request, *, idempotent: bool) -> Exception | None:
    """The outcome to raise, or None if the receiver has accepted the request."""
    if reply.ok or reply.status == _SEE_OTHER:
        return None
    said = partial(described, reply, request)
    if is_indefinite(reply):
        return OutcomeUnknown(said())
    if is_temporary_refusal(reply):
        return try_again(reply, said())
    # A receiver that deduplicates answers 409 while it is still at work on an earlier attempt.
    if reply.status == 409 and idempotent:
        return OutcomeUnknown(said())
    if reply.status >= 400:
        return (Unauthorized if reply.status in (401, 407) else Failed)(said())
    if reply.status in MOVED:
        return Failed(said(", a redirect, which a delivery never follows"))
    return OutcomeUnknown(said(", which only a reply.ok_if on the status can judge"))


def is_indefinite(reply: Reply) -> bool:
    """Whether the reply leaves open if the receiver acted on the request."""
    if reply.status in (408, 503):
        return bool(_PASSED_ON_BY_ENVOY.search(reply.text))
    return not 200 <= reply.status < _CLOSED_MIDWAY
