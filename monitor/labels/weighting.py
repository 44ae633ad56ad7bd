"""Giving each stored row the sums that core/sums.py describes.

They come from the rows' own weights and amounts, from who gets a label, and from how often labels
are overturned.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from monitor.core import sums
from monitor.core.arrays import Floats, Ints, combination_codes, divide
from monitor.core.counts import UNLABELLED, UNREVIEWED
from monitor.core.labels import LabelPolicy
from monitor.labels.chances import Labelling, UsualReviews
from monitor.labels.corrections import Corrections
from monitor.labels.factors import Factors, factors_for
from monitor.labels.weights import DailyWeights

_FEW_CORRECTIONS = 0.02
_POOLED = 1 / 3  # enough for intervals to hold with very uneven bursts, and not much wider
TO_POOL = [
    *("day", "predicted", "actual", "n"),
    *("squared_weight", "without_weight", "squared_amount", "without_amount"),
]
"""The columns that `Weighting.pooled` reads, with `value` and `bin` where there are any."""


def sums_of(rows: pd.DataFrame) -> Floats:
    """Gives the sums of some rows as [row, sum], whether or not they have been weighted."""
    if names := [name for name in sums.NAMES if name in rows]:
        return rows[names].to_numpy(float)
    return np.transpose(sums.Sizes.of_plain(rows["n"].to_numpy()))


def guessed_sizes(classes: int, cells: pd.DataFrame) -> dict[str, Floats]:
    """Gives what stands in for an unusable weight or amount, by predicted class.

    That is the mean of the usable ones, and NO_BOUND in a class that has none above 0. The last
    element is for rows with no decision, and is the mean of all rows.
    """
    place, found = cells["decision"].to_numpy(np.int64) % (classes + 1), {}
    for size in ("weight", "amount"):
        columns = cells[size], cells["n"] - unusable(cells, size)
        total, n = (np.bincount(place, x, classes + 1) for x in columns)
        total[-1], n[-1] = total.sum(), n.sum()
        found[size] = np.where(total > 0, divide(total, n), sums.NO_BOUND)
    return found


def unusable(rows: pd.DataFrame, size: str) -> Ints:
    """Counts the rows whose size is unusable. An amount is of no use without its weight."""
    return np.asarray(np.maximum(rows["without_weight"], rows[f"without_{size}"]))


@dataclass(frozen=True)
class Weighting:
    policy: LabelPolicy
    labelling: Labelling | None
    """None if no labelled row has to stand for another."""
    uncorrected: list[date]
    corrections: Corrections | None
    reviews: UsualReviews | None
    guesses: dict[str, Floats]
    """As `guessed_sizes` gives them."""

    @property
    def is_weighted(self) -> bool:
        """Says whether the live rows of one predicted class differ in what they stand for."""
        return bool(self.policy.has_weights or (self.labelling and self.labelling.uneven))

    @property
    def changes_figures(self) -> bool:
        """Says whether the metrics differ from those of plain counts that are evenly sampled."""
        is_revised = self.corrections and self.corrections.share_of_positives > _FEW_CORRECTIONS
        return self.is_weighted or bool(is_revised)

    def pooled(self, rows: pd.DataFrame) -> dict[str, Floats]:
        """Gives the columns that `applied_to` needs, and that depend on the rows of other days."""
        sizes = ("weight", "amount") if self.policy.has_amounts else ("weight",)
        return {f"pooled_{size}": self._squares(rows, size) for size in sizes}

    def applied_to(self, rows: pd.DataFrame, segment: str | None = None) -> pd.DataFrame:
        """Adds a column for each of the sums, to rows of any summary that `History` has placed.

        They must have the `pooled` columns. Each row then gets the same in any company.
        """
        revisable = self.corrections.revisable(rows) if self.corrections else np.zeros(len(rows))
        factors = factors_for(self.policy, self.labelling, rows, segment, "weight")
        columns = list(self._sizes(rows, "weight", factors, revisable))
        if self.reviews:
            columns += self.reviews.sums(rows, factors.asked)
        if self.policy.has_amounts:
            columns += [] if self.reviews else [np.zeros(len(rows))] * len(sums.ReviewSums._fields)
            by_amount = factors_for(self.policy, self.labelling, rows, segment, "amount")
            columns += self._sizes(rows, "amount", by_amount, revisable)
        added = pd.DataFrame(
            np.array(columns).T, rows.index, sums.NAMES[: len(columns)], copy=False
        )
        return pd.concat([rows, added], axis=1)

    def _sizes(
        self, rows: pd.DataFrame, size: str, factors: Factors, revisable: Floats
    ) -> sums.Sizes:
        """A row whose size is unusable is open, and is guessed to be of its class's mean size."""
        total, squares = rows[size].to_numpy(), rows[f"pooled_{size}"].to_numpy()
        guessed = unusable(rows, size) * self.guesses[size][rows["decision"].to_numpy()]
        silent = total * np.isin(rows["counted"], (UNLABELLED, UNREVIEWED))
        return sums.Sizes(
            own=total + guessed,
            weighted=total * factors.stands_for,
            variance=squares * factors.squared,
            variance_if_labelled=squares * factors.inverse_chance,
            unknown=silent * factors.unknown + guessed,
            imputed=guessed,
            in_gap=silent * factors.borrows,
            beside_gap=total * factors.lends,
            revisable=total * factors.stands_for * revisable,
        )

    def _squares(self, rows: pd.DataFrame, size: str) -> Floats:
        """Gives the sums of squared sizes, drawn partly to those of the same cell on all days.

        Bursts of repeats and large amounts are rare. A window that happens to have none would
        otherwise look more certain than it is. Sampling weights are known, and are left alone.
        """
        own = rows[f"squared_{size}"].to_numpy()
        if self.policy.has_weights or (own == rows["n"]).all():
            return own
        usable = ~rows["day"].isin(self.uncorrected).to_numpy()
        n = (rows["n"] - rows[f"without_{size}"]).to_numpy() * usable
        keys = [rows[name] for name in ("predicted", "actual", "value", "bin") if name in rows]
        cell = combination_codes(keys)
        usual = np.bincount(cell, own * usable) / np.maximum(np.bincount(cell, n), 1)
        return np.where(usable, own + _POOLED * (n * usual[cell] - own), own)


def daily_weights(weighting: Weighting, cells: pd.DataFrame, midnights: Ints) -> DailyWeights:
    """Reads the live rows of `cells`, as `History` places them, on the days between these."""
    classes, days = len(weighting.policy.classes), len(midnights) - 1
    if not weighting.is_weighted:
        return DailyWeights.even(classes, days)
    is_inside = (cells["hour"] >= midnights[0]) & (cells["hour"] < midnights[-1])
    cells = cells[is_inside & (cells["decision"] >= 0)]
    factors = factors_for(weighting.policy, weighting.labelling, cells, None, "n")
    day = midnights.searchsorted(cells["hour"], side="right") - 1
    predicted, actual, n = cells[["decision", "counted", "n"]].to_numpy(np.int64).T
    is_silent = np.isin(actual, (UNLABELLED, UNREVIEWED))
    labelled, right = n * (actual >= 0), actual == predicted

    def total(values: Floats | Ints, of_class: Ints = predicted) -> Floats:
        places = np.maximum(of_class, 0) * days + day
        return np.bincount(places, values, classes * days).reshape(classes, days).astype(float)

    def ratio(top: Floats, bottom: Floats) -> Floats:
        return np.divide(top, bottom, out=np.ones_like(top), where=(top > 0) & (bottom > 0))

    # Within a day, the weights are scaled to add up to its number of labels.
    scale = ratio(total(labelled), total(labelled * factors.stands_for))
    weighted = labelled * factors.stands_for * scale[predicted, day]
    # What one label stands for in an even sample, which differs between the classes of a miss.
    is_a_sample = ~weighting.policy.silence_is_negative[:, None]
    even = np.where(is_a_sample, ratio(total(n), total(labelled)), 1)[predicted, day]
    is_wrong = ~right & ((actual >= 0) | (is_silent & ~is_a_sample[predicted, 0]))
    size = cells["weight"].to_numpy() * np.where(actual >= 0, factors.stands_for, 1)
    rows = n * np.where(actual >= 0, factors.stands_for, 1)
    mean_right, mean_wrong = (ratio(total(size * x), total(rows * x)) for x in (right, is_wrong))
    return DailyWeights(
        tp=ratio(total(weighted * right), total(labelled * right)),
        fn=ratio(*(total(x * even * ~right, actual) for x in (weighted, labelled))),
        unknown=total(n * is_silent * factors.unknown) / np.maximum(total(n), 1),
        variance=ratio(total(labelled * factors.squared) * scale**2, total(labelled)),
        logged_odds=mean_right / mean_wrong,
    )


# REMOVE: this whole file, for weights.py, propensity.py and tree.py
