"""This module presents the user's two tables as two SELECTs of a fixed shape.

Their rows never leave the database.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from monitor.config import Model
from monitor.core.counts import PENDING, UNKNOWN_LABEL
from monitor.source.classes import NO, YES, logged_decision, true_class
from monitor.source.connection import Relation, Source
from monitor.source.dialects.base import EARLIEST, Column, Kind, Select, Sql
from monitor.source.segments import band, segment_columns

_LARGEST_NUMBER = 1e100
_TINY, _LARGEST_SIZE = 1e-30, 1e18
_MOST_SPANS = 100
_ROWS_SCANNED_IN_A_LOOK_UP = 4


@dataclass(frozen=True)
class Span:
    """A span is the time from `start` up to but not including `end`, in seconds since the epoch."""

    start: int
    end: int


def ids(rows: sa.FromClause) -> list[Sql]:
    """Gives the id columns. Where two states of the source are compared, the state is one too."""
    return [column for column in rows.c if column.name.startswith("id")]


def same_id(a: sa.FromClause, b: sa.FromClause) -> Sql:
    return sa.and_(*(x == y for x, y in zip(ids(a), ids(b), strict=True)))


def keys(source: Source, table: Relation) -> list[Sql]:
    """Gives a table's id columns, in forms that compare with the other table's."""
    pairs = zip(source.predictions.ids, source.labels.ids, strict=True)
    return [source.dialect.keys(*pair)[table is source.labels] for pair in pairs]


def among(
    source: Source, table: Relation, *wanted: tuple[Relation, Sql], use_index: bool = True
) -> Sql:
    """Gives a filter for the rows of `table` whose id is among some others.

    Those are the `wanted` rows, each given as a table and a filter on it. It may pass others too.
    """
    by_index = use_index and finds_ids_by_index(source, table)

    def id_of(table: Relation) -> list[Sql]:
        return [column.sql for column in table.ids] if by_index else keys(source, table)

    parts = [sa.select(*id_of(t)).select_from(t.sql).where(x).correlate(None) for t, x in wanted]
    others = sa.select(sa.union_all(*parts).subquery()) if parts[1:] else parts[0]
    return source.dialect.is_among(id_of(table), others, by_index=by_index)


def is_worth_looking_up(table: Relation, ids: int, rows: int) -> bool:
    """Says whether finding so many `ids` by index beats scanning a table of so many `rows`."""
    return ids * table.ids[0].indexes * _ROWS_SCANNED_IN_A_LOOK_UP < rows


def finds_ids_by_index(source: Source, table: Relation) -> bool:
    pairs = zip(source.predictions.ids, source.labels.ids, strict=True)
    return any(c.is_indexed for c in table.ids) and all(source.dialect.are_alike(*p) for p in pairs)


def timed_between(source: Source, table: Relation, after: float, until: float) -> Sql:
    """Gives a filter for the rows whose time is in (after, until]."""
    if not table.time or after >= until:
        return sa.false()
    at = source.dialect.instant(table.time, table.config)
    near = source.near(table, math.floor(after), math.floor(until) + 1)
    return near & holds(at > max(after, EARLIEST - 1), at <= until)


def timed_in(source: Source, table: Relation, spans: Sequence[Span]) -> Sql:
    """Gives a filter for the rows whose time is in one of `spans`."""
    assert table.time is not None
    order = source.dialect.order(table.time, table.config)
    near = sa.or_(*(source.near(table, span.start, span.end) for span in spans))
    if order and not order.slack:
        return near
    at = source.dialect.instant(table.time, table.config)
    return near & holds(sa.or_(*((at >= span.start) & (at < span.end) for span in spans)))


def merged(spans: Iterable[Span]) -> list[Span]:
    """Joins the spans that touch or overlap. If too many remain to list, one span covers all."""
    found: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if found and span.start <= found[-1].end:
            span = Span(found[-1].start, max(found.pop().end, span.end))
        found.append(span)
    return found if len(found) <= _MOST_SPANS else [Span(found[0].start, found[-1].end)]


def prediction_rows(source: Source, *wanted: str, where: Sql, **more: Sql) -> sa.Subquery:
    """Selects each prediction's ids (`id0`, ...), its time (`at`) and the `wanted` columns.

    `_prediction_columns` lists what may be wanted. `more` are further columns, by name.
    """
    table, columns = source.predictions, _prediction_columns(source)
    assert table.time is not None
    select = sa.select(
        *(key.label(f"id{i}") for i, key in enumerate(keys(source, table))),
        source.dialect.instant(table.time, table.config).label("at"),
        *(columns[name].label(name) for name in wanted),
        *(sql.label(name) for name, sql in more.items()),
    )
    return source.dialect.once(select.select_from(table.sql).where(where))


def label_rows(source: Source, where: Sql, *, checksum: bool = False) -> Select:
    """Selects the rows that hold a label.

    The columns are the ids (`id0`, ...), `at` (the time), `actual` (the class), `bad_time` (1 if
    the time is unreadable), `order0`, ... (the sort keys of `labels.sequence`), `priority` if the
    config names one and, if asked for, `checksum`.
    """
    dialect, config, table = source.dialect, source.model.labels, source.labels
    label = table.column("label", config.label) if config.label else None
    time = table.time
    sequence = table.column("sequence", config.sequence) if config.sequence else None
    priority = table.column("priority", config.priority) if config.priority else None

    columns: dict[str, Sql] = {f"id{i}": key for i, key in enumerate(keys(source, table))}
    columns["actual"] = true_class(source)
    columns["at"] = dialect.instant(time, config) if time else sa.cast(sa.null(), sa.Double)
    columns["has_time"] = flag(filled(source, time)) if time else sa.literal(0)
    columns |= {f"order{i}": order for i, order in enumerate(_order(source, sequence))}
    if priority:
        # Nobody can say which label wins against one with an unreadable priority, so that one does,
        # and makes its prediction invalid.
        unreadable = has_bad_priority(source, priority) & (columns["actual"] != PENDING)
        columns["actual"] = sa.case((unreadable, UNKNOWN_LABEL), else_=columns["actual"])
        lowest = sa.func.coalesce(_priority(source, priority), -2 * _LARGEST_NUMBER)
        columns["priority"] = sa.case((unreadable, 2 * _LARGEST_NUMBER), else_=lowest)
    if checksum:
        read = filter(None, (label, time, sequence, priority))
        columns["checksum"] = dialect.checksum([*table.ids, *read])

    select = sa.select(*(sql.label(name) for name, sql in columns.items())).select_from(table.sql)
    if label:
        select = select.where(label.sql.is_not(None))
    rows = dialect.once(select.where(where))
    at = sa.case((rows.c.at >= EARLIEST, rows.c.at))
    return sa.select(
        *(column for column in rows.c if column.name not in ("at", "has_time")),
        at.label("at"),
        sa.case((at.is_(None), rows.c.has_time), else_=0).label("bad_time"),
    ).where(holds(rows.c.actual != PENDING))


def known_labels(
    source: Source, where: Sql, until: float, *, checksum: bool = False
) -> sa.Subquery:
    """Selects the `label_rows` that have no time, or one no later than `until`."""
    labels = label_rows(source, where, checksum=checksum).subquery()
    return sa.select(labels).where(holds(sa.func.coalesce(labels.c.at, 0) <= until)).subquery()


def decision(source: Source, rows: sa.FromClause) -> Sql:
    """Gives the index of the predicted class, or NULL. `rows` must have the `deciding_columns`."""
    model = source.model
    if model.predictions.predicted:
        return sa.case((rows.c.logged >= 0, rows.c.logged))
    scores = [usable(model, rows.c[name]) for name in score_columns(model)]
    if model.predictions.score:
        (_, first), *later = model.thresholds
        changes = [(rows.c.at >= since, value) for since, value in reversed(later)]
        threshold = sa.case(*changes, else_=first) if changes else sa.literal(first)
        return sa.case((scores[0] >= threshold, 1), (scores[0] < threshold, 0))
    # Of equal scores the first class wins, as with argmax.
    raw: list[Sql] = [rows.c[name] for name in score_columns(model)]
    top = sa.case(*((x, i) for i, x in enumerate(raw)), value=source.dialect.greatest(raw))
    return sa.case((sa.or_(*(score.is_(None) for score in scores)), sa.null()), else_=top)


def usable(model: Model, score: Sql) -> Sql:
    """Gives a score, or NULL if it is out of range. BETWEEN also rejects NaN, which sorts last."""
    top = model.predictions.top_score
    low, high = (0.0, top) if top else (-_LARGEST_NUMBER, _LARGEST_NUMBER)
    return sa.case((score.between(low, high), score))


def score_columns(model: Model) -> list[str]:
    return [f"score{i}" for i in range(len(model.scored_classes))]


def stratum_columns(model: Model) -> list[str]:
    """Names what else may decide who gets a label: the logged action, and `predictions.strata`."""
    config = model.predictions
    return ["action"] * bool(config.decisions) + [f"stratum{i}" for i in range(len(config.strata))]


def size_columns(model: Model) -> list[str]:
    """Names those of `weight` and `amount` that the model has."""
    return [key for key in ("weight", "amount") if getattr(model.predictions, key)]


def usable_size(number: Sql) -> Sql:
    """Gives a weight or an amount, or NULL if it is missing, negative or out of all range."""
    # Products of tiny numbers underflow, which PostgreSQL takes for an error.
    return sa.case((number.between(0, _TINY), 0.0), (number.between(0, _LARGEST_SIZE), number))


def deciding_columns(model: Model) -> list[str]:
    return ["logged"] if model.predictions.predicted else score_columns(model)


def flag(condition: Sql) -> Sql:
    """Turns a condition into 1 or 0, because not every database can add booleans."""
    return sa.case((condition, 1), else_=0)


def unanimous(code: Sql, otherwise: int) -> Sql:
    """Aggregates a code to its value if all rows agree on it."""
    return sa.case((sa.func.min(code) == sa.func.max(code), sa.func.min(code)), else_=otherwise)


def holds(*conditions: Sql) -> Sql:
    """Joins conditions into a filter that query planners expect nearly every row to pass."""
    return flag(sa.and_(*conditions)) != 0


def _prediction_columns(source: Source) -> dict[str, Sql]:
    model, dialect, config = source.model, source.dialect, source.model.predictions
    read: list[Column] = []

    def column(key: str, name: str) -> Column:
        read.append(source.predictions.column(key, name))
        return read[-1]

    def text(key: str, name: str | None) -> Sql:
        return sa.func.coalesce(dialect.text(column(key, name)), "") if name else sa.literal("")

    columns = {
        "has_id": flag(sa.and_(*(filled(source, column("id", name)) for name in config.id))),
        "dated": flag(dialect.is_bare_date(column("time", config.time), config)),
        "version": text("model_version", config.model_version),
    }
    if config.predicted:
        column("predicted", config.predicted)
        columns["logged"] = logged_decision(source)
    for alias, name in zip(score_columns(model), model.scored_classes.values(), strict=True):
        # Within 0 to 100, a comma can only be a decimal mark.
        score = column("score" if config.score else "scores", name)
        columns[alias] = dialect.number(score, decimal_comma=config.top_score is not None)
        if config.score_of == "predicted":
            by_decision = {
                1: columns[alias],
                0: (config.top_score or 1) - usable(model, columns[alias]),
            }
            columns[alias] = sa.case(by_decision, value=columns["logged"])
    for alias, name in zip(segment_columns(model), config.segment_columns, strict=True):
        edges = config.bands.get(name)
        columns[alias] = (
            band(source, column("segments", name), edges) if edges else text("segments", name)
        )
    # Several logged actions may be one class, as are "review" and "decline", and yet differ in
    # who gets a label.
    actions = [str(config.predicted)] if config.decisions else []
    for alias, name in zip(stratum_columns(model), [*actions, *config.strata], strict=True):
        columns[alias] = text("strata", name)
    if config.entity:
        columns["entity"] = sa.func.trim(text("entity", config.entity))
    for key in size_columns(model):
        columns[key] = usable_size(dialect.number(column(key, getattr(config, key))))
    for name in config.features:
        column("features", name)
    return columns | {"checksum": dialect.checksum(read)}


def filled(source: Source, column: Column) -> Sql:
    """Gives a condition that is true where a column is neither NULL nor blank."""
    if column.kind in (Kind.TEXT, Kind.OTHER):
        return sa.func.coalesce(sa.func.trim(source.dialect.text(column)), "") != ""
    return column.sql.is_not(None)


def has_bad_priority(source: Source, column: Column) -> Sql:
    """Gives a condition that is true where a priority is neither missing nor a number."""
    if column.kind not in (Kind.TEXT, Kind.OTHER):
        return sa.false()  # in a column of numbers, NaN is how pandas writes a missing one
    return filled(source, column) & _priority(source, column).is_(None)


def _priority(source: Source, column: Column) -> Sql:
    """Reads a priority as a number, or as NULL. A yes is 1, and a no is 0."""
    number, text = source.dialect.number(column), sa.func.trim(source.dialect.text(column))
    spelt = dict.fromkeys(NO, 0.0) | dict.fromkeys(YES, 1.0)
    in_range = sa.case((number.between(-_LARGEST_NUMBER, _LARGEST_NUMBER), number))
    return sa.case(spelt, value=sa.func.lower(text), else_=in_range)


def _order(source: Source, sequence: Column | None) -> list[Sql]:
    if sequence is None:
        return []
    if sequence.kind in (Kind.TEXT, Kind.OTHER):
        # As a number first, so that 10 follows 9.
        return [source.dialect.number(sequence), source.dialect.text(sequence)]
    return [sequence.sql]


def constant(n: int) -> Sql:
    return sa.literal_column(str(n), sa.Integer)


def constants(names: Sequence[str], *rows: Sequence[int]) -> sa.Subquery:
    """Selects a small table of integers, in a way that every database has."""

    def select(row: Sequence[int]) -> Select:
        pairs = zip(names, row, strict=True)
        return sa.select(*(constant(n).label(name) for name, n in pairs))

    return sa.union_all(*map(select, rows)).subquery()
