"""Files by their digest, and the runs that use them."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "files",
        sa.Column("digest", sa.Text(collation="C"), primary_key=True),
        sa.Column("content", sa.LargeBinary()),
        sa.Column("in_object_store", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    # PDFs and images are compressed already, and PostgreSQL takes long to find that out.
    op.execute("ALTER TABLE files ALTER content SET STORAGE EXTERNAL")
    op.create_table(
        "file_uses",
        sa.Column("run_id", sa.Text(collation="C"), primary_key=True),
        sa.Column("digest", sa.Text(collation="C"), primary_key=True),
    )
    op.create_index("file_uses_by_digest", "file_uses", ["digest"])
