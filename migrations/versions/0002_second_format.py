"""The second store format."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    layout = sa.Column("layout", sa.Integer, nullable=False, server_default="1")
    op.add_column("afterscore_counts", layout)
    recount_parquet_files()


def recount_parquet_files() -> None:
    """Format 1 may hold scores that were rounded to the type of a glob's first file.

    With no record of what the source held, the next pass recounts every day that it still has.
    """
    op.execute(
        "DELETE FROM afterscore_censuses WHERE model IN (SELECT model FROM afterscore_settings"
        """ WHERE lower(text) LIKE '%.parquet"%' OR lower(text) LIKE '%.pq"%')"""
    )
