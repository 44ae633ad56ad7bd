"""Confusion counts: a window's predictions, by predicted class and by what their label says."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints, divide
from monitor.core.labels import LabelPolicy

# Everywhere, from the SQL to the detectors, a class is its index in the model's classes. These
# codes stand in where there is none. Being negative, they also index an array from its end.
PENDING = -1
"""The row has no label so far."""
UNLABELLED = -2
"""The row has no label, and is older than the maturity, so none is expected any more."""
UNREVIEWED = -3
"""The same for a shadow's row that the live version flagged, which is never taken as negative."""
UNKNOWN_LABEL = -4
"""The row's label names no class."""
CONFLICTING_LABELS = -5
"""The row's newest labels disagree."""
NO_DECISION = -1
"""In place of a predicted class: neither a logged decision nor a score gives one."""

LABEL_STATES = ("labelled", "pending", "unlabelled", "invalid")
INVALID_REASONS = ("no_decision", "unknown_label", "conflicting_labels")


@dataclass(frozen=True)
class ConfusionCounts:
    """A confusion matrix for any number of windows, which also holds the rows with no label."""

    counts: Ints
    """The number of predictions, as [..., outcome, predicted class].

    The outcomes are the classes and then the five negative codes above. The predicted classes are
    followed by NO_DECISION.
    """
    sums: Floats | None = None
    """The rows' sampling weights and amounts, with one more axis that core/sums.py describes.

    None where every row is one independent prediction, and labelling is even.
    """

    @staticmethod
    def zeros(windows: int, classes: int) -> "ConfusionCounts":
        return ConfusionCounts(np.zeros((windows, classes + 5, classes + 1), dtype=np.int64))

    def __getitem__(self, window: int) -> "ConfusionCounts":
        return self.map(lambda array: array[window])

    def map(self, change: Callable[[Any], Any]) -> "ConfusionCounts":
        """Applies an operation on the leading axes to the counts and the sums alike."""
        return ConfusionCounts(
            change(self.counts), None if self.sums is None else change(self.sums)
        )

    @property
    def labelled(self) -> Ints:
        """Counts the rows that have a usable label, as [..., true class, predicted class]."""
        return self.counts[..., :CONFLICTING_LABELS, :NO_DECISION]

    @property
    def pending(self) -> Ints:
        """Counts the rows that still wait for a label, as [..., predicted class]."""
        return self.counts[..., PENDING, :NO_DECISION]

    @property
    def unlabelled(self) -> Ints:
        """Counts the rows that matured with no label, as [..., predicted class]."""
        return _sum(self.counts[..., UNREVIEWED:PENDING, :NO_DECISION], -2)

    @property
    def mislabelled(self) -> Ints:
        """Counts the rows with an unknown label or conflicting ones, as [..., predicted class]."""
        return _sum(self.counts[..., CONFLICTING_LABELS:UNREVIEWED, :NO_DECISION], -2)

    @property
    def decided(self) -> Ints:
        """Counts the rows that have a decision, labelled or not, as [..., predicted class]."""
        return _sum(self.counts[..., :NO_DECISION], -2)

    @property
    def label_coverage(self) -> Floats:
        """Gives the share of each predicted class that has a usable label."""
        return divide(_sum(self.labelled, -2), self.decided)

    @property
    def predictions(self) -> Ints:
        return _sum(self.counts, -2, -1)

    @property
    def invalid(self) -> dict[str, Ints]:
        return {
            "no_decision": _sum(self.counts[..., NO_DECISION], -1),
            "unknown_label": _sum(self.counts[..., UNKNOWN_LABEL, :NO_DECISION], -1),
            "conflicting_labels": _sum(self.counts[..., CONFLICTING_LABELS, :NO_DECISION], -1),
        }

    @property
    def states(self) -> dict[str, Ints]:
        """Counts the rows in each of the four label states, which add up to `predictions`."""
        return {
            "labelled": _sum(self.labelled, -2, -1),
            "pending": _sum(self.pending, -1),
            "unlabelled": _sum(self.unlabelled, -1),
            "invalid": _sum(np.stack(list(self.invalid.values())), 0),
        }

    def matrix(self, policy: LabelPolicy) -> Ints:
        """Gives the confusion matrix, as [..., true class, predicted class].

        It holds the labelled rows plus the rows taken as negative, in plain counts, never scaled.
        """
        matrix = self.labelled.copy()
        matrix[..., 0, :] += self.counts[..., UNLABELLED, :NO_DECISION] * policy.silence_is_negative
        return matrix


@dataclass(frozen=True)
class SparseCounts:
    """Confusion counts in sparse form: `n` predictions at each (window, outcome, predicted)."""

    classes: int
    window: Ints
    outcome: Ints
    predicted: Ints
    n: Ints
    sums: Floats | None = None
    """As in ConfusionCounts: [entry, sum]."""

    def per_window(self, windows: int) -> ConfusionCounts:
        """Adds the entries up into dense counts, as [window, outcome, predicted class]."""
        shape = ConfusionCounts.zeros(0, self.classes).counts.shape[1:]
        outcome, predicted = self.outcome % shape[0], self.predicted % shape[1]
        flat, size = (
            (self.window * shape[0] + outcome) * shape[1] + predicted,
            windows * prod(shape),
        )
        counts = np.bincount(flat, self.n, size).astype(np.int64).reshape(windows, *shape)
        if self.sums is None:
            return ConfusionCounts(counts)
        # Each sum lies together in memory, as formulas read them one at a time.
        sums = np.zeros((self.sums.shape[1], size))
        for total, column in zip(sums, self.sums.T, strict=True):
            if column.any():  # most models use only a few
                total[:] = np.bincount(flat, column, size)
        return ConfusionCounts(counts, sums.T.reshape(*counts.shape, len(sums)))

    def pick(self, entries: Bools) -> "SparseCounts":
        arrays = (x[entries] for x in (self.window, self.outcome, self.predicted, self.n))
        window, outcome, predicted, n = arrays
        sums = None if self.sums is None else self.sums.T[:, entries].T
        return SparseCounts(self.classes, window, outcome, predicted, n, sums)


def _sum(counts: Ints, *axes: int) -> Ints:
    return np.asarray(counts.sum(axis=axes))
