"""Why an owner makes no progress, what earlier runs left unsent, and receivers' paces."""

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
    # These held a slowdown that wore off within ten seconds, so nothing is carried over.
    op.drop_column("rates", "share")
    op.drop_column("rates", "slowed_at")
