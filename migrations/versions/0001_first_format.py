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


def upgrade() -> None:
    op.create_table(
        "afterscore_passes",
        *required(sa.Text, "model"),
        *required(sa.Double, "as_of"),
        *required(sa.BigInteger, "source_rows", "source_label_rows"),
        *label_times(),
        *required(sa.JSON, "skipped", "feeds", "causes", "statuses", "snapshot", "signatures"),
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
        *required(sa.BigInteger, "repeats", "unusable_scores", "shared_ids"),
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
    op.create_table(
        "afterscore_censuses",
        *required(sa.Text, "model", "census"),
        sa.PrimaryKeyConstraint("model", name="pk_afterscore_censuses"),
    )
    op.create_table(
        "afterscore_counts",
        *required(sa.Text, "model", "summary"),
        *required(sa.Date, "day"),
        *required(sa.Text, "names"),
        *required(sa.LargeBinary, "rows"),
        sa.PrimaryKeyConstraint("model", "summary", "day", name="pk_afterscore_counts"),
    )
    create_figures()


def create_figures() -> None:
    ends = ("", "_low", "_high", "_min", "_max")
    ratios = [name + end for name in ("precision", "recall", "base_rate") for end in ends]
    figures = [
        sa.Column("class", sa.Text),
        *required(sa.Text, "state"),
        *required(sa.BigInteger, "predictions", "labelled", "pending", "unlabelled", "invalid"),
        *required(sa.BigInteger, "held_days", "days_under_other_settings"),
        *(sa.Column(name, sa.BigInteger) for name in ("tn", "fp", "fn", "tp")),
        *(
            sa.Column(n, sa.Double)
            for n in (*ratios, "f1", "flag_rate", "accuracy", "macro_f1", "cost")
        ),
    ]
    names = ", ".join(f'"{column.name}"' for column in figures)
    op.create_table(
        "afterscore_figures",
        *required(sa.Text, "model", "period"),
        *required(sa.Date, "day"),
        *required(sa.BigInteger, "starts_at"),
        *required(sa.Text, "scope", "segment", "value"),
        *figures,
    )
    op.create_index("ix_afterscore_figures", "afterscore_figures", ["model", "period", "day"])

    on_sqlite = op.get_bind().dialect.name == "sqlite"
    start = "datetime(starts_at, 'unixepoch')" if on_sqlite else "to_timestamp(starts_at)"
    views = {
        "afterscore_history": ("model", ""),
        "afterscore_history_by_segment": ("segment", "segment, value,"),
        "afterscore_history_by_version": ("version", "value AS version,"),
    }
    for view, (scope, own) in views.items():
        op.execute(
            f"CREATE VIEW {view} AS SELECT model, period, day, {start} AS start, {own} {names}"
            f" FROM afterscore_figures WHERE scope = '{scope}'"
        )
