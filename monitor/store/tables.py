"""The store's tables. Instants are seconds since the epoch; an empty string is "none"."""

from typing import Any

import sqlalchemy as sa

VERSION_TABLE = "afterscore_version"

# Named, because SQLite's table rebuilds drop constraints that have no name.
metadata = sa.MetaData(
    naming_convention={"pk": "pk_%(table_name)s", "ix": "ix_%(table_name)s_%(column_0_N_name)s"}
)


def _required(type_: type[sa.types.TypeEngine[Any]], *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, type_, nullable=False) for name in names]


def _label_times() -> list[sa.Column[Any]]:
    names = ("first_label", "last_label", "last_flagged_label", "last_unflagged_label")
    return [sa.Column(name, sa.Double) for name in names]


def _summary(name: str, *columns: sa.Column[Any]) -> sa.Table:
    return sa.Table(
        f"afterscore_{name}",
        metadata,
        *_required(sa.Text, "model"),
        *_required(sa.Date, "day"),
        *_required(sa.Text, "version", "predicted", "actual", "invalid"),
        *columns,
        *_required(sa.BigInteger, "n"),
        sa.Index(None, "model", "day"),
    )


passes = sa.Table(
    "afterscore_passes",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    *_required(sa.Double, "as_of"),
    *_required(sa.BigInteger, "source_rows", "source_label_rows"),
    *_label_times(),
    *_required(sa.JSON, "skipped", "feeds", "statuses", "snapshot"),
)

settings = sa.Table(
    "afterscore_settings",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    *_required(sa.Text, "text"),
)

days = sa.Table(
    "afterscore_days",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("day", sa.Date, primary_key=True),
    *_required(sa.BigInteger, "starts_at", "ends_at", "matures_from"),
    *_required(sa.Boolean, "dated"),
    *_required(sa.Text, "settings", "fingerprint"),
    *_required(sa.Double, "counted_at"),
    *_required(sa.BigInteger, "predictions", "labels", "most_predictions", "most_labels"),
    *_required(sa.BigInteger, "repeats", "unusable_scores"),
    *_label_times(),
    sa.Column("held", sa.Text),
    sa.Column("held_clock", sa.Double),
)

alerts, acceptances = (
    sa.Table(
        f"afterscore_{name}",
        metadata,
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        *_required(sa.JSON, "record"),
    )
    for name in ("alerts", "acceptances")
)

reports = sa.Table(
    "afterscore_reports",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    *_required(sa.Date, "week"),
    *_required(sa.Double, "made_at"),
    *_required(sa.Boolean, "scheduled"),
    *_required(sa.JSON, "as_of", "owed", "sent", "figures", "verdicts"),
    *_required(sa.Text, "page"),
)

cells = _summary("cells", *_required(sa.BigInteger, "hour"))
segment_cells = _summary("segment_cells", *_required(sa.Text, "segment", "value"))
scores = _summary(
    "scores",
    *_required(sa.Text, "scored_class"),
    *_required(sa.Integer, "bin"),
    *_required(sa.Double, "minimum", "maximum", "total", "squares"),
)
delays = _summary("delays", *_required(sa.Integer, "delay_hours"))

summaries = {"cells": cells, "segment_cells": segment_cells, "scores": scores, "delays": delays}
