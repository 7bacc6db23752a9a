"""The AsyncAPI document: every message on the broker, from the side of a Fanfold service."""

from typing import Any

from msgspec import Struct, json

from fanfold_contracts.engine import conversations, messages
from fanfold_contracts.engine.conversations import CallbackReport, DialogMessage, TopicMessage
from fanfold_contracts.engine.limits import MESSAGE_BYTES, NESTING
from fanfold_contracts.engine.messages import ReplyPack, StartPack
from fanfold_contracts.jobs.ledger import Started
from fanfold_contracts.jobs.messages import RUN_START, RunRequest

Schema = dict[str, Any]

_NAMESPACE = "fanfold"
_ABOUT = (
    f"Bodies are JSON of up to {MESSAGE_BYTES:,} bytes, nested up to {NESTING} deep. Each message's"
    " `x-amqp-properties` is the schema of its AMQP properties. Any message may arrive twice."
    f" `{_NAMESPACE}`, as the exchange and the queues' prefix, stands for FANFOLD_NAMESPACE."
)


class Refusal(Struct, forbid_unknown_fields=True):
    """Why a message was refused, or why its instance has no result."""

    error: str


def asyncapi() -> Schema:
    bodies = RunRequest, Started, Refusal, DialogMessage, TopicMessage, CallbackReport
    _, schemas = json.schema_components(
        [*bodies, StartPack, ReplyPack], ref_template="#/components/schemas/{name}"
    )
    # What the decoders check in code.
    schemas["TopicMessage"]["properties"]["topic"] |= {"minLength": 1, "maxLength": 500}
    schemas["DialogMessage"]["oneOf"] = [
        {"required": ["body"]},
        {"required": ["end"], "properties": {"end": {"const": True}}},
        {"required": ["error"], "properties": {"error": {"type": "string"}}},
    ]
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "Fanfold", "version": str(messages.VERSION), "description": _ABOUT},
        "defaultContentType": "application/json",
        "channels": _channels(),
        "operations": _operations(),
        "components": {"messages": _messages(), "schemas": schemas},
    }


def _messages() -> Schema:
    conversation = _text("The conversation's id.", pattern=f"^{conversations.INSTANCE_ID.pattern}$")
    fan_out = _text("The fan-out's id.")
    refusals = _text("The queue for a refusal.")
    return {
        "runStart": _message(
            RUN_START,
            "Starts a run of a job. Its routing key is `management`.",
            _schema(RunRequest),
            examples=[{"job": "statements", "params": {"month": "2026-03"}}],
            optional={
                "message_id": _text("The run's key: the same id gives the same run."),
                "reply_to": _text("The queue for the answer."),
                "correlation_id": _text("Repeated in the answer."),
            },
        ),
        "answer": _message(
            messages.ANSWER,
            "A run's summary when it has ended, or why any message with a `reply_to` was refused.",
            {"oneOf": [_schema(Started), _schema(Refusal)]},
            optional={"correlation_id": _text("That of the message which it answers.")},
        ),
        "dialog": _message(
            conversations.DIALOG,
            "A turn in a conversation. Each side numbers its own from 1, and must put the other's"
            " in order and drop repeats by `sequence`. The side that begins names the `workflow`"
            " in each of its messages, unless it is Fanfold.",
            _schema(DialogMessage),
            examples=[
                {"workflow": "basket", "sequence": 1, "body": 250},
                {"workflow": "basket", "sequence": 2, "end": True},
            ],
            required={"correlation_id": conversation},
            optional={"reply_to": _text("The queue for the other side's turns.")},
        ),
        "message": _message(
            conversations.MESSAGE,
            "For an instance's `ctx.receive`.",
            _schema(TopicMessage),
            examples=[{"topic": "paid", "body": {"cents": 900}}],
            required={"correlation_id": _text("The instance's id.")},
            optional={"message_id": _text("The same id arrives once."), "reply_to": refusals},
        ),
        "callback": _message(
            conversations.CALLBACK,
            "Completes or fails a `ctx.callback`.",
            _schema(CallbackReport),
            examples=[{"result": "statement.pdf"}, {"error": "Out of ink."}],
            required={"correlation_id": _text("The callback's token.")},
            optional={"reply_to": refusals},
        ),
        "start": _message(
            messages.START,
            "Internal. Starts children.",
            _schema(StartPack),
            required={"correlation_id": fan_out, "reply_to": _text("The parent's reply queue.")},
        ),
        "reply": _message(
            messages.REPLY,
            "Internal. Says that children have ended.",
            _schema(ReplyPack),
            required={"correlation_id": fan_out},
        ),
        "wake": _message(
            conversations.WAKE,
            "Internal. Has a service look in the store for instances that are due.",
            {"type": "object", "maxProperties": 0},
        ),
    }


def _channels() -> Schema:
    service = {"service": {"description": "An app's name, or management, processing or send."}}
    exchange = {"name": _NAMESPACE, "type": "direct", "durable": True}
    return {
        "service": {
            "address": "{service}",
            "parameters": service,
            "bindings": {"amqp": {"is": "routingKey", "exchange": exchange}},
            "messages": _carried("runStart", "dialog", "message", "callback", "start", "wake"),
        },
        "replies": {
            "address": messages.reply_queue(_NAMESPACE, "{service}"),
            "description": "A queue, which the service names in `reply_to`.",
            "parameters": service,
            "messages": _carried("dialog", "reply"),
        },
        "peer": {
            "address": None,
            "description": "A client's own queue, named by its `reply_to` or in `ctx.dialog`.",
            "messages": _carried("answer", "dialog"),
        },
    }


def _operations() -> Schema:
    def receive(channel: str, message: str, *answers: str) -> Schema:
        reply = {"reply": _on("peer", *answers)} if answers else {}
        return {"action": "receive", **_on(channel, message), **reply}

    internal = {"tags": [{"name": "internal"}]}
    return {
        "startRun": receive("service", "runStart", "answer"),
        "converse": receive("service", "dialog", "dialog", "answer"),
        "beginConversation": {
            "action": "send",
            **_on("peer", "dialog"),
            "reply": _on("replies", "dialog"),
        },
        "sendToInstance": receive("service", "message", "answer"),
        "reportToCallback": receive("service", "callback", "answer"),
        "startChildren": receive("service", "start") | internal,
        "settleChildren": receive("replies", "reply") | internal,
        "wake": receive("service", "wake") | internal,
    }


def _message(
    kind: str,
    summary: str,
    payload: Schema,
    *,
    examples: list[Schema] | None = None,
    required: Schema | None = None,
    optional: Schema | None = None,
) -> Schema:
    required = {"type": {"const": kind}, **(required or {})}
    return {
        "name": kind,
        "summary": summary,
        **({"tags": [{"name": "internal"}]} if summary.startswith("Internal.") else {}),
        "bindings": {"amqp": {"messageType": kind}},
        # AsyncAPI's `headers` are for an application's own, and these are the protocol's.
        "x-amqp-properties": {
            "type": "object",
            "properties": required | (optional or {}),
            "required": list(required),
        },
        "payload": payload,
        **({"examples": [{"payload": each} for each in examples]} if examples else {}),
    }


def _text(description: str, **more: str) -> Schema:
    return {"type": "string", "description": description, **more}


def _schema(body: type[Struct]) -> Schema:
    return {"$ref": f"#/components/schemas/{body.__name__}"}


def _carried(*names: str) -> Schema:
    return {name: {"$ref": f"#/components/messages/{name}"} for name in names}


def _on(channel: str, *names: str) -> Schema:
    at = f"#/channels/{channel}"
    return {
        "channel": {"$ref": at},
        "messages": [{"$ref": f"{at}/messages/{name}"} for name in names],
    }
