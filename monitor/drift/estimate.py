"""Estimates for windows that are still waiting. No alert rests on one.

Each unlabelled row gets the chance of being positive that rows of its score bin and age had on
settled days. The chances are then scaled by how the young days' labels compare with those due.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints, divide
from monitor.core.counts import PENDING
from monitor.drift.as_of import CountsAsOf
from monitor.drift.cube import RIGHT, SILENT, WRONG
from monitor.drift.reference import dispersion

_FEWEST_DAYS, _FEWEST_POSITIVES = 7, 20
_PRIOR_STRENGTH = 4  # before any label is in, the level is 1, give or take a half
_LEVEL_NOISE, _CURVE_NOISE = 0.09, 0.04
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
    """The variance of the log of that chance, for each predicted class."""
    dispersion: Floats

    def figures(self, counts: Floats, windows: int, window: Ints, day: Ints) -> dict[str, Estimate]:
        """Estimates the precision, the recall and the base rate of each window.

        `counts` is [predicted, outcome, input row]. `window` and `day` are those of each input row.

        Rows that are taken as negative belong under NEGATIVE.
        """
        unlabelled = counts[:, PENDING]
        rows, known, unknown, due = (
            np.array([np.bincount(window, column, windows) for column in part])
            for part in (
                counts.sum(1),
                counts[:, POSITIVE],
                unlabelled,
                unlabelled * self.chance[:, day],
            )
        )
        noise = self.spread[:, None] + self.dispersion[:, None] / np.maximum(due, 1e-9)
        reach = np.exp(_Z90 * np.sqrt(np.minimum(noise, 4)))
        # A fraction of a positive that is due may still turn out to be a whole one.
        least, most = np.floor(due / reach), np.minimum(np.ceil(due * reach), unknown)
        (fn, tp), (fn_low, tp_low), (fn_high, tp_high) = (known + x for x in (due, least, most))
        recall, low, high = (
            divide(a, a + b) for a, b in ((tp, fn), (tp_low, fn_high), (tp_high, fn_low))
        )
        return {
            "precision": Estimate(*(divide(x, rows[1]) for x in (tp, tp_low, tp_high))),
            # A limit with no positives is 0/0. Recall can then have only one value, if it has any.
            "recall": Estimate(recall, np.fmin(low, recall), np.fmax(high, recall)),
            "base_rate": Estimate(
                *(divide(x, rows.sum(0)) for x in (tp + fn, tp_low + fn_low, tp_high + fn_high))
            ),
        }


def daily_counts(observed: CountsAsOf) -> Floats:
    """Gives a binary model's counts as [predicted, outcome, day], without the unusable labels."""
    daily = observed.cube.daily[..., : observed.today + 1]
    return np.stack([daily[0, [RIGHT, WRONG, SILENT]], daily[1, [WRONG, RIGHT, SILENT]]])


def estimator(observed: CountsAsOf, binned: Floats) -> Estimator | None:
    """Fits an estimator on the latest settled days.

    `binned` is the counts as [predicted, outcome, day, score bin], and may leave rows out. It gives
    None where there is no reference: too few settled days or positives, or labels with no time.
    """
    days, counts = observed.outcomes(1).latest_settled, daily_counts(observed)
    clocks = (observed.unflagged_clock, observed.flagged_clock)
    enough = len(days) >= _FEWEST_DAYS and counts[:, POSITIVE][:, days].sum() >= _FEWEST_POSITIVES
    if not enough or clocks == (None, None):
        return None
    unscored = np.maximum(counts - binned.sum(-1), 0)
    bins = np.concatenate([binned, unscored[..., None]], axis=-1)
    columns = [_column(observed, j, bins[j], days, clock or 0) for j, clock in enumerate(clocks)]
    return Estimator(*(np.array(part) for part in zip(*columns, strict=True)))


def _column(
    observed: CountsAsOf, predicted: int, bins: Floats, days: Ints, clock: float
) -> tuple[Floats, float, float]:
    negatives, positives, unlabelled = bins
    rows = bins.sum(axis=0)
    judged = rows if observed.policy.silence_is_negative[predicted] else negatives + positives
    overall = (positives[days].sum() + 0.5) / (judged[days].sum() + 1)
    rate = (positives[days].sum(0) + overall) / (judged[days].sum(0) + 1)
    expected = rows @ rate

    def share_seen(outcome: int, of: float) -> Floats:
        arrived = observed.curve(predicted, outcome, days).by(clock, observed.days)
        return np.minimum(arrived / max(of, 1), 1)

    all_positives = overall * rows[days].sum()
    seen = share_seen(RIGHT if predicted else WRONG, all_positives)
    seen_negatives = share_seen(WRONG if predicted else RIGHT, rows[days].sum() - all_positives)

    noise = dispersion(positives[days].sum(1), np.maximum(judged[days] @ rate, 1e-9))

    young = (seen < seen.max() / 2) & ~observed.final
    due, came = (expected * seen)[young].sum(), positives[young].sum()
    scale = noise + _LEVEL_NOISE * due
    strength = _PRIOR_STRENGTH + came / scale
    level = strength / (_PRIOR_STRENGTH + due / scale)

    # Bayes' rule for a row that has had no label so far. No class's labels are ever all in.
    if_positive = level * rate * (1 - seen[:, None] + 1e-6)
    if_negative = (1 - rate) * (1 - seen_negatives[:, None] + 1e-6)
    to_come = (unlabelled * if_positive / (if_positive + if_negative)).sum(1)
    chance = to_come / np.maximum(unlabelled.sum(1), 1)
    if not observed.policy.silence_is_negative[predicted]:
        voiced = observed.final & (judged.sum(1) > 0)
        chance = np.where(voiced, positives.sum(1) / np.maximum(judged.sum(1), 1), chance)
    return chance, 1 / strength + _CURVE_NOISE, noise
