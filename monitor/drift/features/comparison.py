"""The comparison of one feature on some days with its normal days before them."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from monitor.core.arrays import Bools, Floats
from monitor.core.features import OPAQUE, Change, FeatureDrift
from monitor.drift.features.histograms import Histograms
from monitor.drift.features.shares import Shares, shares
from monitor.drift.features.variation import FEWEST_DAYS, Days
from monitor.drift.psi import stability_index


def compare(
    feature: str,
    found: Histograms,
    dates: Sequence[date],
    seen: Floats,
    window: Bools,
    *,
    is_fixed: bool = False,
) -> FeatureDrift:
    """Compares the `window` days with the others, which are all normal if the reference `is_fixed`.

    `seen` is how much of each day's usual traffic has been counted.
    """
    reference, window = ~window & (found.rows > 0) & (seen == 1), window & (found.rows > 0)

    def missing_rate(days: Bools) -> float | None:
        total = found.totals[days].sum()
        return float(found.by_day(found.is_missing)[days].sum() / total) if total else None

    if not (window.any() and reference.any()):
        return FeatureDrift(feature, missing_rate(window))

    def as_days(own: Shares) -> Days:
        totals = np.where(found.totals > 0, found.totals, 1)[:, None]
        weekdays = np.array([day.weekday() for day in dates])
        return Days(
            (own.of_kinds / totals).clip(0, 1), own.guessed / totals, found.rows, weekdays, seen
        )

    own, since = shares(found, reference, window), None
    if not is_fixed:
        normal, lately = as_days(own).normal_among(np.flatnonzero(reference))
        since = dates[lately[0]] if len(lately) else None
        if len(normal) < reference.sum():
            reference = np.isin(np.arange(found.days), normal)
            own = shares(found, reference, window)

    def rows(days: Bools) -> Floats:
        return np.asarray(
            own.of_cells[days].sum(0) * found.rows[days].sum() / found.totals[days].sum()
        )

    change = None
    if reference.sum() >= FEWEST_DAYS:
        surprise = as_days(own).surprise(np.flatnonzero(window), np.flatnonzero(reference))
        now, usual = (own.of_kinds[x].sum(0) / found.totals[x].sum() for x in (window, reference))
        i = _most_telling(surprise, now - usual)
        shown = float(now[i]), float(usual[i]), float(abs(surprise).max())
        change = Change(feature, *own.kinds[i], *shown)
    drift = FeatureDrift(
        feature,
        missing_rate=missing_rate(window),
        reference_missing_rate=missing_rate(reference),
        psi=stability_index(rows(reference), rows(window)),
        change=change,
        since=since,
        reference_days=int(reference.sum()),
    )
    missing, rare = own.of_kinds[reference, :2].sum(0)
    if rare > OPAQUE * (found.totals[reference].sum() - missing) > 0 and not drift.is_unusual:
        return replace(drift, psi=None, change=None, is_opaque=True)
    return drift


def _most_telling(surprise: Floats, rise: Floats) -> int:
    """Picks the kind of row that has risen most unusually, or the missing rows if they moved."""
    return 0 if abs(surprise[0]) > 1 else int(np.lexsort([rise, surprise])[-1])
