"""Every prediction of a window, by what was predicted and what is known of the outcome."""

from dataclasses import dataclass

import numpy as np

from monitor.core.arrays import Floats, Ints, divide
from monitor.core.labels import LabelPolicy

# Everywhere, from the SQL to the detectors, a class is its index in the model's classes. These
# codes stand in where there is none. Being negative, they also index an array from its end.
PENDING = -1
"""The row has no label so far."""
UNLABELLED = -2
"""The row has no label, and is older than the maturity, so none is expected any more."""
UNKNOWN_LABEL = -3
"""The row's label names no class."""
CONFLICTING_LABELS = -4
"""The row's newest labels disagree."""
NO_DECISION = -1
"""In place of a predicted class: neither a logged decision nor a score gives one."""

LABEL_STATES = ("labelled", "pending", "unlabelled", "invalid")
INVALID_REASONS = ("no_decision", "unknown_label", "conflicting_labels")


@dataclass(frozen=True)
class ConfusionCounts:
    counts: Ints
    """[..., outcome, predicted]"""

    @staticmethod
    def zeros(windows: int, classes: int) -> "ConfusionCounts":
        return ConfusionCounts(np.zeros((windows, classes + 4, classes + 1), dtype=np.int64))

    def __getitem__(self, window: int) -> "ConfusionCounts":
        return ConfusionCounts(self.counts[window])

    @property
    def labelled(self) -> Ints:
        """[..., true class, predicted class]"""
        return self.counts[..., :CONFLICTING_LABELS, :NO_DECISION]

    @property
    def pending(self) -> Ints:
        """[..., predicted class], as are the next three."""
        return self.counts[..., PENDING, :NO_DECISION]

    @property
    def unlabelled(self) -> Ints:
        return self.counts[..., UNLABELLED, :NO_DECISION]

    @property
    def mislabelled(self) -> Ints:
        """Rows that are invalid by their label."""
        return _sum(self.counts[..., CONFLICTING_LABELS:UNLABELLED, :NO_DECISION], -2)

    @property
    def decided(self) -> Ints:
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
        """Four counts that add up to `predictions`."""
        return {
            "labelled": _sum(self.labelled, -2, -1),
            "pending": _sum(self.pending, -1),
            "unlabelled": _sum(self.unlabelled, -1),
            "invalid": _sum(np.stack(list(self.invalid.values())), 0),
        }

    def matrix(self, policy: LabelPolicy) -> Ints:
        """Labelled rows plus rows taken as negative. Plain counts, never scaled."""
        matrix = self.labelled.copy()
        matrix[..., 0, :] += self.unlabelled * policy.silence_is_negative
        return matrix

    def weights(self, policy: LabelPolicy) -> Floats:
        """Gives the rows that each row of the matrix stands for, as [..., predicted class]."""
        return policy.weights(_sum(self.labelled, -2), self.pending + self.unlabelled)


@dataclass(frozen=True)
class SparseCounts:
    """Tallies in sparse form: `n` predictions at each (slot, outcome, predicted)."""

    classes: int
    window: Ints
    outcome: Ints
    predicted: Ints
    n: Ints

    def per_window(self, windows: int) -> ConfusionCounts:
        tally = ConfusionCounts.zeros(windows, self.classes)
        np.add.at(tally.counts, (self.window, self.outcome, self.predicted), self.n)
        return tally


def _sum(counts: Ints, *axes: int) -> Ints:
    return np.asarray(counts.sum(axis=axes))
