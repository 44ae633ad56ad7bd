"""This module runs the statements that count days in the source, and names what they return."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from monitor.config import Model
from monitor.core.calendar import day_start
from monitor.core.counts import CONFLICTING_LABELS, INVALID_REASONS, NO_DECISION, UNKNOWN_LABEL
from monitor.core.scans import Cutoff
from monitor.core.summaries import (
    AMOUNT_BAND,
    MOST_STORED_VALUES,
    NO_BAND,
    NOTHING,
    OTHER_VALUES,
    REPEATS,
    SHARED_IDS,
    UNUSABLE_SCORES,
    Summaries,
    lowest_amount_of,
)
from monitor.errors import AfterscoreError
from monitor.source.connection import Source
from monitor.source.grouping import (
    CELLS,
    DELAYS,
    LABELLING,
    SCORES,
    SEGMENT_SCORES,
    SEGMENTS,
    summaries,
)
from monitor.source.joined import Batch, Difference
from monitor.source.same_id import SEPARATOR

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
    return _count(Difference(source, days, end, start=start))


def _count(batch: Batch) -> Summaries:
    source, model, found = batch.source, batch.source.model, _groups(batch)
    summary = found["summary"]
    unusable = (summary == SCORES) & found["bucket"].isna()
    repeats = found[(summary == CELLS) & (found["repeats"] > 0)]
    odd = [
        repeats.assign(n=repeats["repeats"], value=REPEATS, part=-1),
        found[unusable & (found["predicted"] != NO_DECISION)].assign(value=UNUSABLE_SCORES),
    ]
    if batch.ids_repeat and found["version"].nunique() > 1:
        odd.append(source.frame(batch.shared_ids()).assign(value=SHARED_IDS, part=-1))
    keys = ["day", "value", "part", *found.columns.intersection(["after"])]
    oddities = pd.concat([rows[[*keys, "n"]] for rows in odd]).astype({"n": float})
    oddities = oddities.groupby(keys, as_index=False).sum()

    by_midnight = {day_start(day, model.timezone): day for day in batch.days}
    found, oddities = (
        x.assign(day=x["day"].map(by_midnight)) for x in (found[~unusable], oddities)
    )
    return _summaries(model, found) | {"oddities": _oddities(model, oddities)}


def _groups(batch: Batch) -> pd.DataFrame:
    """Fetches the rows of `summaries`, halving the batch while there are too many.

    The limit keeps a column of ids, mistaken for a version, from filling our memory.
    """
    source, days = batch.source, batch.days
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
        return _groups(replace(batch, omits_segment_scores=True))
    if len(days) == 1:
        raise AfterscoreError(
            f"{days[0]} has over {_MOST_GROUPS:,} distinct groups of predictions; use fewer "
            "predictions.segments, or leave out predictions.scores or predictions.model_version"
        )
    halves = days[: len(days) // 2], days[len(days) // 2 :]
    return pd.concat([_groups(replace(batch, days=half)) for half in halves], ignore_index=True)


def _named(codes: Iterable[int], names: Sequence[str]) -> "pd.Categorical[str]":
    """Turns indexes into names. A negative one, or any if there are no names, becomes empty."""
    indexes = np.asarray(codes, dtype=np.int64).clip(-1, len(names) - 1) + 1
    return pd.Categorical.from_codes(indexes, pd.Index([NOTHING, *names]))


def _oddities(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    of_class = _named(rows["part"], list(model.scored_classes))
    blank = dict.fromkeys(("version", "predicted", "actual", "invalid"), NOTHING)
    return rows.assign(kind=rows["value"], scored_class=of_class, **blank)


def _summaries(model: Model, found: pd.DataFrame) -> Summaries:
    faults = [
        found["predicted"] == NO_DECISION,
        found["actual"] == UNKNOWN_LABEL,
        found["actual"] == CONFLICTING_LABELS,
    ]
    found = found.assign(
        predicted=_named(found["predicted"], model.classes),
        actual=_named(found["actual"], model.classes),
        **{name: _named(found[name], model.classes) for name in ("first", "live") if name in found},
        invalid=_named(np.select(faults, range(len(faults)), -1), INVALID_REASONS),
        segment=_named(found["segment"], list(model.predictions.segments)),
        scored_class=_named(found["part"], list(model.scored_classes)),
        value=found.get("value", NOTHING),
    )

    def pick(summary: int, **renamed: str) -> pd.DataFrame:
        return found[found["summary"] == summary].rename(columns=renamed)

    return {
        "cells": pick(CELLS, bucket="hour", minimum="first_label", maximum="last_label"),
        "segment_cells": pick(SEGMENTS),
        "scores": pick(SCORES, bucket="bin"),
        "segment_scores": pick(SEGMENT_SCORES, bucket="bin"),
        "delays": pick(DELAYS, bucket="delay_hours"),
        "labelling": _labelling(model, pick(LABELLING)),
    }


def _labelling(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    """Rewrites the joined texts as JSON objects, which stay readable if the config changes."""
    config = model.predictions
    strata = [*([str(config.predicted)] if config.decisions else []), *config.strata]

    def by_column(names: Sequence[str], parts: list[str]) -> dict[str, str]:
        return dict(zip(names, parts, strict=True)) if len(names) == len(parts) else {}

    def by_stratum(parts: list[str]) -> Mapping[str, object]:
        if "amount_band" not in rows or not parts:
            return by_column(strata, parts)
        *others, band = parts
        amount = {AMOUNT_BAND: lowest_amount_of(int(band))} if band else {}
        return by_column(strata, others) | amount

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
        before = rows["stratum"].astype("string") + SEPARATOR if strata else ""
        rows = rows.assign(stratum=before + band)
    return rows.assign(
        band=rows["bucket"].astype(float).fillna(NO_BAND),
        own_band=rows.get("own_band", rows["bucket"]).astype(float).fillna(NO_BAND),
        first_label_hours=rows["delay"].astype(float).fillna(0),
        segments=as_json(
            "value", lambda p: {} if p == [OTHER_VALUES] else by_column(config.segment_columns, p)
        ),
        strata=as_json("stratum", by_stratum),
        peers=as_json("peers", by_version),
    )
