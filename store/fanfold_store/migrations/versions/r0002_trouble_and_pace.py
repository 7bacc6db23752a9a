"""Owners' trouble, what earlier runs left unsent, receivers' paces, managed roots and retries."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("owners", sa.Column("trouble", sa.Text()))
    op.add_column("fan_outs", sa.Column("taken_unsent", JSONB()))
    op.add_column("rates", sa.Column("pace", sa.LargeBinary()))
    op.add_column("rates", sa.Column("held_until", sa.DateTime(timezone=True)))
    # These columns held a slowdown that wore off within ten seconds, so nothing is carried over.
    op.drop_column("rates", "share")
    op.drop_column("rates", "slowed_at")
    op.add_column("controls", sa.Column("managed_as", sa.Text()))
    op.execute(
        "UPDATE controls SET managed_as = 'a job''s run' WHERE root_id IN (SELECT id FROM runs)"
    )
    op.create_index(
        "controls_paused", "controls", ["root_id"], postgresql_where="paused_at IS NOT NULL"
    )
    op.add_column("runs", sa.Column("retry_revision", sa.Integer()))
    op.execute("""
        UPDATE runs r SET retry_revision = c.revision FROM controls c
        WHERE c.root_id = r.id AND starts_with(c.reason, 'A retry is taking up its records.')
    """)
