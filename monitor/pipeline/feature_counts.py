"""When the features of a day are counted.

Which values a day keeps by name depends on all its rows, so new rows cannot just be added.
"""

from collections.abc import Sequence
from datetime import date

import pandas as pd

from monitor.core.calendar import day_end
from monitor.core.scans import ChangeScan
from monitor.core.summaries import REPEATS, DayCounts
from monitor.source import Source, count_features
from monitor.store.packing import columns_of

# A running day with more rows than this is counted again only once it has grown by so much.
_CHEAP_ROWS, _GROWTH = 100_000, 1.1


def with_features(source: Source, scan: ChangeScan, counts: DayCounts) -> DayCounts:
    """Adds the features to the counts of days that have been recounted."""
    if not source.model.predictions.features or counts.seen["cells"].empty:
        return counts
    found = _counted(source, scan, counts, sorted(counts.seen["cells"]["day"].unique()))
    return counts._replace(seen=counts.seen | {"features": found})


def with_current_features(
    source: Source, scan: ChangeScan, counts: DayCounts, stored: pd.DataFrame
) -> DayCounts:
    """Adds the features to the counts of days that took new rows. Labels leave them as `stored`."""
    model, cells = source.model, counts.seen["cells"]
    if not model.predictions.features:
        return counts
    rows = cells[~cells["version"].isin(model.shadow_versions)].groupby("day")["n"].sum()
    had = stored[stored["feature"] == model.predictions.features[0]].groupby("day")["n"].sum()

    def is_stale(day: date) -> bool:
        can_wait = rows[day] > _CHEAP_ROWS and scan.as_of < day_end(day, model.timezone)
        return bool(rows[day] > had.get(day, 0) * (_GROWTH if can_wait else 1))

    stale = sorted(filter(is_stale, rows.index))
    parts = [stored[~stored["day"].isin(stale)]]
    parts += [_counted(source, scan, counts, stale)] if stale else []
    found = pd.concat(pd.DataFrame(columns_of("features", part)) for part in parts)
    return counts._replace(seen=counts.seen | {"features": found})


def _counted(
    source: Source, scan: ChangeScan, counts: DayCounts, days: Sequence[date]
) -> pd.DataFrame:
    has_repeats = bool((counts.seen["oddities"]["kind"] == REPEATS).any())
    return count_features(source, days, scan.seen, has_repeats=has_repeats)
