"""Questions for a person. The row is the one place where a decision and a timeout can meet."""

from collections.abc import Sequence
from datetime import timedelta
from secrets import token_hex

from asyncpg import Record
from msgspec import Struct, json

from fanfold_contracts.engine.approvals import ApprovalState, Decision
from fanfold_contracts.jobs.approvals import Approval, Sample
from fanfold_contracts.jobs.notices import Notice
from fanfold_store.control import audit, controls
from fanfold_store.control.committed import Committed
from fanfold_store.control.controls import Control
from fanfold_store.db.transaction import Statement, Transaction
from fanfold_store.instances import instances, trees
from fanfold_store.instances.instances import Fence
from fanfold_store.jobs import notices


class Question(Struct, frozen=True, kw_only=True):
    """What the approver is shown, and who may answer within what time."""

    text: str | None = None
    total: int = 0
    samples: Sequence[Sample] = ()
    approvers: Sequence[str] = ()
    timeout: timedelta | None = None


class AskApproval(Struct, frozen=True):
    fence: Fence
    root_id: str
    key: str | None
    name: str
    of_root: bool
    """It only follows the root's approval of this name."""
    approve_on_timeout: bool
    create: ApprovalState | None = None
    question: Question = Question()


class ApprovalStatus(Struct, frozen=True):
    state: ApprovalState | None
    """None while it has not been asked."""
    expires_at: float | None = None
    by: str | None = None
    note: str | None = None


_ADD = Statement("""
    INSERT INTO fanfold.approvals (
        id, root_id, instance_id, name, key, question, total, samples, approvers, state, asked_at,
        expires_at)
    VALUES (:id, :root_id, :instance_id, :name, nullif(:key, ''), :question, :total, :samples,
            :approvers, :state, fanfold.now(), fanfold.now() + :timeout)
""")
_CURRENT = Statement("""
    SELECT id, expires_at <= fanfold.now(),
           state, extract(epoch FROM expires_at)::float8, decided_by, note
    FROM fanfold.approvals WHERE instance_id = :instance_id AND name = :name AND NOT superseded
""")
_CLOSE = Statement("""
    UPDATE fanfold.approvals
    SET state = :state, decided_at = fanfold.now(), decided_by = :by, note = :note
    WHERE id = :id RETURNING instance_id, name, key
""")
_WITHDRAW = Statement("""
    UPDATE fanfold.approvals SET state = 'withdrawn', decided_at = fanfold.now()
    WHERE root_id = :root_id AND state = 'waiting'
""")
_WITHDRAW_OWN = Statement("""
    UPDATE fanfold.approvals
    SET superseded = :supersede, decided_at = coalesce(decided_at, fanfold.now()),
        state = CASE state WHEN 'waiting' THEN 'withdrawn' ELSE state END
    WHERE instance_id = ANY(:ids) AND NOT superseded AND coalesce(name = :name, true)
      AND (:supersede OR state = 'waiting')
""")
_DECIDED = Statement("""
    SELECT extract(epoch FROM least(decided_at, expires_at))::float8,
           state = 'approved', decided_by, note
    FROM fanfold.approvals
    WHERE instance_id = :id AND name = :name AND NOT superseded
      AND state IN ('approved', 'rejected')
""")
_SUPERSEDE = Statement("""
    UPDATE fanfold.approvals SET superseded = true
    WHERE root_id = :root_id AND NOT superseded AND (:approved_too OR state <> 'approved')
""")
_EXTEND = Statement("""
    UPDATE fanfold.approvals SET expires_at = expires_at + make_interval(secs => :seconds)
    WHERE root_id = :root_id AND state = 'waiting'
""")
_SHOWN = """
    SELECT a.id, a.root_id AS run, (SELECT job FROM fanfold.runs WHERE id = a.root_id), a.name,
           a.key AS order, a.question, a.total, a.samples, a.approvers, a.state, a.asked_at,
           a.expires_at, a.decided_at, a.decided_by, a.note
    FROM fanfold.approvals a WHERE"""
_PAGE = """
    AND (CAST(:after AS text) IS NULL
         OR (a.asked_at, a.id) > (SELECT asked_at, id FROM fanfold.approvals WHERE id = :after))
    ORDER BY a.asked_at, a.id LIMIT :most"""
_ONE = Statement(f"{_SHOWN} a.id = :id")
_ALL_WAITING = Statement(f"{_SHOWN} a.state = 'waiting' {_PAGE}")
_SOME = Statement(f"""{_SHOWN} a.state = ANY(:states)
    AND a.root_id BETWEEN coalesce(:root_id, '') AND coalesce(:root_id, '~') {_PAGE}""")
_REJECTED = Statement("""
    SELECT FROM fanfold.approvals
    WHERE root_id = :root_id AND state = 'rejected' AND instance_id = :id AND name = :name LIMIT 1
""")
_IS_LATE = Statement("SELECT expires_at <= fanfold.now() FROM fanfold.approvals WHERE id = :id")


async def ask(tx: Transaction, asked: Sequence[AskApproval]) -> Committed[ApprovalStatus | None]:
    """Say how each stands, having created it or timed it out if that is due."""
    found = await controls.read(tx, {each.root_id for each in asked}, "update")
    fences = await instances.valid_fences(tx, asked)
    answers = [
        await _ask(tx, each, found[each.root_id]) if each.fence in fences else None
        for each in asked
    ]
    return Committed(answers, controls=list(found.values()))


async def _ask(tx: Transaction, asking: AskApproval, control: Control) -> ApprovalStatus:
    whose = {
        "instance_id": asking.root_id if asking.of_root else asking.fence.id,
        "name": asking.name,
    }
    rows = await tx.run(_CURRENT, **whose)
    if not rows and asking.create and not control.cancelled:
        await _create(tx, asking, asking.create, control)
    elif rows and rows[0][1] and rows[0][2] == "waiting" and not (asking.of_root or control.paused):
        await close(
            tx, asking.root_id, rows[0][0], asking.approve_on_timeout, None, "It timed out."
        )
    rows = await tx.run(_CURRENT, **whose)
    return ApprovalStatus(ApprovalState(rows[0][2]), *rows[0][3:]) if rows else ApprovalStatus(None)


async def _create(
    tx: Transaction, asking: AskApproval, state: ApprovalState, control: Control
) -> None:
    question, approval_id = asking.question, token_hex(6)
    await tx.run(
        _ADD,
        id=approval_id,
        root_id=asking.root_id,
        instance_id=asking.fence.id,
        name=asking.name,
        key=asking.key,
        question=question.text,
        total=question.total,
        samples=json.encode(question.samples),
        approvers=question.approvers,
        state=state,
        timeout=question.timeout,
    )
    if state != ApprovalState.WAITING:
        if asking.fence.id == asking.root_id:
            await trees.wake(tx, asking.root_id)
    elif control.notify:
        notice = Notice(
            event="approval_wanted",
            job=control.notify,
            run=asking.root_id,
            order=asking.key or None,
            approval=approval_id,
            detail=f"{asking.name}: {question.total:,} records",
        )
        await notices.add(tx, [notice])


async def close(
    tx: Transaction, root_id: str, approval_id: str, approve: bool, by: str | None, note: str | None
) -> None:
    """The caller has locked the root's control for update, and seen that it still waits."""
    state = ApprovalState.APPROVED if approve else ApprovalState.REJECTED
    [(instance_id, name, key)] = await tx.run(_CLOSE, id=approval_id, state=state, by=by, note=note)
    detail = name + (f" for order {key}" if key else "") + (f": {note}" if note else "")
    await audit.add(tx, root_id, by or audit.AUTOMATIC, "approve" if approve else "reject", detail)
    if instance_id == root_id:
        await trees.wake(tx, root_id)
    else:
        await instances.wake(tx, [instance_id])


async def was_rejected(tx: Transaction, root_id: str, instance_id: str, name: str) -> bool:
    return bool(await tx.run(_REJECTED, root_id=root_id, id=instance_id, name=name))


async def is_late(tx: Transaction, approval_id: str) -> bool:
    [(late,)] = await tx.run(_IS_LATE, id=approval_id)
    return bool(late)


async def withdraw(tx: Transaction, root_id: str) -> None:
    await tx.run(_WITHDRAW, root_id=root_id)


async def withdraw_one(tx: Transaction, instance_id: str, name: str) -> None:
    await tx.run(_WITHDRAW_OWN, ids=[instance_id], name=name, supersede=False)


async def withdraw_of(tx: Transaction, ids: Sequence[str], *, supersede: bool) -> None:
    """Those that these instances still wait for. Once superseded, a name can be asked again."""
    if ids:
        await tx.run(_WITHDRAW_OWN, ids=ids, name=None, supersede=supersede)


async def decided(tx: Transaction, instance_id: str, name: str) -> tuple[float, bytes] | None:
    """When it was decided, and the decision as JSON."""
    rows = await tx.run(_DECIDED, id=instance_id, name=name)
    return (rows[0][0], json.encode(Decision(*rows[0][1:]))) if rows else None


async def supersede(tx: Transaction, root_id: str, *, approved_too: bool) -> None:
    await withdraw(tx, root_id)
    await tx.run(_SUPERSEDE, root_id=root_id, approved_too=approved_too)


async def extend(tx: Transaction, root_id: str, seconds: float) -> None:
    await tx.run(_EXTEND, root_id=root_id, seconds=seconds)


async def one(tx: Transaction, approval_id: str) -> Approval | None:
    rows = await tx.run(_ONE, id=approval_id)
    return _shown(rows[0]) if rows else None


async def listed(
    tx: Transaction, root_id: str | None, waiting: bool, most: int, after: str | None
) -> list[Approval]:
    if waiting and root_id is None:
        rows = await tx.run(_ALL_WAITING, after=after, most=most)
    else:
        states = ["waiting"] if waiting else list(set(ApprovalState) - {ApprovalState.NOT_NEEDED})
        rows = await tx.run(_SOME, root_id=root_id, states=states, after=after, most=most)
    return [_shown(row) for row in rows]


def _shown(row: Record) -> Approval:
    fields = dict(row)
    fields["samples"] = json.decode(row["samples"] or b"[]", type=list[Sample])
    fields["state"] = ApprovalState(row["state"])
    return Approval(**fields)
