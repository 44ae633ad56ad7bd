"""Adding what has changed to stored summaries, with the same result as a recount.

Counts and sums simply add up. Two things do not: a group's least and greatest value, if the row
that had it leaves; and which segment values are a day's largest, if it has too many to keep. A day
where either is in doubt is reported, to be recounted.
"""

from datetime import date

import numpy as np
import pandas as pd

from monitor.core import scans
from monitor.core.arrays import Bools, Floats, Ints, combination_codes
from monitor.core.summaries import SUMMARIES, Cap, Summaries, SummarySpec
from monitor.store.packing import Columns, columns_of

_STORED, _LEAVING, _ARRIVING = range(3)
"""The origins of a row: the stored summary, or a difference as it was and as it is."""
_EXTREMES = {"minimum": np.fmin, "maximum": np.fmax}
"""The function of each role that is an extreme. Both pass over NaN."""


def merged(stored: Summaries, difference: Summaries) -> tuple[Summaries, set[date]]:
    """Takes away a difference's rows as they were (`after` is 0), and adds them as they are (1).

    It also gives the days for which the result cannot be trusted.
    """
    result: Summaries = {}
    failed: set[date] = set()
    large = _large_days(stored)
    stored, difference = _with_segment_scores_in_both_or_neither(stored, difference)
    for name, frame in stored.items():
        spec = SUMMARIES[name]
        old = columns_of(name, frame)
        new = columns_of(name, difference[name])
        rows = {column: np.concatenate([old[column], new[column]]) for column in old}
        after = difference[name]["after"].to_numpy(bool)
        origin = np.append(np.full(len(frame), _STORED), np.where(after, _ARRIVING, _LEAVING))
        if spec.cap:
            failed.update(rows["day"][_apply_cap(spec, spec.cap, rows, origin)])
        totals, is_overdrawn, lost_an_extreme = _added_up(spec, rows, origin)
        if spec.has_scores:
            lost_an_extreme &= ~pd.Index(totals["day"]).isin(large)  # its bin still has the range
        failed.update(totals["day"][is_overdrawn | lost_an_extreme])
        result[name] = pd.DataFrame({key: pd.Series(x, dtype=x.dtype) for key, x in totals.items()})
    result = with_shared_ranges(result)
    return {name: rows[rows["n"] > 0] for name, rows in result.items()}, failed


def with_shared_ranges(summaries: Summaries) -> Summaries:
    """Gives each group of a large day's scores the least and greatest score of its whole bin.

    A new label then only moves a row between groups, and changes no range.
    """
    large = _large_days(summaries)
    specs = (spec for spec in SUMMARIES.values() if spec.has_scores)
    return summaries | {s.name: _share_ranges(s, summaries[s.name], large) for s in specs}


def _share_ranges(spec: SummarySpec, rows: pd.DataFrame, days: list[date]) -> pd.DataFrame:
    is_shared = rows["day"].isin(days).to_numpy()
    if not is_shared.any():
        return rows
    # A threshold may lie within a bin, so the rows predicted as the scored class are kept apart.
    is_flag = rows["predicted"].to_numpy(object) == rows["scored_class"].to_numpy(object)
    keys = ["day", "version", *(column.name for column in spec.own if column.role == "key")]
    bins = combination_codes([is_flag, *(rows[key] for key in keys)])
    ranges = {}
    for column in spec.own:
        if pick := _EXTREMES.get(column.role):
            own = rows[column.name].to_numpy(float)
            of_bin = _extreme_by_group(pick, bins, own, len(rows))[bins]
            ranges[column.name] = np.where(is_shared, of_bin, own)
    return rows.assign(**ranges)


def _with_segment_scores_in_both_or_neither(*both: Summaries) -> list[Summaries]:
    """A day with too many groups has no scores by segment, and must not be given a part of them."""
    lacking: set[date] = set()
    for one in both:
        lacking |= set(one["scores"]["day"].unique()) - set(one["segment_scores"]["day"].unique())
    kept = (x["segment_scores"][~x["segment_scores"]["day"].isin(lacking)] for x in both)
    return [one | {"segment_scores": rows} for one, rows in zip(both, kept, strict=True)]


def _large_days(summaries: Summaries) -> list[date]:
    day, days = pd.factorize(summaries["cells"]["day"])
    sizes = np.bincount(day, summaries["cells"]["n"].to_numpy(float), len(days))
    return list(days[sizes >= scans.LARGE_DAY])


def _added_up(spec: SummarySpec, rows: Columns, origin: Ints) -> tuple[Columns, Bools, Bools]:
    """Adds up the rows that have the same keys, each column by its role.

    It also marks the groups that more rows leave than they had, and those that lose an extreme.
    """
    group = combination_codes(rows[key] for key in spec.keys)
    _, first = np.unique(group, return_index=True)
    groups = len(first)
    sign = np.where(origin == _LEAVING, -1, 1)
    staying = np.bincount(group, rows["n"] * sign * (origin != _ARRIVING), groups)
    totals = {key: rows[key][first] for key in spec.keys}
    lost_an_extreme = np.zeros(groups, dtype=bool)
    for name, column in spec.columns.items():
        if pick := _EXTREMES.get(column.role):
            had, leaving, arriving = (
                _extreme_by_group(pick, group[origin == x], rows[name][origin == x], groups)
                for x in (_STORED, _LEAVING, _ARRIVING)
            )
            lost_an_extreme |= (staying > 0) & (leaving == had) & (pick(had, arriving) != arriving)
            totals[name] = np.where(staying > 0, pick(had, arriving), arriving)
        elif column.role != "key":
            totals[name] = np.bincount(group, rows[name] * sign, groups)
            if column.role == "sum":  # which only rounding could take below 0
                totals[name] = totals[name].clip(min=0)
    return totals, staying < 0, lost_an_extreme


def _apply_cap(spec: SummarySpec, cap: Cap, rows: Columns, origin: Ints) -> Bools:
    """Renames the values that a day has no room for. Marks the rows where that is not enough.

    While a day gets labels but no predictions, its largest values stay the same.
    """
    scope = combination_codes(
        rows[key] for key in (["day", "segment"] if spec.by_segment else ["day"])
    )
    value = combination_codes([scope, rows[cap.column]])
    is_kept = np.bincount(value, origin == _STORED) > 0
    scope_of_value = scope[np.unique(value, return_index=True)[1]]
    is_over = (np.bincount(scope_of_value) > cap.limit)[scope]
    was_over = (np.bincount(scope_of_value, is_kept) > cap.limit)[scope]
    gain = rows["n"] * np.select([origin == _ARRIVING, origin == _LEAVING], [1, -1])
    has_grown = (np.bincount(scope, gain) != 0)[scope]
    rows[cap.column][is_over & ~is_kept[value]] = cap.rest
    return np.asarray(is_over & (has_grown | ~was_over))


def _extreme_by_group(pick: np.ufunc, group: Ints, values: Floats, groups: int) -> Floats:
    found = np.full(groups, np.nan)
    pick.at(found, group, values)
    return found
