"""Confusion matrices as formulas read them: counted, weighted, and at their extremes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints, divide
from monitor.core.counts import ConfusionCounts
from monitor.core.labels import LabelPolicy


class Quadrants(NamedTuple):
    """The four cells of each class against the rest, like `multilabel_confusion_matrix`.

    Each array is [..., class].
    """

    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats

    @classmethod
    def of(cls, matrix: Floats | Ints) -> "Quadrants":
        # Sums, not differences: a count that should be zero must not come out as 1e-13.
        own = np.eye(matrix.shape[-1])
        rest = 1 - own
        return cls(
            tp=(matrix * own).sum(-1),
            fp=(matrix * rest).sum(-2),
            fn=(matrix * rest).sum(-1),
            tn=((rest @ matrix) * rest).sum(-1),
        )

    def as_matrices(self) -> Floats:
        """Gives each class a matrix of its own, as [..., class, true, predicted]."""
        cells = np.stack([self.tn, self.fp, self.fn, self.tp], axis=-1)
        return cells.reshape(*cells.shape[:-1], 2, 2)

    def total(self, cells: tuple[str, ...]) -> Floats:
        """Adds up the named cells. One that is named twice counts double."""
        return np.asarray(sum(getattr(self, cell) for cell in cells))


@dataclass(frozen=True)
class Matrices:
    """What is known of any number of windows. A matrix is [..., true class, predicted class].

    A row is open while its outcome could still be any class: its label is pending, or is unusable.
    """

    counts: ConfusionCounts
    policy: LabelPolicy
    by_tag: "Matrices | None" = None
    """For a multilabel model, the same windows with one more axis: [..., tag]."""

    @cached_property
    def counted(self) -> Ints:
        """The matrix in plain counts."""
        return self.counts.matrix(self.policy)

    @cached_property
    def rows(self) -> Floats:
        return np.asarray(self.counted.sum((-2, -1)), dtype=float)

    @cached_property
    def weights(self) -> Floats:
        """The rows that each counted row stands for, by predicted class."""
        return self.counts.weights(self.policy)

    @cached_property
    def weighted(self) -> Floats:
        """The matrix with those weights, from which a metric's value so far is computed."""
        return self.counted * self.weights[..., None, :]

    @cached_property
    def squared_weights(self) -> Floats:
        """The sum of the squared weights in each cell, which is the variance of that cell."""
        return self.weighted * self.weights[..., None, :]

    @cached_property
    def heaviest(self) -> Quadrants:
        """The highest weight that a row can have, in each cell of each class against the rest."""
        own = self.weights
        others = (own[..., None, :] * (1 - np.eye(own.shape[-1]))).max(-1)
        return Quadrants(tp=own, fp=own, fn=others, tn=others)

    @cached_property
    def certain(self) -> Floats:
        """The part of the final weighted matrix that no open row can change."""
        return self.counted * self._final_weights[..., None, :]

    @cached_property
    def open(self) -> Floats:
        """The rest of the final weighted matrix, by predicted class."""
        weights, counts = self._final_weights, self.counts
        return np.where(
            weights == 0, counts.decided, (counts.pending + counts.mislabelled) * weights
        )

    @cached_property
    def counted_cells(self) -> Quadrants:
        return Quadrants.of(self.counted)

    @cached_property
    def weighted_cells(self) -> Quadrants:
        return Quadrants.of(self.weighted)

    @cached_property
    def corners(self) -> list[Quadrants]:
        """The four matrices in which a class's open flags, and all other open rows, go one way.

        A metric that is monotone in both kinds of row has its extremes among these.
        """
        known = Quadrants.of(self.certain)
        flagged, others = self.open, self.open @ (1 - np.eye(self.open.shape[-1]))
        return [
            Quadrants(
                tp=known.tp + flagged * flags_are_right,
                fp=known.fp + flagged * (not flags_are_right),
                fn=known.fn + others * others_are_missed,
                tn=known.tn + others * (not others_are_missed),
            )
            for flags_are_right in (False, True)
            for others_are_missed in (False, True)
        ]

    @cached_property
    def _final_weights(self) -> Floats:
        """Once an open row of a sampled class gets its label, it stands for unlabelled rows too."""
        counts = self.counts
        with_a_label = self.counted.sum(-2) + counts.pending + counts.mislabelled
        return np.nan_to_num(divide(counts.decided, with_a_label))


def average(values: Floats, weights: Floats | float = 1) -> Floats:
    """Takes the weighted mean over the last axis, and skips the values that are undefined."""
    weights = weights * ~np.isnan(values)
    return divide(np.nansum(values * weights, -1), weights.sum(-1))
