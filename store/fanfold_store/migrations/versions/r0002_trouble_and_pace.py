"""Why an owner makes no progress, and the pace that a receiver was found to take."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("owners", sa.Column("trouble", sa.Text()))
