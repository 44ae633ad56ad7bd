"""One statement computes every summary of a batch, so that all of them see the same rows.

The joined rows are grouped as few times as can be: once by hour and label delay, once by
the segments and all else that may decide who gets a label, and once by score and segments. The
summaries are then drawn from those groups.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

import sqlalchemy as sa

from monitor.core.counts import NO_DECISION
from monitor.core.summaries import (
    COUNT,
    DELAYS,
    MOST_CLASSES_IN_FULL,
    OTHER_VALUES,
    SEGMENT_SCORES,
    SUMMARIES,
    ColumnRole,
    Grouping,
    SummaryColumn,
    SummarySpec,
    bins_in_a_band,
    bins_in_a_segments_bin,
)
from monitor.source.dialects.base import Rows, Select, Sql
from monitor.source.group_keys import (
    SEPARATOR,
    amount_band,
    as_stored_text,
    delay_hours,
    first_label_hours,
    floor_divided,
    joined_text,
    score_band,
    score_bin,
    segment_columns,
    segment_values,
)
from monitor.source.joined import Batch, DifferenceBatch, own_score, sizes
from monitor.source.rows import (
    constant,
    constants,
    indicator,
    numbered_columns,
    score_columns,
    size_columns,
    stratum_columns,
)

COUNTED = [spec for spec in SUMMARIES.values() if spec.grouping]
"""The summaries that the statement counts. Its column `summary` is an index into these."""
POOLED = -2
"""In place of a predicted class, in the scores of a model with many classes."""
_GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)
_SHARED_KEYS = ("version", "predicted", "actual", "first", "live", "after")
"""The keys of every grouping, as far as the joined rows have them."""
_MEASURED = ("copies", "retry", "weight", "amount", "cluster_weight", "cluster_amount")
"""The columns of the joined rows that `_measures` reads, as far as they have them."""
_ROLES: dict[str, ColumnRole] = {
    column.sql_name: column.role
    for spec in COUNTED
    for column in (*spec.columns.values(), SummaryColumn("repeats", COUNT, "sum"))  # for oddities
    if column.role != "key"
}
"""The role of each measure. Every other column of the statement is a key."""
_AGGREGATES = {"sum": "sum", "signed_sum": "sum", "minimum": "min", "maximum": "max"}


def summaries(batch: Batch) -> Select:
    """Selects every summary of a batch: its keys, and its `_measures`.

    Each column of a summary is there under its `sql_name`, and is NULL for the other summaries.
    `segment` and `part` index a segment and a scored class. `bucket` is NULL for unusable scores.
    For the labelling summary, `value` has the values of all segment columns. `own_band`, `live`,
    `stratum`, `amount_band` and `peers` are there only if used.
    """
    model = batch.source.model
    fine = _finest_groups(batch).subquery()
    segments = list(segment_values(model, fine).values())
    outputs = _outputs(batch)

    def is_one_that(test: Callable[[SummarySpec], bool]) -> Sql:
        return outputs.c.summary.in_([i for i, spec in enumerate(COUNTED) if test(spec)])

    def has(name: str) -> Sql:
        return is_one_that(lambda spec: any(column.sql_name == name for column in spec.own))

    width = bins_in_a_segments_bin(model.predictions.score_scale)
    wide_bin = floor_divided(batch.source, fine.c.bucket, width) * width
    keys = {name: fine.c[name] for name in _SHARED_KEYS if name in fine.c} | {
        "summary": outputs.c.summary,
        "segment": outputs.c.segment,
        "part": sa.func.coalesce(fine.c.part, 0),
        "day": batch.day_of(fine.c.time),
        "version": as_stored_text(fine.c.version),
        "bucket": sa.case(
            (is_one_that(lambda spec: spec.has_hours), fine.c.time),
            (is_one_that(lambda spec: spec.has_scores and spec.by_segment), wide_bin),
            (has("bucket"), fine.c.bucket),
        ),
    }
    for name in ("delay", "own_band"):
        if name in fine.c:
            keys[name] = sa.case((has(name), fine.c[name]))
    if "amount_band" in fine.c:  # which recount.py makes one more stratum
        keys["amount_band"] = sa.case((has("stratum"), fine.c.amount_band))
    texts = {
        "value": [as_stored_text(fine.c[name]) for name in segment_columns(model)],
        "stratum": [as_stored_text(fine.c[name]) for name in stratum_columns(model)],
        "peers": numbered_columns(fine, "peer"),
    }
    for name, parts in texts.items():
        if parts:
            keys[name] = sa.case((has(name), joined_text(parts, SEPARATOR)))
    if segments:
        of_one = sa.case(dict(enumerate(segments)), value=outputs.c.segment)
        is_by_segment = is_one_that(lambda spec: spec.by_segment)
        keys["value"] = sa.case((is_by_segment, of_one), else_=keys["value"])

    measures = (column for column in fine.c if column.name in _ROLES)
    needs_a_bucket = is_one_that(lambda spec: spec in (DELAYS, SEGMENT_SCORES))
    rows = (
        sa.select(*(sql.label(name) for name, sql in keys.items()), *measures)
        .select_from(fine.join(outputs, fine.c.way == outputs.c.way))
        .where(~needs_a_bucket | keys["bucket"].is_not(None))
    )
    # Which values are a day's largest cannot be told from the few rows of a difference.
    if segments and not isinstance(batch, DifferenceBatch):
        rows = _capped(_regrouped(rows))
    return _regrouped(rows)


def _outputs(batch: Batch) -> sa.Subquery:
    """Selects a row for each summary, or for each of its segments, with its `way` of grouping."""
    rows = []
    for number, spec in enumerate(COUNTED):
        if spec.has_scores and spec.by_segment and not batch.has_segment_scores:
            continue
        segments = len(batch.source.model.predictions.segments) if spec.by_segment else 1
        rows += [(_GROUPINGS.index(spec.grouping), number, i) for i in range(segments)]
    return constants(("way", "summary", "segment"), *rows)


class _Way(NamedTuple):
    """One way to group rows: by the shared keys and these."""

    grouping: Grouping
    keys: dict[str, Sql]
    """`time` is always one of them, and is never NULL."""
    ranged: Sql | None = None
    """The value whose minimum and maximum are kept: a score, or a label's time."""

    def alias(self, name: str) -> str:
        """Names one of its columns, among those of several ways."""
        return f"{name}_by_{self.grouping}"


def _finest_groups(batch: Batch) -> sa.CompoundSelect[*tuple[Any, ...]]:
    """Groups the joined rows in each way. The column `way` is an index into the groupings."""
    source = batch.source
    model = source.model
    rows = _rounded_rows(batch)
    day = batch.day_of(rows.c.hour)
    scores = score_columns(model)

    texts: dict[str, Sql] = {name: rows.c[name] for name in segment_columns(model)}
    texts |= {f"peer{i}": peer for i, peer in enumerate(numbered_columns(rows, "peer"))}
    texts |= {name: rows.c.get(f"live_{name}", rows.c[name]) for name in stratum_columns(model)}
    bands: dict[str, Sql] = {"delay": rows.c.first_delay} if model.binary else {}
    if "amount_band" in rows.c:
        bands["amount_band"] = rows.c.amount_band
    if scores:
        bands["bucket"] = score_band(source, rows.c.get("acted_bin", rows.c.bin))
        if model.binary and "acted_bin" in rows.c:
            bands["own_band"] = score_band(source, rows.c.bin)

    ways = [
        _Way("hour", {"time": rows.c.hour, "bucket": rows.c.delay}, rows.c.labelled_at),
        _Way("stratum", {"time": day, **bands, **texts}),
    ]
    if len(scores) == 1:
        by_bin = {"time": day, "bucket": rows.c.bin, **_segments_of_scores(batch, rows)}
        ways.append(_Way("score", by_bin, rows.c.score0))
    absent: dict[str, Sql] = {
        **dict.fromkeys(("part", "bucket", "delay", *bands), sa.cast(sa.null(), sa.BigInteger)),
        **dict.fromkeys(texts, sa.cast(sa.null(), sa.Text)),
    }
    together = [ways] if source.dialect.prefers_grouping_sets else [[way] for way in ways]
    selects = [_grouped(batch, rows, some, absent) for some in together]
    if len(scores) > 1:
        each = _each_score(batch, rows)
        by_score = _Way("score", _keys_of_a_score(batch, each), each.c.score)
        selects.append(_grouped(batch, each, [by_score], absent))
    return sa.union_all(*selects)


def _grouped(batch: Batch, rows: Rows, ways: list[_Way], absent: dict[str, Sql]) -> Select:
    """Groups rows in one way, or in several at once. A key that a way lacks is `absent`."""
    shared = [name for name in _SHARED_KEYS if name in rows.c]
    own = {way.alias(name): sql for way in ways for name, sql in way.keys.items()}
    own |= {way.alias("ranged"): way.ranged for way in ways if way.ranged is not None}
    kept = _those_of(rows, *(name for name in shared if name not in ways[0].keys), *_MEASURED)
    # A subquery keeps bound parameters out of the GROUP BY, where databases reject them.
    select = sa.select(*kept, *(sql.label(name) for name, sql in own.items()))
    each = batch.source.dialect.materialized(select) if len(ways) > 1 else select.subquery()

    def key(name: str, way: _Way) -> Sql:
        if name in way.keys:
            return each.c[way.alias(name)]
        return each.c[name] if name in shared else absent[name]

    def columns(way: _Way) -> dict[str, Sql]:
        keys = {name: key(name, way) for name in ("time", *shared, *absent)}
        ranged = each.c.get(way.alias("ranged"))
        measures = _measures(batch, each, ranged, of_scores=way.grouping == "score")
        doubles = {name: sa.cast(sql, sa.Double) for name, sql in measures.items()}
        return {"way": constant(_GROUPINGS.index(way.grouping))} | keys | doubles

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
    every_row = indicator(key("time", ways[0]).is_not(None)) == constant(1)
    grouping_sets = sa.func.grouping_sets(*(sa.tuple_(*keys) for keys in sets))
    return sa.select(*chosen).where(every_row).group_by(grouping_sets)


def _each_score(batch: Batch, rows: sa.CTE) -> sa.Subquery:
    """Gives each row once for each scored class, with that class as `part` and its `score`."""
    scores = score_columns(batch.source.model)
    parts = constants(["part"], *([i] for i in range(len(scores))))
    score = sa.case(*((constant(i), rows.c[x]) for i, x in enumerate(scores)), value=parts.c.part)
    kept = _those_of(rows, *_SHARED_KEYS, *_MEASURED)
    kept += _segments_of_scores(batch, rows).values()
    select = sa.select(*kept, rows.c.hour, parts.c.part, score.label("score"))
    return batch.source.dialect.materialized(select.select_from(rows.join(parts, sa.true())))


def _keys_of_a_score(batch: Batch, rows: sa.Subquery) -> dict[str, Sql]:
    """Gives the keys by which the rows of `_each_score` are counted.

    With many classes, nearly every one would be a group of its own. So the bins are then bands,
    and the rows that are neither predicted nor labelled as the scored class are pooled: they have
    no predicted class, and any label is given as some other class.
    """
    source = batch.source
    model = source.model
    part = rows.c.part
    bin_ = score_bin(source, rows.c.score)
    keys = {"time": batch.day_of(rows.c.hour), "part": part, "bucket": bin_}
    if len(model.classes) <= MOST_CLASSES_IN_FULL:
        return keys | _segments_of_scores(batch, rows)
    is_pooled = (rows.c.predicted >= 0) & (rows.c.predicted != part) & (rows.c.actual != part)
    label = sa.case((rows.c.actual < 0, rows.c.actual), (part == 0, 1), else_=0)
    pooled = {"predicted": POOLED, "actual": label, "first": label, "live": NO_DECISION}
    keys |= {n: sa.case((is_pooled, x), else_=rows.c[n]) for n, x in pooled.items() if n in rows.c}
    return keys | {
        "bucket": score_band(source, bin_) * bins_in_a_band(model.predictions.score_scale)
    }


def _segments_of_scores(batch: Batch, rows: Rows) -> dict[str, Sql]:
    names = segment_columns(batch.source.model) if batch.has_segment_scores else []
    return {name: rows.c[name] for name in names}


def _those_of(rows: Rows, *names: str) -> list[Sql]:
    """Gives the named columns, as far as `rows` have them."""
    return [rows.c[name] for name in names if name in rows.c]


def _rounded_rows(batch: Batch) -> sa.CTE:
    """Selects the joined rows, with their times and scores rounded once for all groupings."""
    source = batch.source
    model = source.model
    rows = batch.joined()
    at, labelled_at = rows.c.at, rows.c.labelled_at
    keys: dict[str, Sql] = {
        "delay": sa.case((labelled_at.is_not(None), delay_hours(source, labelled_at - at)))
    }
    if model.binary:
        # It tells chargebacks from reviews, and says how many reviews of flags are still due.
        matters = (rows.c.first == 1) | (rows.c.predicted == 1)
        keys["first_delay"] = sa.case((matters, first_label_hours(rows.c.first_at - at)))
    if model.classes_with_amount_bands:
        keys["amount_band"] = amount_band(source, rows)
    for name, score in (("bin", own_score(model, rows)), ("acted_bin", rows.c.get("live_score"))):
        if score is not None:
            keys[name] = score_bin(source, score)
    kept = (column for column in rows.c if column.name not in ("at", "first_at", "live_score"))
    small = (sa.cast(sql, sa.Integer).label(name) for name, sql in keys.items())
    return sa.select(*kept, batch.hour_of(at).label("hour"), *small).cte()


def _measures(
    batch: Batch, rows: sa.Subquery, ranged: Sql | None, *, of_scores: bool
) -> dict[str, Sql]:
    """Gives what is kept of each group, under the names in `_ROLES`.

    The sums of weights and of amounts are there only if they can differ from what `n` implies.
    """
    model = batch.source.model
    count = sa.func.count()
    total = sa.func.sum
    found: dict[str, Sql] = {
        "n": count,
        "repeats": total(rows.c.copies - 1) if batch.ids_repeat else sa.literal(0),
        "minimum": sa.null() if ranged is None else sa.func.min(ranged),
        "maximum": sa.null() if ranged is None else sa.func.max(ranged),
        "total": sa.null(),
        "squares": sa.null(),
    }
    if "retry" in rows.c:
        found["retries"] = total(rows.c.retry)
    if of_scores and ranged is not None:
        # PostgreSQL raises an error where a product underflows.
        score = sa.case((sa.func.abs(ranged) > 1e-100, ranged), else_=0.0)
        weighted = score * rows.c.weight if "weight" in rows.c else score
        found |= {"total": total(weighted), "squares": total(weighted * score)}
    for name, size in sizes(model, rows).items():
        if name in size_columns(model):
            found[name] = total(size)
            found[f"without_{name}"] = count - sa.func.count(rows.c[name])
        if name in size_columns(model) or f"cluster_{name}" in rows.c:
            found[f"squared_{name}"] = total(size * rows.c.get(f"cluster_{name}", size))
    return found


def _capped(grouped: Select) -> Select:
    """Keeps each day's largest values, up to a summary's cap, and gives the rest one name."""
    rows = grouped.subquery()
    scope = ("summary", "segment", "day")
    size = sa.func.sum(rows.c.n).over(partition_by=[*rows.c[scope], rows.c.value]).label("size")
    sized = sa.select(rows, size).subquery()
    place = sa.func.dense_rank().over(
        partition_by=list(sized.c[scope]), order_by=[sized.c.size.desc(), sized.c.value]
    )
    limits = {i: spec.cap.limit for i, spec in enumerate(COUNTED) if spec.cap}
    limit = sa.case(limits, value=sized.c.summary, else_=1)  # the others have no value
    value = sa.case((place <= limit, sized.c.value), else_=OTHER_VALUES).label("value")
    return sa.select(value, *(c for c in sized.c if c.name not in ("value", "size")))


def _regrouped(select: Select) -> Select:
    """Makes one row of those that have the same keys, with each measure combined by its role."""
    columns = select.subquery().c
    keys = [column for column in columns if column.name not in _ROLES]
    measures = (
        sa.Function(_AGGREGATES[_ROLES[column.name]], column, type_=sa.Double).label(column.name)
        for column in columns
        if column.name in _ROLES
    )
    return sa.select(*keys, *measures).group_by(*keys)
