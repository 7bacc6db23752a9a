"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.Text(collation="C")
TIME = sa.DateTime(timezone=True)


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.Integer(), server_default="0", nullable=False)


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), server_default=sa.false(), nullable=False)


def upgrade() -> None:
    op.create_table("clock", sa.Column("skew", sa.Interval(), nullable=False))
    op.create_table(
        "owners",
        sa.Column("id", ID, nullable=False),
        sa.Column("service", ID, nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("http", sa.Text(), nullable=False),
        sa.Column("broker", sa.Text(), nullable=False),
        sa.Column("workflows", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "instances",
        sa.Column("id", ID, nullable=False),
        sa.Column("service", ID, nullable=False),
        sa.Column("workflow", ID, nullable=False),
        sa.Column("input", sa.LargeBinary()),
        sa.Column("fan_out_id", ID),
        sa.Column("position", sa.Integer()),
        sa.Column("reply_to", sa.Text()),
        sa.Column("released_at", TIME),
        sa.Column("state", ID, nullable=False),
        sa.Column("owner_id", ID),
        _count("epoch"),
        _count("recoveries"),
        sa.Column("wake_at", TIME),
        _flag("woken"),
        _flag("is_parent"),
        _flag("converses"),
        _count("restarts"),
        sa.Column("trimmed_at", TIME),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("excused", sa.Interval()),
        sa.Column("ended_at", TIME),
        _count("attempts"),
        sa.Column("result", sa.LargeBinary()),
        sa.Column("error", sa.Text()),
        sa.CheckConstraint("(state = 'running') = (owner_id IS NOT NULL)", name="instances_owner"),
        sa.CheckConstraint(
            (
                "state IN ('running', 'waiting', 'completed', 'failed', 'skipped', "
                "'unknown', 'cancelled')"
            ),
            name="instances_state",
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "instances_due",
        "instances",
        ["service", "wake_at"],
        postgresql_where=sa.text("wake_at IS NOT NULL"),
    )
    op.create_index(
        "instances_ended_roots",
        "instances",
        ["service", "ended_at"],
        postgresql_where=sa.text("fan_out_id IS NULL AND ended_at IS NOT NULL"),
    )
    op.create_index(
        "instances_endless",
        "instances",
        ["service", "trimmed_at"],
        postgresql_where=sa.text("trimmed_at IS NOT NULL AND ended_at IS NULL"),
    )
    op.create_index(
        "instances_roots",
        "instances",
        ["started_at"],
        postgresql_where=sa.text("fan_out_id IS NULL"),
    )
    op.create_index(
        "instances_locked",
        "instances",
        ["owner_id"],
        postgresql_where=sa.text("owner_id IS NOT NULL"),
    )
    op.create_index(
        "instances_parked",
        "instances",
        ["service", "id"],
        postgresql_where=sa.text("error IS NOT NULL AND ended_at IS NULL"),
    )
    op.create_table(
        "steps",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("name", ID, nullable=False),
        sa.Column("state", ID, nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        _count("attempts"),
        _flag("marked"),
        sa.CheckConstraint(
            ("state IN ('trying', 'completed', 'failed', 'skipped', 'unknown', 'cancelled')"),
            name="steps_state",
        ),
        sa.PrimaryKeyConstraint("instance_id", "name"),
    )
    op.create_table(
        "inbox",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("topic", ID, nullable=False),
        sa.Column("sequence", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("kind", ID, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("arrived_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("instance_id", "topic", "sequence"),
    )
    op.create_table(
        "receipts",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("key", ID, nullable=False),
        sa.Column("arrived_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("instance_id", "key"),
    )
    op.create_table(
        "dialogs",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("id", ID, nullable=False),
        sa.Column("peer_id", ID),
        sa.Column("peer_service", ID),
        sa.Column("peer_workflow", ID),
        sa.Column("queue", sa.Text()),
        sa.Column("sent", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("taken", sa.BigInteger(), server_default="0", nullable=False),
        _flag("closed"),
        _flag("abandoned"),
        sa.Column("broken", sa.Text()),
        sa.Column("began_at", TIME, nullable=False),
        _count("restarts"),
        sa.PrimaryKeyConstraint("instance_id", "id"),
    )
    op.create_index("dialogs_by_id", "dialogs", ["id"])
    op.create_index(
        "dialogs_in_use", "dialogs", ["instance_id"], postgresql_where=sa.text("NOT abandoned")
    )
    op.create_table(
        "callbacks",
        sa.Column("token", ID, nullable=False),
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("expires_at", TIME),
        _flag("withdrawn"),
        sa.Column("report", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("token"),
    )
    op.create_index("callbacks_of_instance", "callbacks", ["instance_id", "withdrawn"])
    op.create_table(
        "callers",
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("reply_to", ID, nullable=False),
        sa.Column("correlation_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("instance_id", "reply_to", "correlation_id"),
    )
    op.create_table(
        "outbox",
        sa.Column("id", ID, nullable=False),
        sa.Column("service", sa.Text()),
        sa.Column("queue", sa.Text()),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("reply_to", sa.Text()),
        sa.Column("correlation_id", ID),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        _count("attempts"),
        sa.Column("due_at", TIME, nullable=False),
        sa.CheckConstraint("(service IS NULL) <> (queue IS NULL)", name="outbox_destination"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("outbox_due", "outbox", ["due_at"])
    op.create_table(
        "windows",
        sa.Column("id", ID, nullable=False),
        sa.Column("root_id", ID, nullable=False),
        sa.Column("child_service", ID, nullable=False),
        sa.Column("child_workflow", ID, nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("policy", sa.LargeBinary(), nullable=False),
        _count("in_flight"),
        _count("asleep"),
        sa.Column("recent", sa.Double(), server_default="0", nullable=False),
        sa.Column("recent_at", TIME),
        _count("outcomes"),
        _count("failed"),
        _count("unknown"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("windows_of_root", "windows", ["root_id"])
    op.create_table(
        "pace",
        sa.Column("root_id", ID, nullable=False),
        sa.Column("workflow", ID, nullable=False),
        sa.Column("second", TIME, nullable=False),
        sa.Column("settled", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("root_id", "workflow", "second"),
    )
    op.create_table(
        "controls",
        sa.Column("root_id", ID, nullable=False),
        _count("revision"),
        sa.Column("paused_at", TIME),
        sa.Column("cancelled_at", TIME),
        sa.Column("reason", sa.Text()),
        sa.Column("tracked", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("notify", sa.Text()),
        sa.PrimaryKeyConstraint("root_id"),
    )
    op.create_table(
        "approvals",
        sa.Column("id", ID, nullable=False),
        sa.Column("root_id", ID, nullable=False),
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("name", ID, nullable=False),
        _flag("superseded"),
        sa.Column("key", ID),
        sa.Column("question", sa.Text()),
        sa.Column("total", sa.Integer(), nullable=False),
        sa.Column("samples", sa.LargeBinary(), nullable=False),
        sa.Column("approvers", sa.ARRAY(sa.Text()), nullable=False),
        sa.Column("state", ID, nullable=False),
        sa.Column("asked_at", TIME, nullable=False),
        sa.Column("expires_at", TIME),
        sa.Column("decided_at", TIME),
        sa.Column("decided_by", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.CheckConstraint(
            ("state IN ('waiting', 'approved', 'rejected', 'withdrawn', 'not_needed')"),
            name="approvals_state",
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "approvals_current",
        "approvals",
        ["instance_id", "name"],
        unique=True,
        postgresql_where=sa.text("NOT superseded"),
    )
    op.create_index("approvals_of_root", "approvals", ["root_id", "state"])
    op.create_index(
        "approvals_waiting",
        "approvals",
        ["asked_at"],
        postgresql_where=sa.text("state = 'waiting'"),
    )
    op.create_table(
        "actions",
        sa.Column("root_id", ID, nullable=False),
        sa.Column("number", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("time", TIME, nullable=False),
        sa.Column("by", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("root_id", "number"),
    )
    op.create_table(
        "events",
        sa.Column("root_id", ID, nullable=False),
        sa.Column("instance_id", ID, nullable=False),
        sa.Column("time", TIME, nullable=False),
        sa.Column("event", ID, nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("root_id", "instance_id", "time", "event"),
    )
    op.create_table(
        "rates",
        sa.Column("id", ID, nullable=False),
        sa.Column("next_at", TIME, nullable=False),
        sa.Column("share", sa.Double(), server_default="1", nullable=False),
        sa.Column("slowed_at", TIME),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "fan_outs",
        sa.Column("id", ID, nullable=False),
        sa.Column("root_id", ID, nullable=False),
        sa.Column("parent_id", ID, nullable=False),
        sa.Column("parent_key", ID),
        sa.Column("began_at", TIME, nullable=False),
        _count("parent_restarts"),
        sa.Column("service", ID, nullable=False),
        sa.Column("name", ID, nullable=False),
        sa.Column("state", ID, nullable=False),
        _count("pages"),
        sa.Column("cursor", sa.LargeBinary()),
        _count("rows_read"),
        _count("duplicates"),
        _count("already_taken"),
        _count("total"),
        _count("completed"),
        _count("failed"),
        _count("skipped"),
        _count("unknown"),
        _count("cancelled"),
        sa.Column("window_id", ID),
        sa.Column("child_service", ID),
        sa.Column("child_workflow", ID),
        sa.Column("pack", sa.Integer()),
        sa.Column("shared", sa.LargeBinary()),
        sa.Column("deadline", sa.Interval()),
        sa.Column("opened_at", TIME),
        _count("released"),
        _count("unreleased"),
        sa.Column("check_at", TIME),
        _count("sent_position"),
        sa.Column("sent_at", TIME),
        _count("resends"),
        sa.CheckConstraint(
            "completed + failed + skipped + unknown + cancelled <= total", name="fan_outs_add_up"
        ),
        sa.CheckConstraint(
            "state IN ('loading', 'loaded', 'releasing', 'settling', 'finished')",
            name="fan_outs_state",
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("fan_outs_of_order", "fan_outs", ["root_id", "name", "parent_key", "id"])
    op.create_index("fan_outs_of_root", "fan_outs", ["root_id", "name", "id"])
    op.create_index(
        "fan_outs_releasing",
        "fan_outs",
        ["window_id", "opened_at"],
        postgresql_where=sa.text("state = 'releasing'"),
    )
    op.create_index(
        "fan_outs_to_check",
        "fan_outs",
        ["service", "check_at"],
        postgresql_where=sa.text("check_at IS NOT NULL"),
    )
    op.create_index(
        "fan_outs_unfinished",
        "fan_outs",
        ["parent_id"],
        postgresql_where=sa.text("state <> 'finished'"),
    )
    op.create_table(
        "items",
        sa.Column("fan_out_id", ID, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("key", ID),
        sa.Column("instance_id", ID),
        _count("generation"),
        _flag("resumes"),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.Column("state", ID, nullable=False),
        _count("attempts"),
        sa.Column("result", sa.LargeBinary()),
        sa.Column("error", sa.Text()),
        sa.Column("ended_at", TIME),
        sa.CheckConstraint(
            ("state IN ('pending', 'completed', 'failed', 'skipped', 'unknown', 'cancelled')"),
            name="items_state",
        ),
        sa.PrimaryKeyConstraint("fan_out_id", "position"),
    )
    op.create_index(
        "items_key",
        "items",
        ["key", "fan_out_id"],
        unique=True,
        postgresql_where=sa.text("instance_id IS NOT NULL"),
    )
    op.create_index(
        "items_pending",
        "items",
        ["fan_out_id", "position"],
        postgresql_where=sa.text("state = 'pending'"),
    )
    op.create_index(
        "items_trouble",
        "items",
        ["fan_out_id", "position"],
        postgresql_where=sa.text("state IN ('failed', 'skipped', 'unknown', 'cancelled')"),
    )
    op.create_table(
        "claims",
        sa.Column("scope", ID, nullable=False),
        sa.Column("key", ID, nullable=False),
        sa.Column("root_id", ID, nullable=False),
        sa.Column("fan_out_id", ID, nullable=False),
        sa.PrimaryKeyConstraint("scope", "key"),
    )
    op.create_index(
        "claims_of_root", "claims", ["root_id"], postgresql_where=sa.text("fan_out_id <> ''")
    )
    op.create_table(
        "jobs",
        sa.Column("name", ID, nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("definition", sa.LargeBinary(), nullable=False),
        sa.Column("applied_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("name", "version"),
    )
    op.create_table(
        "runs",
        sa.Column("id", ID, nullable=False),
        sa.Column("job", ID, nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("key", ID, nullable=False),
        sa.Column("params", sa.LargeBinary(), nullable=False),
        sa.Column("date", sa.Date(), nullable=False),
        _flag("has_orders"),
        sa.Column("started_at", TIME, nullable=False),
        sa.Column("ended_at", TIME),
        sa.Column("error", sa.Text()),
        sa.Column("tidy_at", TIME),
        _flag("trimmed"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "runs_live", "runs", ["job", "started_at"], postgresql_where=sa.text("ended_at IS NULL")
    )
    op.create_index("runs_started", "runs", ["started_at"])
    op.create_index(
        "runs_to_tidy", "runs", ["tidy_at"], postgresql_where=sa.text("tidy_at IS NOT NULL")
    )
    op.create_table(
        "schedules",
        sa.Column("job", ID, nullable=False),
        _flag("disabled"),
        sa.Column("definition", sa.LargeBinary()),
        sa.Column("next_tick", TIME),
        sa.PrimaryKeyConstraint("job"),
    )
    op.create_table(
        "ticks",
        sa.Column("job", ID, nullable=False),
        sa.Column("due_at", TIME, nullable=False),
        sa.Column("outcome", ID, nullable=False),
        sa.Column("run_id", ID),
        sa.PrimaryKeyConstraint("job", "due_at"),
    )
    op.create_table(
        "tokens",
        sa.Column("name", ID, nullable=False),
        sa.Column("role", ID, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("revoked_at", TIME),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_index("tokens_digest", "tokens", ["digest"], unique=True)
    op.execute("""
        CREATE FUNCTION now() RETURNS timestamptz LANGUAGE sql STABLE
        RETURN statement_timestamp() + coalesce((SELECT skew FROM clock LIMIT 1), interval '0')
    """)
    # Each of their rows is updated soon after it is written, which is cheapest on the same page.
    op.execute("ALTER TABLE fan_outs SET (fillfactor = 50)")
    op.execute("ALTER TABLE windows SET (fillfactor = 50)")
