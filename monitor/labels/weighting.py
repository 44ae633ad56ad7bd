"""Giving each stored row the sums that core/sums.py describes.

They come from the rows' own weights and amounts, from who gets a label, and from how often labels
are overturned.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from monitor.core import sums
from monitor.core.arrays import Floats, divide
from monitor.core.counts import UNLABELLED, UNREVIEWED
from monitor.core.labels import LabelPolicy
from monitor.labels.chances import Labelling
from monitor.labels.corrections import Corrections
from monitor.labels.factors import Factors, factors_for, matched
from monitor.labels.reviews import UsualReviews

_FEW_CORRECTIONS = 0.02
_POOLED = 1 / 3  # enough for intervals to hold with very uneven bursts, and not much wider


def sums_of(rows: pd.DataFrame) -> Floats:
    """Gives the sums of some rows as [row, sum], whether or not they have been weighted."""
    if names := [name for name in sums.NAMES if name in rows]:
        return rows[names].to_numpy(float)
    return np.transpose(sums.Sizes.of_plain(rows["n"].to_numpy()))


@dataclass(frozen=True)
class Weighting:
    policy: LabelPolicy
    labelling: Labelling | None
    """None if no labelled row has to stand for another."""
    uncorrected: list[date]
    corrections: Corrections | None
    reviews: UsualReviews | None

    @property
    def is_weighted(self) -> bool:
        """Says whether the live rows of one predicted class differ in what they stand for."""
        return bool(self.policy.has_weights or (self.labelling and self.labelling.uneven))

    @property
    def changes_figures(self) -> bool:
        """Says whether the metrics differ from those of plain counts that are evenly sampled."""
        is_revised = self.corrections and self.corrections.share_of_positives > _FEW_CORRECTIONS
        return self.is_weighted or bool(is_revised)

    def applied_to(self, rows: pd.DataFrame, segment: str | None = None) -> pd.DataFrame:
        """Adds a column for each of the sums, to rows of any summary that `History` has placed."""
        revisable = self.corrections.revisable(rows) if self.corrections else np.zeros(len(rows))
        factors = factors_for(self.policy, self.labelling, rows, segment, "weight")
        columns = list(self._sizes(rows, "weight", factors, revisable))
        if self.reviews:
            columns += self.reviews.sums(rows, factors.asked)
        if self.policy.has_amounts:
            columns += [] if self.reviews else [np.zeros(len(rows))] * len(sums.Reviews._fields)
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
        total, squares = rows[size].to_numpy(), self._squares(rows, size)
        lacking = np.maximum(*(rows[f"without_{name}"].to_numpy() for name in ("weight", size)))
        k = np.maximum(rows["decision"].to_numpy(), 0)
        means = divide(np.bincount(k, total), np.bincount(k, rows["n"] - lacking))
        guessed = lacking * np.where(means > 0, means, 1)[k]
        silent = total * np.isin(rows["counted"], (UNLABELLED, UNREVIEWED))
        return sums.Sizes(
            own=total + guessed,
            stands_for=total * factors.stands_for,
            variance=squares * factors.squared,
            variance_if_labelled=squares * factors.inverse_chance,
            unknown=silent * factors.unknown + guessed,
            guessed=guessed,
            borrows=silent * factors.borrows,
            lends=total * factors.lends,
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
        cell, _ = matched(keys, keys)
        usual = np.bincount(cell, own * usable) / np.maximum(np.bincount(cell, n), 1)
        return np.where(usable, own + _POOLED * (n * usual[cell] - own), own)
