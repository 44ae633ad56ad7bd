"""The first store format."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def required(type_: type[sa.types.TypeEngine], *names: str) -> list[sa.Column]:
    return [sa.Column(name, type_, nullable=False) for name in names]


def label_times() -> list[sa.Column]:
    names = ("first_label", "last_label", "last_flagged_label", "last_unflagged_label")
    return [sa.Column(name, sa.Double) for name in names]


def create_summary(table: str, *columns: sa.Column) -> None:
    op.create_table(
        table,
        *required(sa.Text, "model"),
        *required(sa.Date, "day"),
        *required(sa.Text, "version", "predicted", "actual", "invalid"),
        *columns,
        *required(sa.BigInteger, "n"),
    )
    op.create_index(f"ix_{table}_model_day", table, ["model", "day"])


def upgrade() -> None:
    op.create_table(
        "afterscore_passes",
        *required(sa.Text, "model"),
        *required(sa.Double, "as_of"),
        *required(sa.BigInteger, "source_rows", "source_label_rows"),
        *label_times(),
        *required(sa.JSON, "skipped", "feeds", "statuses", "snapshot"),
        sa.PrimaryKeyConstraint("model", name="pk_afterscore_passes"),
    )
    op.create_table(
        "afterscore_settings",
        *required(sa.Text, "model", "digest", "text"),
        sa.PrimaryKeyConstraint("model", "digest", name="pk_afterscore_settings"),
    )
    op.create_table(
        "afterscore_days",
        *required(sa.Text, "model"),
        *required(sa.Date, "day"),
        *required(sa.BigInteger, "starts_at", "ends_at", "matures_from"),
        *required(sa.Boolean, "dated"),
        *required(sa.Text, "settings", "fingerprint"),
        *required(sa.Double, "counted_at"),
        *required(sa.BigInteger, "predictions", "labels", "most_predictions", "most_labels"),
        *required(sa.BigInteger, "repeats", "unusable_scores"),
        *label_times(),
        sa.Column("held", sa.Text),
        sa.Column("held_clock", sa.Double),
        sa.PrimaryKeyConstraint("model", "day", name="pk_afterscore_days"),
    )
    for table in ("afterscore_alerts", "afterscore_acceptances"):
        op.create_table(
            table,
            *required(sa.Text, "model"),
            *required(sa.Integer, "position"),
            *required(sa.JSON, "record"),
            sa.PrimaryKeyConstraint("model", "position", name=f"pk_{table}"),
        )
    op.create_table(
        "afterscore_reports",
        *required(sa.Text, "id"),
        *required(sa.Date, "week"),
        *required(sa.Double, "made_at"),
        *required(sa.Boolean, "scheduled"),
        *required(sa.JSON, "as_of", "owed", "sent", "figures", "verdicts"),
        *required(sa.Text, "page"),
        sa.PrimaryKeyConstraint("id", name="pk_afterscore_reports"),
    )
    create_summary("afterscore_cells", *required(sa.BigInteger, "hour"))
    create_summary("afterscore_segment_cells", *required(sa.Text, "segment", "value"))
    create_summary(
        "afterscore_scores",
        *required(sa.Text, "scored_class"),
        *required(sa.Integer, "bin"),
        *required(sa.Double, "minimum", "maximum", "total", "squares"),
    )
    create_summary("afterscore_delays", *required(sa.Integer, "delay_hours"))
