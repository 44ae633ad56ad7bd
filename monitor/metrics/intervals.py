"""95% intervals: how far chance alone could move a figure, were the same traffic drawn again.

They are Wilson intervals. Where rows carry sampling weights, hits and misses are each reduced to
an effective count, and the interval for those counts is scaled back by the weights.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, divide
from monitor.core.counts import ConfusionCounts
from monitor.core.labels import LabelPolicy
from monitor.metrics.matrix import AVERAGED, RATIOS, MetricKey, Quadrants, average, ratio

_Z = 1.959963984540054


class Interval(NamedTuple):
    low: Floats
    high: Floats


class _Side(NamedTuple):
    """The hits or the misses of a ratio: the sum of their weights, of the squares, and the most."""

    total: Floats
    squares: Floats
    heaviest: Floats

    @property
    def weight(self) -> Floats:
        # One imaginary row of the heaviest kind: no miss seen in a 1% audit is not no misses.
        return (self.squares + self.heaviest**2) / (self.total + self.heaviest)


def intervals(tally: ConfusionCounts, policy: LabelPolicy) -> dict[MetricKey, Interval]:
    weights = tally.weights(policy)
    weighted = tally.matrix(policy) * weights[..., None, :]
    totals, squares = Quadrants.of(weighted), Quadrants.of(weighted * weights[..., None, :])
    others = (weights[..., None, :] * (1 - np.eye(len(policy.classes)))).max(-1)
    heaviest = Quadrants(tp=weights, fp=weights, fn=others, tn=others)

    def side(names: tuple[str, ...]) -> _Side:
        times = Counter(names).items()
        return _Side(
            np.sum([k * getattr(totals, name) for name, k in times], axis=0),
            np.sum([k * k * getattr(squares, name) for name, k in times], axis=0),
            np.max([k * getattr(heaviest, name) for name, k in times], axis=0),
        )

    def over_classes(part: _Side) -> _Side:
        return _Side(part.total.sum(-1), part.squares.sum(-1), part.heaviest.max(-1))

    by_class = {name: _wilson(side(hits), side(misses)) for name, (hits, misses) in RATIOS.items()}
    accuracy = _wilson(over_classes(side(("tp",))), over_classes(side(("fp",))))
    overall = {"accuracy": accuracy}
    for name in AVERAGED:
        # Averaging the limits treats the classes' errors as moving together, which errs wide.
        overall[f"macro_{name}"] = Interval(*(average(x, np.ones_like(x)) for x in by_class[name]))
        overall[f"weighted_{name}"] = _weighted(
            ratio(name, totals), by_class[name], ratio("base_rate", totals), by_class["base_rate"]
        )
        overall[f"micro_{name}"] = accuracy
    overall["weighted_recall"] = accuracy
    if policy.multilabel:
        overall = {"accuracy": accuracy} | {
            f"micro_{name}": Interval(*(x[..., 1] for x in by_class[name])) for name in AVERAGED
        }

    result = {MetricKey(name): interval for name, interval in overall.items()}
    for name, (low, high) in by_class.items():
        for index, of_class in enumerate(policy.classes):
            result[MetricKey(name, of_class)] = Interval(low[..., index], high[..., index])
        if len(policy.classes) == 2:
            result[MetricKey(name)] = result[MetricKey(name, policy.classes[1])]
    return result


def wilson(share: Floats, rows: Floats) -> Interval:
    hits, misses = (_Side(n, n, np.ones_like(n)) for n in (share * rows, (1 - share) * rows))
    return _wilson(hits, misses)


def _weighted(values: Floats, limits: Interval, shares: Floats, share_limits: Interval) -> Interval:
    """The classes' shares are uncertain too, which matters as far as their values differ."""
    lever = values - average(values, shares)[..., None]
    sway = np.maximum(share_limits.high - shares, shares - share_limits.low)
    reach = np.sqrt(np.nansum((lever * sway) ** 2, -1))
    low, high = (average(limit, shares) for limit in limits)
    return Interval(np.maximum(low - reach, 0), np.minimum(high + reach, 1))


def _wilson(hits: _Side, misses: _Side) -> Interval:
    x, y = hits.total / hits.weight, misses.total / misses.weight
    centre, reach = x + _Z**2 / 2, _Z * np.sqrt(divide(x * y, x + y) + _Z**2 / 4)

    def scaled(limit: Floats) -> Floats:
        share = np.clip(limit / (x + y + _Z**2), 0, 1)
        return divide(share * hits.weight, share * hits.weight + (1 - share) * misses.weight)

    return Interval(scaled(centre - reach), scaled(centre + reach))
