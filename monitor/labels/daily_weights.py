"""The weights that turn the labels which the detectors watch into the figures that `show` gives."""

from dataclasses import replace

import numpy as np

from monitor.core.arrays import Floats, Ints, divide
from monitor.core.counts import Counts
from monitor.core.labels import LabelPolicy
from monitor.labels.weights import DailyWeights
from monitor.metrics.stratified import matrices_of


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
    return DailyWeights(tp.T, fn.T, (unknown * is_a_sample).T, variance.T, np.ones_like(tp.T))


def _ratio(top: Floats, bottom: Floats | Ints) -> Floats:
    return np.divide(top, bottom, out=np.ones(top.shape), where=(top > 0) & (bottom > 0))
