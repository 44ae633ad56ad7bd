"""The user's two tables as two SELECTs of a fixed shape. Their rows never leave the database."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from monitor.config import Model
from monitor.source.connection import Source
from monitor.source.dialect import EARLIEST, Column, Kind, Select, Sql

# A class is its index in the model's classes. These stand in where there is none.
ABSENT, UNKNOWN, CONFLICTING = -1, -2, -3

_NO = ("0", "false", "f", "no", "n")
_YES = ("1", "true", "t", "yes", "y")
_LARGEST_RAW_SCORE = 1e100


@dataclass(frozen=True)
class Span:
    start: int
    end: int


def ids(source: Source, rows: sa.FromClause) -> list[Sql]:
    return [rows.c[f"id{i}"] for i in range(len(source.model.predictions.id))]


def same_id(source: Source, a: sa.FromClause, b: sa.FromClause) -> Sql:
    return sa.and_(*(x == y for x, y in zip(ids(source, a), ids(source, b), strict=True)))


def prediction_rows(
    source: Source,
    *wanted: str,
    near: Sequence[Span] = (),
    among: sa.FromClause | None = None,
) -> sa.Subquery:
    """Ids, `at`, and the `wanted` columns, optionally only `near` some times or `among` some ids.

    `_prediction_columns` lists what may be wanted.
    """
    dialect, config = source.dialect, source.model.predictions
    time = source.predictions.column("time", config.time)
    keys = [key for key, _ in _keys(source)]
    columns = _prediction_columns(source)
    select = sa.select(
        *(key.label(f"id{i}") for i, key in enumerate(keys)),
        dialect.instant(time, config).label("at"),
        *(columns[name].label(name) for name in wanted),
    ).select_from(source.predictions.sql)
    if near:
        select = select.where(sa.or_(*(dialect.near(time, config, s.start, s.end) for s in near)))
    return dialect.once(_among(source, select, keys, among))


def label_rows(
    source: Source, *, among: sa.FromClause | None = None, checksum: bool = False
) -> Select:
    """Ids, `at`, `actual`, `bad_time` and `order*` for each row that holds a label."""
    dialect, config, table = source.dialect, source.model.labels, source.labels
    keys = [key for _, key in _keys(source)]
    label = table.column("label", config.label) if config.label else None
    time = table.column("time", config.time) if config.time else None
    sequence = table.column("sequence", config.sequence) if config.sequence else None

    columns: dict[str, Sql] = {f"id{i}": key for i, key in enumerate(keys)}
    columns["actual"] = _class(source, label, config.ignore) if label else sa.literal(1)
    columns["at"] = dialect.instant(time, config) if time else sa.cast(sa.null(), sa.Double)
    columns["has_time"] = flag(_filled(source, time)) if time else sa.literal(0)
    columns |= {f"order{i}": order for i, order in enumerate(_order(source, sequence))}
    if checksum:
        read = [table.column("id", name) for name in config.id]
        columns["checksum"] = dialect.checksum([*read, *filter(None, (label, time, sequence))])

    select = sa.select(*(sql.label(name) for name, sql in columns.items())).select_from(table.sql)
    if label:
        select = select.where(label.sql.is_not(None))
    rows = dialect.once(_among(source, select, keys, among))
    at = sa.case((rows.c.at >= EARLIEST, rows.c.at))
    return sa.select(
        *(column for column in rows.c if column.name not in ("at", "has_time")),
        at.label("at"),
        sa.case((at.is_(None), rows.c.has_time), else_=0).label("bad_time"),
    ).where(rows.c.actual != ABSENT)


def decision(model: Model, rows: sa.FromClause) -> Sql:
    """The predicted class, or NULL, from `rows` that have the `deciding_columns`."""
    if model.predictions.predicted:
        return sa.case((rows.c.logged >= 0, rows.c.logged))
    scores = [usable(model, rows.c[name]) for name in score_columns(model)]
    if model.predictions.score:
        (_, first), *later = model.thresholds
        changes = [(rows.c.at >= since, value) for since, value in reversed(later)]
        threshold = sa.case(*changes, else_=first) if changes else sa.literal(first)
        return sa.case((scores[0] >= threshold, 1), (scores[0] < threshold, 0))
    # Of equal scores the first class wins, as with argmax.
    raw = [rows.c[name] for name in score_columns(model)]
    tops = [(sa.and_(*(raw[i] >= x for x in raw[i + 1 :])), i) for i in range(len(raw) - 1)]
    unusable = sa.or_(*(score.is_(None) for score in scores))
    return sa.case((unusable, sa.null()), *tops, else_=len(raw) - 1)


def usable(model: Model, score: Sql) -> Sql:
    """A score, or NULL if it is out of range. BETWEEN also rejects NaN, which sorts above all."""
    top = model.predictions.top_score
    low, high = (0.0, top) if top else (-_LARGEST_RAW_SCORE, _LARGEST_RAW_SCORE)
    return sa.case((score.between(low, high), score))


def score_columns(model: Model) -> list[str]:
    return [f"score{i}" for i in range(len(model.scored_classes))]


def segment_columns(model: Model) -> list[str]:
    return [f"segment{i}" for i in range(len(model.predictions.segments))]


def deciding_columns(model: Model) -> list[str]:
    return ["logged"] if model.predictions.predicted else score_columns(model)


def flag(condition: Sql) -> Sql:
    """1 or 0. Not every database can add booleans."""
    return sa.case((condition, 1), else_=0)


def holds(*conditions: Sql) -> Sql:
    """A filter that nearly every row passes, in a form for which planners expect just that."""
    return flag(sa.and_(*conditions)) != 0


def _prediction_columns(source: Source) -> dict[str, Sql]:
    model, dialect, config = source.model, source.dialect, source.model.predictions
    read: list[Column] = []

    def column(key: str, name: str) -> Column:
        read.append(source.predictions.column(key, name))
        return read[-1]

    def text(key: str, name: str | None) -> Sql:
        value = sa.func.trim(dialect.text(column(key, name))) if name else sa.null()
        return sa.func.coalesce(value, "")

    columns = {
        "has_id": flag(sa.and_(*(_filled(source, column("id", name)) for name in config.id))),
        "dated": flag(dialect.is_bare_date(column("time", config.time), config)),
        "version": text("model_version", config.model_version),
    }
    if config.predicted:
        columns["logged"] = _class(source, column("predicted", config.predicted))
    for alias, name in zip(score_columns(model), model.scored_classes.values(), strict=True):
        # Within 0 to 100, a comma can only be a decimal mark.
        score = column("score" if config.score else "scores", name)
        columns[alias] = dialect.number(score, decimal_comma=config.top_score is not None)
    for alias, name in zip(segment_columns(model), config.segments, strict=True):
        columns[alias] = text("segments", name)
    return columns | {"checksum": dialect.checksum(read)}


def _keys(source: Source) -> list[tuple[Sql, Sql]]:
    """Each id column of the predictions and of the labels, in forms that compare."""
    dialect, model = source.dialect, source.model
    pairs = [
        (source.predictions.column("id", a), source.labels.column("id", b))
        for a, b in zip(model.predictions.id, model.labels.id, strict=True)
    ]
    return [
        (a.sql, b.sql) if dialect.joins_directly(a, b) else (dialect.text(a), dialect.text(b))
        for a, b in pairs
    ]


def _among(source: Source, select: Select, keys: list[Sql], among: sa.FromClause | None) -> Select:
    if among is None:
        return select
    return select.where(sa.tuple_(*keys).in_(sa.select(*ids(source, among))))


def _filled(source: Source, column: Column) -> Sql:
    if column.kind in (Kind.TEXT, Kind.OTHER):
        return sa.func.coalesce(sa.func.trim(source.dialect.text(column)), "") != ""
    return column.sql.is_not(None)


def _order(source: Source, sequence: Column | None) -> list[Sql]:
    if sequence is None:
        return []
    if sequence.kind in (Kind.TEXT, Kind.OTHER):
        # As a number first, so that 10 follows 9.
        return [source.dialect.number(sequence), source.dialect.text(sequence)]
    return [sequence.sql]


def _class(source: Source, column: Column, ignore: Sequence[str] = ()) -> Sql:
    """The class that a value spells: its index, ABSENT or UNKNOWN."""
    model = source.model
    names = model.classes if model.listed_classes else ("0", "1")
    fold_case = len({name.lower() for name in names}) == len(names)
    codes: dict[str, int] = {}
    for family in (_NO, _YES):
        members = [i for i, name in enumerate(names) if name.lower() in family]
        if model.binary and len(members) == 1:
            codes |= dict.fromkeys(family, members[0])
    codes |= {name: i for i, name in enumerate(names)} | dict.fromkeys(("", *ignore), ABSENT)
    codes = {f"{name}.0": i for name, i in codes.items() if re.fullmatch(r"-?\d+", name)} | codes

    value: Sql = sa.func.trim(source.dialect.text(column))
    if fold_case:
        value = sa.func.lower(value)
        # Some databases lower ASCII letters only.
        codes = {s: i for k, i in codes.items() for s in (k.lower(), k.encode().lower().decode())}
    return sa.case(codes, value=sa.func.coalesce(value, ""), else_=UNKNOWN)
