"""Looks at a source's values: for `init`, and to say what is wrong with unusable rows.

No diagnosis holds an id.
"""

from collections.abc import Callable, Iterator

import pandas as pd
import sqlalchemy as sa

from monitor.core.counts import UNKNOWN_LABEL
from monitor.source.connection import Relation, Source
from monitor.source.dialects.base import EARLIEST, Column, Sql
from monitor.source.rows import (
    has_bad_priority,
    id_keys,
    is_filled,
    logged_decision,
    true_class,
    usable,
    usable_size,
)

_SAMPLE = 1000
_LONGEST_VALUE = 40


def sample(source: Source, table: Relation, rows: int) -> pd.DataFrame:
    """Gives a table's first rows, as text. Only `init` reads rows, and it keeps none."""
    texts = [
        source.dialect.text(column).label(f"c{i}")
        for i, column in enumerate(table.columns.values())
    ]
    found = source.fetch(sa.select(*texts).select_from(table.sql).limit(rows))
    return pd.DataFrame(found, columns=list(table.columns), dtype=object)


def commonest(
    source: Source, table: Relation, column: Column, most: int, where: Sql | None = None
) -> dict[str, int]:
    """Counts the rows of a column's `most` commonest values.

    With `where`, it looks only at the first rows that pass the filter.
    """
    value = sa.func.trim(source.dialect.text(column)).label("value")
    select = sa.select(value).select_from(table.sql).where(is_filled(source, column))
    rows = (select if where is None else select.where(where).limit(_SAMPLE)).subquery()
    n = sa.func.count().label("n")
    counts = sa.select(rows.c.value, n).group_by(rows.c.value).order_by(n.desc(), rows.c.value)
    return {value: int(n) for value, n in source.fetch(counts.limit(most))}


def extremes(source: Source, table: Relation, column: Column) -> tuple[float, float]:
    """Gives the least and the greatest finite number in a column, or zeros if it has none."""
    number = source.dialect.number(column, decimal_comma=True)
    finite = sa.select(sa.func.min(number), sa.func.max(number)).where(
        number.between(-1e100, 1e100)
    )
    [(low, high)] = source.fetch(finite.select_from(table.sql))
    return low or 0, high or 0


def cause(source: Source, reason: str, *, some_match: bool) -> str:
    """Explains why rows are unusable for a `reason`, or gives "" if it cannot tell.

    The text names the values, their column, and the config key that would mend them.
    """
    predictions, labels = source.predictions, source.labels
    config = source.model.predictions
    match reason:
        case "unknown_label":
            return "; ".join(filter(None, _labels(source)))
        case "no_decision" if config.predicted:
            column = predictions.column("predicted", config.predicted)
            odd = logged_decision(source) == UNKNOWN_LABEL
            return _values(
                source, predictions, column, odd, "list classes, or map it in predictions.decisions"
            )
        case "no_decision" | "unusable_score":
            return "; ".join(
                filter(None, (_scores(source, c) for c in source.model.scored_classes.values()))
            )
        case "unusable_weight" if config.weight:
            return _sizes(source, "weight", config.weight)
        case "unusable_amount" if config.amount:
            return _sizes(source, "amount", config.amount)
        case "prediction_without_time":
            return _times(source, predictions)
        case "label_with_unreadable_time":
            return _times(source, labels)
        case "label_without_prediction":
            return _ids(source, some_match)
    return ""


def _values(source: Source, table: Relation, column: Column, odd: Sql, remedy: str) -> str:
    values = ", ".join(repr(v[:_LONGEST_VALUE]) for v in commonest(source, table, column, 3, odd))
    return f"{column.name!r} in {table.place} has {values}; {remedy}" if values else ""


def _labels(source: Source) -> Iterator[str]:
    table = source.labels
    config = source.model.labels
    if config.label:
        column = table.column("label", config.label)
        odd = true_class(source) == UNKNOWN_LABEL
        yield _values(source, table, column, odd, "list classes, or add it to labels.ignore")
    if config.priority:
        column = table.column("priority", config.priority)
        odd = has_bad_priority(source, column)
        yield _values(source, table, column, odd, "labels.priority must be a number")


def _scores(source: Source, name: str) -> str:
    model = source.model
    column = source.predictions.column("score", name)
    number = source.dialect.number(column, decimal_comma=model.predictions.top_score is not None)
    odd = usable(model, number).is_(None)
    return _values(source, source.predictions, column, odd, "check predictions.score_kind")


def _sizes(source: Source, key: str, name: str) -> str:
    column = source.predictions.column(key, name)
    odd = usable_size(source.dialect.number(column)).is_(None)
    remedy = f"predictions.{key} must be a number of 0 or more"
    return _values(source, source.predictions, column, odd, remedy)


def _times(source: Source, table: Relation) -> str:
    assert table.time is not None
    odd = sa.func.coalesce(source.dialect.instant(table.time, table.config), 0) < EARLIEST
    return _values(source, table, table.time, odd, f"check {table.role}.time_format")


def _ids(source: Source, some_match: bool) -> str:
    """Explains why labels match no prediction, by tidying the ids in one way after another."""
    predictions, labels = source.predictions, source.labels
    differences: dict[str, Callable[[Sql], Sql]] = {
        "surrounding spaces": sa.func.trim,
        "letter case": sa.func.lower,
        "leading zeros": source.dialect.without_leading_zeros,
        "a trailing .0": lambda id_: sa.func.replace(id_, ".0", ""),
        "hyphens": lambda id_: sa.func.lower(sa.func.replace(id_, "-", "")),
    }

    def matches(of_predictions: list[Sql], of_labels: list[Sql]) -> int:
        ids = (key.label(f"id{i}") for i, key in enumerate(of_labels))
        some = sa.select(*ids).select_from(labels.sql).limit(_SAMPLE).subquery()
        matching = source.dialect.is_among(of_predictions, sa.select(some), by_index=False)
        [(n,)] = source.fetch(
            sa.select(sa.func.count()).select_from(predictions.sql).where(matching)
        )
        return int(n)

    def tidied(table: Relation, tidy: Callable[[Sql], Sql]) -> list[Sql]:
        return [tidy(source.dialect.text(column)) for column in table.ids]

    def named(table: Relation) -> str:
        return f"{', '.join(repr(column.name) for column in table.ids)} in {table.place}"

    exact = matches(id_keys(source, predictions), id_keys(source, labels))
    for difference, tidy in differences.items():
        if matches(tidied(predictions, tidy), tidied(labels, tidy)) > exact:
            return (
                f"{named(predictions)} and {named(labels)} differ in {difference}; "
                "make them alike in labels.query, or in the files"
            )
    if exact or some_match:
        return ""
    return f"{named(labels)} does not match {named(predictions)}; check labels.id"
