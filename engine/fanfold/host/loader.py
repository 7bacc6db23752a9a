"""Which instances this replica runs: at most prefetch times the pack size, and fewer large ones."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from time import monotonic

from fanfold.base.loops import Loop
from fanfold.broker.incoming import IncomingMessage
from fanfold.workflows import invoke
from fanfold.workflows.branches import watch_tasks
from fanfold.workflows.execution import Execution, Runtime
from fanfold_contracts.engine.limits import RECORD_BYTES
from fanfold_store.db.store import Refused
from fanfold_store.db.transaction import Transaction
from fanfold_store.instances import instances, ownership
from fanfold_store.instances.instances import End, Restart
from fanfold_store.instances.ownership import Claimed, Loaded, StartMessage

POLL_SECONDS = 0.5
SWEEP_SECONDS = 2
# No start message is held for much longer than this, whether it waits for room or for a
# straggler. That keeps clear of the broker's consumer timeout, and lets a parent trust an empty
# queue.
HOLD_SECONDS = 3
# An instance recovered this often may be what kills its process.
RECOVERIES_TO_RUN_ALONE = 2


class Pack:
    """A start message, acked when all its instances have left the process."""

    def __init__(self, start: StartMessage, incoming: IncomingMessage) -> None:
        self.start = start
        self.incoming = incoming
        self._loaded = 0
        self._timer: asyncio.TimerHandle | None = None

    def hold_for(self, count: int) -> None:
        self._loaded = count
        if count:
            self._timer = asyncio.get_running_loop().call_later(HOLD_SECONDS, self.incoming.ack)
        else:
            self.incoming.ack()

    def one_left(self) -> None:
        self._loaded -= 1
        if not self._loaded and self._timer:
            self._timer.cancel()
            self.incoming.ack()


class Loader:
    """Claims starts and takes due instances while there is room, and runs each as a task."""

    def __init__(
        self,
        runtime: Runtime,
        prefetch: int,
        memory: int,
        refuse: Callable[[IncomingMessage, str], None],
    ) -> None:
        self._runtime = runtime
        self._app = runtime.app
        self._store = runtime.commits.store
        self._capacity = prefetch * self._app._pack
        self._free_bytes = memory
        self._refuse = refuse
        self._packs: deque[Pack] = deque()
        self._look_at = self._sweep_at = 0.0
        self._clearing_for_suspect = False
        self._suspect: Execution | None = None
        self.executions: dict[Execution, asyncio.Task[None]] = {}
        self.loop = Loop(self._load, POLL_SECONDS)
        watch_tasks()

    def offer(self, start: StartMessage, incoming: IncomingMessage) -> None:
        self._packs.append(Pack(start, incoming))
        self.loop.nudge()

    def look_for_due(self) -> None:
        self._look_at = 0.0
        self.loop.nudge()

    def drop_all(self) -> None:
        for execution in self.executions:
            execution.life.lose_lock()

    @property
    def _room(self) -> int:
        if self._suspect or self._free_bytes <= 0:
            return 0
        # An instance's size is known only once it is loaded, so each may be as large as a row.
        affordable = max(self._free_bytes // RECORD_BYTES, self._app._pack)
        return min(self._capacity - len(self.executions), affordable)

    def _nudge_if_more_fit(self) -> None:
        if (self._packs or not self._look_at) and self._room >= self._app._pack:
            self.loop.nudge()

    async def _load(self) -> None:
        owner_id = await self._runtime.lease.held()
        if monotonic() >= self._sweep_at:
            await self._sweep(owner_id)
        # Should a claim fail, it may have committed all the same, and the sweep must follow.
        sweep_at, self._sweep_at = self._sweep_at, 0.0
        self._packs = deque(pack for pack in self._packs if not pack.incoming.withdrawn)
        if monotonic() >= self._look_at and self._room >= self._app._pack:
            await self._load_due(owner_id)
        room = 0 if self._clearing_for_suspect else self._room
        fitting = []
        for pack in self._packs:
            if (room := room - len(pack.start.positions)) < 0:
                break
            fitting.append(pack)
        await self._claim(fitting, owner_id)
        if fitting:
            self._nudge_if_more_fit()
        held_since = monotonic() - HOLD_SECONDS
        if stale := list(takewhile(lambda pack: pack.incoming.arrived < held_since, self._packs)):
            await self._claim(stale, None)
            self.look_for_due()
        self._sweep_at = sweep_at

    async def _load_due(self, owner_id: str) -> None:
        room = self._room

        async def take(tx: Transaction) -> tuple[list[Loaded], bool]:
            due = await ownership.due(tx, self._app.name, list(self._app._workflows), room)
            ids = [each for each, _ in takewhile(lambda it: it[1] < RECOVERIES_TO_RUN_ALONE, due)]
            suspect_is_next = len(ids) < len(due)
            if suspect_is_next and not ids and not self.executions:
                ids = [due[0][0]]
            loaded = await ownership.take(tx, ids, owner_id)
            if tracer := self._runtime.tracer:
                await tracer.prepare(tx, loaded)
            return loaded, suspect_is_next

        self._look_at = monotonic() + POLL_SECONDS * 0.8
        loaded, self._clearing_for_suspect = await self._store.run(take)
        for instance, size in _with_sizes(loaded):
            self._run(instance, size, owner_id, None)
        if len(loaded) == room:
            self._look_at = 0.0
            self._nudge_if_more_fit()

    async def _claim(self, packs: Sequence[Pack], owner_id: str | None) -> None:
        """Claim the packs at the head of the line; with no owner, for whoever has room first."""
        if not packs:
            return

        async def claim(tx: Transaction) -> Claimed:
            claimed = await ownership.claim(
                tx, self._app.name, [it.start for it in packs], owner_id
            )
            if tracer := self._runtime.tracer:
                await tracer.prepare(tx, claimed.loaded)
            return claimed

        try:
            claimed = await self._store.run(claim)
        except Refused as refusal:
            # One pack that the store will never take must not hold up those behind it.
            if len(packs) == 1:
                self._refuse(self._packs.popleft().incoming, str(refusal))
            else:
                for pack in packs:
                    await self._claim([pack], owner_id)
            return
        pack_of = {
            (pack.start.fan_out_id, at): pack for pack in packs for at in pack.start.positions
        }
        counts: Counter[Pack] = Counter()
        for instance, size in _with_sizes(claimed.loaded):
            pack = pack_of[str(instance.fan_out_id), instance.position or 0]
            counts[pack] += self._run(instance, size, owner_id, pack)
        for pack in packs:
            self._packs.popleft()
            if pack.start in claimed.unmatched:
                self._refuse(pack.incoming, "Its correlation_id names no call of this workflow.")
            else:
                pack.hold_for(counts[pack])

    def _run(self, instance: Loaded, size: int, owner_id: str | None, pack: Pack | None) -> bool:
        if owner_id != self._runtime.lease.owner_id:
            return False
        execution = Execution(instance, self._runtime)
        self._free_bytes -= size
        if instance.recoveries >= RECOVERIES_TO_RUN_ALONE:
            self._suspect = execution

        def left(_: object) -> None:
            del self.executions[execution]
            self._free_bytes += size
            if isinstance(way := execution.journal.left, End):
                self._runtime.meter.ended(instance.workflow, way.state)
            if execution.span and isinstance(way, End | Restart):
                execution.span.end(way.state if isinstance(way, End) else "restarted")
            if pack:
                pack.one_left()
            if self._suspect is execution:
                self._suspect = None
            if self._clearing_for_suspect and not self.executions:
                self.look_for_due()
            else:
                self._nudge_if_more_fit()

        self.executions[execution] = task = invoke.start(execution)
        task.add_done_callback(left)
        return True

    async def _sweep(self, owner_id: str) -> None:
        """Make the rows that this owner has locked and the instances that it runs the same."""
        held = await self._store.run(ownership.held_by, owner_id)
        running = {execution.fence for execution in self.executions}
        for execution in self.executions:
            if execution.fence not in held:
                execution.life.lose_lock()
        if held - running:
            await self._store.run(ownership.free_idle, owner_id, [fence.id for fence in running])
            self._look_at = 0.0
        queued = {it.fence.id: it.life.queue_time.take(SWEEP_SECONDS) for it in self.executions}
        if extensions := {each: seconds for each, seconds in queued.items() if seconds}:
            await self._store.run(instances.extend_deadlines, extensions)
        self._sweep_at = monotonic() + SWEEP_SECONDS


def _with_sizes(loaded: Sequence[Loaded]) -> Iterator[tuple[Loaded, int]]:
    """Each with its bytes, counted twice since they are held both as JSON and parsed."""
    siblings = Counter(instance.fan_out_id for instance in loaded)
    for instance in loaded:
        size = len(instance.input) + len(instance.shared or b"") // siblings[instance.fan_out_id]
        for entry in instance.journal.values():
            size += len(entry.value)
        yield instance, 2 * size
