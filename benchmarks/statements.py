"""What the store is asked to do for a record. Counting costs time, so it is a run of its own."""

from benchmarks import contenders
from benchmarks.work import Shape

SHAPES = Shape(10, 3000), Shape(2000, 5), Shape(1, 100_000)
SETTINGS = [
    "shared_preload_libraries = 'pg_stat_statements'",
    "pg_stat_statements.track_planning = on",
]
_STATEMENTS = """
    SELECT regexp_replace(query, '\\s+|"test_\\w+"\\.', ' ', 'g') AS query, calls, wal_bytes,
           total_exec_time + total_plan_time AS time, shared_blks_hit + shared_blks_read AS pages
    FROM pg_stat_statements ORDER BY time DESC
"""


async def statements(bench, _rounds):
    """Statements, commits, pages and WAL a record, on small tables and on large ones."""
    await bench.database.execute("CREATE EXTENSION IF NOT EXISTS pg_stat_statements")
    for shape in SHAPES:
        async with contenders.fanfold(bench) as contender:
            await bench.database.execute("SELECT pg_stat_statements_reset()")
            await bench.turn(contender, shape)
            rows = await bench.database.fetch(_STATEMENTS)
        count = shape.records
        commits = sum(row["calls"] for row in rows if row["query"] == "COMMIT")
        rows = [row for row in rows if not row["query"].startswith(("BEGIN", "SET", "COMMIT"))]
        print(
            f"  {shape.orders:,} orders of {shape.size:,}: {commits / count:.3f} commits and"
            f" {sum(row['calls'] for row in rows) / count:.2f} statements a record"
        )
        for row in rows[:12]:
            print(
                f"    {row['time'] * 1000 / count:5.1f} µs {row['pages'] / count:5.1f} pages"
                f" {row['wal_bytes'] / count:5.0f} B {row['calls']:6,} calls {row['query'][:70]}"
            )
