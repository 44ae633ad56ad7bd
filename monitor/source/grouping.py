"""One statement computes every summary of a batch, so that all of them see the same rows.

The joined rows are grouped as few times as can be: once by hour, label delay and all segments
together, and once for each scored class. The summaries are then drawn from those groups.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from monitor.core.calendar import DAY, HOUR, HOURLY_DELAYS
from monitor.core.summaries import MOST_STORED_VALUES, OTHER_VALUES
from monitor.source.connection import Source
from monitor.source.dialects.base import Select, Sql
from monitor.source.joined import Batch
from monitor.source.rows import score_columns, segment_columns, tidy

CELLS, SEGMENTS, SCORES, DELAYS = range(4)
KEYS = ["summary", "part", "day", "version", "predicted", "actual", "bucket", "value"]
MEASURES = ["n", "repeats", "minimum", "maximum", "total", "squares"]

_BINS_PER_LOGIT = 50
_BINS_PER_LOG = 200
_LARGEST_LOG = 750  # beyond |ln x| for any double
_COUNTS = -1


def summaries(batch: Batch) -> Select:
    """Selects every summary of a batch. The columns are KEYS and MEASURES.

    `summary` is CELLS, SEGMENTS, SCORES or DELAYS, and `part` is the index of a segment column or a
    scored class. `bucket` is a cell's hour, a score's bin or a delay in hours; it is NULL for
    unusable scores. For a cell, `minimum` and `maximum` are the times of its first and last labels.
    """
    model, fine = batch.source.model, _fine(batch).subquery()
    segments = segment_columns(model)
    outputs = _constants(
        ("scored", "summary", "part"),
        (_COUNTS, CELLS, 0),
        (_COUNTS, DELAYS, 0),
        *((_COUNTS, SEGMENTS, i) for i in range(len(segments))),
        *((i, SCORES, i) for i in range(len(score_columns(model)))),
    )
    summary, part = outputs.c.summary, outputs.c.part
    bucket = sa.case((summary == CELLS, fine.c.time), (summary != SEGMENTS, fine.c.bucket))
    value: Sql = sa.cast(sa.null(), sa.Text)
    if segments:
        values = {i: tidy(fine.c[name]) for i, name in enumerate(segments)}
        value = sa.case((summary == SEGMENTS, sa.case(values, value=part)))
    keys = {"summary": summary, "part": part, "day": batch.day_of(fine.c.time)}
    keys |= {"version": tidy(fine.c.version), "bucket": bucket, "value": value}
    rows = (
        _with(fine, keys)
        .select_from(fine.join(outputs, fine.c.scored == outputs.c.scored))
        .where((summary != DELAYS) | bucket.is_not(None))
    )
    return _regrouped(_capped(_regrouped(rows)) if segments else rows)


def _fine(batch: Batch) -> sa.CompoundSelect[*tuple[Any, ...]]:
    source, rows = batch.source, batch.joined()
    segments, labelled_at = segment_columns(source.model), rows.c.labelled_at

    def grouped(scored: int, time: Sql, bucket: Sql, x: Sql) -> Select:
        counting = scored == _COUNTS
        keys = [
            time.label("time"),
            *rows.c["version", "predicted", "actual"],
            bucket.label("bucket"),
        ]
        keys += (rows.c[name] for name in segments if counting)
        more = [x.label("x"), *rows.c[("copies",) * batch.ids_repeat]]
        # A subquery keeps bound parameters out of the GROUP BY, where databases reject them.
        each = sa.select(*keys, *more).subquery()
        # PostgreSQL raises an error where a square underflows.
        square = sa.case((sa.func.abs(each.c.x) > 1e-150, each.c.x * each.c.x), else_=0.0)
        measures = (
            sa.func.count(),
            sa.func.sum(each.c.copies - 1) if batch.ids_repeat else sa.literal(0),
            sa.func.min(each.c.x),
            sa.func.max(each.c.x),
            *(sa.null() if counting else sa.func.sum(term) for term in (each.c.x, square)),
        )
        grouping = list(each.c)[: len(keys)]
        return sa.select(
            sa.literal_column(str(scored), sa.Integer).label("scored"),
            *grouping,
            *(sa.cast(sa.null(), sa.Text) for _ in segments if not counting),
            *(
                sa.cast(m, sa.Double).label(name)
                for name, m in zip(MEASURES, measures, strict=True)
            ),
        ).group_by(*grouping)

    delay = sa.case((labelled_at.is_not(None), _delay_hours(source, labelled_at - rows.c.at)))
    scores = (rows.c[name] for name in score_columns(source.model))
    return sa.union_all(
        grouped(_COUNTS, batch.hour_of(rows.c.at), delay, labelled_at),
        *(grouped(i, batch.day_of(rows.c.at), _bin(source, x), x) for i, x in enumerate(scores)),
    )


def _capped(grouped: Select) -> Select:
    """Keeps each day's largest values of a segment column, and gives the rest one shared name."""
    rows = grouped.subquery()
    column = [rows.c.summary, rows.c.part, rows.c.day]
    size = sa.func.sum(rows.c.n).over(partition_by=[*column, rows.c.value]).label("size")
    sized = sa.select(rows, size).subquery()
    place = sa.func.dense_rank().over(
        partition_by=list(sized.c["summary", "part", "day"]),
        order_by=[sized.c.size.desc(), sized.c.value],
    )
    kept = sa.case((place <= MOST_STORED_VALUES, sized.c.value), else_=OTHER_VALUES)
    return _with(sized, {"value": kept})


def _with(rows: sa.Subquery, changes: dict[str, Sql]) -> Select:
    return sa.select(
        *((changes[n] if n in changes else rows.c[n]).label(n) for n in (*KEYS, *MEASURES))
    )


def _regrouped(select: Select) -> Select:
    rows, extremes = select.subquery(), {"minimum": "min", "maximum": "max"}
    keys = list(rows.c[tuple(KEYS)])
    measures = (
        sa.Function(extremes.get(n, "sum"), rows.c[n], type_=sa.Double).label(n) for n in MEASURES
    )
    return sa.select(*keys, *measures).group_by(*keys)


def _constants(names: Sequence[str], *rows: Sequence[int]) -> sa.Subquery:
    def select(row: Sequence[int]) -> Select:
        pairs = zip(names, row, strict=True)
        return sa.select(*(sa.literal_column(str(n), sa.Integer).label(name) for name, n in pairs))

    return sa.union_all(*map(select, rows)).subquery()


def _delay_hours(source: Source, delay: Sql) -> Sql:
    """Rounds a delay in seconds down to a number of hours: any at first, then whole days."""
    whole = source.dialect.whole
    return sa.case(
        (delay < 0, 0),
        (delay < HOURLY_DELAYS * HOUR, whole(delay / float(HOUR))),
        else_=whole(delay / float(DAY)) * (DAY // HOUR),
    )


def _bin(source: Source, score: Sql) -> Sql:
    whole, ln, top = source.dialect.whole, sa.func.ln, source.model.predictions.top_score
    if top:
        edge = _LARGEST_LOG * _BINS_PER_LOGIT
        inside = whole(ln(score / (top - score)) * _BINS_PER_LOGIT + edge) - edge
        # The last test keeps the quotient from underflowing, which PostgreSQL takes for an error.
        return sa.case(
            (score <= 0, -edge), (score >= top, edge), (score < 1e-300, 1 - edge), else_=inside
        )
    # Raw scores have no scale, so each bin is half a percent wider than the one before.
    size = whole((ln(sa.func.abs(score)) + _LARGEST_LOG) * _BINS_PER_LOG)
    return sa.case((score > 0, size), (score < 0, -size), (score == 0, 0))
