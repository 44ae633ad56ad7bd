"""Looks at a source's values: for `init`, and to say what is wrong with ids or unusable rows.

No diagnosis holds an id.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterator

import sqlalchemy as sa

from monitor.config import Model
from monitor.core.calendar import DAY
from monitor.core.counts import UNKNOWN_LABEL
from monitor.core.lazy import pd
from monitor.errors import AfterscoreError
from monitor.source import rows
from monitor.source.connection import Relation, Source
from monitor.source.dialects.base import EARLIEST, Column, ColumnKind, Sql, number_pattern
from monitor.source.loading.parts import NOTHING, Need, Part

log = logging.getLogger(__name__)

_SAMPLE = 1000
_LONGEST_VALUE = 40
_ENOUGH_IDS = 10
_ROWS_FOR_A_KEY = 10
_TOO_LONG_FOR_A_SPREADSHEET = re.compile(r"\d{16,}").fullmatch


def sample(source: Source, table: Relation, most: int) -> pd.DataFrame:
    """Gives a table's first rows, as text. Only `init` reads rows, and it keeps none."""
    texts = [
        source.dialect.text(column).label(f"c{i}")
        for i, column in enumerate(table.columns.values())
    ]
    found = source.fetch(table.rows.read(sa.select(*texts), limit=most))
    return pd.DataFrame(found, columns=list(table.columns), dtype=object)


def rows_with(
    source: Source, table: Relation, key: Column, wanted: list[str], columns: list[Column]
) -> list[tuple[object, ...]]:
    """Gives some columns, as text, of the rows whose `key` is one of the `wanted`."""
    text = source.dialect.text
    texts = (text(column).label(f"c{i}") for i, column in enumerate(columns))
    select = sa.select(*texts).select_from(table.sql).where(text(key).in_(wanted))
    return [tuple(row) for row in source.fetch(select.limit(_ROWS_FOR_A_KEY * len(wanted)))]


def commonest(
    source: Source, table: Relation, column: Column, most: int, where: Sql | None = None
) -> dict[str, int]:
    """Counts the rows of a column's `most` commonest values.

    With `where`, it looks only at the first rows that pass the filter.
    """
    value = sa.func.trim(source.dialect.text(column)).label("value")
    select = sa.select(value).select_from(table.sql).where(rows.is_filled(source, column))
    some = (select if where is None else select.where(where).limit(_SAMPLE)).subquery()
    n = sa.func.count().label("n")
    counts = sa.select(some.c.value, n).group_by(some.c.value).order_by(n.desc(), some.c.value)
    return {value: int(n) for value, n in source.fetch(counts.limit(most))}


def spans(
    source: Source, table: Relation, column: Column, time: Column, most: int
) -> list[tuple[str, str]]:
    """Pairs up to `most` values of a column with their first and last `time`, in order of text."""
    text = source.dialect.text
    select = sa.select(text(column).label("value"), text(time).label("moment"))
    some = select.select_from(table.sql).subquery()
    ends = sa.select(some.c.value, sa.func.min(some.c.moment), sa.func.max(some.c.moment))
    found = source.fetch(ends.group_by(some.c.value).limit(most))
    return [(value, end) for value, *both in found for end in both]


def extremes(source: Source, table: Relation, column: Column) -> tuple[float, float]:
    """Gives the least and the greatest finite number in a column, or zeros if it has none."""
    number = source.dialect.number(column, decimal_comma=True)
    ends = sa.select(sa.func.min(number), sa.func.max(number)).select_from(table.sql)
    [(low, high)] = source.fetch(ends.where(number.between(-1e100, 1e100)))
    return low or 0, high or 0


def cause(source: Source, reason: str, newest: float, *, some_match: bool) -> str:
    """Explains why rows are unusable for a `reason`, or gives "" if it cannot tell.

    The text names the values, their column, and the config key that would mend them. Where rows
    must be copied, it copies only those near the `newest` prediction.
    """
    if source.loader.copies_rows:
        source = source.narrowed(*_near(newest, source.model, reason))
    if reason == "label_without_prediction":
        causes = (_ids(source, feed, some_match) for feed in source.feeds)
        return "; ".join(filter(None, causes))
    tables = source.feeds if "label" in reason else [source.predictions]
    found = []
    for table in tables:
        for column, is_odd, remedy in _suspects(source, table, reason):
            if values := commonest(source, table, column, 3, is_odd):
                listed = ", ".join(repr(value[:_LONGEST_VALUE]) for value in values)
                found.append(f"{column.name!r} in {table.place} has {listed}; {remedy}")
    return "; ".join(found)


def _near(newest: float, model: Model, reason: str) -> Need:
    last_day = Part.since(newest - DAY, strays=True)
    if reason == "label_without_prediction":
        return Need(Part.since(newest - DAY - model.maturity), last_day)
    return Need(NOTHING, last_day) if "label" in reason else Need(last_day, NOTHING)


def _suspects(source: Source, table: Relation, reason: str) -> Iterator[tuple[Column, Sql, str]]:
    """Yields each column that may be at fault, a filter for its bad values, and the remedy."""
    model = source.model
    if reason in ("unknown_label", "unknown_proxy_label"):
        if table.feed.proxy != ("proxy" in reason):
            return
        if name := table.feed.label:
            is_odd = rows.true_class(source, table) == UNKNOWN_LABEL
            remedy = f"list classes, map it in {table.key}.values, or add it to {table.key}.ignore"
            yield table.column("label", name), is_odd, remedy
        if name := table.feed.priority:
            column = table.column("priority", name)
            is_odd = rows.has_bad_priority(source, column)
            yield column, is_odd, f"{table.key}.priority must be a number"
    elif reason == "no_decision" and (name := model.predictions.predicted):
        column = table.column("predicted", name)
        is_odd = rows.logged_decision(source) == UNKNOWN_LABEL
        yield column, is_odd, "list classes, or map it in predictions.decisions"
    elif reason in ("no_decision", "unusable_score"):
        for name in model.scored_classes.values():
            column = table.column("score", name)
            number = source.dialect.number(
                column, decimal_comma=bool(model.predictions.score_scale)
            )
            yield column, rows.usable(model, number).is_(None), "check predictions.score_kind"
    elif reason in ("unusable_weight", "unusable_amount"):
        key = reason.removeprefix("unusable_")
        if name := getattr(model.predictions, key):
            column = table.column(key, name)
            is_odd = rows.usable_size(source.dialect.number(column)).is_(None)
            remedy = f"predictions.{key} must be a number of 0 or more"
            if column.kind is ColumnKind.TEXT and not column.decimal:
                remedy += ", and 1,000 or 1.000,5 is one only if predictions.decimal is ',' or '.'"
            yield column, is_odd, remedy
    elif reason.endswith("_time") and table.time is not None:
        is_odd = sa.func.coalesce(source.instant(table), 0) < EARLIEST
        yield table.time, is_odd, f"check {table.key}.time_format"
    if reason == "no_decision":
        yield from _unreadable_actions(source, table)


def _unreadable_actions(source: Source, table: Relation) -> Iterator[tuple[Column, Sql, str]]:
    config = source.model.predictions
    if config.action:
        is_odd = rows.logged_action(source) == UNKNOWN_LABEL
        remedy = "map each value of predictions.action in predictions.decisions"
        yield table.column("action", config.action), is_odd, remedy
    for key in ("holdout", "shadow"):
        if name := getattr(config, key):
            column = table.column(key, name)
            remedy = f"predictions.{key} must be true or false, yes or no, or 1 or 0"
            yield column, rows.yes_or_no(source, column) < 0, remedy


def _ids(source: Source, labels: Relation, some_match: bool) -> str:
    """Explains why a feed's labels match no prediction, by tidying the ids in several ways."""
    predictions = source.predictions
    if not labels.config.id:
        return ""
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

    def tidied(table: Relation, as_stored_text: Callable[[Sql], Sql]) -> list[Sql]:
        return [as_stored_text(source.dialect.text(column)) for column in table.ids]

    def named(table: Relation) -> str:
        return f"{', '.join(repr(column.name) for column in table.ids)} in {table.place}"

    exact = matches(rows.id_keys(source, predictions), rows.id_keys(source, labels))
    for difference, as_stored_text in differences.items():
        if matches(tidied(predictions, as_stored_text), tidied(labels, as_stored_text)) > exact:
            return (
                f"{named(predictions)} and {named(labels)} differ in {difference}; "
                f"make them alike in {labels.key}.query, or in the files"
            )
    # Among several feeds, the labels that match may all be another's.
    has_rows = all(
        source.fetch(sa.select(rows.constant(1)).select_from(table.sql).limit(1))
        for table in (labels, predictions)
    )
    if exact or not has_rows or (some_match and len(source.feeds) == 1):
        return ""
    return f"{named(labels)} does not match {named(predictions)}; check {labels.key}.id"


def question_decimal_marks(source: Source) -> None:
    """Looks in the first predictions for numbers that could be either of two, and go unnoticed.

    Those are 1.000 among decimal commas, which is an error in a weight or an amount, and 1,000 in a
    feature. Any other 1,000 is counted as a value that cannot be used.
    """
    table = source.predictions
    named = [(key, table.column(key, name)) for key, name in table.config.numbers]
    named = [(key, x) for key, x in named if x.kind is ColumnKind.TEXT and not x.decimal]
    if not named:
        return
    select = sa.select(*(source.dialect.text(x).label(f"c{i}") for i, (_, x) in enumerate(named)))
    found = source.fetch(table.rows.read(select, limit=_SAMPLE))
    fits_a_comma, fits_a_point = (re.compile(number_pattern(mark)).fullmatch for mark in ",.")
    for (key, column), values in zip(named, zip(*found, strict=True), strict=False):
        texts = {text.strip() for text in values if text}
        if not any("," in text for text in texts):
            continue
        commas, points = set(filter(fits_a_comma, texts)), set(filter(fits_a_point, texts))
        marks = "." * (len(commas - points) > len(points - commas)) + "," * (key == "features")
        if not (unclear := [x for x in commas & points if any(mark in x for mark in marks)]):
            continue
        problem = (
            f"predictions.{key}: {column.name!r} in {table.place} has values such as "
            f"{min(unclear)!r}, which could be either of two numbers. Set predictions.decimal to "
            "the decimal mark, ',' or '.'"
        )
        if key in ("weight", "amount"):
            raise AfterscoreError(problem, public=f"predictions.{key} needs predictions.decimal")
        log.warning("%s: %s", source.model.name, problem)


def refuse_rounded_ids(source: Source) -> None:
    """Raises an error if any table's ids were saved as floats, or by a spreadsheet."""
    tables = source.load()
    for ids in zip(*(table.ids for table in tables), strict=True):
        sides = list(zip(tables, ids, strict=True))
        padded = _padded_with_zeros(source, sides) if None in source.model.sources else None
        for table, column in sides:
            if table is padded or _has_rounded_floats(source, table, column):
                raise AfterscoreError(
                    f"{table.key}.id: {column.name!r} in {table.place} has long ids that were "
                    "saved as floating-point numbers, as a spreadsheet does. They have lost their "
                    "last digits, so different ids look alike. Save them again from their origin, "
                    "as text or as integers"
                )


def _has_rounded_floats(source: Source, table: Relation, column: Column) -> bool:
    if (is_rounded := source.dialect.is_rounded(column)) is None:
        return False
    return bool(
        source.fetch(sa.select(rows.constant(1)).select_from(table.sql).where(is_rounded).limit(1))
    )


def _padded_with_zeros(source: Source, sides: list[tuple[Relation, Column]]) -> Relation | None:
    """Finds the table whose long ids all end in 0, while those of another do not.

    A spreadsheet keeps 15 digits and fills up with zeros, which only another table can show.
    """
    padded: list[Relation] = []
    whole: list[Relation] = []
    for table, column in sides:
        first = sa.select(source.dialect.text(column)).select_from(table.sql).limit(_SAMPLE)
        long = {id_ for (id_,) in source.fetch(first) if _TOO_LONG_FOR_A_SPREADSHEET(id_ or "")}
        if len(long) >= _ENOUGH_IDS:
            (padded if all(id_.endswith("0") for id_ in long) else whole).append(table)
        elif table.table.role == "predictions":
            return None
    return padded[0] if padded and whole else None
