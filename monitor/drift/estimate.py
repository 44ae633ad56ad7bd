"""Estimates for windows that are still waiting. No alert rests on one.

Each unlabelled row gets the chance of being positive that rows of its score bin and age had on
settled days. The chances are then scaled by how the young days' labels compare with those due.

That assumes the young days to be like the settled ones. Days that are not, after a release or a
shift in scores or labels, get a scale of their own, about which next to nothing is assumed.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints, divide
from monitor.core.counts import PENDING
from monitor.core.cube import FP, NO_LABEL, TP
from monitor.drift.reference import poisson_dispersion
from monitor.labels.as_of import CountsAsOf

_FEWEST_DAYS, _FEWEST_POSITIVES = 7, 20
# These are variances of the log of the scale.
_LEAST_DRIFT = 0.02**2
_AFTER_A_CHANGE = 1.0
_AMONG_CHANGED_DAYS = 0.3**2
_TRIVIAL_CHANGE = 0.02
_CLEAR_CHANGE = 4.5  # standard errors; every run of days is tried
_Z90 = 1.645

NEGATIVE, POSITIVE = range(2)
"""The first two places on the outcome axis of arrays here. PENDING, for no label, is the third."""

ESTIMATED = ("precision", "recall", "base_rate")


class Estimate(NamedTuple):
    """An estimate of a metric with its 90% interval, with an element for each window."""

    value: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Estimator:
    """The fitted chances from which a waiting precision, recall or base rate is estimated."""

    chance: Floats
    """The chance that a row with no label, and none assumed, is positive, as [predicted, day]."""
    spread: Floats
    """The standard error of the log of that chance, also as [predicted, day]."""
    dispersion: Floats
    stuck: Bools
    """The days of which nothing can be guessed, as they have not had their labels as usual."""

    def figures(self, counts: Floats, windows: int, window: Ints, day: Ints) -> dict[str, Estimate]:
        """Estimates the precision, the recall and the base rate of each window.

        `counts` is [predicted, outcome, input row]. `window` and `day` are those of each input row.

        Rows that are taken as negative belong under NEGATIVE.
        """
        unlabelled = counts[:, PENDING]
        rows, known, unknown, due, error = (
            np.array([np.bincount(window, column, windows) for column in part])
            for part in (
                counts.sum(1),
                counts[:, POSITIVE],
                unlabelled,
                unlabelled * self.chance[:, day],
                unlabelled * (self.chance * self.spread)[:, day],
            )
        )
        some = np.maximum(due, 1e-9)
        noise = (error / some) ** 2 + self.dispersion[:, None] / some
        reach = np.exp(_Z90 * np.sqrt(np.minimum(noise, 4)))
        # A fraction of a positive that is due may still turn out to be a whole one.
        least, most = np.floor(due / reach), np.minimum(np.ceil(due * reach), unknown)
        (fn, tp), (fn_low, tp_low), (fn_high, tp_high) = (known + x for x in (due, least, most))
        recall, low, high = (
            divide(a, a + b) for a, b in ((tp, fn), (tp_low, fn_high), (tp_high, fn_low))
        )
        found = {
            "precision": Estimate(*(divide(x, rows[1]) for x in (tp, tp_low, tp_high))),
            # A limit with no positives is 0/0. Recall can then have only one value, if it has any.
            "recall": Estimate(recall, np.fmin(low, recall), np.fmax(high, recall)),
            "base_rate": Estimate(
                *(divide(x, rows.sum(0)) for x in (tp + fn, tp_low + fn_low, tp_high + fn_high))
            ),
        }
        is_stuck = np.bincount(window, unlabelled.sum(0) * self.stuck[day], windows) > 0
        return {name: Estimate(*np.where(is_stuck, np.nan, x)) for name, x in found.items()}


def daily_counts(observed: CountsAsOf) -> Floats:
    """Gives a binary model's counts as [predicted, outcome, day], without the unusable labels."""
    daily = observed.cube.daily[..., : observed.today + 1]
    return np.stack([daily[0, [TP, FP, NO_LABEL]], daily[1, [FP, TP, NO_LABEL]]])


def estimator(observed: CountsAsOf, binned: Floats, released: Bools) -> Estimator | None:
    """Fits an estimator on the latest settled days.

    `binned` is the counts as [predicted, outcome, day, score bin], and may leave rows out.
    `released` marks the days on which other versions ran than on the settled days. It gives None
    where there is no reference: too few settled days or positives, or labels with no time.
    """
    days = observed.class_counts(1).latest_settled
    counts = daily_counts(observed)
    clocks = (observed.unflagged_clock, observed.flagged_clock)
    enough = len(days) >= _FEWEST_DAYS and counts[:, POSITIVE][:, days].sum() >= _FEWEST_POSITIVES
    if not enough or clocks == (None, None):
        return None
    unscored = np.maximum(counts - binned.sum(-1), 0)
    bins = np.concatenate([binned, unscored[..., None]], axis=-1)
    columns = [
        _PredictedClass(observed, j, bins[j], days, clock or 0) for j, clock in enumerate(clocks)
    ]
    # A change may show in the number of flags, in the scores of the other rows, or in the labels.
    signs = [(counts[1].sum(0), observed.rows, 1), (columns[0].expected, observed.rows, 0)]
    signs += ((column.positives, column.expected * column.seen, 1) for column in columns)
    changed = np.any([released, *(_changed_days(days, *sign) for sign in signs)], axis=0)
    chance, spread = zip(*(column.fit(changed) for column in columns), strict=True)
    noise = np.array([column.noise for column in columns])
    return Estimator(np.array(chance), np.array(spread), noise, observed.stuck)


def _changed_days(days: Ints, counts: Floats, exposure: Floats, least_noise: float) -> Bools:
    """Marks the run of later days whose counts are furthest from the rate on `days`, if clearly.

    `least_noise` is 1 for a count of rows, which varies at least as a Poisson count does.
    """
    due = exposure * counts[days].sum() / max(exposure[days].sum(), 1e-9)
    noise = max(least_noise, ((counts - due)[days] ** 2).sum() / max(due[days].sum(), 1e-9))
    first = days[-1] + 1
    found = np.zeros(len(counts), dtype=bool)
    # Every pair of days is tried, so the empty ones since an old export ended are left out.
    later = slice(first, np.flatnonzero(counts + due).max(initial=0) + 1)
    excess, total = (np.append(0, x[later].cumsum()) for x in (counts - due, due))
    run_excess, run_due = (x[None, :] - x[:, None] for x in (excess, total))  # [start, end]
    variance = noise * (run_due.clip(min=0) + 1) + (_TRIVIAL_CHANGE * run_due) ** 2
    errors = np.triu(abs(run_excess) / np.sqrt(variance + 1e-9))
    start, end = np.unravel_index(errors.argmax(), errors.shape)
    found[first + start : first + end] = errors[start, end] > _CLEAR_CHANGE
    # A change is taken to last, unless enough has been seen since to show that it is over.
    found[first + end :] = found.any() and run_due[end, -1] < run_due[start, end]
    return found


class _PredictedClass:
    """The rows of one predicted class, with the positives that are expected of them by day."""

    def __init__(
        self, observed: CountsAsOf, predicted: int, bins: Floats, days: Ints, clock: float
    ) -> None:
        negatives, positives, self.unlabelled = bins
        rows = bins.sum(axis=0)
        self.final = observed.final
        self.is_sampled = not observed.policy.silence_is_negative[predicted]
        resolved = negatives + positives if self.is_sampled else rows
        overall = (positives[days].sum() + 0.5) / (resolved[days].sum() + 1)
        self.rate = (positives[days].sum(0) + overall) / (resolved[days].sum(0) + 1)
        self.positives = positives.sum(1) * ~observed.stuck
        self.resolved = resolved.sum(1)
        self.expected = rows @ self.rate

        def share_seen(outcome: int, of: float) -> Floats:
            delays = observed.delay_distribution(predicted, outcome, days)
            arrived = delays.arrived_by(clock, observed.days)
            return np.minimum(arrived / max(of, 1), 1) * ~observed.stuck

        all_positives = overall * rows[days].sum()
        self.seen = share_seen(TP if predicted else FP, all_positives)
        self.seen_negatives = share_seen(FP if predicted else TP, rows[days].sum() - all_positives)

        arrived = self.positives[days]
        due = np.maximum(resolved[days] @ self.rate, 1e-9)
        self.noise = poisson_dispersion(arrived, due)
        # How far the level wanders shows in what neighbouring days' errors have in common.
        shared = (arrived - due)[1:] @ (arrived - due)[:-1] / (due[1:] @ due[:-1])
        self.drift = max(shared, _LEAST_DRIFT) + self.noise / max(arrived.sum(), 1)

    def fit(self, changed: Bools) -> tuple[Floats, Floats]:
        """Gives each day the chance that an unlabelled row is positive, and its relative error."""
        young = (self.seen < self.seen.max() / 2) & ~self.final
        usual = self._level(young & ~changed, self.drift, self.drift)
        unusual = self._level(young & changed, _AFTER_A_CHANGE, _AMONG_CHANGED_DAYS)
        level, variance = np.where(changed, unusual[:, None], usual[:, None])

        # Bayes' rule for a row that has had no label so far. No class's labels are ever all in.
        if_positive = level[:, None] * self.rate * (1 - self.seen[:, None] + 1e-6)
        if_negative = (1 - self.rate) * (1 - self.seen_negatives[:, None] + 1e-6)
        to_come = (self.unlabelled * if_positive / (if_positive + if_negative)).sum(1)
        chance = to_come / np.maximum(self.unlabelled.sum(1), 1)
        if self.is_sampled:
            has_labels = self.final & (self.resolved > 0)
            chance = np.where(has_labels, self.positives / np.maximum(self.resolved, 1), chance)
            variance = np.where(has_labels, 1 / (self.positives + 1), variance)
        return chance, np.sqrt(variance)

    def _level(self, days: Bools, prior: float, among_days: float) -> Floats:
        """Gives how many times the expected positives these days have, and its log's variance."""
        due = (self.expected * self.seen)[days].sum()
        arrived = self.positives[days].sum()
        scale = self.noise + among_days * due
        strength = 1 / prior + arrived / scale
        return np.array([strength / (1 / prior + due / scale), 1 / strength])
