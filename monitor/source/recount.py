"""Recounting days: every summary from one statement, so that all of them see the same rows."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
import sqlalchemy as sa

from monitor.config import Model
from monitor.source.connection import Source
from monitor.source.dialect import Select, Sql
from monitor.source.joined import joined
from monitor.source.rows import (
    ABSENT,
    CONFLICTING,
    UNKNOWN,
    flag,
    score_columns,
    segment_columns,
)
from monitor.summaries import NOTHING, DayTotals, Summaries
from monitor.windows import DAY, HOUR, day_start

_BINS_PER_LOGIT = 50
_BINS_PER_LOG = 200
_LARGEST_LOG = 750  # beyond |ln x| for any double
_HOURLY_DELAYS_UNTIL = 2 * DAY

_CELLS, _SEGMENTS, _SCORES, _DELAYS = range(4)
_KEYS = ["summary", "part", "day", "version", "predicted", "actual", "bucket", "value"]
_MEASURES = ["repeats", "unusable", "minimum", "maximum", "total", "squares"]


def recount(
    source: Source, days: Sequence[date], now: float
) -> tuple[Summaries, dict[date, DayTotals]]:
    model, rows = source.model, joined(source, days, now)
    statement = sa.union_all(
        _cells(model, rows),
        _delays(source, rows),
        *(_scores(source, rows, i, rows.c[name]) for i, name in enumerate(score_columns(model))),
        *(
            _summary(_SEGMENTS, rows, part=i, value=rows.c[name])
            for i, name in enumerate(segment_columns(model))
        ),
    )
    found = pd.DataFrame(source.fetch(statement), columns=[*_KEYS, "n", *_MEASURES])
    found["day"] = found["day"].map({day_start(day, model.timezone): day for day in days})
    return _summaries(model, found), _totals(found[found["summary"] == _CELLS])


def _summary(
    summary: int,
    rows: sa.CTE,
    *,
    part: int = 0,
    bucket: Sql | None = None,
    value: Sql | None = None,
    where: Sql | None = None,
    **measures: Sql,
) -> Select:
    """One GROUP BY, padded to the shape that all share. `part` picks a segment or scored class."""
    keyed = sa.select(
        *(rows.c[name] for name in ("day", "version", "predicted", "actual")),
        sa.cast(sa.null() if bucket is None else bucket, sa.BigInteger).label("bucket"),
        sa.cast(sa.null() if value is None else value, sa.Text).label("value"),
        *(sql.label(name) for name, sql in measures.items()),
    )
    # Grouping a subquery keeps bound parameters out of the GROUP BY, where databases reject them.
    inner = (keyed if where is None else keyed.where(where)).subquery()
    keys = [inner.c[name] for name in _KEYS[2:]]

    def measure(name: str) -> Sql:
        if name not in measures:
            return sa.null()
        return sa.Function({"minimum": "min", "maximum": "max"}.get(name, "sum"), inner.c[name])

    return sa.select(
        sa.literal(summary),
        sa.literal(part),
        *keys,
        sa.func.count(),
        *(sa.cast(measure(name), sa.Double).label(name) for name in _MEASURES),
    ).group_by(*keys)


def _cells(model: Model, rows: sa.CTE) -> Select:
    unscored = sa.or_(sa.false(), *(rows.c[name].is_(None) for name in score_columns(model)))
    return _summary(
        _CELLS,
        rows,
        bucket=rows.c.hour,
        repeats=rows.c.copies - 1,
        unusable=flag(unscored & (rows.c.predicted != ABSENT)),
    )


def _delays(source: Source, rows: sa.CTE) -> Select:
    """Buckets are named by the hour at which they start: hours at first, then whole days."""
    whole, delay = source.dialect.whole, rows.c.delay
    hours = sa.case(
        (delay < 0, 0),
        (delay < _HOURLY_DELAYS_UNTIL, whole(delay / float(HOUR))),
        else_=whole(delay / float(DAY)) * (DAY // HOUR),
    )
    return _summary(_DELAYS, rows, bucket=hours, where=delay.is_not(None))


def _scores(source: Source, rows: sa.CTE, part: int, score: Sql) -> Select:
    whole, ln, top = source.dialect.whole, sa.func.ln, source.model.predictions.top_score
    if top:
        edge = _LARGEST_LOG * _BINS_PER_LOGIT
        logit_bin = whole((ln(score) - ln(top - score)) * _BINS_PER_LOGIT + edge) - edge
        bucket = sa.case((score <= 0, -edge), (score >= top, edge), else_=logit_bin)
    else:
        # Raw scores have no scale, so each bin is half a percent wider than the one before.
        size = whole((ln(sa.func.abs(score)) + _LARGEST_LOG) * _BINS_PER_LOG)
        bucket = sa.case((score > 0, size), (score < 0, -size), else_=0)
    # PostgreSQL raises an error where a square underflows.
    square = sa.case((sa.func.abs(score) > 1e-150, score * score), else_=0.0)
    return _summary(
        _SCORES,
        rows,
        part=part,
        bucket=bucket,
        where=score.is_not(None),
        minimum=score,
        maximum=score,
        total=score,
        squares=square,
    )


def _summaries(model: Model, found: pd.DataFrame) -> Summaries:
    names = dict(enumerate(model.classes)) | dict.fromkeys((ABSENT, UNKNOWN, CONFLICTING), NOTHING)
    named = found.assign(
        predicted=found["predicted"].map(names),
        actual=found["actual"].map(names),
        invalid=np.select(
            [found["predicted"] < 0, found["actual"] == UNKNOWN, found["actual"] == CONFLICTING],
            ["no_decision", "unknown_label", "conflicting_labels"],
            NOTHING,
        ),
    )

    def pick(summary: int, *columns: str) -> pd.DataFrame:
        shared = ["day", "version", "predicted", "actual", "invalid", "n"]
        return named.loc[named["summary"] == summary, [*shared, *columns]]

    def bucketed(summary: int, name: str, *columns: str) -> pd.DataFrame:
        frame = pick(summary, "bucket", *columns)
        return frame.astype({"bucket": "int64"}).rename(columns={"bucket": name})

    def name_parts(frame: pd.DataFrame, name: str, parts: Sequence[str]) -> pd.DataFrame:
        named_parts = frame["part"].map(dict(enumerate(parts)))
        return frame.drop(columns="part").assign(**{name: named_parts})

    segments = pick(_SEGMENTS, "part", "value")
    scores = bucketed(_SCORES, "bin", "part", "minimum", "maximum", "total", "squares")
    return Summaries(
        cells=bucketed(_CELLS, "hour"),
        segment_cells=name_parts(segments, "segment", model.predictions.segments),
        scores=name_parts(scores, "scored_class", list(model.scored_classes)),
        delays=bucketed(_DELAYS, "delay_hours"),
    )


def _totals(cells: pd.DataFrame) -> dict[date, DayTotals]:
    totals = pd.DataFrame(
        {
            "predictions": cells["n"],
            "labelled": cells["n"] * (cells["actual"] != ABSENT),
            "well_labelled": cells["n"] * (cells["actual"] >= 0),
            "repeats": cells["repeats"],
            "unusable_scores": cells["unusable"],
        }
    )
    by_day = totals.groupby(cells["day"]).sum()
    by_day["last_hour"] = cells.groupby("day")["bucket"].max()
    rows = by_day.astype("int64").to_numpy().tolist()
    return {day: DayTotals(*row) for day, row in zip(by_day.index, rows, strict=True)}
