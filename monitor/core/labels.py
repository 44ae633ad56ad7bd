"""Feeds of labels: when they are all in, and what a row that never gets a label counts as."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from propcache import cached_property

from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.segments import Segment

Unlabelled = Literal["negative", "negative_if_unflagged", "sampled"]
Price = float | Literal["amount"]
Numbers = TypeVar("Numbers", float, Floats)


@dataclass(frozen=True)
class Costs:
    """What each kind of error costs: a fixed price, or the amount of the prediction."""

    false_positive: Price
    false_negative: Price

    def of(self, rows: tuple[Numbers, Numbers], amounts: tuple[Numbers, Numbers]) -> Numbers:
        """Prices the false positives and the false negatives, given as rows and as amounts.

        >>> Costs(false_positive=4, false_negative="amount").of(rows=(10, 2), amounts=(500, 300))
        340
        """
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


@dataclass(frozen=True)
class LabelFeed:
    """One table of labels, and what it means when a prediction gets none from it."""

    unlabelled: Unlabelled
    maturity: float = 0
    """The seconds after which a prediction that has no label is not expected to get one."""
    timed: bool = True
    """Whether labels say when they became known."""
    complete: bool = False
    """Whether the labels are a finished export, to which none will be added."""

    @property
    def silent_classes(self) -> list[int]:
        """Lists the predicted classes in which a row that never gets a label is a negative."""
        return {"sampled": [], "negative_if_unflagged": [0], "negative": [0, 1]}[self.unlabelled]


@dataclass(frozen=True)
class Shortfall:
    """A stretch of time in which a feed delivered too few of the labels that were due.

    The silence of the predictions that should have had those labels says nothing, so they wait.
    """

    since: float | None
    """When labels began to be missing. None if that was so from the first prediction on."""
    until: float | None
    """When they came as usual again. None if they do not yet."""
    lost: float | None
    """The share of the labels due in that time that did not come, if it is known."""
    shortest_delay: float = 0
    longest_delay: float | None = None
    """The delays between which a label of a prediction would have come. None is the maturity."""
    accepted: bool = False
    """Whether a user has said that these labels are lost for good, which ends the alert."""

    @property
    def raises_an_alert(self) -> bool:
        """Says whether it needs a look. A feed that began after the predictions has no fault."""
        return self.since is not None and not self.accepted

    def predictions(self, maturity: float) -> tuple[float, float]:
        """Gives the times between which the predictions were made that lack those labels."""
        longest = maturity if self.longest_delay is None else self.longest_delay
        first = -math.inf if self.since is None else self.since - longest
        return first, math.inf if self.until is None else self.until - self.shortest_delay


@dataclass(frozen=True)
class FeedState:
    """What is remembered of a feed of predictions or of labels, to tell whether it has stalled."""

    last_seen: float
    """The time of its newest row."""
    patience: float
    """The seconds for which it may then stay quiet."""
    lags: list[tuple[float, float]] = field(default_factory=list)
    """The ten longest lags, each as (when a pass saw the feed move, how far behind it was)."""
    shortfall: Shortfall | None = field(default=None, metadata={"exclude": True})
    """The stretch in which too few of its rows came, if that is why it counts as stalled."""

    def is_stalled(self, now: float) -> bool:
        return now - self.last_seen > self.patience


@dataclass(frozen=True)
class LabelPolicy:
    """The settings that turn counts into metrics. They apply on reading, with no recount."""

    classes: tuple[str, ...]
    """The names of the classes. Of two classes, the positive one is last."""
    feeds: tuple[LabelFeed, ...]
    costs: Costs | None = None
    multilabel: bool = False
    """Whether each row is one tag of one item. Averages then run over tags, not the two classes."""
    has_weights: bool = False
    has_amounts: bool = False
    score_scale: float | None = None
    """The score that means certainty, or None for raw scores."""
    decision: str | None = None
    """The column of the logged decision, where several decisions may be one class."""
    shadows: tuple[str, ...] = ()
    segments: Mapping[str, Segment] = field(default_factory=dict)

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @cached_property
    def maturity(self) -> float:
        return max(feed.maturity for feed in self.feeds)

    @cached_property
    def timed(self) -> bool:
        return all(feed.timed for feed in self.feeds)

    @cached_property
    def complete(self) -> bool:
        return all(feed.complete for feed in self.feeds)

    @cached_property
    def unlabelled(self) -> Unlabelled:
        """Gives what it means when a row gets a label from none of the feeds."""
        return max(self.feeds, key=lambda feed: len(feed.silent_classes)).unlabelled

    @cached_property
    def silence_is_negative(self) -> Bools:
        """Says for each predicted class whether a row that never gets a label is a negative."""
        silent = [k for feed in self.feeds for k in feed.silent_classes]
        return np.isin(np.arange(len(self.classes)), silent)

    def with_feeds(self, **changes: Any) -> "LabelPolicy":
        """Gives the same policy with these settings changed in each of its feeds."""
        return replace(self, feeds=tuple(replace(feed, **changes) for feed in self.feeds))

    def for_shadow(self) -> "LabelPolicy":
        """Gives the policy of a shadow version, whose flags nobody reviews."""
        reviewed = self.unlabelled == "negative_if_unflagged"
        return self.with_feeds(unlabelled="negative") if reviewed else self

    def clock(self, times: LabelTimes, now: float) -> float | None:
        """Gives the label clock: the time up to which labels have arrived, if any has.

        Predictions mature by this clock and not the wall's, so a stalled feed matures nothing.
        """
        if not self.timed:
            return now
        # Reviews that keep coming say nothing about the feed that reports missed positives.
        newest = times.last_unflagged if self.unlabelled == "negative_if_unflagged" else times.last
        return None if newest is None else min(newest, now)

    def final_until(
        self, clock: Floats | float | None, times: LabelTimes, day_end: Ints, has_label: Bools
    ) -> Floats:
        """Gives an instant for each day, such that its hours that end by then have matured.

        `clock` is the label clock, or one for each day with NaN where it has not started.
        """
        if self.complete:
            return np.full(len(day_end), np.inf)
        if clock is None or times.first is None:
            return np.full(len(day_end), -np.inf)
        # Nobody was collecting labels then, so the silence of these days says nothing.
        too_early = ~has_label & (day_end + self.maturity < times.first)
        return np.where(too_early | np.isnan(clock), -np.inf, clock - self.maturity)

    def undelivered(self, shortfalls: Iterable[Shortfall], starts: Ints, ends: Ints) -> Bools:
        """Says for each period of predictions whether a feed has yet to deliver labels of it.

        That concerns only the predicted classes whose silence is read as a negative.
        """
        found = np.zeros(len(starts), dtype=bool)
        if self.complete or not self.silence_is_negative.any():
            return found
        for shortfall in shortfalls:
            first, last = shortfall.predictions(self.maturity)
            found |= (ends > first) & (starts < last)
        return found
