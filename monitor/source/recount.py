"""Running the statement that counts days in the source, and turning its rows into summaries."""

import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from monitor.config import Model
from monitor.core.arrays import Bools, combination_codes, one_row_of_each
from monitor.core.counts import (
    CONFLICTING_LABELS,
    INVALID_REASONS,
    NO_DECISION,
    UNKNOWN_LABEL,
    Coded,
)
from monitor.core.scans import Cutoff
from monitor.core.summaries import (
    AMOUNT_BAND,
    CELLS,
    MOST_STORED_COMBINATIONS,
    MOST_STORED_VALUES,
    NO_BAND,
    NOTHING,
    OTHER_VALUES,
    REPEATS,
    SCORES,
    SHARED_IDS,
    UNUSABLE_SCORES,
    Summaries,
    lowest_amount_of,
    with_empty_keys,
)
from monitor.core.table import Table
from monitor.errors import AfterscoreError
from monitor.source import routes
from monitor.source.connection import Source
from monitor.source.group_keys import SEPARATOR, segment_columns
from monitor.source.grouping import COUNTED, summaries, unpacked_classes
from monitor.source.joined import Batch, DifferenceBatch

_MOST_GROUPS = 400_000
_ROWS_TO_LOOK_AT = 2000
_TEXTS = ("version", "value", "stratum", "peers")


def recount(
    source: Source,
    days: Sequence[date],
    cutoff: Cutoff,
    label_rows: int,
    made_after: float = 0,
    labels_since: float = 0,
) -> Summaries:
    """Counts these days from all their rows, or from the predictions timed after `made_after`."""
    batch = Batch(
        source, days, cutoff, label_rows, made_after=made_after, labels_since=labels_since
    )
    batch = batch.narrowed()
    return _count(replace(batch, caps_values=_seems_to_have_many_values(batch)))


def difference(
    source: Source, days: Sequence[date], start: Cutoff, end: Cutoff, labels_since: float = 0
) -> Summaries:
    """Counts only the ids that have a row between two cutoffs, as they stood at each.

    Every summary has one more column, `after`: 0 at the `start`, and 1 at the `end`.
    """
    return _count(
        DifferenceBatch(source, days, end, start=start, labels_since=labels_since).narrowed()
    )


def _seems_to_have_many_values(batch: Batch) -> bool:
    """Guesses from its first rows whether a day has more segment values than are kept.

    The values that were seen only once stand for as many that were not seen.
    """
    if not (columns := segment_columns(batch.source.model)):
        return False
    some = sa.select(*batch.rows(*columns).c[tuple(columns)]).limit(_ROWS_TO_LOOK_AT).subquery()
    sizes = batch.source.fetch(sa.select(sa.func.count()).select_from(some).group_by(*some.c))
    return len(sizes) + sum(n == 1 for (n,) in sizes) > MOST_STORED_COMBINATIONS


def _count(batch: Batch) -> Summaries:
    model = batch.source.model
    groups = _with_names(batch, _fetch_groups(batch))
    summary = groups["summary"]
    has_no_score = (summary == COUNTED.index(SCORES)) & np.isnan(groups["bucket"])
    found: Summaries = {"oddities": _oddities(batch, groups, has_no_score)}
    for number, spec in enumerate(COUNTED):
        rows = groups.where((summary == number) & ~has_no_score)
        names = {name: name for name in ("day", "after", "amount_band")}
        names |= {name: column.sql_name for name, column in spec.columns.items()}
        found[spec.name] = Table.of({name: rows[own] for name, own in names.items() if own in rows})
    return found | {"labelling": _labelling(model, found["labelling"])}


def _fetch_groups(batch: Batch) -> Table:
    """Fetches the rows of `summaries`, halving the batch while there are too many.

    The limit keeps a column of ids, mistaken for a version, from filling our memory.
    """
    source = batch.source
    days = batch.days
    found = source.table(source.dialect.at_most(summaries(batch), _MOST_GROUPS), _TEXTS)
    if _needs_a_cap(batch, found):
        return _fetch_groups(replace(batch, caps_values=True))
    config = source.model.predictions
    limited = {
        "version": f"model_version: {config.model_version!r}",
        "stratum": f"strata: {', '.join(map(repr, config.strata or [config.predicted]))}",
    }
    for column, key in limited.items():
        if column in found and _has_more(found, column, MOST_STORED_VALUES, ["day"]):
            raise AfterscoreError(
                f"predictions.{key} in {source.predictions.place} has over "
                f"{MOST_STORED_VALUES:,} values in a day"
            )
    if len(found) < _MOST_GROUPS:
        return found
    if len(days) == 1 and batch.has_segment_scores:
        return _fetch_groups(replace(batch, omits_segment_scores=True))
    if len(days) == 1:
        raise AfterscoreError(
            f"{days[0]} has over {_MOST_GROUPS:,} distinct groups of predictions; use fewer "
            "predictions.segments, or leave out predictions.scores or predictions.model_version"
        )
    halves = days[: len(days) // 2], days[len(days) // 2 :]
    return Table.joined(_fetch_groups(replace(batch, days=half)) for half in halves)


def _needs_a_cap(batch: Batch, groups: Table) -> bool:
    """Says whether groups that were counted with no cap have too many values, or may have."""
    # Which values are a day's largest cannot be told from the few rows of a difference.
    if batch.caps_values or "value" not in groups or isinstance(batch, DifferenceBatch):
        return False
    if len(groups) >= _MOST_GROUPS and len(batch.days) == 1:
        return True
    return _has_more(groups, "value", MOST_STORED_COMBINATIONS, ["summary", "segment", "day"])


def _has_more(groups: Table, column: str, most: int, within: list[str]) -> bool:
    """Says whether a column has over `most` values among rows that agree in those `within`."""
    if len(groups[column].names) <= most:
        return False
    scope = combination_codes(groups[name] for name in within)
    values = one_row_of_each(combination_codes([scope, groups[column]]))
    return bool(np.bincount(scope[values]).max() > most)


def _named(codes: NDArray[Any], names: Sequence[str]) -> Coded[str]:
    """Turns indexes into names. A negative one, or any if there are no names, becomes empty.

    >>> _named(np.array([1, -1, 0]), ["ham", "spam"]).tolist()
    ['spam', '', 'ham']
    """
    return Coded.of([NOTHING, *names])[codes.astype(np.int64).clip(-1, len(names) - 1) + 1]


def _with_names(batch: Batch, groups: Table) -> Table:
    """Turns midnights into dates, and the indexes of classes and segments into their names."""
    model = batch.source.model
    classes = unpacked_classes(model, groups["classes"].astype(np.int64))
    faults = [  # in the order of INVALID_REASONS
        classes["predicted"] == NO_DECISION,
        classes["actual"] == UNKNOWN_LABEL,
        classes["actual"] == CONFLICTING_LABELS,
    ]
    named = {
        "day": batch.dates_of(groups["day"]),
        **{name: _named(codes, model.classes) for name, codes in classes.items()},
        "invalid": _named(np.select(faults, range(len(faults)), -1), INVALID_REASONS),
        "segment": _named(groups["segment"], list(model.predictions.segments)),
        "scored_class": _named(groups["part"], list(model.scored_classes)),
        "has_a_decision": ~faults[0],
    }
    if "route" in groups:
        named["route"] = routes.named(model, groups["route"].astype(np.int64))
    if "value" not in groups:
        named["value"] = Coded.constant(NOTHING, len(groups))
    return groups.assign(**named)


def _oddities(batch: Batch, groups: Table, has_no_score: Bools) -> Table:
    """Counts repeated rows, unusable scores by class, and ids that versions share."""
    found = Counter[tuple[date, str, str, int]]()

    def add(kind: str, rows: Table, n: str) -> None:
        none = Coded.constant(NOTHING, len(rows))
        scored = rows["scored_class"] if kind == UNUSABLE_SCORES else none
        states = rows["after"] if "after" in rows else np.ones(len(rows))
        columns = (column.tolist() for column in (rows["day"], scored, states, rows[n]))
        for day, name, after, count in zip(*columns, strict=True):
            found[day, kind, name, after] += int(count)

    add(UNUSABLE_SCORES, groups.where(has_no_score & groups["has_a_decision"]), "n")
    if batch.ids_repeat:
        is_cell = groups["summary"] == COUNTED.index(CELLS)
        add(REPEATS, groups.where(is_cell & (groups["repeats"] > 0)), "repeats")
        if len(groups["version"].names) > 1:
            shared = batch.source.table(batch.shared_ids())
            add(SHARED_IDS, shared.assign(day=batch.dates_of(shared["day"])), "n")
    texts = ("day", "kind", "scored_class")
    columns = {name: Coded.of(key[i] for key in found) for i, name in enumerate(texts)}
    numbers = {"after": np.array([key[-1] for key in found]), "n": np.array(list(found.values()))}
    return with_empty_keys(Table.of(columns | numbers))


def _labelling(model: Model, rows: Table) -> Table:
    """Rewrites the joined texts as JSON objects, which stay readable if the config changes."""
    config = model.predictions

    def by_column(names: Sequence[str], parts: list[str]) -> dict[str, str]:
        return dict(zip(names, parts, strict=True)) if len(names) == len(parts) else {}

    def by_segment_column(parts: list[str]) -> dict[str, str]:
        return {} if parts == [OTHER_VALUES] else by_column(config.segment_columns, parts)

    def by_stratum(parts: list[str]) -> Mapping[str, object]:
        if "amount_band" not in rows:
            return by_column(config.stratum_columns, parts)
        *others, band = parts
        amount = {AMOUNT_BAND: lowest_amount_of(int(band))} if band else {}
        return by_column(config.stratum_columns, others) | amount

    def by_version(parts: list[str]) -> dict[str, str]:
        pairs = zip(parts[::2], parts[1::2], strict=False)
        known = {version: model.classes[int(k)] for version, k in pairs if k.isdecimal()}
        return known if len(known) > 1 else {}

    def as_json(column: str, read: Callable[[list[str]], Mapping[str, object]]) -> Coded[str]:
        texts = rows[column] if column in rows else Coded.constant("", len(rows))
        return texts.renamed(
            lambda text: json.dumps(read(text.split(SEPARATOR)) if text else {}, sort_keys=True)
        )

    if "amount_band" in rows:
        bands = ["" if math.isnan(x) else str(int(x)) for x in rows["amount_band"].tolist()]
        parts = [rows["strata"].tolist(), bands] if config.stratum_columns else [bands]
        rows = rows.assign(strata=Coded.of(map(SEPARATOR.join, zip(*parts, strict=True))))
    return rows.assign(
        band=np.nan_to_num(rows["band"], nan=NO_BAND),
        own_band=np.nan_to_num(rows["own_band" if "own_band" in rows else "band"], nan=NO_BAND),
        first_label_hours=np.nan_to_num(rows["first_label_hours"]),
        segments=as_json("segments", by_segment_column),
        strata=as_json("strata", by_stratum),
        peers=as_json("peers", by_version),
    )
