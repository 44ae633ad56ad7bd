"""One predicted class's rows, laid out by everything that may decide who gets a label."""

import copy
import json
from datetime import date
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from monitor.core.arrays import Bools, Floats, Ints, combination_codes, one_row_of_each
from monitor.core.summaries import AMOUNT_BAND, NO_AMOUNT, OTHER_VALUES
from monitor.labels.tree import Covariate, best_cut, leaves

FEWEST_LABELS, _MANY_TIMES = 5, 20  # fewer labels cannot stand for a group so many times larger
_FEW_ROWS = 0.05
_LONGEST_GAP_DAYS = 4  # a long weekend
_SUSPICIOUS_POSITIVES, _MISSING_NEGATIVES = 50, 10
_SCORE, _DAY, _WEEKDAY, _FIRST_COLUMN = range(4)
_Kind = Literal["strata", "segments"]


class Subset(NamedTuple):
    """Some of a class's rows, picked by one thing that is known of them."""

    by: Literal["score", "day", "weekday", "hour", "version", "column", "amount"]
    values: list[Any]
    """Bands of scores, dates, weekdays from Monday as 0, hours of the day, or a column's values.

    Amounts are the lower edges of their bands. At the lower end, the last upper edge follows.
    """
    column: str = ""
    is_lower_end: bool = False
    """Whether no band of scores or amounts is under these."""


class Chances(NamedTuple):
    """What is known of each row's or cell's chance of being asked for a label."""

    chance: Floats
    """The chance, or 1 where no label can stand for the row."""
    unknown: Bools
    """Whether the row is in a group that no label can stand for."""
    borrows: Bools
    """Whether the row is in a short gap, so that labels of the days beside it stand for it."""
    lends: Bools
    """Whether the row is on one of those days."""


class Grid:
    """Rows of the `labelling` summary, with axes for their score, day, weekday and columns.

    Rows that are alike on all axes are added up as one cell. Arrays have an element for each cell.
    """

    def __init__(self, rows: pd.DataFrame, asked: Bools, *, binary: bool) -> None:
        n = rows["n"].to_numpy()
        # Rows beyond the stored combinations of segments have no values.
        lost = n[(rows["segments"] == "{}").to_numpy()].sum()
        self.has_segments = bool(lost <= _FEW_ROWS * n.sum())
        kinds: list[_Kind] = ["strata", "segments"] if self.has_segments else ["strata"]
        cell = combination_codes([rows[name] for name in ("day", "band", "version", *kinds)])
        self.cell = cell.astype(np.int32)
        """The cell of each of the rows."""
        self.n, self.labelled = (np.bincount(cell, x).astype(float) for x in (n, n * asked))
        is_negative = asked & (rows["counted"].to_numpy() == 0)
        self.negatives = np.bincount(cell, n * is_negative) if binary else None

        cells = rows.iloc[one_row_of_each(cell)].reset_index(drop=True)
        ordinals = [day.toordinal() for day in cells["day"].cat.categories]
        self.day: Ints = np.array(ordinals, dtype=np.int64)[cells["day"].cat.codes]
        self.band = cells["band"].to_numpy(np.int64)
        self.rank: Ints = np.asarray(pd.factorize(self.band, sort=True)[0])
        self.columns = {"": cells["version"].cat.remove_unused_categories()}
        """The values of each of the strata and segments by name, and the version under no name."""
        for kind in kinds:
            self.columns |= columns_of(cells, kind)

    def without_scores(self) -> "Grid":
        """Gives the same cells, as if all had one score."""
        other = copy.copy(self)
        other.band = other.rank = np.zeros_like(self.rank)
        other.negatives = None
        return other

    def chances(self, *, outcome_decides: bool = False) -> Chances:
        leaf, chance, unknown = self._fit(self.day)
        if outcome_decides or self._outcome_decides(leaf):
            unknown = (np.bincount(leaf, self.n - self.labelled) > 0)[leaf]
            return Chances(np.ones(len(leaf)), unknown, *np.zeros((2, len(leaf)), dtype=bool))
        lender, lends = self.day.copy(), np.zeros(len(leaf), dtype=bool)
        if unknown.any():
            # A gap is one in all labels of some column values. If only some scores have none, the
            # reviewers may be swamped by an incident, and other days say nothing of these.
            codes = [axis.codes for axis in self._axes(self.day)[_FIRST_COLUMN:]]
            profile = pd.MultiIndex.from_arrays(codes).factorize()[0]
            for i in np.unique(leaf[unknown]):
                alike = np.isin(profile, profile[leaf == i])
                nearest = _across_short_gaps(self.day[alike], self.labelled[alike] > 0)
                moved = nearest != self.day[alike]
                if (moved & unknown[alike]).any():
                    lender[alike] = np.where(moved, nearest, lender[alike])
                    lends[alike] |= np.isin(self.day[alike], nearest[moved])
        if lends.any():
            _, chance, unknown = self._fit(lender)
        return Chances(chance, unknown, (lender != self.day) & ~unknown, lends)

    def gains(self) -> tuple[float, float]:
        """Gives how much the score, and how much any one column, says about getting a label."""
        axes = self._axes(self.day)
        splits = (best_cut(x, self.n, self.labelled) for x in (axes[:_DAY], axes[_FIRST_COLUMN:]))
        by_score, by_column = (split.gain if split else 0 for split in splits)
        return by_score, by_column

    def subset(self, rows: Floats, hits: Floats) -> tuple[Subset | None, Bools]:
        """Names the rows that have the lower share of `hits`, and says which they are."""
        axes = self._axes(self.day)
        if not (split := best_cut(axes, rows, hits)):
            return None, np.zeros(len(rows), dtype=bool)
        side = np.isin(axes[split.covariate].codes, split.rarer) & (rows > 0)
        if split.covariate == _SCORE:
            is_lower_end = self.band[side].min() == self.band[rows > 0].min()
            return Subset("score", np.unique(self.band[side]).tolist(), "", is_lower_end), side
        if split.covariate == _DAY:
            return Subset("day", [date.fromordinal(d) for d in np.unique(self.day[side])]), side
        if split.covariate == _WEEKDAY:
            return Subset("weekday", sorted(split.rarer.tolist())), side
        name, values = list(self.columns.items())[split.covariate - _FIRST_COLUMN]
        found = sorted(values.cat.categories[split.rarer])
        if name == AMOUNT_BAND:
            edges = np.unique(values.to_numpy(float)[rows > 0]).tolist()
            if found[0] > edges[0]:
                return Subset("amount", found), side
            return Subset("amount", [*found, edges[len(found)]], is_lower_end=True), side
        return Subset("column" if name else "version", found, name), side

    def _fit(self, day: Ints) -> tuple[Ints, Floats, Bools]:
        """Gives each row its leaf and its chance, and says whether no label can stand for it."""
        leaf = leaves(self._axes(day), self.n, self.labelled)
        n, labelled = np.bincount(leaf, self.n), np.bincount(leaf, self.labelled)
        fewest = FEWEST_LABELS if len(n) > 1 else 1  # an even sample is one, however small
        unknown = (labelled < fewest) & (n > _MANY_TIMES * labelled)
        return leaf, np.where(unknown, 1, labelled / n)[leaf], unknown[leaf]

    def _outcome_decides(self, leaf: Ints) -> bool:
        """Says whether some groups get only positive labels, though higher scores are often wrong.

        Their labels then come from the outcome, and so may some in any other group.
        """
        if self.negatives is None:
            return False
        n, labelled, negatives = (
            np.bincount(leaf, x) for x in (self.n, self.labelled, self.negatives)
        )
        suspects, missing = np.flatnonzero((negatives == 0) & (labelled > 0) & (labelled < n)), 0.0
        for i in suspects:
            higher = self.band >= np.average(self.band, weights=self.n * (leaf == i))
            missing += (
                labelled[i] * self.negatives[higher].sum() / (self.labelled[higher].sum() + 1)
            )
        return bool(
            labelled[suspects].sum() >= _SUSPICIOUS_POSITIVES and missing >= _MISSING_NEGATIVES
        )

    def _axes(self, day: Ints) -> list[Covariate]:
        return [
            Covariate(self.rank, ordered=True),
            Covariate(day - day.min(), ordered=True),
            Covariate((day - 1) % 7, ordered=False),
            *(
                Covariate(np.asarray(x.cat.codes, np.int64), ordered=name == AMOUNT_BAND)
                for name, x in self.columns.items()
            ),
        ]


def columns_of(rows: pd.DataFrame, kind: _Kind) -> dict[str, pd.Series]:
    """Takes apart that column of the `labelling` summary, into a categorical one for each name."""
    texts = rows[kind].cat.remove_unused_categories().cat
    objects = pd.DataFrame([json.loads(text) for text in texts.categories], dtype=object)
    found = {}
    for name, values in objects.items():
        filled = values.fillna(NO_AMOUNT if name == AMOUNT_BAND else OTHER_VALUES)
        found[str(name)] = filled.astype("category").iloc[texts.codes]
    return found


def _across_short_gaps(day: Ints, has_a_label: Bools) -> Ints:
    """Moves each day of a short gap in labels to the nearest day that has some."""
    labelled = np.unique(day[has_a_label])
    if not len(labelled):
        return day
    before = labelled[(labelled.searchsorted(day, side="right") - 1).clip(min=0)]
    after = labelled[labelled.searchsorted(day).clip(max=len(labelled) - 1)]
    # A gap at either end of the history is as long as what is seen of it.
    first = np.where(before > day, day.min(), before + 1)
    gap = np.where(after < day, day.max() + 1, after) - first
    nearest = np.where(abs(after - day) < abs(day - before), after, before)
    return np.where(gap <= _LONGEST_GAP_DAYS, nearest, day)


# REMOVE: this whole file, for weights.py, propensity.py and tree.py
