"""This module recounts days in the source, a batch at a time."""

import json
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.config import Model
from monitor.core.arrays import Floats
from monitor.core.calendar import day_start
from monitor.core.counts import CONFLICTING_LABELS, INVALID_REASONS, PENDING, UNKNOWN_LABEL
from monitor.core.summaries import (
    MOST_STORED_VALUES,
    NO_BAND,
    NOTHING,
    OTHER_VALUES,
    DayTotals,
    Summaries,
)
from monitor.errors import AfterscoreError
from monitor.source.connection import Source
from monitor.source.grouping import CELLS, DELAYS, LABELLING, SCORES, SEGMENTS, summaries
from monitor.source.joined import Batch
from monitor.source.same_id import SEPARATOR

_MOST_GROUPS = 400_000
_TEXTS = ["version", "value", "stratum", "peers"]


class Recount(NamedTuple):
    """A recount is one batch's result: its summaries, and the totals of each day with rows."""

    summaries: Summaries | None
    totals: dict[date, DayTotals]


def recounts(
    source: Source, batches: Sequence[Sequence[date]], now: float
) -> Generator[Recount, None, None]:
    """Recounts each batch of days, and yields the results in order.

    Where the database allows, the next batch is already running while one is stored.
    """
    if len(batches) < 2 or source.dialect.connections < 2:
        yield from (recount(source, days, now) for days in batches)
        return

    def apart(days: Sequence[date]) -> Recount:
        with source.twin() as twin:
            return recount(twin, days, now)

    pool, running = ThreadPoolExecutor(source.dialect.connections), deque[Future[Recount]]()
    try:
        for days in batches:
            running.append(pool.submit(apart, days))
            if len(running) > source.dialect.connections:
                yield running.popleft().result()
        yield from (future.result() for future in running)
    finally:
        pool.shutdown(cancel_futures=True)


def recount(source: Source, days: Sequence[date], now: float) -> Recount:
    if not days:
        return Recount(None, {})
    model, batch = source.model, Batch(source, days, now)
    found = _groups(batch)
    by_midnight = {day_start(day, model.timezone): day for day in days}
    shared: dict[int, int] = {}
    if batch.ids_repeat and found["version"].nunique() > 1:
        shared = {int(day): int(n) for day, n in source.fetch(batch.shared_ids())}
    cells = found[found["summary"] == CELLS]
    columns = {name: cells[name].to_numpy(float) for name in cells.columns.difference(_TEXTS)}
    # What a shadow would have done has no bearing on which feed a label comes from.
    columns["decided"] = np.where(
        cells["version"].isin(model.shadow_versions), -1, cells["predicted"]
    )
    unusable = (found["summary"] == SCORES) & found["bucket"].isna()
    decided = found[unusable & (found["predicted"] >= 0)]
    unscored = decided.groupby(["day", "part"])["n"].sum().groupby("day").max()
    totals = {
        day: replace(
            _totals({name: column[own] for name, column in columns.items()}),
            unusable_scores=int(unscored.get(midnight, 0)),
            shared_ids=shared.get(midnight, 0),
        )
        for midnight, day in by_midnight.items()
        if (own := columns["day"] == midnight).any()
    }
    return Recount(
        _summaries(model, found.assign(day=found["day"].map(by_midnight))[~unusable]), totals
    )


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
    if len(days) == 1:
        raise AfterscoreError(
            f"{days[0]} has over {_MOST_GROUPS:,} distinct groups of predictions; use fewer "
            "predictions.segments, or leave out predictions.scores or predictions.model_version"
        )
    halves = days[: len(days) // 2], days[len(days) // 2 :]
    return pd.concat(
        [_groups(Batch(source, half, batch.now)) for half in halves], ignore_index=True
    )


def _summaries(model: Model, found: pd.DataFrame) -> Summaries:
    def named(codes: Iterable[int], names: Sequence[str]) -> "pd.Categorical[str]":
        """Turns indexes into names. A negative index becomes the empty name."""
        indexes = np.maximum(np.asarray(codes, dtype=np.int64), -1) + 1
        return pd.Categorical.from_codes(indexes, pd.Index([NOTHING, *names]))

    faults = [
        found["predicted"] < 0,
        found["actual"] == UNKNOWN_LABEL,
        found["actual"] == CONFLICTING_LABELS,
    ]
    found = found.assign(
        predicted=named(found["predicted"], model.classes),
        actual=named(found["actual"], model.classes),
        **{name: named(found[name], model.classes) for name in ("first", "live") if name in found},
        invalid=named(np.select(faults, range(len(faults)), -1), INVALID_REASONS),
    )

    def pick(summary: int, **renamed: str) -> pd.DataFrame:
        return found[found["summary"] == summary].rename(columns=renamed)

    segments, scores = pick(SEGMENTS), pick(SCORES, bucket="bin")
    if not model.predictions.segments:
        segments = segments.assign(value=NOTHING)
    return {
        "cells": pick(CELLS, bucket="hour", minimum="first_label", maximum="last_label"),
        "segment_cells": segments.assign(
            segment=named(segments["part"], model.predictions.segments)
        ),
        "scores": scores.assign(scored_class=named(scores["part"], list(model.scored_classes))),
        "delays": pick(DELAYS, bucket="delay_hours"),
        "labelling": _labelling(model, pick(LABELLING)),
    }


def _labelling(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    """Rewrites the joined texts as JSON objects, which stay readable if the config changes."""
    config = model.predictions
    strata = [*([str(config.predicted)] if config.decisions else []), *config.strata]

    def by_column(names: Sequence[str], parts: list[str]) -> dict[str, str]:
        return dict(zip(names, parts, strict=True)) if len(names) == len(parts) else {}

    def by_version(parts: list[str]) -> dict[str, str]:
        pairs = zip(parts[::2], parts[1::2], strict=False)
        known = {version: model.classes[int(k)] for version, k in pairs if k.isdecimal()}
        return known if len(known) > 1 else {}

    def as_json(column: str, read: Callable[[list[str]], dict[str, str]]) -> pd.Series | str:
        if column not in rows:
            return "{}"
        codes, texts = pd.factorize(rows[column].fillna(""))
        objects = (read(text.split(SEPARATOR)) if text else {} for text in texts)
        written = np.array([json.dumps(found, sort_keys=True) for found in objects], dtype=object)
        return pd.Series(written[codes], rows.index, dtype=object)

    return rows.assign(
        band=rows["bucket"].astype(float).fillna(NO_BAND),
        own_band=rows.get("own_band", rows["bucket"]).astype(float).fillna(NO_BAND),
        first_label_hours=rows["delay"].astype(float).fillna(0),
        segments=as_json(
            "value", lambda p: {} if p == [OTHER_VALUES] else by_column(config.segments, p)
        ),
        strata=as_json("stratum", partial(by_column, strata)),
        peers=as_json("peers", by_version),
    )


def _totals(cells: dict[str, Floats]) -> DayTotals:
    def extreme(pick: np.ufunc, times: Floats) -> float | None:
        found = float(pick.reduce(times, initial=np.nan))
        return None if np.isnan(found) else found

    n, actual, last = cells["n"], cells["actual"], cells["maximum"]
    return DayTotals(
        predictions=int(n.sum()),
        labelled=int(n[actual != PENDING].sum()),
        well_labelled=int(n[actual >= 0].sum()),
        repeats=int(cells["repeats"].sum()),
        unusable_weights=int(np.sum(cells.get("without_weight", 0))),
        unusable_amounts=int(np.sum(cells.get("without_amount", 0))),
        last_hour=int(cells["bucket"].max()),
        first_label=extreme(np.fmin, cells["minimum"]),
        last_label=extreme(np.fmax, last),
        last_flagged_label=extreme(np.fmax, last[cells["decided"] == 1]),
        last_unflagged_label=extreme(np.fmax, last[cells["decided"] == 0]),
    )
