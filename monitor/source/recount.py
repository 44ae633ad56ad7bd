"""This module recounts days in the source, a batch at a time."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.config import Model
from monitor.core.arrays import Floats
from monitor.core.calendar import day_start
from monitor.core.counts import CONFLICTING_LABELS, INVALID_REASONS, PENDING, UNKNOWN_LABEL
from monitor.core.summaries import MOST_STORED_VALUES, NOTHING, DayTotals, Summaries
from monitor.errors import AfterscoreError
from monitor.source.connection import Source
from monitor.source.grouping import CELLS, DELAYS, SCORES, SEGMENTS, summaries
from monitor.source.joined import Batch

_MOST_GROUPS = 400_000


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
    columns = {
        name: cells[name].to_numpy(float) for name in cells.columns.drop(["version", "value"])
    }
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
    versions = found.loc[found["summary"] == CELLS].groupby("day")["version"].nunique()
    if (versions > MOST_STORED_VALUES).any():
        raise AfterscoreError(
            f"predictions.model_version: {source.model.predictions.model_version!r} in "
            f"{source.predictions.place} has over {MOST_STORED_VALUES:,} values in a day"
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
        invalid=named(np.select(faults, range(len(faults)), -1), INVALID_REASONS),
    )

    def pick(summary: int, **renamed: str) -> pd.DataFrame:
        return found[found["summary"] == summary].rename(columns=renamed)

    segments, scores = pick(SEGMENTS), pick(SCORES, bucket="bin")
    return {
        "cells": pick(CELLS, bucket="hour", minimum="first_label", maximum="last_label"),
        "segment_cells": segments.assign(
            segment=named(segments["part"], model.predictions.segments)
        ),
        "scores": scores.assign(scored_class=named(scores["part"], list(model.scored_classes))),
        "delays": pick(DELAYS, bucket="delay_hours"),
    }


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
        last_hour=int(cells["bucket"].max()),
        first_label=extreme(np.fmin, cells["minimum"]),
        last_label=extreme(np.fmax, last),
        last_flagged_label=extreme(np.fmax, last[cells["decided"] == 1]),
        last_unflagged_label=extreme(np.fmax, last[cells["decided"] == 0]),
    )
