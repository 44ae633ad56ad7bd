"""The weights that turn the labels which the detectors watch into the figures that `show` gives."""

from dataclasses import replace

import numpy as np

from monitor.core.arrays import Floats, Ints, divide
from monitor.core.counts import PENDING, Counts
from monitor.core.labels import LabelPolicy
from monitor.labels.weights import DailyWeights
from monitor.metrics.stratified import StratifiedMatrices, matrices_of

_ENOUGH_LABELS = 20


def by_route(policy: LabelPolicy, counts: Counts, midnights: Ints) -> DailyWeights:
    """Compares each day's watched labels with its post-stratified matrix, which assumes nothing.

    `counts` are the live versions', with their sums. The days are those between the `midnights`.
    """
    counts = counts[(counts.hour >= midnights[0]) & (counts.hour < midnights[-1])]
    day = midnights.searchsorted(counts.hour, side="right") - 1
    days = len(midnights) - 1
    matrices = matrices_of(
        counts.sparse(day, plain=True).per_window(days), policy.without_assumption
    )
    watched = (
        replace(counts, counted=counts.watched, sums=None).sparse(day, plain=True).per_window(days)
    )

    # Arrays are [day, predicted class], or have the true class between those.
    is_a_sample = ~policy.silence_is_negative
    rows, labelled = watched.decided, watched.labelled.sum(-2)
    to_rows = np.nan_to_num(divide(rows, matrices.decided))[:, None]
    estimated = matrices.weighted * to_rows
    known = estimated.sum(-2)
    even = watched.labelled * np.where(is_a_sample, _ratio(known, labelled), 1)[:, None]
    is_right = np.eye(len(policy.classes))
    tp, fn = (_ratio((estimated * x).sum(-1), (even * x).sum(-1)) for x in (is_right, 1 - is_right))
    unknown = np.nan_to_num(divide(rows - watched.mislabelled - known, rows)).clip(min=0).round(9)
    kish = _ratio(labelled * matrices.squared_weights.sum(-2), matrices.weighted.sum(-2) ** 2)
    variance = np.where(is_a_sample, kish.clip(min=1), 1)
    assert isinstance(matrices, StratifiedMatrices)
    steady = (estimated * is_right).sum(-1) + _towards_recent_days(matrices) * to_rows[:, 0]
    steadying = (steady - tp * (even * is_right).sum(-1)) * (is_a_sample & (labelled > 0))
    columns = tp, fn, unknown * is_a_sample, variance, np.ones_like(tp), steadying.round(9)
    return DailyWeights(*(column.T for column in columns))


def _towards_recent_days(matrices: StratifiedMatrices) -> Floats:
    """Gives how the true positives change if thin samples reach back in time, as [day, class].

    One label of a small holdout may stand for all of a day's declines, and a negative one would
    look like a fall in the base rate. So the unlabelled rows go as the latest labels did.
    """
    each = matrices.each
    cells = matrices.sampled_cells  # [day, stratum, true class, predicted class]
    rows, right = cells.sum(-2), cells.diagonal(axis1=-2, axis2=-1)
    is_complete = each.sizes.own[..., PENDING, :] == 0
    effective = divide(each.weighted.sum(-2) ** 2, each.squared_weights.sum(-2))
    labels = np.nan_to_num(effective).round(6) * is_complete
    stood_for = (rows - each.logged.sum(-2)).clip(min=0) * is_complete
    change = np.zeros(rows.shape)
    for stratum, k in np.argwhere(stood_for.any(0) & labels.any(0)):
        n, hits, total = (
            np.append(0, (x[:, stratum, k] * (labels[:, stratum, k] > 0)).cumsum())
            for x in (labels, right, rows)
        )
        first_end = n.searchsorted(min(_ENOUGH_LABELS, n[-1]))
        ends = np.maximum(np.arange(1, len(n)), first_end)
        starts = (n.searchsorted(n[ends] - _ENOUGH_LABELS, side="right") - 1).clip(min=0)
        share = divide(hits[ends] - hits[starts], total[ends] - total[starts])
        own = divide(right[:, stratum, k], rows[:, stratum, k])
        change[:, stratum, k] = np.nan_to_num(share - own)
    return np.asarray((change * stood_for).sum(-2))


def _ratio(top: Floats, bottom: Floats | Ints) -> Floats:
    return np.divide(top, bottom, out=np.ones(top.shape), where=(top > 0) & (bottom > 0))
