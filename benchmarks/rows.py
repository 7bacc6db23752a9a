"""Each measurement, with its target. They print what they find."""

import asyncio
from functools import partial
from statistics import median

from benchmarks import contenders
from benchmarks.bench import peak_megabytes, processor_seconds
from benchmarks.work import Shape

MAIN = Shape(10, 3000)
WARM_UP = Shape(10, 50)
# Each with the work that takes it about as long as the others take for theirs.
OTHERS = {
    "Fanfold, two send replicas": (partial(contenders.fanfold, send_replicas=2), MAIN),
    "Celery, no results": (partial(contenders.celery, results=False), Shape(10, 1500)),
    "Celery, results in PostgreSQL": (partial(contenders.celery, results=True), Shape(10, 500)),
    "DBOS": (contenders.dbos, Shape(10, 200)),
}


async def compare(bench, rounds, others=OTHERS, shape=MAIN):
    """10 orders of 3,000: the floor, Fanfold and the peers, in turns."""
    field = {"floor": (contenders.floor, shape), "Fanfold": (contenders.fanfold, shape), **others}
    turns = {name: [] for name in field}
    for _ in range(rounds):
        for name, (start, work) in field.items():
            async with start(bench) as contender:
                await bench.turn(contender, WARM_UP)
                turns[name].append(await bench.turn(contender, work))
    rates = {name: [turn.rate for turn in each] for name, each in turns.items()}
    for name, each in turns.items():
        print(f"  {name}: {_spread(rates[name])} records/s; {_cost(each)}")
    targets = {"floor": 0.5 if shape == MAIN else 0.25, "Celery, no results": 4, "DBOS": 10}
    for own in (name for name in field if name.startswith("Fanfold")):
        for name in filter(targets.get, field):
            ratio = median(rates[own]) / median(rates[name])
            _judge(f"{own} / {name}", ratio, at_least=targets[name])
    return rates


async def alone(bench, rounds):
    """10 orders of 3,000, without the peers."""
    await compare(bench, rounds, others={})


async def tiny(bench, rounds):
    """2,000 orders of 5."""
    await compare(bench, rounds, others={}, shape=Shape(2000, 5))


async def large(bench, _rounds):
    """One order of 50,000, and one of 500,000."""
    async with contenders.floor(bench) as contender:
        floor = (await bench.turn(contender, MAIN)).rate
    for size in (50_000, 500_000):
        async with contenders.fanfold(bench) as contender:
            turn = await bench.turn(contender, Shape(1, size))
            peaks = {name: peak_megabytes(pid) for name, [pid] in contender.pids.items()}
        shown = ", ".join(f"{name} {peak:.0f} MB" for name, peak in peaks.items())
        print(f"  {size:,}: {turn.seconds:.0f} s, {turn.rate:,.0f} records/s; {_cost([turn])}")
        print(f"    peak memory: {shown}")
    first, *_, last = turn.rates_by_tenth
    print(f"    by tenth: {', '.join(f'{rate:,.0f}' for rate in turn.rates_by_tenth)} records/s")
    scaled = turn.seconds / 60 * floor / 3000
    _judge(f"minutes, scaled from a floor of {floor:,.0f}/s to 3,000/s", scaled, at_most=8)
    _judge("the last tenth's rate differs from the first's by", abs(last / first - 1), at_most=0.15)
    _judge("the largest replica, in MB", max(peaks.values()), at_most=200)


async def slow(bench, _rounds, hang=0):
    """A receiver that takes 200 ms, at a concurrency of 50."""
    mean = 0.99 * 0.2 + 0.01 * (hang or 0.2)
    for replicas in (1, 2, 4):
        allowed = replicas * 50 / mean
        async with contenders.fanfold(bench, replicas, concurrency=50) as contender:
            turn = await bench.turn(contender, Shape(1, 7500 * replicas, 0.2, hang))
        print(
            f"  {replicas} replicas: {turn.steady_rate:,.0f} records/s of {allowed:,.0f} allowed;"
            f" {turn.rate:,.0f} from the start message to the reply"
        )
        _judge("share", turn.steady_rate / allowed, at_least=0.85 if hang else 0.9)


async def hanging(bench, rounds):
    """The same, with 1% of the calls hanging for 5 s."""
    await slow(bench, rounds, hang=5)


async def latency(bench, _rounds):
    """One record on idle services, from the start message to the reply."""
    times = []
    async with contenders.fanfold(bench) as contender:
        for _ in range(21):
            await asyncio.sleep(1.3)
            times.append((await bench.turn(contender, Shape(1, 1))).seconds * 1000)
    print(f"  the first ever: {times[0]:.0f} ms; the next 20: {_spread(times[1:])} ms")
    _judge("milliseconds", median(times[1:]), at_most=250)


async def idle(bench, _rounds, seconds=30):
    """Nothing to do."""
    async with contenders.fanfold(bench) as contender:
        await bench.turn(contender, WARM_UP)
        await asyncio.sleep(3)
        before = processor_seconds(contender.pids)
        await asyncio.sleep(seconds)
        for name, after in processor_seconds(contender.pids).items():
            _judge(f"{name}, in % of a core", 100 * (after - before[name]) / seconds, at_most=2)


def _spread(values):
    return f"{median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})"


def _cost(turns):
    spent = {name: median(it.microseconds[name] for it in turns) for name in turns[0].microseconds}
    shown = ", ".join(f"{name} {value:.0f}" for name, value in spent.items())
    return f"µs a record: {shown}; WAL {median(turn.wal_bytes for turn in turns):,.0f} B"


def _judge(what, value, at_least=None, at_most=None):
    met = value <= at_most if at_least is None else value >= at_least
    target = f"at most {at_most}" if at_least is None else f"at least {at_least}"
    print(f"  {'met   ' if met else 'MISSED'} {what}: {value:.3f} ({target})")
