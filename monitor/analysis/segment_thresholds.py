"""A threshold for each value of a segment, and what that saves over one for all.

Many thresholds always fit the days that they were chosen on better than one does. So all are chosen
on earlier days, and priced on later ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from monitor.analysis.scores import Scores
from monitor.analysis.threshold_tuning import (
    Unsupported,
    cautions,
    earlier_and_later,
    priced_histogram,
    supported_histogram,
)
from monitor.core.arrays import Floats
from monitor.core.summaries import OTHER_VALUES
from monitor.metrics.histogram import Histogram
from monitor.metrics.intervals import Z_95
from monitor.metrics.ranking import Curves
from monitor.metrics.thresholds import Sweep, thresholds_between


@dataclass(frozen=True)
class ValueAdvice:
    """The advice for one segment value. Its costs are those of the later days."""

    value: str
    predictions: int
    histogram: Histogram | None
    """Its scores on all the days, if the labels support that."""
    threshold: float
    unsupported: str | None
    """Why the value has no threshold of its own, and so takes the one for all."""
    cost: float | None = None
    cost_of_one_for_all: float | None = None


@dataclass(frozen=True)
class SegmentAdvice:
    segment: str
    goal: str
    """`lowest_cost` if there are costs, and else `youden`."""
    fitted_on: Sequence[date]
    tested_on: Sequence[date]
    one_for_all: float
    values: list[ValueAdvice]
    saving_is_clear: bool
    cautions: list[str]

    @property
    def cost_of_one_for_all(self) -> float | None:
        costs = (value.cost_of_one_for_all or 0 for value in self.values)
        return sum(costs) if self.goal == "lowest_cost" else None

    @property
    def saving(self) -> float | None:
        total = self.cost_of_one_for_all
        return None if total is None else total - sum(value.cost or 0 for value in self.values)


def advise_by_segment(
    scores: Scores, segment: str, values: Sequence[str], days: Sequence[date]
) -> SegmentAdvice:
    """Chooses thresholds on the first two thirds of `days`, and prices them on the rest."""
    of_class, costs = scores.policy.classes[1], scores.policy.costs
    warnings = list(cautions(scores, days, supported_histogram(scores, days, of_class)))
    earlier, later = earlier_and_later(days)
    whole = [priced_histogram(scores, part) for part in (earlier, later)]
    parts = dict(zip(values, scores.by(segment, values), strict=True))
    histograms = (
        own.histogram(part, of_class) for own in parts.values() for part in (earlier, later)
    )
    # The later days' scores, and not their labels, say where a threshold can be priced exactly.
    candidates = thresholds_between([*whole, *filter(None, histograms)])
    shared = _best(Sweep(whole[0], len(earlier), costs), candidates)

    found, luck = [], 0.0
    for value, own in parts.items():
        advice = ValueAdvice(value, int(own.counts(days).n.sum()), None, shared, None)
        try:
            if value == OTHER_VALUES:
                raise Unsupported("it stands for many small values")
            advice = replace(advice, histogram=supported_histogram(own, days, of_class))
            fitted = Sweep(priced_histogram(own, earlier), len(earlier), costs)
            advice = replace(advice, threshold=_best(fitted, candidates))
        except Unsupported as reason:
            advice = replace(advice, unsupported=str(reason))
        if costs and (tested := own.histogram(later, of_class)) and tested.weighted.any():
            sweep = Sweep(tested, len(later), costs)
            cuts = sweep.cut_at(np.array([advice.threshold, shared])).tolist()
            cost, for_all = (sweep.costs_of_cuts[cut].item() for cut in cuts)
            advice = replace(advice, cost=cost, cost_of_one_for_all=for_all)
            luck += sweep.luck(*cuts) * (cuts[0] != cuts[1])
        found.append(advice)
    goal = "lowest_cost" if costs else "youden"
    result = SegmentAdvice(segment, goal, earlier, later, shared, found, False, warnings)
    is_clear = not warnings and (result.saving or 0) > Z_95 * math.sqrt(luck)
    return replace(result, saving_is_clear=is_clear)


def _best(sweep: Sweep, candidates: Floats) -> float:
    """Picks the cheapest candidate, or with no costs the one with the highest Youden's J."""
    curves = Curves.of(sweep.histogram)
    loss = sweep.costs_of_cuts if sweep.costs else curves.false_positive_rate - curves.recall
    return float(candidates[np.argmin(loss[sweep.cut_at(candidates)])])
