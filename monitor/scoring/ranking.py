"""How well scores put positives above negatives, whatever the threshold."""

import math
from typing import NamedTuple

import numpy as np

from monitor.scoring.histogram import Histogram, from_the_top
from monitor.scoring.matrix import divide
from monitor.scoring.tally import Floats, Ints

_MOST_UNORDERED_PAIRS = 0.15
_NODES = 32


class Curves(NamedTuple):
    """As the threshold falls from above every score. Together, the ROC and PR curves."""

    recall: Floats
    false_positive_rate: Floats
    precision: Floats

    @classmethod
    def of(cls, histogram: Histogram) -> "Curves":
        fp, tp = from_the_top(histogram.weighted)
        return cls(divide(tp, tp[-1:]), divide(fp, fp[-1:]), divide(tp, tp + fp))

    def spread(self, points: int) -> Ints:
        """About that many places, evenly spaced along the ROC curve."""
        way = self.recall + self.false_positive_rate
        return np.unique(way.searchsorted(np.linspace(0, 2, points)).clip(max=len(way) - 1))


def too_coarse(histogram: Histogram) -> bool:
    """Do so many unequal scores share a bin that their order cannot be told?"""
    negatives, positives = histogram.weighted
    unordered = (negatives * positives)[histogram.minimum < histogram.maximum].sum()
    return bool(unordered > _MOST_UNORDERED_PAIRS * negatives.sum() * positives.sum())


def roc_auc(histogram: Histogram) -> float:
    negatives, positives = histogram.weighted
    if too_coarse(histogram) or not (pairs := negatives.sum() * positives.sum()):
        return math.nan
    return float(positives @ (negatives.cumsum() - negatives / 2) / pairs)


def average_precision(histogram: Histogram) -> float:
    hit = histogram.counted[1] > 0
    if too_coarse(histogram) or not hit.any():
        return math.nan
    fp, tp = from_the_top(histogram.weighted)[:, -2::-1][:, hit, None]
    negatives, positives = histogram.weighted[:, hit, None]
    count = histogram.counted[1, hit, None]

    # A bin's positives are taken to lie evenly among its negatives, unless all scores are equal.
    nodes, node = np.minimum(count, _NODES), np.arange(_NODES)
    place = (node + 0.5) * count / nodes + 0.5
    tied = (histogram.minimum == histogram.maximum)[hit, None]
    tp = tp + positives * np.where(tied, 1, place / count)
    fp = fp + negatives * np.where(tied, 1, place / (count + 1))
    return float((positives / nodes * tp / (tp + fp) * (node < nodes)).sum() / positives.sum())
