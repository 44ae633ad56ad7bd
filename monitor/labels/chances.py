"""Each row's chance of a label, and the groups of rows that never get one.

This concerns only the rows whose silence means "unknown", and not those that `labels.unlabelled`
takes as negative. It is learnt from final days alone, as on a young day a label may just be late.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.core.arrays import Bools, Floats
from monitor.core.calendar import HOUR
from monitor.core.counts import PENDING, UNREVIEWED
from monitor.core.labels import LabelPolicy
from monitor.core.summaries import FIRST_LABEL_HOURS, NOTHING, SummaryName
from monitor.core.sums import ReviewSums
from monitor.labels.grid import FEWEST_LABELS, Chances, Grid
from monitor.labels.unasked import Unasked, second_wave
from monitor.labels.within_days import KEYS, WithinDays, within_days

# Scores differ little by the time of day, so they can explain only a small part of uneven hours.
_SCORES_AGAINST_HOURS = 0.1
_NEARLY_ALL = 0.99

Pick = Callable[[pd.DataFrame], Bools]
Read = Callable[[SummaryName, Sequence[str], Pick], pd.DataFrame]
"""Gives some columns of some rows of a stored summary, of all days, as `History` places them.

The same rows have the same index, whichever the columns.
"""

# The fit takes in every stored day, so it reads no column that it can do without.
_TO_PICK = ["version", "decision", "counted", "final", "acted"]
_COLUMNS: dict[SummaryName, list[str]] = {
    "labelling": [
        *_TO_PICK,
        *("day", "live", "band", "strata", "segments", "first_class", "first_label_hours", "n"),
    ],
    "delays": [*_TO_PICK, "first_class", "delay_hours", "n"],
    "cells": [*_TO_PICK, "day", "hour", "n", "hour_of_day"],
    "segment_cells": [*_TO_PICK, "day", "hour", "n", "segment", "value"],
}
_TO_MATCH = [*(name for name in KEYS if name not in ("day", "version")), "weight", "amount"]
"""The further columns of a second factor's rows, which are read only if it moves any weight."""


class Fitted(NamedTuple):
    """What was found for the rows that the live version predicted as one class."""

    grid: Grid
    chances: Chances
    """Those of the grid's cells."""
    unasked: Unasked | None
    within_days: WithinDays | None

    @property
    def is_uneven(self) -> bool:
        finer = self.within_days and self.within_days.moves_weight
        differ = np.ptp(self.chances.chance) or self.chances.unknown.any() or self.unasked or finer
        return bool(differ and self.grid.labelled.any())


@dataclass(frozen=True)
class Labelling:
    rows: pd.DataFrame
    """The rows of the `labelling` summary, with a column for each field of `Chances`.

    They are only the rows and columns that the fit reads, until `on` gives those of some days.
    The chance is 1 where labelling is even. `asked` says whether a row has a label from a review
    or an audit, and `astray` whether it is a shadow's row whose live counterpart was not found.
    """
    classes: dict[int, Fitted]
    """What was found for the live version, by predicted class."""
    within_days: list[WithinDays]
    """The second factors, of the live version and of shadows."""
    is_weighted: bool
    """Whether any row has a chance of its own, as the rows of a shadow may."""

    @cached_property
    def uneven(self) -> list[int]:
        """Lists the predicted classes, of the live version, whose rows do not all stand alike."""
        return [k for k, fitted in self.classes.items() if fitted.is_uneven]

    @cached_property
    def by_score(self) -> list[int]:
        """Lists the predicted classes in which the score says most about getting a label."""
        gains = {k: self.classes[k].grid.gains() for k in self.uneven}
        return [k for k, (by_score, by_column) in gains.items() if by_score > by_column]

    def on(self, policy: LabelPolicy, days: Collection[date], stored: pd.DataFrame) -> "Labelling":
        """Gives the same for some days alone, with all of their `stored` rows and columns."""
        found = {"asked": stored["counted"].to_numpy() >= 0, "chance": np.ones(len(stored))}
        for name in ("astray", "unknown", "borrows", "lends"):
            found[name] = np.zeros(len(stored), dtype=bool)
        were_read, of_days = _are_read(policy, stored), self.rows["day"].isin(days).to_numpy()
        for name, column in found.items():
            column[were_read] = self.rows[name].to_numpy()[of_days]
        finer = [x._replace(rows=x.rows[x.rows["day"].isin(days)]) for x in self.within_days]
        return replace(self, rows=stored.assign(**found), within_days=finer)


def who_gets_labels(policy: LabelPolicy, read: Read) -> Labelling:
    @cache
    def summary(name: SummaryName, *, to_match: bool = False) -> pd.DataFrame:
        return read(name, _TO_MATCH if to_match else _COLUMNS[name], partial(_are_read, policy))

    rows, delays = summary("labelling"), summary("delays")
    asked, astray = rows["counted"].to_numpy() >= 0, _astray(policy, rows)
    found = Chances(np.ones(len(rows)), *np.zeros((3, len(rows)), dtype=bool))
    classes, finer = {}, []
    for k in np.flatnonzero(~policy.silence_is_negative).tolist():
        if late := _second_wave(policy, rows, delays, k):
            asked = asked & ~(late.among(rows, policy.decision) & (rows["acted"] == k).to_numpy())
        for shadow in (None, *policy.shadows):
            pick = partial(_final_rows, policy, acted=k, shadow=shadow)
            if not (own := pick(rows) & ~astray).any():
                continue
            grid = Grid(rows[own], asked[own], binary=policy.binary)
            fitted = _fit(policy, grid, late, summary, pick)
            # A shadow's class mixes rows of several live classes, so even chances matter to it too.
            if shadow or fitted.is_uneven:
                for column, values in zip(found, fitted.chances, strict=True):
                    column[own] = values[grid.cell]
            if not shadow:
                classes[k] = fitted
            if (best := fitted.within_days) and best.moves_weight:
                further = summary("segment_cells" if best.segment else "cells", to_match=True)
                finer.append(best._replace(rows=best.rows.join(further)))
    is_uneven = any(fitted.is_uneven for fitted in classes.values())
    is_weighted = is_uneven or bool(((found.chance != 1) | found.unknown | astray).any())
    rows = rows.assign(asked=asked, astray=astray, **found._asdict())
    return Labelling(rows, classes, finer, is_weighted)


def _are_read(policy: LabelPolicy, rows: pd.DataFrame) -> Bools:
    """Picks the rows whose silence means "unknown", and all rows of shadows."""
    is_sampled = ~policy.silence_is_negative[rows["acted"]]
    return np.asarray(is_sampled | rows["version"].isin(policy.shadows))


def _second_wave(
    policy: LabelPolicy, rows: pd.DataFrame, delays: pd.DataFrame, acted: int
) -> Unasked | None:
    if not policy.binary:
        return None
    rows, delays = (x[_final_rows(policy, x, acted, None)] for x in (rows, delays))
    return second_wave(rows, delays, policy.decision)


def _fit(
    policy: LabelPolicy,
    grid: Grid,
    late: Unasked | None,
    read: Callable[[SummaryName], pd.DataFrame],
    pick: Pick,
) -> Fitted:
    """Fits the chances of one class's `grid`. `pick` finds that class in any other summary."""
    chances = grid.chances(outcome_decides=bool(late and late.overlaps))
    # The other summaries cannot tell which labels were asked for, or which groups get none.
    if late or chances.unknown.any() or (grid.labelled == grid.n).all():
        return Fitted(grid, chances, late, None)

    # What the grid holds may come at certain hours too, as a country does. So the time of day
    # counts only if it explains more than that.
    (by_score, by_column), cells = grid.gains(), read("cells")
    hours = within_days(cells[pick(cells)], None)
    rivals = [hours] if hours.gain >= max(_SCORES_AGAINST_HOURS * by_score, by_column) else []
    if policy.segments and not grid.has_segments:
        cells = read("segment_cells")
        picked = pick(cells)
        columns = (
            within_days(cells[picked & (cells["segment"] == name)], name)
            for name in sorted(cells["segment"][picked].unique())
        )
        rivals += (column for column in columns if column.gain > by_score)
    best = max(rivals, key=lambda one: one.gain, default=None)
    if best and by_score and (best.segment or by_score < _SCORES_AGAINST_HOURS * best.gain):
        # Its hours or values differ in score too, and that must not count twice.
        chances = grid.without_scores().chances()
    return Fitted(grid, chances, None, best)


def _astray(policy: LabelPolicy, rows: pd.DataFrame) -> Bools:
    """Marks the rows of shadows that the live version must have acted on, but on another day.

    Their chance of a label is not known, so the shadow's other rows stand for them.
    """
    astray = np.zeros(len(rows), dtype=bool)
    for shadow in policy.shadows:
        own = (rows["version"] == shadow) & rows["final"]
        alone = own & (rows["live"] == NOTHING)
        # Only a review of a live flag gives a negative label, unless all rows are audited.
        were_reviewed = rows["n"][alone & (rows["counted"] == 0)].sum() >= FEWEST_LABELS
        are_few = 2 * rows["n"][alone].sum() < rows["n"][own].sum()
        if were_reviewed and (are_few or policy.unlabelled == "negative_if_unflagged"):
            astray |= alone.to_numpy()
    if not astray.any():
        return astray
    sampled = rows["final"] & ~policy.silence_is_negative[rows["acted"]]
    live = rows[sampled & ~rows["version"].isin(policy.shadows)]
    return astray & bool(live["n"][live["counted"] >= 0].sum() < _NEARLY_ALL * live["n"].sum())


def _final_rows(policy: LabelPolicy, rows: pd.DataFrame, acted: int, shadow: str | None) -> Bools:
    """Picks a shadow's usable rows, or else the live ones, that were acted on as this class."""
    own = rows["version"] == shadow if shadow else ~rows["version"].isin(policy.shadows)
    usable = (rows["decision"] >= 0) & (rows["counted"] >= UNREVIEWED)
    return (own & usable & rows["final"] & (rows["acted"] == acted)).to_numpy()


@dataclass(frozen=True)
class UsualReviews:
    """How the live version's flags were reviewed on final days."""

    policy: LabelPolicy
    coverage: float
    later: Floats
    """The share of reviews that took at least each of FIRST_LABEL_HOURS."""
    clock: float
    """The time up to which reviews have arrived."""

    @classmethod
    def of(
        cls, policy: LabelPolicy, labelling: Labelling, clock: float, *, are_overturned: bool
    ) -> "UsualReviews | None":
        """Gives None where there are no reviews, or precision itself is known as soon as they."""
        if not policy.binary or policy.silence_is_negative[1]:
            return None
        flags = labelling.rows[_is_live_flag(policy, labelling.rows) & labelling.rows["final"]]
        n, hours = (flags.loc[flags["asked"], name] for name in ("n", "first_label_hours"))
        coverage = n.sum() / max(flags["n"].sum(), 1)
        if not coverage or (coverage >= _NEARLY_ALL and not are_overturned):
            return None
        later = np.array([n[hours >= least].sum() for least in FIRST_LABEL_HOURS]) / n.sum()
        return cls(policy, min(coverage, _NEARLY_ALL), later, clock)

    def sums(self, rows: pd.DataFrame, asked: Floats) -> ReviewSums:
        is_flag = _is_live_flag(self.policy, rows).to_numpy()
        weight, squares = rows[["weight", "squared_weight"]].to_numpy().T * is_flag
        first, outcome = rows[["first_class", "outcome"]].to_numpy().T
        reviewed = asked * (outcome >= 0)
        age = (self.clock - rows["matures_from"].to_numpy()) / HOUR
        step = np.searchsorted(FIRST_LABEL_HOURS, age, side="right").clip(min=1) - 1
        # Bayes' rule for a flag that has had no review so far.
        to_come = self.coverage * self.later[step]
        return ReviewSums(
            tp=weight * reviewed * (first == 1),
            fp=weight * reviewed * (first == 0),
            variance=squares * reviewed,
            due=weight * (outcome == PENDING) * to_come / (to_come + 1 - self.coverage),
        )


def _is_live_flag(policy: LabelPolicy, rows: pd.DataFrame) -> pd.Series:
    return (rows["decision"] == 1) & ~rows["version"].isin(policy.shadows)


# REMOVE: this whole file, for weights.py, propensity.py and tree.py
