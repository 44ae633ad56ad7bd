"""What a day's summaries need beyond a recount: features, and their totals."""

import math
from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd

from monitor.config import Model
from monitor.core.arrays import Bools, Floats
from monitor.core.calendar import day_end
from monitor.core.scans import ChangeScan
from monitor.core.summaries import (
    NOTHING,
    REPEATS,
    SHARED_IDS,
    UNUSABLE_SCORES,
    DayCounts,
    DayTotals,
    Summaries,
    SummaryName,
)
from monitor.source import Source
from monitor.source.features import count_features
from monitor.store.packing import columns_of

# The features of a running day with more rows than this are counted again once it has so grown.
_CHEAP_ROWS = 100_000
_GROWTH = 1.1


def with_features(
    source: Source, scan: ChangeScan, counts: DayCounts, stored: pd.DataFrame | None = None
) -> DayCounts:
    """Adds the features to some days' counts. A day with no new predictions keeps those `stored`.

    Which values a day keeps by name depends on all its rows, so new rows cannot just be added.
    """
    model = source.model
    cells = counts.seen["cells"]
    if not model.predictions.features or cells.empty:
        return counts
    due = sorted(cells["day"].unique())
    parts = []
    if stored is not None:
        rows = cells[~cells["version"].isin(model.shadow_versions)].groupby("day")["n"].sum()
        had = stored[stored["feature"] == model.predictions.features[0]].groupby("day")["n"].sum()

        def is_stale(day: date) -> bool:
            can_wait = rows[day] > _CHEAP_ROWS and scan.as_of < day_end(day, model.timezone)
            return bool(rows[day] > had.get(day, 0) * (_GROWTH if can_wait else 1))

        due = sorted(filter(is_stale, rows.index))
        parts.append(stored[~stored["day"].isin(due)])
    if due:
        has_repeats = bool((counts.seen["oddities"]["kind"] == REPEATS).any())
        parts.append(count_features(source, due, scan.seen, has_repeats=has_repeats))
    return counts._replace(seen=counts.seen | {"features": concatenated("features", parts)})


def concatenated(name: SummaryName, parts: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Joins the rows of one summary for different days, whether stored or newly counted."""
    return pd.concat(pd.DataFrame(columns_of(name, part)) for part in parts)


def totals_of(model: Model, summaries: Summaries, day: date, before: float = math.inf) -> DayTotals:
    """Totals one day's predictions and labels, in the hours that start `before` some time."""
    cells = summaries["cells"]
    wanted = cells[(cells["day"] == day) & (cells["hour"] < before)]
    return totals_by_day(model, summaries | {"cells": wanted}).get(day, DayTotals())


def totals_by_day(model: Model, summaries: Summaries) -> dict[date, DayTotals]:
    cells = columns_of("cells", summaries["cells"])
    n, last = cells["n"], cells["last_label"]
    has_a_class = cells["actual"] != NOTHING
    # Only the label's time shows whether a row with no decision has an unusable one.
    is_labelled = has_a_class | ((cells["invalid"] != NOTHING) & (cells["predicted"] != NOTHING))
    is_labelled |= ~np.isnan(last)
    # What a shadow would have done has no bearing on which feed a label comes from.
    is_live = ~pd.Index(cells["version"]).isin(model.shadow_versions)
    unflagged, flagged = (is_live & (cells["predicted"] == c) for c in model.classes[:2])
    oddities: dict[tuple[date, str], int] = {}
    for day, kind, rows in summaries["oddities"][["day", "kind", "n"]].to_numpy():
        # Unusable scores are counted by class, and the class with the most stands for the day.
        oddities[day, kind] = max(int(rows), oddities.get((day, kind), 0))

    def extreme(pick: np.ufunc, times: Floats) -> float | None:
        found = float(pick.reduce(times, initial=np.nan))
        return None if np.isnan(found) else found

    def totals(day: date, own: Bools) -> DayTotals:
        amounts = cells["without_amount"][own].sum() if model.predictions.amount else 0
        return DayTotals(
            predictions=int(n[own].sum()),
            labelled=int(n[own & is_labelled].sum()),
            labels=int(n[own & has_a_class].sum()),
            repeats=oddities.get((day, REPEATS), 0),
            unusable_scores=oddities.get((day, UNUSABLE_SCORES), 0),
            unusable_weights=int(cells["without_weight"][own].sum()),
            unusable_amounts=int(amounts),
            shared_ids=oddities.get((day, SHARED_IDS), 0),
            last_hour=int(cells["hour"][own].max()),
            first_label=extreme(np.fmin, cells["first_label"][own]),
            last_label=extreme(np.fmax, last[own]),
            last_flagged_label=extreme(np.fmax, last[own & flagged]),
            last_unflagged_label=extreme(np.fmax, last[own & unflagged]),
        )

    codes, days = pd.factorize(cells["day"])
    return {day: totals(day, codes == i) for i, day in enumerate(days)}
