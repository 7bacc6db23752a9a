import asyncio
import json

import pytest
from yarl import URL

from fanfold import Failed, TryAgain, Unauthorized
from fanfold.activities import Database
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs import preview, read_job
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.plan import Plan
from tests.harness.proxy import Proxy

MANY = "SELECT n AS id FROM generate_series(1, 5000) n"


@pytest.fixture
async def source_of(servers, tmp_path, monkeypatch):
    async with Pools() as pools:

        def compile_query(sql, *, url=servers.database_url, more=""):
            monkeypatch.setenv("FANFOLD_SECRET_DATABASE", url)
            (tmp_path / "due.sql").write_text(sql)
            (tmp_path / "job.toml").write_text(f"""
                name = "letters"
                [customers]
                database = "{{{{ secret.DATABASE }}}}"
                query = {{ file = "due.sql" }}
                {more}
                [deliver]
                url = "http://127.0.0.1/letters"
            """)
            return Plan(read_job(tmp_path / "job.toml"), pools).customers

        yield compile_query


async def rows_of(source, variables):
    return [row async for page in source.pages(variables, None) for row in page.rows]


async def test_values_arrive_intact(source_of, variables):
    source = source_of("""
        SELECT 7 AS id, 12.50 AS price, 123456789012345678901234567890.000000001 AS large,
               1e-7::numeric AS small, 0.1::float4 AS ratio, DATE '2026-01-31' AS due,
               TIMESTAMP '2026-01-31 10:00:00.25' AS seen, true AS active, NULL AS nothing,
               '00123' AS zip, '{"a": [1.10]}'::jsonb AS extra, ARRAY[1.50, NULL] AS parts,
               '{{1,2},{3,4}}'::int[] AS grid, INTERVAL '1 month' AS term,
               'a:b' AS colon; -- it's all
    """)
    [row] = await rows_of(source, variables)
    assert row.key == "7"
    assert row.data.decode() == (
        '{"id":7,"price":12.50,"large":123456789012345678901234567890.000000001,'
        '"small":0.0000001,"ratio":0.1,"due":"2026-01-31","seen":"2026-01-31T10:00:00.250000",'
        '"active":true,"nothing":null,"zip":"00123","extra":{"a":[1.10]},"parts":[1.50,null],'
        '"grid":[[1,2],[3,4]],"term":"1 mon","colon":"a:b"}'
    )


async def test_rare_types_arrive_as_the_server_writes_them(source_of, variables):
    source = source_of("""
        SELECT 1::information_schema.cardinal_number AS id, B'101' AS bits,
               ROW(true, 825373492) AS pair, ARRAY[ROW(true)] AS pairs,
               ROW('db')::information_schema.information_schema_catalog_name AS named
    """)
    [row] = await rows_of(source, variables)
    assert json.loads(row.data) == {
        "id": 1,
        "bits": "101",
        "pair": "(t,825373492)",
        "pairs": ["(t)"],
        "named": {"catalog_name": "db"},
    }


@pytest.mark.parametrize(
    ("column", "key"), [('"Account no."', "Account no."), ("AccountNo", "AccountNo")]
)
async def test_the_key_is_a_column_as_the_query_spells_it(source_of, variables, column, key):
    source = source_of(f"SELECT 7 AS {column}", more=f'key = "{key}"')
    assert [row.key for row in await rows_of(source, variables)] == ["7"]


async def test_a_value_may_stand_in_a_typed_literal(source_of, variables):
    variables["params"] = {"grace": "3 days"}
    source = source_of("SELECT DATE '{{ run.date }}' - interval '{{ params.grace }}' AS id")
    assert [row.key for row in await rows_of(source, variables)] == ["2026-01-28T00:00:00"]


async def test_values_are_bound_and_fit_their_columns(source_of, variables):
    variables["params"] = {"name": "x'; DROP TABLE t; --", "least": "2", "ids": [2, 3, 9]}
    source = source_of("""
        SELECT n AS id, '{{ params.name }}'::text AS name FROM generate_series(1, 5) n
        WHERE n > {{ params.least }} AND n = ANY({{ params.ids }})
          AND DATE '2026-01-31' = {{ run.date }} AND now() > {{ run.date }}::date - 40000
    """)
    rows = [json.loads(row.data) for row in await rows_of(source, variables)]
    assert rows == [{"id": 3, "name": "x'; DROP TABLE t; --"}]


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT 1 WHERE 'a' LIKE '%{{ params.name }}%'", "inside longer quoted text"),
        ("SELECT 1 {% if params.all %} WHERE true {% endif %}", "no {% statements %}"),
        ("SELECT {{ secret.DATABASE }}", "uses a secret"),
    ],
)
async def test_a_value_cannot_become_sql(source_of, sql, words):
    with pytest.raises(UsageError, match=words):
        source_of(sql)


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT id FROM nowhere", 'the query failed: relation "nowhere" does not exist'),
        ("SELECT 1 AS id, 2 AS id", "two columns named id"),
        ("CREATE TABLE public.made (id int)", "read-only transaction"),
        ("SELECT 1 AS id WHERE 1 = {{ run.id }}", "invalid input syntax for type integer"),
        ("SELECT 1 AS id WHERE 'a' = {{ params }}", "is an object"),
        ("SELECT 1 AS number, 2 AS name", r"no column for the key \(id\), only number, name"),
        ("SELECT 1 AS id, int4range(1, 5) AS span", "select it ::text"),
        ("SET work_mem = '1MB'", "is no SELECT"),
        (MANY, "expect allows at most 2,500"),
    ],
)
async def test_a_wrong_query_fails_in_words(source_of, variables, sql, words):
    with pytest.raises(Failed, match=words):
        await rows_of(source_of(sql, more="expect = { max = 2500 }"), variables)


async def test_a_row_that_json_cannot_hold_fails_alone(source_of, variables):
    source = source_of("VALUES (1, 'NaN'::numeric), (2, 1)", more='key = "column1"')
    assert [bool(row.problem) for row in await rows_of(source, variables)] == [True, False]


async def test_a_refused_login_keeps_the_password(source_of, variables, servers):
    url = str(URL(servers.database_url).with_password("not-the-password"))
    with pytest.raises(Unauthorized, match="refused the login") as refusal:
        await rows_of(source_of(MANY, url=url), variables)
    assert "not-the-password" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mysql+asyncmy://127.0.0.1/x", "asyncmy, is not installed"),
        ("nonsense", "neither PostgreSQL nor an async driver"),
        ("postgresql://me:p@127.0.0.1@127.0.0.1:1/x", "write @ as %40"),
        ("postgresql://me:p#ss@127.0.0.1:1/x", "# as %23"),
    ],
)
async def test_an_unusable_url_is_named(source_of, variables, url, words):
    with pytest.raises(Failed, match=words):
        await rows_of(source_of(MANY, url=url), variables)


async def test_a_wrong_option_of_a_secret_url_is_named(source_of, variables, servers):
    url = str(URL(servers.database_url).update_query(no_such_option="1"))
    with pytest.raises(Failed, match=r'cannot connect: .* "no_such_option"'):
        await rows_of(source_of(MANY, url=url), variables)


@pytest.mark.parametrize("fault", ["cut", "black_hole"])
async def test_a_broken_stream_is_never_taken_for_its_end(source_of, variables, servers, fault):
    async with Proxy(servers.database_url).serving() as proxy:
        source = source_of(MANY, url=proxy.url, more='timeout = "2s"\nconcurrency = 1')
        pages = source.pages(variables, None)
        assert len((await anext(pages)).rows) == 1000
        getattr(proxy, fault)()
        with pytest.raises(TryAgain, match="database"):
            [page async for page in pages]
        assert len(await rows_of(source, variables)) == 5000


async def test_a_workflow_of_one_s_own_can_page_a_query(servers):
    async with Database(servers.database_url) as database:
        pages = database.pages('SELECT :n + 1 AS "Account no"', {"n": 41}, key="Account no")
        assert [row.key async for page in pages for row in page.rows] == ["42"]


@pytest.fixture
def lookup_of(plan_of, servers, monkeypatch, variables):
    monkeypatch.setenv("FANFOLD_SECRET_DATABASE", servers.database_url)

    def compile_query(sql, more=""):
        table = (
            f"[lookups.lines]\ndatabase = '{{{{ secret.DATABASE }}}}'\nquery = {json.dumps(sql)}"
        )
        [lookup] = plan_of(more=f"{table}\n{more}").lookups

        async def fetch(**customer):
            return bytes(await lookup.fetch(variables | {"customer": customer}))

        return fetch

    return compile_query


async def test_a_lookups_variable_is_the_querys_rows(lookup_of):
    fetch = lookup_of(
        "SELECT 12.50 AS a, {{ customer.name }} AS b FROM generate_series(1, {{ customer.n }})"
    )
    assert await fetch(n=0, name="") == b"[]"
    assert await fetch(n=1, name="'; --") == b"""[{"a":12.50,"b":"'; --"}]"""
    assert len(json.loads(await fetch(n=2500, name=""))) == 2500
    with pytest.raises(Failed, match=r"lookups\.lines: the rows are over 8 MiB"):
        await fetch(n=10**6, name="x" * 1000)
    with pytest.raises(Failed, match="holds NaN"):
        await lookup_of("SELECT 'NaN'::numeric AS a")()
    with pytest.raises(UsageError, match="format is not for a query"):
        lookup_of("SELECT 1", 'format = "text"')


async def test_a_lookups_query_is_cached_by_its_values(lookup_of):
    fetch = lookup_of("SELECT random() AS a, {{ customer.n }} AS n", 'cache = "1m"')
    assert await fetch(n=1) == await fetch(n=1) != await fetch(n=2)


async def test_a_preview_looks_up_while_its_source_is_still_being_read(servers, tmp_path):
    keys = f'database = "{servers.database_url}"\nconcurrency = 1\ntimeout = "20s"'
    (tmp_path / "job.toml").write_text(f"""
        name = "letters"
        deliver = {{ url = "http://127.0.0.1/letters", json = "{{{{ lines }}}}" }}
        [customers]
        {keys}
        query = "{MANY}"
        [lookups.lines]
        {keys}
        query = "SELECT 1 AS n"
    """)
    found = await asyncio.wait_for(preview(read_job(tmp_path / "job.toml")), 60)
    assert [each.body for each in found.documents] == ['[{"n":1}]'] * 3
