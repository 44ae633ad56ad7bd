"""This module builds the SQL that gives a prediction its value in each segment."""

import sys
from collections.abc import Sequence

import sqlalchemy as sa

from monitor.config import Model
from monitor.core.segments import CROSS, ESCAPES, NOT_A_NUMBER, band_names
from monitor.core.summaries import NO_NUMBER, NO_VALUE
from monitor.source.connection import Source
from monitor.source.dialects.base import Column, Kind, Sql

_LONGEST_VALUE = 200


def segment_columns(model: Model) -> list[str]:
    """Names the columns that segments are made of, in a select of predictions."""
    return [f"segment{i}" for i in range(len(model.predictions.segment_columns))]


def segment_values(model: Model, rows: sa.FromClause) -> dict[str, Sql]:
    """Gives each segment's value as it is stored, from `rows` that have the `segment_columns`."""
    config, found = model.predictions, {}
    aliases = dict(zip(config.segment_columns, segment_columns(model), strict=True))
    for name, segment in config.segments.items():
        parts = [tidy(rows.c[aliases[column]]) for column in segment.columns]
        for old, new in ESCAPES.items() if segment.is_crossed else ():
            parts = [sa.func.replace(part, old, new) for part in parts]
        found[name] = joined_text(parts, CROSS)
    return found


def band(source: Source, column: Column, edges: Sequence[float]) -> Sql:
    """Names the band that a number is in. A missing one gets the empty text."""
    dialect, (*lower, highest) = source.dialect, band_names(edges)
    number = dialect.number(column, decimal_comma=True)
    text = sa.func.trim(sa.func.coalesce(dialect.text(column), ""))
    # 12,5 is a number, but 1,000 could be either of two.
    ambiguous = [(text.like("%,___"), NOT_A_NUMBER)] * (column.kind in (Kind.TEXT, Kind.OTHER))
    return sa.case(
        *ambiguous,
        *((number < edge, name) for edge, name in zip(edges, lower, strict=True)),
        (number <= sys.float_info.max, highest),  # NaN sorts above that
        (sa.func.lower(text).in_(NO_NUMBER), ""),
        else_=NOT_A_NUMBER,
    )


def tidy(text: Sql) -> Sql:
    """Gives a version or a segment value as it is stored: trimmed, cut short and never empty.

    After grouping, this costs little.
    """
    short = sa.func.substr(sa.func.trim(text), 1, _LONGEST_VALUE)
    return sa.func.coalesce(sa.func.nullif(short, ""), NO_VALUE)


def joined_text(parts: list[Sql], separator: str) -> Sql:
    text: Sql = sa.type_coerce(parts[0], sa.Text)
    for part in parts[1:]:
        text = text.concat(separator).concat(part)
    return text
