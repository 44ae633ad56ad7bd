"""The second store format."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    layout = sa.Column("layout", sa.Integer, nullable=False, server_default="1")
    op.add_column("afterscore_counts", layout)
    metrics = ["mcc", "npv", "false_positive_rate", "balanced_accuracy"]
    metrics += ["precision_by_amount", "recall_by_amount"]
    numbers = [name + end for name in metrics for end in ("", "_low", "_high", "_min", "_max")]
    numbers += ["reviewed_precision", *(f"{cell}_amount" for cell in ("tn", "fp", "fn", "tp"))]
    add_to_the_views(
        *(sa.Column(name, sa.Double) for name in numbers),
        sa.Column("days_uncorrected", sa.BigInteger),
    )
    for name in ("unusable_weights", "unusable_amounts"):
        column = sa.Column(name, sa.BigInteger, nullable=False, server_default="0")
        op.add_column("afterscore_days", column)
    uncorrected = sa.Column("uncorrected", sa.Boolean, nullable=False, server_default=sa.true())
    op.add_column("afterscore_days", uncorrected)
    op.add_column("afterscore_passes", sa.Column("behind_since", sa.Double))
    op.create_table(
        "afterscore_owners",
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("record", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("model", name="pk_afterscore_owners"),
    )
    # Format 1 does not say who gets a label. With no record of what the source held, the next pass
    # recounts every day that the source still has, and holds the others as they are.
    op.execute("DELETE FROM afterscore_censuses")


def add_to_the_views(*columns: sa.Column[Any]) -> None:
    """The next pass fills the new columns, for every stored day."""
    added = [column.name for column in columns]
    for column in columns:
        op.add_column("afterscore_figures", column)

    on_sqlite = op.get_bind().dialect.name == "sqlite"
    start = "datetime(starts_at, 'unixepoch')" if on_sqlite else "to_timestamp(starts_at)"
    renamed = {"start": f"{start} AS start", "version": "value AS version"}
    scopes = {"": "model", "_by_segment": "segment", "_by_version": "version"}
    for ending, scope in scopes.items():
        view = f"afterscore_history{ending}"
        old = [column["name"] for column in sa.inspect(op.get_bind()).get_columns(view)]
        selected = ", ".join(renamed.get(name, f'"{name}"') for name in [*old, *added])
        if on_sqlite:
            op.execute(f"DROP VIEW {view}")
        # Replacing a view keeps its grants, and any views that users have built on it.
        op.execute(
            f"CREATE {'' if on_sqlite else 'OR REPLACE'} VIEW {view} AS SELECT {selected}"
            f" FROM afterscore_figures WHERE scope = '{scope}'"
        )
