"""What each day's labels stand for, as the detectors read it.

These are the weights of the figures, added up by day and class. So a detector judges the same
numbers as `show` gives.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.core.arrays import Floats, Ints
from monitor.core.counts import UNLABELLED, UNREVIEWED
from monitor.labels.factors import factors_for
from monitor.labels.weighting import Weighting


class DailyWeights(NamedTuple):
    """How each day's labels differ from an even sample. Each array is [class, day]."""

    hit: Floats
    """How many times its even share of rows a right flag of the class stands for, on average."""
    miss: Floats
    """The same for a row of the class that was predicted as another."""
    unknown: Floats
    """The share of the rows predicted as the class that no label stands for."""
    variance: Floats
    """How many times the variance of an even sample the weights give the rows predicted so."""
    logged_odds: Floats
    """The factor by which `predictions.weight` moves the odds that a flag is right."""

    @classmethod
    def even(cls, classes: int, days: int) -> "DailyWeights":
        ones = np.ones((classes, days))
        return cls(ones, ones, 0 * ones, ones, ones)

    @classmethod
    def of(cls, weighting: Weighting, cells: pd.DataFrame, midnights: Ints) -> "DailyWeights":
        """Reads the live rows of `cells`, as `History` places them, on the days between these."""
        classes, days = len(weighting.policy.classes), len(midnights) - 1
        if not weighting.is_weighted:
            return cls.even(classes, days)
        is_inside = (cells["hour"] >= midnights[0]) & (cells["hour"] < midnights[-1])
        cells = cells[is_inside & (cells["decision"] >= 0)]
        factors = factors_for(weighting.policy, weighting.labelling, cells, None, "n")
        day = midnights.searchsorted(cells["hour"], side="right") - 1
        predicted, actual, n = cells[["decision", "counted", "n"]].to_numpy(np.int64).T
        is_silent = np.isin(actual, (UNLABELLED, UNREVIEWED))
        labelled, right = n * (actual >= 0), actual == predicted

        def total(values: Floats | Ints, of_class: Ints = predicted) -> Floats:
            places = np.maximum(of_class, 0) * days + day
            return np.bincount(places, values, classes * days).reshape(classes, days).astype(float)

        def ratio(top: Floats, bottom: Floats) -> Floats:
            return np.divide(top, bottom, out=np.ones_like(top), where=(top > 0) & (bottom > 0))

        # Within a day, the weights are scaled to add up to its number of labels.
        scale = ratio(total(labelled), total(labelled * factors.stands_for))
        weighted = labelled * factors.stands_for * scale[predicted, day]
        # What one label stands for in an even sample, which differs between the classes of a miss.
        is_a_sample = ~weighting.policy.silence_is_negative[:, None]
        even = np.where(is_a_sample, ratio(total(n), total(labelled)), 1)[predicted, day]
        is_wrong = ~right & ((actual >= 0) | (is_silent & ~is_a_sample[predicted, 0]))
        size = cells["weight"].to_numpy() * np.where(actual >= 0, factors.stands_for, 1)
        rows = n * np.where(actual >= 0, factors.stands_for, 1)
        mean_right, mean_wrong = (
            ratio(total(size * x), total(rows * x)) for x in (right, is_wrong)
        )
        return cls(
            hit=ratio(total(weighted * right), total(labelled * right)),
            miss=ratio(*(total(x * even * ~right, actual) for x in (weighted, labelled))),
            unknown=total(n * is_silent * factors.unknown) / np.maximum(total(n), 1),
            variance=ratio(total(labelled * factors.squared) * scale**2, total(labelled)),
            logged_odds=mean_right / mean_wrong,
        )
