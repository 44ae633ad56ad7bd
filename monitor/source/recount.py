"""Running the statement that counts days in the source, and turning its rows into summaries."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import sqlalchemy as sa

from monitor.config import Model
from monitor.core.arrays import Bools
from monitor.core.counts import CONFLICTING_LABELS, INVALID_REASONS, NO_DECISION, UNKNOWN_LABEL
from monitor.core.scans import Cutoff
from monitor.core.summaries import (
    AMOUNT_BAND,
    CELLS,
    EMPTY_KEYS,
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
)
from monitor.errors import AfterscoreError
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
    summary = groups["summary"].to_numpy()
    has_no_score = (summary == COUNTED.index(SCORES)) & groups["bucket"].isna().to_numpy()
    found: Summaries = {"oddities": _oddities(batch, groups, has_no_score)}
    for number, spec in enumerate(COUNTED):
        names = {column.sql_name: name for name, column in spec.columns.items()}
        columns = groups.columns.intersection(["day", "after", "amount_band", *names])
        rows = groups[columns].take(np.flatnonzero((summary == number) & ~has_no_score))
        found[spec.name] = rows.rename(columns=names)
    return found | {"labelling": _labelling(model, found["labelling"])}


def _fetch_groups(batch: Batch) -> pd.DataFrame:
    """Fetches the rows of `summaries`, halving the batch while there are too many.

    The limit keeps a column of ids, mistaken for a version, from filling our memory.
    """
    source = batch.source
    days = batch.days
    found = source.frame(source.dialect.at_most(summaries(batch), _MOST_GROUPS))
    found = found.assign(**{name: _categorical(found[name]) for name in _TEXTS if name in found})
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
    return pd.concat(
        [_fetch_groups(replace(batch, days=half)) for half in halves], ignore_index=True
    )


def _needs_a_cap(batch: Batch, groups: pd.DataFrame) -> bool:
    """Says whether groups that were counted with no cap have too many values, or may have."""
    # Which values are a day's largest cannot be told from the few rows of a difference.
    if batch.caps_values or "value" not in groups or isinstance(batch, DifferenceBatch):
        return False
    if len(groups) >= _MOST_GROUPS and len(batch.days) == 1:
        return True
    return _has_more(groups, "value", MOST_STORED_COMBINATIONS, ["summary", "segment", "day"])


def _has_more(groups: pd.DataFrame, column: str, most: int, within: list[str]) -> bool:
    """Says whether a column has over `most` values among rows that agree in those `within`."""
    if groups[column].nunique() <= most:
        return False
    return bool(groups.groupby(within)[column].nunique().max() > most)


def _categorical(texts: pd.Series) -> "pd.Categorical[str]":
    codes, names = pd.factorize(np.asarray(texts.array, object))
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object), validate=False)


def _named(codes: Iterable[int], names: Sequence[str]) -> "pd.Categorical[str]":
    """Turns indexes into names. A negative one, or any if there are no names, becomes empty.

    >>> list(_named([1, -1, 0], ["ham", "spam"]))
    ['spam', '', 'ham']
    """
    indexes = np.asarray(codes, dtype=np.int64).clip(-1, len(names) - 1) + 1
    return pd.Categorical.from_codes(
        indexes, pd.Index([NOTHING, *names], dtype=object), validate=False
    )


def _with_names(batch: Batch, groups: pd.DataFrame) -> pd.DataFrame:
    """Turns midnights into dates, and the indexes of classes and segments into their names."""
    model = batch.source.model
    classes = unpacked_classes(model, groups["classes"].to_numpy(np.int64))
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
    nothing = {"value": _named(np.zeros(len(groups)), [])}
    return pd.DataFrame(nothing | dict(groups.items()) | named, copy=False)


def _oddities(batch: Batch, groups: pd.DataFrame, has_no_score: Bools) -> pd.DataFrame:
    """Counts repeated rows, unusable scores by class, and ids that versions share."""
    found = Counter[tuple[date, str, str, int]]()

    def add(kind: str, rows: pd.DataFrame, n: str) -> None:
        none = [NOTHING] * len(rows)
        scored = rows["scored_class"] if kind == UNUSABLE_SCORES else none
        states = rows["after"] if "after" in rows else [1] * len(rows)
        for day, name, after, count in zip(rows["day"], scored, states, rows[n], strict=True):
            found[day, kind, name, after] += int(count)

    if has_no_score.any():
        add(UNUSABLE_SCORES, groups[has_no_score & groups["has_a_decision"]], "n")
    if batch.ids_repeat:
        is_cell = groups["summary"] == COUNTED.index(CELLS)
        add(REPEATS, groups[is_cell & (groups["repeats"] > 0)], "repeats")
        if groups["version"].nunique() > 1:
            shared = batch.source.frame(batch.shared_ids())
            add(SHARED_IDS, shared.assign(day=batch.dates_of(shared["day"])), "n")
    rows = [(*key, n, *EMPTY_KEYS.values()) for key, n in found.items()]
    return pd.DataFrame(rows, columns=["day", "kind", "scored_class", "after", "n", *EMPTY_KEYS])


def _labelling(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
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

    def as_json(
        column: str, read: Callable[[list[str]], Mapping[str, object]]
    ) -> "pd.Categorical[str]":
        codes, texts = pd.factorize(rows[column]) if column in rows else (np.zeros(len(rows)), [""])
        objects = (read(text.split(SEPARATOR)) if text else {} for text in texts)
        written = np.array([json.dumps(found, sort_keys=True) for found in objects], dtype=object)
        merged, names = pd.factorize(written)
        return _named(merged[codes.astype(np.int64)], list(names))

    if "amount_band" in rows:
        band = rows["amount_band"].astype("Int64").astype("string").fillna("")
        before = rows["strata"].astype("string") + SEPARATOR if config.stratum_columns else ""
        rows = rows.assign(strata=before + band)
    return rows.assign(
        band=rows["band"].astype(float).fillna(NO_BAND),
        own_band=rows.get("own_band", rows["band"]).astype(float).fillna(NO_BAND),
        first_label_hours=rows["first_label_hours"].astype(float).fillna(0),
        segments=as_json("segments", by_segment_column),
        strata=as_json("strata", by_stratum),
        peers=as_json("peers", by_version),
    )
