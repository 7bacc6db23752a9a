"""What an instance says in its dialogs. Messages are numbered here, in the order of commits.

A peer that is an instance gets the message in that same commit, so no lost queue can lose it.
"""

from collections.abc import Collection, Sequence

from msgspec import Raw, Struct, json

from fanfold_contracts.engine.conversations import DIALOG, WAKE, Kind
from fanfold_contracts.engine.messages import VERSION, Outgoing, reply_queue
from fanfold_store.db.transaction import Statement, Transaction
from fanfold_store.instances import instances
from fanfold_store.instances.instances import End, Restart
from fanfold_store.messaging import inbox, outbox


class Peer(Struct, frozen=True):
    """A service's workflow, or else a queue."""

    service: str | None = None
    workflow: str | None = None
    queue: str | None = None


class DialogSend(Struct, frozen=True):
    instance_id: str
    service: str
    dialog_id: str
    kind: Kind
    body: bytes
    """JSON: the message, null, or the error's words."""
    opens: Peer | None = None
    """Whom the dialog is with, if this side began it."""


_OPEN = Statement("""
    INSERT INTO fanfold.dialogs (
        instance_id, id, peer_id, peer_service, peer_workflow, queue, began_at, restarts)
    VALUES (:instance_id, :id, :peer_id, :service, :workflow, :queue, fanfold.now(),
            (SELECT restarts FROM fanfold.instances WHERE id = :instance_id))
    ON CONFLICT DO NOTHING RETURNING true
""")
_NEXT = Statement("""
    UPDATE fanfold.dialogs d SET sent = sent + 1, closed = :closes
    WHERE instance_id = :instance_id AND id = :id AND NOT closed
    RETURNING sent, peer_service, queue,
              (SELECT instance_id FROM fanfold.dialogs
               WHERE instance_id = d.peer_id AND id = d.id AND NOT abandoned)
""")
_CALLERS = Statement("""
    SELECT d.peer_id FROM unnest(CAST(:ids AS text[])) AS w(id),
         LATERAL (SELECT peer_id FROM fanfold.dialogs
                  WHERE instance_id = w.id AND id = w.id OFFSET 0) d
    WHERE d.peer_id IS NOT NULL
""")
_STILL_OPEN = Statement("""
    SELECT instance_id, id, peer_id,
           (SELECT service FROM fanfold.instances WHERE id = d.instance_id)
    FROM fanfold.dialogs d WHERE instance_id = ANY(:ids) AND NOT closed AND NOT abandoned
""")
_ABANDON = Statement("""
    WITH abandoned AS (
        UPDATE fanfold.dialogs d
        SET abandoned = true, taken = greatest(taken, (
            SELECT max(sequence) FROM fanfold.inbox
            WHERE instance_id = d.instance_id AND topic = :prefix || d.id))
        WHERE instance_id = ANY(:ids) AND id <> instance_id AND NOT abandoned
        RETURNING instance_id, id)
    DELETE FROM fanfold.inbox i USING abandoned a
    WHERE i.instance_id = a.instance_id AND i.topic = :prefix || a.id
""")


async def recipients(
    tx: Transaction, sends: Sequence[DialogSend], leaving: Collection[str]
) -> set[str]:
    """The instances that will be spoken to, so that all can be locked in one order."""
    found = {send.dialog_id for send in sends if send.opens and send.opens.workflow}
    if answering := [send.dialog_id for send in sends if not send.opens]:
        found |= {peer for (peer,) in await tx.run(_CALLERS, ids=answering)}
    if leaving:
        found |= {row[2] for row in await tx.run(_STILL_OPEN, ids=list(leaving)) if row[2]}
    return found


async def send(tx: Transaction, sends: Sequence[DialogSend]) -> tuple[list[Outgoing], bool]:
    """Return the messages that it has put in the outbox, and whether it woke any instance."""
    messages, reached, services = [], set(), set()
    for each in sends:
        side = {"instance_id": each.instance_id, "id": each.dialog_id}
        topic = inbox.of_dialog(each.dialog_id)
        if each.opens and each.kind == "message":
            await _open(tx, each, each.opens)
        elif each.opens and await add_side(tx, each.instance_id, each.dialog_id, Peer()):
            # The dialog ends before it began, so there is no other side to end it too.
            await inbox.add(tx, each.instance_id, topic, "end", b"null", 1)
            reached.add(each.instance_id)
        for sequence, service, queue, peer_id in await tx.run(
            _NEXT, closes=each.kind != "message", **side
        ):
            if peer_id:
                await inbox.add(tx, peer_id, topic, each.kind, each.body, sequence)
                reached.add(peer_id)
                services |= {service} - {each.service}
            elif queue:
                messages.append(_outgoing(tx.namespace, each, sequence, queue))
    await instances.wake(tx, reached)
    messages += [
        Outgoing(id=outbox.new_id(), service=service, type=WAKE, correlation_id=None, body=b"{}")
        for service in services
    ]
    await outbox.add(tx, messages)
    return messages, bool(reached)


async def closing_messages(tx: Transaction, leaving: Sequence[End | Restart]) -> list[DialogSend]:
    """An end closes every dialog, and a restart those that the instance began."""
    ways = {way.id: way for way in leaving}
    sends = []
    for instance_id, dialog_id, _, service in await tx.run(_STILL_OPEN, ids=list(ways)):
        way, was_spoken_to = ways[instance_id], dialog_id == instance_id
        words: list[tuple[Kind, bytes]] = [("end", b"null")]
        if isinstance(way, Restart):
            words = [] if was_spoken_to else words
        elif way.error is not None:
            words = [("error", json.encode(way.error))]
        elif was_spoken_to and way.result:
            words.insert(0, ("message", way.result))
        sends += [DialogSend(instance_id, service, dialog_id, kind, body) for kind, body in words]
    return sends


async def abandon(tx: Transaction, restarted: Collection[str]) -> None:
    """Nothing can be received any more in the dialogs that these began."""
    if restarted:
        await tx.run(_ABANDON, ids=list(restarted), prefix=inbox.of_dialog(""))


async def add_side(
    tx: Transaction, instance_id: str, dialog_id: str, peer: Peer, peer_id: str | None = None
) -> bool:
    """False if it exists."""
    whom = {"service": peer.service, "workflow": peer.workflow, "queue": peer.queue}
    return bool(await tx.run(_OPEN, instance_id=instance_id, id=dialog_id, peer_id=peer_id, **whom))


async def _open(tx: Transaction, first: DialogSend, peer: Peer) -> None:
    dialog_id, peer_id = first.dialog_id, first.dialog_id if peer.workflow else None
    is_new = await add_side(tx, first.instance_id, dialog_id, peer, peer_id)
    if is_new and peer.service and peer.workflow:
        await instances.create_root(tx, dialog_id, peer.service, peer.workflow, None)
        await add_side(tx, dialog_id, dialog_id, Peer(first.service), first.instance_id)


def _outgoing(namespace: str, sent: DialogSend, sequence: int, queue: str) -> Outgoing:
    field = "body" if sent.kind == "message" else sent.kind
    content = {field: True if sent.kind == "end" else Raw(sent.body)}
    return Outgoing(
        id=outbox.new_id(),
        queue=queue,
        type=DIALOG,
        reply_to=reply_queue(namespace, sent.service),
        correlation_id=sent.dialog_id,
        body=json.encode({"version": VERSION, "sequence": sequence, **content}),
    )
