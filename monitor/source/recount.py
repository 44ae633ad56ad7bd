"""Running the statement that counts days in the source, and turning its rows into summaries."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from monitor.config import Model
from monitor.core.counts import CONFLICTING_LABELS, INVALID_REASONS, NO_DECISION, UNKNOWN_LABEL
from monitor.core.scans import Cutoff
from monitor.core.summaries import (
    AMOUNT_BAND,
    CELLS,
    EMPTY_KEYS,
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
from monitor.source.group_keys import SEPARATOR
from monitor.source.grouping import COUNTED, summaries
from monitor.source.joined import Batch, DifferenceBatch

_MOST_GROUPS = 400_000


def recount(
    source: Source, days: Sequence[date], cutoff: Cutoff, label_rows: int, made_after: float = 0
) -> Summaries:
    """Counts these days from all their rows, or from the predictions timed after `made_after`."""
    return _count(Batch(source, days, cutoff, label_rows, made_after=made_after))


def difference(source: Source, days: Sequence[date], start: Cutoff, end: Cutoff) -> Summaries:
    """Counts only the ids that have a row between two cutoffs, as they stood at each.

    Every summary has one more column, `after`: 0 at the `start`, and 1 at the `end`.
    """
    return _count(DifferenceBatch(source, days, end, start=start))


def _count(batch: Batch) -> Summaries:
    model = batch.source.model
    groups = _fetch_groups(batch)
    has_no_score = (groups["summary"] == COUNTED.index(SCORES)) & groups["bucket"].isna()
    oddities = _oddities(batch, groups, has_no_score)
    rows = _with_names(batch, groups[~has_no_score])
    summary = rows["summary"].to_numpy()
    found: Summaries = {}
    for number, spec in enumerate(COUNTED):
        names = {column.sql_name: column.name for column in spec.own}
        found[spec.name] = rows[summary == number].rename(columns=names)
    return found | {"labelling": _labelling(model, found["labelling"]), "oddities": oddities}


def _fetch_groups(batch: Batch) -> pd.DataFrame:
    """Fetches the rows of `summaries`, halving the batch while there are too many.

    The limit keeps a column of ids, mistaken for a version, from filling our memory.
    """
    source = batch.source
    days = batch.days
    found = source.frame(source.dialect.at_most(summaries(batch), _MOST_GROUPS))
    config = source.model.predictions
    limited = {
        "version": f"model_version: {config.model_version!r}",
        "stratum": f"strata: {', '.join(map(repr, config.strata or [config.predicted]))}",
    }
    for column, key in limited.items():
        if column in found and (found.groupby("day")[column].nunique() > MOST_STORED_VALUES).any():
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


def _named(codes: Iterable[int], names: Sequence[str]) -> "pd.Categorical[str]":
    """Turns indexes into names. A negative one, or any if there are no names, becomes empty.

    >>> list(_named([1, -1, 0], ["ham", "spam"]))
    ['spam', '', 'ham']
    """
    indexes = np.asarray(codes, dtype=np.int64).clip(-1, len(names) - 1) + 1
    return pd.Categorical.from_codes(indexes, pd.Index([NOTHING, *names]))


def _with_names(batch: Batch, groups: pd.DataFrame) -> pd.DataFrame:
    """Turns midnights into dates, and the indexes of classes and segments into their names."""
    model = batch.source.model
    faults = [  # in the order of INVALID_REASONS
        groups["predicted"] == NO_DECISION,
        groups["actual"] == UNKNOWN_LABEL,
        groups["actual"] == CONFLICTING_LABELS,
    ]
    of_classes = (name for name in ("predicted", "actual", "first", "live") if name in groups)
    return groups.assign(
        day=batch.dates_of(groups["day"]),
        **{name: _named(groups[name], model.classes) for name in of_classes},
        invalid=_named(np.select(faults, range(len(faults)), -1), INVALID_REASONS),
        segment=_named(groups["segment"], list(model.predictions.segments)),
        scored_class=_named(groups["part"], list(model.scored_classes)),
        value=groups.get("value", NOTHING),
    )


def _oddities(batch: Batch, groups: pd.DataFrame, has_no_score: pd.Series) -> pd.DataFrame:
    """Counts repeated rows, unusable scores by class, and ids that versions share."""
    repeats = groups[(groups["summary"] == COUNTED.index(CELLS)) & (groups["repeats"] > 0)]
    parts = [
        repeats.assign(n=repeats["repeats"], kind=REPEATS, part=-1),
        groups[has_no_score & (groups["predicted"] != NO_DECISION)].assign(kind=UNUSABLE_SCORES),
    ]
    if batch.ids_repeat and groups["version"].nunique() > 1:
        parts.append(batch.source.frame(batch.shared_ids()).assign(kind=SHARED_IDS, part=-1))
    keys = ["day", "kind", "part", *groups.columns.intersection(["after"])]
    rows = pd.concat([part[[*keys, "n"]] for part in parts]).astype({"n": float})
    if not rows.empty:
        rows = rows.groupby(keys, as_index=False).sum()
    return rows.assign(
        day=batch.dates_of(rows["day"]),
        scored_class=_named(rows["part"], list(batch.source.model.scored_classes)),
        **EMPTY_KEYS,
    )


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

    def as_json(column: str, read: Callable[[list[str]], Mapping[str, object]]) -> pd.Series | str:
        if column not in rows:
            return "{}"
        codes, texts = pd.factorize(rows[column].fillna(""))
        objects = (read(text.split(SEPARATOR)) if text else {} for text in texts)
        written = np.array([json.dumps(found, sort_keys=True) for found in objects], dtype=object)
        return pd.Series(written[codes], rows.index, dtype=object)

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
