"""The count cube: a model's counts in the dense arrays that the detectors read."""

import math
from collections.abc import Sequence

import numpy as np

from monitor.core.alerts import Group
from monitor.core.arrays import Ints
from monitor.core.calendar import DAY, HOUR, HOURLY_DELAYS
from monitor.core.counts import UNREVIEWED

RIGHT, WRONG, SILENT, BAD = range(4)
MISSED = 2

_LONGEST_DELAY_DAYS = 400


class CountCube:
    """A model's counts by hour, by day, by segment or version, and by label delay.

    A pass fills it at once, and a backtest bit by bit. A row's outcome is RIGHT or WRONG by its
    label, SILENT if it has none, and BAD if its label is unusable.
    """

    def __init__(
        self, classes: int, days: Sequence[int], maturity: float, groups: Sequence[Group] = ()
    ) -> None:
        """Makes an empty cube.

        `days` are the midnights from the first day's start to the last day's end.
        """
        self.groups = list(groups)
        self.days = np.array(days, dtype=np.int64)
        hours_in_day = -(-np.diff(self.days) // HOUR)
        self.day_of_hour = np.repeat(np.arange(len(hours_in_day)), hours_in_day)
        first_hour = np.cumsum(hours_in_day) - hours_in_day
        into_day = np.arange(len(self.day_of_hour)) - first_hour[self.day_of_hour]
        self.hours = np.append(self.days[self.day_of_hour] + into_day * HOUR, self.days[-1])
        longest = min(_LONGEST_DELAY_DAYS, max(14, math.ceil(2 * maturity / DAY)))
        self.ages = np.union1d(np.arange(HOURLY_DELAYS) * HOUR, np.arange(longest + 2) * DAY)

        n_days = len(hours_in_day)
        self.hourly = np.zeros((classes, 4, len(self.day_of_hour)))
        """The rows as [predicted, outcome, hour]. `daily` and `grouped` are alike, by day."""
        self.daily = np.zeros((classes, 4, n_days))
        self.grouped = np.zeros((len(self.groups), classes, 4, n_days))
        self.undecided_hourly, self.undecided_daily = (
            np.zeros(len(self.day_of_hour)),
            np.zeros(n_days),
        )
        self.matrix = np.zeros((classes, classes, n_days))
        """The labelled rows, as [true class, predicted class, day]."""
        self.delays = np.zeros((classes, 3, n_days, len(self.ages) - 1))
        """The labels by their delay, as [class, RIGHT or WRONG or MISSED, day, age]."""

    def add(self, time: Ints, predicted: Ints, actual: Ints, n: Ints) -> None:
        """Adds `n` predictions at each `time` to the whole model's counts.

        `predicted` is -1 for no decision. The other methods take decided rows only.
        """
        hour = self.hours.searchsorted(time, side="right") - 1
        day, outcome = self.day_of_hour[hour], _outcome(predicted, actual)
        np.add.at(self.undecided_hourly, hour, n * (predicted < 0))
        np.add.at(self.undecided_daily, day, n * (predicted < 0))
        n = n * (predicted >= 0)
        np.add.at(self.hourly, (predicted, outcome, hour), n)
        np.add.at(self.daily, (predicted, outcome, day), n)
        np.add.at(self.matrix, (np.maximum(actual, 0), predicted, day), n * (actual >= 0))

    def add_to_groups(
        self, group: Ints, time: Ints, predicted: Ints, actual: Ints, n: Ints
    ) -> None:
        np.add.at(self.grouped, (group, predicted, _outcome(predicted, actual), self.day(time)), n)

    def add_delays(self, time: Ints, predicted: Ints, actual: Ints, delay: Ints, n: Ints) -> None:
        age = np.clip(self.ages.searchsorted(delay, side="right") - 1, 0, len(self.ages) - 2)
        day, wrong, n = self.day(time), predicted != actual, n * (actual >= 0)
        np.add.at(self.delays, (predicted, np.where(wrong, WRONG, RIGHT), day, age), n)
        np.add.at(
            self.delays, (np.maximum(actual, 0), np.full_like(day, MISSED), day, age), n * wrong
        )

    def day(self, time: Ints) -> Ints:
        return self.days.searchsorted(time, side="right") - 1


def _outcome(predicted: Ints, actual: Ints) -> Ints:
    labelled = np.where(actual == predicted, RIGHT, WRONG)
    return np.where(actual >= 0, labelled, np.where(actual >= UNREVIEWED, SILENT, BAD))
