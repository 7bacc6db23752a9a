"""Putting what a plain AMQP client sends into the inbox of the instance that it is for."""

from secrets import token_hex

from msgspec import Raw, json

from fanfold.base import values
from fanfold.broker.incoming import IncomingMessage
from fanfold.host.message_fields import optional, read, required
from fanfold.runtime.commits import Commits
from fanfold.workflows.app import App
from fanfold_contracts.engine.conversations import (
    CALLBACK,
    DIALOG,
    INSTANCE_ID,
    INSTANCE_ID_WORDS,
    MESSAGE,
    CallbackReport,
    DialogMessage,
    Kind,
    TopicMessage,
)
from fanfold_contracts.engine.errors import UsageError
from fanfold_contracts.engine.reasons import storable
from fanfold_store.messaging import callbacks, dialogs_in, inbox
from fanfold_store.messaging.callbacks import Report, ReportResult
from fanfold_store.messaging.dialogs_in import ClientMessage

TYPES = (DIALOG, MESSAGE, CALLBACK)

REFUSALS = {
    ReportResult.UNKNOWN: "There is no such callback.",
    ReportResult.GONE: "The callback has been used, has timed out, or is no longer waited for.",
}


class InboxRouter:
    def __init__(self, app: App, commits: Commits) -> None:
        self._app = app
        self._commits = commits
        self._conversing = app._workflows.keys() - app._hooks.refuse_dialogs

    async def route(self, incoming: IncomingMessage) -> None:
        """Return once it is committed. Messages are submitted in the order of their arrival."""
        kind, addressee = incoming.properties.message_type, required(incoming, "correlation_id")
        if kind == DIALOG:
            refusal = await self._commits.run(
                dialogs_in.receive, self._dialog_message(incoming, addressee)
            )
        elif kind == MESSAGE:
            refusal = await self._commits.run(inbox.post, _posted(incoming, addressee))
        else:
            report = read(incoming, CallbackReport)
            verdict = await self._commits.run(
                callbacks.report, Report(addressee, *content(report.result, report.error))
            )
            refusal = REFUSALS.get(verdict)
        if refusal:
            raise UsageError(refusal)

    def _dialog_message(self, incoming: IncomingMessage, dialog_id: str) -> ClientMessage:
        if not INSTANCE_ID.fullmatch(dialog_id):
            raise UsageError(f"A conversation's correlation_id has {INSTANCE_ID_WORDS}.")
        message = read(incoming, DialogMessage)
        workflow = message.workflow if message.workflow in self._conversing else None
        said: tuple[Kind, bytes] = (
            ("end", b"null") if message.end else content(message.body, message.error)
        )
        reply_to = optional(incoming, "reply_to")
        return ClientMessage(dialog_id, self._app.name, workflow, reply_to, message.sequence, *said)


def content(body: Raw | bytes, error: str | None) -> tuple[Kind, bytes]:
    if error is not None:
        return "error", json.encode(storable(error) or "No reason was given.")
    return "message", values.from_outside(bytes(body), "The body")


def _posted(incoming: IncomingMessage, instance_id: str) -> inbox.TopicPost:
    message = read(incoming, TopicMessage)
    body = values.from_outside(bytes(message.body), "The body")
    return inbox.TopicPost(instance_id, message.topic, key_of(incoming), body)


def key_of(incoming: IncomingMessage) -> str:
    """What makes a second copy of the message harmless."""
    if not (key := optional(incoming, "message_id")) and incoming.redelivered:
        raise UsageError(
            "The message has come again and has no message_id, so it may have been acted"
            " on already; look, and replay it if not."
        )
    return key or token_hex(12)
