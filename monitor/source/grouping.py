"""One statement computes every summary of a batch, so that all of them see the same rows.

The joined rows are grouped as few times as can be: once by hour and label delay, once by
the segments and all else that may decide who gets a label, and once by score and segments. The
summaries are then drawn from those groups.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from monitor.core.counts import NO_DECISION
from monitor.core.summaries import (
    MOST_CLASSES_IN_FULL,
    MOST_STORED_COMBINATIONS,
    MOST_STORED_VALUES,
    OTHER_VALUES,
    bins_in_a_band,
    bins_in_a_segments_bin,
)
from monitor.source.dialects.base import Rows, Select, Sql
from monitor.source.joined import Batch, Difference
from monitor.source.rounding import (
    amount_band,
    delay_hours,
    first_label_hours,
    floor_divided,
    score_band,
    score_bin,
)
from monitor.source.rows import (
    constant,
    constants,
    flag,
    score_columns,
    size_columns,
    stratum_columns,
)
from monitor.source.same_id import SEPARATOR, own_score, sizes
from monitor.source.segments import joined_text, segment_columns, segment_values, tidy

CELLS, SEGMENTS, SCORES, DELAYS, LABELLING, SEGMENT_SCORES = range(6)
POOLED = -2
"""In place of a predicted class, in the scores of a model with many classes."""
_SHARED_KEYS = ["version", "predicted", "actual", "first", "live", "after"]
_BY_HOUR, _BY_STRATUM, _BY_SCORE = range(3)


def summaries(batch: Batch) -> Select:
    """Selects every summary of a batch: its keys, and then `n` and the rest of `_measures`.

    `summary` is one of the six constants, and `segment` and `part` index a segment and a scored
    class. `bucket` is a cell's hour, a score's bin, a delay in hours or a band of scores, and is
    NULL for unusable scores. For LABELLING, `value` has the values of all segment columns, and
    `delay` is that of the first label. The band is of the score that the live version acted on, so
    a shadow has its `own_band` too. That, `live`, `stratum`, `amount_band` and `peers` are there
    only if used.
    """
    model, fine = batch.source.model, _fine(batch).subquery()
    segments = list(segment_values(model, fine).values())
    outputs = constants(
        ("way", "summary", "segment"),
        (_BY_HOUR, CELLS, 0),
        (_BY_HOUR, DELAYS, 0),
        *((_BY_STRATUM, SEGMENTS, i) for i in range(len(segments))),
        (_BY_STRATUM, LABELLING, 0),
        (_BY_SCORE, SCORES, 0),
        *((_BY_SCORE, SEGMENT_SCORES, i) for i in range(len(segments) * batch.has_segment_scores)),
    )
    summary, width = outputs.c.summary, bins_in_a_segments_bin(model.predictions.top_score)
    keys = {name: fine.c[name] for name in _SHARED_KEYS if name in fine.c} | {
        "summary": summary,
        "segment": outputs.c.segment,
        "part": sa.func.coalesce(fine.c.part, 0),
        "day": batch.day_of(fine.c.time),
        "version": tidy(fine.c.version),
        "bucket": sa.case(
            (summary == CELLS, fine.c.time),
            (summary == SEGMENT_SCORES, floor_divided(batch.source, fine.c.bucket, width) * width),
            (summary != SEGMENTS, fine.c.bucket),
        ),
        **{
            n: sa.case((summary == LABELLING, fine.c[n]))
            for n in ("delay", "own_band", "amount_band")
            if n in fine.c
        },
    }
    texts: dict[str, list[Sql]] = {
        "value": [tidy(fine.c[name]) for name in segment_columns(model)],
        "stratum": [tidy(fine.c[name]) for name in stratum_columns(model)],
        "peers": [column for column in fine.c if column.name.startswith("peer")],
    }
    for name, parts in texts.items():
        if parts:
            keys[name] = sa.case((summary == LABELLING, joined_text(parts, SEPARATOR)))
    if segments:
        of_one = sa.case(dict(enumerate(segments)), value=outputs.c.segment)
        is_by_segment = summary.in_([SEGMENTS, SEGMENT_SCORES])
        keys["value"] = sa.case((is_by_segment, of_one), else_=keys["value"])
    rows = (
        sa.select(*(sql.label(name) for name, sql in keys.items()), *_split(fine)[1])
        .select_from(fine.join(outputs, fine.c.way == outputs.c.way))
        .where(summary.not_in([DELAYS, SEGMENT_SCORES]) | keys["bucket"].is_not(None))
    )
    # Which values are a day's largest cannot be told from the few rows of a difference.
    is_capped = segments and not isinstance(batch, Difference)
    return _regrouped(_capped(_regrouped(rows)) if is_capped else rows)


class _Way(NamedTuple):
    """One way to group rows: by the shared keys and these, with the extremes of `x`."""

    number: int
    keys: dict[str, Sql]
    """`time` is always one of them, and is never NULL."""
    x: Sql | None = None


def _fine(batch: Batch) -> sa.CompoundSelect[*tuple[Any, ...]]:
    source, model, rows = batch.source, batch.source.model, _keyed(batch)
    day, scores = batch.day_of(rows.c.hour), score_columns(model)
    texts = {c.name: c for c in rows.c if c.name.startswith(("segment", "peer"))}
    texts |= {name: rows.c.get(f"live_{name}", rows.c[name]) for name in stratum_columns(model)}
    finer: dict[str, Sql] = {"delay": rows.c.first_delay} if model.binary else {}
    if "amount_band" in rows.c:
        finer["amount_band"] = rows.c.amount_band
    if scores:
        finer["bucket"] = score_band(source, rows.c.get("acted_bin", rows.c.bin))
        if model.binary and "acted_bin" in rows.c:
            finer["own_band"] = score_band(source, rows.c.bin)
    ways = [
        _Way(_BY_HOUR, {"time": rows.c.hour, "bucket": rows.c.delay}, rows.c.labelled_at),
        _Way(_BY_STRATUM, {"time": day, **finer, **texts}),
    ]
    if len(scores) == 1:
        by_bin = {"time": day, "bucket": rows.c.bin, **_segments_of_scores(batch, rows)}
        ways.append(_Way(_BY_SCORE, by_bin, rows.c.score0))
    absent: dict[str, Sql] = {
        **dict.fromkeys(("part", "bucket", "delay", *finer), sa.cast(sa.null(), sa.BigInteger)),
        **dict.fromkeys(texts, sa.cast(sa.null(), sa.Text)),
    }
    together = [ways] if source.dialect.prefers_grouping_sets else [[way] for way in ways]
    selects = [_grouped(batch, rows, some, absent) for some in together]
    if len(scores) > 1:
        each = _each_score(batch, rows)
        by_score = _Way(_BY_SCORE, _keys_of_a_score(batch, each), each.c.score)
        selects.append(_grouped(batch, each, [by_score], absent))
    return sa.union_all(*selects)


def _grouped(batch: Batch, rows: Rows, ways: list[_Way], absent: dict[str, Sql]) -> Select:
    """Groups rows in one way, or in several at once. A key that a way lacks is `absent`."""
    shared = [name for name in _SHARED_KEYS if name in rows.c]
    own = {f"{name}{way.number}_": sql for way in ways for name, sql in way.keys.items()}
    own |= {f"x{way.number}_": way.x for way in ways if way.x is not None}
    kept = (rows.c[name] for name in shared if f"{name}{ways[0].number}_" not in own)
    # A subquery keeps bound parameters out of the GROUP BY, where databases reject them.
    select = sa.select(*kept, *_carried(rows), *(sql.label(name) for name, sql in own.items()))
    each = batch.source.dialect.once(select) if ways[1:] else select.subquery()

    def key(name: str, way: _Way) -> Sql:
        if name in way.keys:
            return each.c[f"{name}{way.number}_"]
        return each.c[name] if name in shared else absent[name]

    def columns(way: _Way) -> dict[str, Sql]:
        keys = {name: key(name, way) for name in ("time", *shared, *absent)}
        x = each.c.get(f"x{way.number}_")
        measures = _measures(batch, each, x, of_scores=way.number == _BY_SCORE)
        doubles = {name: sa.cast(sql, sa.Double) for name, sql in measures.items()}
        return {"way": constant(way.number)} | keys | doubles

    sets = [[key(name, way) for name in dict.fromkeys([*shared, *way.keys])] for way in ways]
    first, *others = map(columns, ways)
    if not others:
        return sa.select(*(sql.label(name) for name, sql in first.items())).group_by(*sets[0])
    is_its_row = [key("time", way).is_not(None) for way in ways[1:]]
    chosen = (
        sa.case(*zip(is_its_row, (x[name] for x in others), strict=True), else_=sql).label(name)
        for name, sql in first.items()
    )
    # Planners expect next to no row to pass this. They then hash the groups, and sort no rows.
    every_row = flag(key("time", ways[0]).is_not(None)) == constant(1)
    grouping_sets = sa.func.grouping_sets(*(sa.tuple_(*keys) for keys in sets))
    return sa.select(*chosen).where(every_row).group_by(grouping_sets)


def _each_score(batch: Batch, rows: sa.CTE) -> sa.Subquery:
    """Gives each row once for each scored class, with that class as `part` and its `score`."""
    scores = score_columns(batch.source.model)
    parts = constants(["part"], *([i] for i in range(len(scores))))
    score = sa.case(*((constant(i), rows.c[x]) for i, x in enumerate(scores)), value=parts.c.part)
    kept = [*(rows.c[name] for name in _SHARED_KEYS if name in rows.c), *_carried(rows)]
    kept += _segments_of_scores(batch, rows).values()
    select = sa.select(*kept, rows.c.hour, parts.c.part, score.label("score"))
    return batch.source.dialect.once(select.select_from(rows.join(parts, sa.true())))


def _keys_of_a_score(batch: Batch, rows: sa.Subquery) -> dict[str, Sql]:
    """Gives the keys by which the rows of `_each_score` are counted.

    With many classes, nearly every one would be a group of its own. So the bins are then bands,
    and the rows that are neither predicted nor labelled as the scored class are pooled: they have
    no predicted class, and any label is given as some other class.
    """
    source, model, part = batch.source, batch.source.model, rows.c.part
    bin_ = score_bin(source, rows.c.score)
    keys = {"time": batch.day_of(rows.c.hour), "part": part, "bucket": bin_}
    if len(model.classes) <= MOST_CLASSES_IN_FULL:
        return keys | _segments_of_scores(batch, rows)
    is_pooled = (rows.c.predicted >= 0) & (rows.c.predicted != part) & (rows.c.actual != part)
    label = sa.case((rows.c.actual < 0, rows.c.actual), (part == 0, 1), else_=0)
    pooled = {"predicted": POOLED, "actual": label, "first": label, "live": NO_DECISION}
    keys |= {n: sa.case((is_pooled, x), else_=rows.c[n]) for n, x in pooled.items() if n in rows.c}
    return keys | {"bucket": score_band(source, bin_) * bins_in_a_band(model.predictions.top_score)}


def _segments_of_scores(batch: Batch, rows: Rows) -> dict[str, Sql]:
    names = segment_columns(batch.source.model) if batch.has_segment_scores else []
    return {name: rows.c[name] for name in names}


def _carried(rows: Rows) -> list[Any]:
    return [c for c in rows.c if c.name.endswith(("copies", "retry", "weight", "amount"))]


def _keyed(batch: Batch) -> sa.CTE:
    """Selects the joined rows, with their times and scores rounded once for all groupings."""
    source, model, rows = batch.source, batch.source.model, batch.joined()
    at, labelled_at, own = rows.c.at, rows.c.labelled_at, own_score(model, rows)
    keys: dict[str, Sql] = {
        "delay": sa.case((labelled_at.is_not(None), delay_hours(source, labelled_at - at)))
    }
    if model.binary:
        # It tells chargebacks from reviews, and says how many reviews of flags are still due.
        matters = (rows.c.first == 1) | (rows.c.predicted == 1)
        keys["first_delay"] = sa.case((matters, first_label_hours(rows.c.first_at - at)))
    if model.classes_with_amount_bands:
        keys["amount_band"] = amount_band(source, rows)
    for name, score in (("bin", own), ("acted_bin", rows.c.get("live_score"))):
        if score is not None:
            keys[name] = score_bin(source, score)
    kept = (column for column in rows.c if column.name not in ("at", "first_at", "live_score"))
    small = (sa.cast(sql, sa.Integer).label(name) for name, sql in keys.items())
    return sa.select(*kept, batch.hour_of(at).label("hour"), *small).cte()


def _measures(batch: Batch, rows: sa.Subquery, x: Sql | None, *, of_scores: bool) -> dict[str, Sql]:
    """Gives what is kept of each group. `x` is a score or a label's time.

    The sums of weights and of amounts are there only if they can differ from what `n` implies.
    """
    model, count, total = batch.source.model, sa.func.count(), sa.func.sum
    own = sizes(model, rows)
    found: dict[str, Sql] = {
        "n": count,
        "repeats": total(rows.c.copies - 1) if batch.ids_repeat else sa.literal(0),
        "minimum": sa.null() if x is None else sa.func.min(x),
        "maximum": sa.null() if x is None else sa.func.max(x),
        "total": sa.null(),
        "squares": sa.null(),
    }
    if "retry" in rows.c:
        found["retries"] = total(rows.c.retry)
    if of_scores and x is not None:
        # PostgreSQL raises an error where a product underflows.
        score = sa.case((sa.func.abs(x) > 1e-100, x), else_=0.0)
        weighted = score * rows.c.weight if "weight" in rows.c else score
        found |= {"total": total(weighted), "squares": total(weighted * score)}
    for name, size in own.items():
        if name in size_columns(model):
            found[name] = total(size)
            found[f"without_{name}"] = count - sa.func.count(rows.c[name])
        if name in size_columns(model) or f"cluster_{name}" in rows.c:
            found[f"squared_{name}"] = total(size * rows.c.get(f"cluster_{name}", size))
    return found


def _capped(grouped: Select) -> Select:
    """Keeps each day's largest values of a segment column, and gives the rest one shared name."""
    rows = grouped.subquery()
    column = [rows.c.summary, rows.c.segment, rows.c.day]
    size = sa.func.sum(rows.c.n).over(partition_by=[*column, rows.c.value]).label("size")
    sized = sa.select(rows, size).subquery()
    place = sa.func.dense_rank().over(
        partition_by=list(sized.c["summary", "segment", "day"]),
        order_by=[sized.c.size.desc(), sized.c.value],
    )
    most = sa.case(
        (sized.c.summary == SEGMENTS, MOST_STORED_VALUES), else_=MOST_STORED_COMBINATIONS
    )
    value = sa.case((place <= most, sized.c.value), else_=OTHER_VALUES).label("value")
    return sa.select(value, *(c for c in sized.c if c.name not in ("value", "size")))


def _regrouped(select: Select) -> Select:
    (keys, measures), extremes = _split(select.subquery()), {"minimum": "min", "maximum": "max"}
    totals = (
        sa.Function(extremes.get(c.name, "sum"), c, type_=sa.Double).label(c.name) for c in measures
    )
    return sa.select(*keys, *totals).group_by(*keys)


def _split(rows: sa.Subquery) -> tuple[list[Any], list[Any]]:
    """Splits the columns into the keys, and the measures, which start with `n`."""
    columns, first = list(rows.c), rows.c.keys().index("n")
    return columns[:first], columns[first:]
