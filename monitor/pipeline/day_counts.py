"""The two ways to a day's counts: recounting all its rows, or adding new ones to what is stored.

Either way, the day is first brought to the scan's settled cutoff. Any later rows are then added
afresh on every pass, so it does not matter in which order they land.
"""

from collections.abc import Collection, Sequence
from datetime import date

import numpy as np
import pandas as pd

from monitor.config import Model
from monitor.core.arrays import Bools, Floats
from monitor.core.scans import ChangeScan, Cutoff
from monitor.core.summaries import (
    NOTHING,
    REPEATS,
    SHARED_IDS,
    UNUSABLE_SCORES,
    DayCounts,
    DayTotals,
    Summaries,
    of_days,
)
from monitor.pipeline.feature_counts import with_features
from monitor.source import Source, difference, recount
from monitor.store.merging import merged, with_shared_ranges
from monitor.store.packing import columns_of


def recounted(source: Source, days: Sequence[date], scan: ChangeScan) -> DayCounts | None:
    def counted(days: Sequence[date], cutoff: Cutoff) -> Summaries:
        found = recount(source, days, cutoff, scan.label_rows)
        return found if scan.is_small else with_shared_ranges(found)

    if not days:
        return None
    counts, failed = _with_unsettled_rows(source, days, scan, counted(days, scan.settled))
    if not failed:
        return with_features(source, scan, counts)
    kept, again = of_days(counts.seen, set(days) - failed), counted(sorted(failed), scan.seen)
    seen: Summaries = {
        name: pd.concat(pd.DataFrame(columns_of(name, x[name])) for x in (kept, again))
        for name in kept
    }
    return with_features(source, scan, DayCounts(seen, counts.settled))


def with_new_rows(
    source: Source, days: Sequence[date], scan: ChangeScan, stored: Summaries, since: Cutoff
) -> tuple[DayCounts, set[date]]:
    """Brings counts that were `stored` at the cutoff `since` up to the scan.

    It also gives the days for which that is not possible.
    """
    failed: set[date] = set()
    if since != scan.settled:
        stored, failed = merged(stored, difference(source, days, since, scan.settled))
    counts, also_failed = _with_unsettled_rows(source, days, scan, stored)
    return counts, failed | also_failed


def with_later_rows(
    source: Source, day: date, scan: ChangeScan, held: Summaries, until: float
) -> Summaries:
    """Adds to a day's `held` counts those of its predictions after `until`, counted afresh."""
    later = recount(source, [day], scan.seen, scan.label_rows, until)
    # The held rows cannot be recounted, so a doubt about the day's largest segment values stands.
    return merged(held, {name: rows.assign(after=1) for name, rows in later.items()})[0]


def _with_unsettled_rows(
    source: Source, days: Collection[date], scan: ChangeScan, settled: Summaries
) -> tuple[DayCounts, set[date]]:
    if not (unsettled := sorted(scan.unsettled.intersection(days))):
        return DayCounts(settled, {}), set()
    seen, failed = merged(settled, difference(source, unsettled, scan.settled, scan.seen))
    return DayCounts(seen, of_days(settled, unsettled)), failed


def totals_before(model: Model, summaries: Summaries, day: date, end: int) -> DayTotals:
    """Totals a day's predictions and labels in the hours that start before `end`."""
    cells = summaries["cells"]
    earlier = cells[(cells["day"] == day) & (cells["hour"] < end)]
    return totals_by_day(model, summaries | {"cells": earlier}).get(day, DayTotals())


def totals_by_day(model: Model, summaries: Summaries) -> dict[date, DayTotals]:
    cells = columns_of("cells", summaries["cells"])
    n, last, has_a_class = cells["n"], cells["last_label"], cells["actual"] != NOTHING
    # Only the label's time shows whether a row with no decision has an unusable one.
    is_labelled = has_a_class | ((cells["invalid"] != NOTHING) & (cells["predicted"] != NOTHING))
    is_labelled |= ~np.isnan(last)
    # What a shadow would have done has no bearing on which feed a label comes from.
    is_live = ~pd.Index(cells["version"]).isin(model.shadow_versions)
    unflagged, flagged = (is_live & (cells["predicted"] == c) for c in model.classes[:2])
    odd: dict[tuple[date, str], int] = {}
    for day, kind, rows in summaries["oddities"][["day", "kind", "n"]].to_numpy():
        odd[day, kind] = max(int(rows), odd.get((day, kind), 0))  # of the class with the most

    def extreme(pick: np.ufunc, times: Floats) -> float | None:
        found = float(pick.reduce(times, initial=np.nan))
        return None if np.isnan(found) else found

    def totals(day: date, own: Bools) -> DayTotals:
        amounts = cells["without_amount"][own].sum() if model.predictions.amount else 0
        return DayTotals(
            predictions=int(n[own].sum()),
            labelled=int(n[own & is_labelled].sum()),
            well_labelled=int(n[own & has_a_class].sum()),
            repeats=odd.get((day, REPEATS), 0),
            unusable_scores=odd.get((day, UNUSABLE_SCORES), 0),
            unusable_weights=int(cells["without_weight"][own].sum()),
            unusable_amounts=int(amounts),
            shared_ids=odd.get((day, SHARED_IDS), 0),
            last_hour=int(cells["hour"][own].max()),
            first_label=extreme(np.fmin, cells["first_label"][own]),
            last_label=extreme(np.fmax, last[own]),
            last_flagged_label=extreme(np.fmax, last[own & flagged]),
            last_unflagged_label=extreme(np.fmax, last[own & unflagged]),
        )

    codes, days = pd.factorize(cells["day"])
    return {day: totals(day, codes == i) for i, day in enumerate(days)}
