"""How labels are read: when they are all in, and what a row that never gets one counts as."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints

Unlabelled = Literal["negative", "negative_if_unflagged", "sampled"]


Price = float | Literal["amount"]
Numbers = TypeVar("Numbers", float, Floats)


@dataclass(frozen=True)
class Costs:
    """What each kind of error costs: a fixed price, or the amount of the prediction."""

    false_positive: Price
    false_negative: Price

    def of(self, rows: tuple[Numbers, Numbers], amounts: tuple[Numbers, Numbers]) -> Numbers:
        """Prices the false positives and the false negatives, given as rows and as amounts."""
        prices = (self.false_positive, self.false_negative)
        fp, fn = (
            amount if price == "amount" else n * price
            for price, n, amount in zip(prices, rows, amounts, strict=True)
        )
        return fp + fn

    def each(self, mean_amounts: tuple[float, float]) -> tuple[float, float]:
        """Gives the cost of one false positive and of one false negative of these amounts."""
        negative, positive = mean_amounts
        return self.of((1.0, 0.0), (negative, 0.0)), self.of((0.0, 1.0), (0.0, positive))


class LabelTimes(NamedTuple):
    """When a model's first and newest labels came. Each is None if there has been no such label."""

    first: float | None
    last: float | None
    last_flagged: float | None
    last_unflagged: float | None
    behind_since: float | None = None
    """Since when the feed that moves the label clock has been slow or stalled, if it is."""


@dataclass(frozen=True)
class LabelPolicy:
    """The settings that turn counts into metrics. They apply on reading, with no recount."""

    classes: tuple[str, ...]
    """The names of the classes. Of two classes, the positive one is last."""
    unlabelled: Unlabelled
    costs: Costs | None = None
    multilabel: bool = False
    """Whether each row is one tag of one item. Averages then run over tags, not the two classes."""
    has_amounts: bool = False
    maturity: float = 0
    """The seconds after which a prediction that has no label is not expected to get one."""
    timed: bool = True
    """Whether labels say when they became known."""
    complete: bool = False
    """Whether the labels are a finished export, to which none will be added."""

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def silence_is_negative(self) -> Bools:
        """Says for each predicted class whether a row that never gets a label is a negative."""
        negative = np.full(len(self.classes), self.unlabelled == "negative")
        negative[0] = self.unlabelled != "sampled"
        return negative

    def for_shadow(self) -> "LabelPolicy":
        """Gives the policy of a shadow version, whose flags nobody reviews."""
        reviewed = self.unlabelled == "negative_if_unflagged"
        return replace(self, unlabelled="negative") if reviewed else self

    def weights(self, labelled: Floats | Ints, unlabelled: Floats | Ints) -> Floats:
        """Gives the number of rows that each labelled row stands for, like a `sample_weight`.

        All three arrays are [..., predicted class].
        """
        is_a_sample = ~self.silence_is_negative & (labelled > 0)
        return np.where(is_a_sample, (labelled + unlabelled) / np.maximum(labelled, 1), 1.0)

    def clock(self, times: LabelTimes, now: float) -> float | None:
        """Gives the label clock: the time up to which labels have arrived, if any has.

        Predictions mature by this clock and not the wall's, so a feed that is behind matures
        nothing.
        """
        now = min(now, times.behind_since or now)
        if not self.timed:
            return now
        # Reviews that keep coming say nothing about the feed that reports missed positives.
        newest = times.last_unflagged if self.unlabelled == "negative_if_unflagged" else times.last
        return None if newest is None else min(newest, now)

    def final_until(
        self, clock: Floats | float | None, times: LabelTimes, day_end: Ints, has_label: Bools
    ) -> Floats:
        """Gives an instant for each day, such that its hours that end by then are final.

        `clock` is the label clock, or one for each day with NaN where it has not started.
        """
        if self.complete:
            return np.full(len(day_end), np.inf)
        if clock is None or times.first is None:
            return np.full(len(day_end), -np.inf)
        # Nobody was collecting labels then, so the silence of these days says nothing.
        too_early = ~has_label & (day_end + self.maturity < times.first)
        return np.where(too_early | np.isnan(clock), -np.inf, clock - self.maturity)
