"""Adding what has changed to stored summaries, with the same result as a recount.

Counts and sums simply add up. Two things do not: a group's least and greatest value, if the row
that had it leaves; and which segment values are a day's largest, if it has too many to keep. A day
where either is in doubt is reported, to be recounted.
"""

from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.core import scans
from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.combinations import numbered
from monitor.core.summaries import (
    MOST_STORED_COMBINATIONS,
    MOST_STORED_VALUES,
    OTHER_VALUES,
    Summaries,
    SummaryName,
)
from monitor.store.packing import columns_of, keys_of

_Columns = dict[str, NDArray[Any]]
_STORED, _LEAVING, _COMING = range(3)
_EXTREMES = {"first_label": np.fmin, "last_label": np.fmax, "minimum": np.fmin, "maximum": np.fmax}
# The column with a limited number of values, what else the limit is by, and what the rest become.
_CAPS = {
    "segment_cells": ("value", ["day", "segment"], MOST_STORED_VALUES, OTHER_VALUES),
    "segment_scores": ("value", ["day", "segment"], MOST_STORED_COMBINATIONS, OTHER_VALUES),
    "labelling": ("segments", ["day"], MOST_STORED_COMBINATIONS, "{}"),
}
_OF_SCORES: dict[SummaryName, list[str]] = {"scores": [], "segment_scores": ["segment", "value"]}


def merged(stored: Summaries, difference: Summaries) -> tuple[Summaries, set[date]]:
    """Takes away a difference's rows as they were, and adds them as they are.

    It also gives the days for which the result cannot be trusted.
    """
    found: Summaries = {}
    failed: set[date] = set()
    large = _large_days(stored)
    stored, difference = _with_segment_scores_in_both_or_neither(stored, difference)
    for name, frame in stored.items():
        old, new = columns_of(name, frame), columns_of(name, difference[name])
        rows = {column: np.concatenate([old[column], new[column]]) for column in old}
        after = difference[name]["after"].to_numpy(np.int64)
        role = np.append(np.full(len(frame), _STORED), _LEAVING + after)
        if name in _CAPS:
            failed.update(rows["day"][_cap(rows, role, *_CAPS[name])])
        totals, is_short, lost_an_extreme = _added_up(rows, role, keys_of(name))
        if name in _OF_SCORES:
            lost_an_extreme &= ~pd.Index(totals["day"]).isin(large)  # its bin still has the range
        failed.update(totals["day"][is_short | lost_an_extreme])
        found[name] = _frame(totals)
    found = with_shared_ranges(found)
    return {name: rows[rows["n"] > 0] for name, rows in found.items()}, failed


def with_shared_ranges(summaries: Summaries) -> Summaries:
    """Gives each group of a large day's scores the least and greatest score of its whole bin.

    A new label then only moves a row between groups, and changes no range.
    """
    large = _large_days(summaries)

    def shared(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
        if not (is_large := rows["day"].isin(large).to_numpy()).any():
            return rows
        is_own = rows["predicted"].to_numpy(object) == rows["scored_class"].to_numpy(object)
        keys = ("day", "version", "scored_class", "bin", *by)
        bins, ranges = numbered([is_own, *(rows[key] for key in keys)]), {}
        for name in ("minimum", "maximum"):
            own = rows[name].to_numpy(float)
            ranges[name] = np.where(is_large, _extreme(name, bins, own, len(rows))[bins], own)
        return rows.assign(**ranges)

    return summaries | {name: shared(summaries[name], by) for name, by in _OF_SCORES.items()}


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


def _added_up(rows: _Columns, role: Ints, keys: list[str]) -> tuple[_Columns, Bools, Bools]:
    """Adds up the rows of each group.

    It also marks the groups that more rows leave than they had, and those that lose an extreme.
    """
    group = numbered(rows[key] for key in keys)
    _, first = np.unique(group, return_index=True)
    sign, size = np.where(role == _LEAVING, -1, 1), len(first)
    staying = np.bincount(group, rows["n"] * sign * (role != _COMING), size)
    totals, lost_an_extreme = {key: rows[key][first] for key in keys}, np.zeros(size, dtype=bool)
    for name in rows.keys() - keys - _EXTREMES.keys():
        totals[name] = np.bincount(group, rows[name] * sign, size)
        if name != "total":  # only raw scores can be negative; anything else would be rounding
            totals[name] = totals[name].clip(min=0)
    for name in rows.keys() & _EXTREMES.keys():
        had, leaving, coming = (
            _extreme(name, group[role == r], rows[name][role == r], size)
            for r in (_STORED, _LEAVING, _COMING)
        )
        pick = _EXTREMES[name]
        lost_an_extreme |= (staying > 0) & (leaving == had) & (pick(had, coming) != coming)
        totals[name] = np.where(staying > 0, pick(had, coming), coming)
    return totals, staying < 0, lost_an_extreme


def _cap(rows: _Columns, role: Ints, column: str, by: list[str], most: int, rest: str) -> Bools:
    """Renames the values that a day has no room for. Marks the rows where that is not enough.

    While a day gets labels but no predictions, its largest values stay the same.
    """
    scope = numbered(rows[key] for key in by)
    value = numbered([scope, rows[column]])
    is_kept = np.bincount(value, role == _STORED) > 0
    scope_of_value = scope[np.unique(value, return_index=True)[1]]
    is_over = (np.bincount(scope_of_value) > most)[scope]
    was_over = (np.bincount(scope_of_value, is_kept) > most)[scope]
    has_grown = (np.bincount(scope, rows["n"] * np.array([0, -1, 1])[role]) != 0)[scope]
    rows[column][is_over & ~is_kept[value]] = rest
    return np.asarray(is_over & (has_grown | ~was_over))


def _extreme(name: str, group: Ints, values: Floats, groups: int) -> Floats:
    found = np.full(groups, np.nan)
    _EXTREMES[name].at(found, group, values)
    return found


def _frame(columns: _Columns) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(x, dtype=x.dtype) for name, x in columns.items()})
