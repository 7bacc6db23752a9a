"""A job's `timezone`, judged by what the receiver got."""

import json
from datetime import UTC, datetime


async def test_a_run_s_day_and_a_query_s_moments_are_local(deployment, outside):
    [(now,)] = await deployment.sql(f"SELECT {deployment.namespace}.now()")
    await deployment.skip_time(datetime(2040, 1, 10, 20, tzinfo=UTC) - now)
    await deployment.serve()
    await deployment.run(f"""
        name = "letters"
        timezone = "Pacific/Auckland"

        [customers]
        database = "{deployment.database_url}?TimeZone=Europe/Berlin"
        query = "SELECT 'A0' AS id, timestamptz '2027-01-13 01:00Z' AS at"

        [deliver]
        url = "{outside.url}/letters"
        json.to = "{{{{ customer.id }}}}"
        json.text = "{{{{ run.date }}}} {{{{ customer.at | date('%a %H:%M') }}}}"
    """)
    assert [json.loads(call.body)["text"] for call in outside.calls] == ["2040-01-11 Wed 14:00"]
