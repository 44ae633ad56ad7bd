"""Confusion-matrix arithmetic that figures and their intervals share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints, divide


class MetricKey(NamedTuple):
    """Names a figure: of the whole model, or of one class against the rest."""

    name: str
    of_class: str | None = None


@dataclass(frozen=True)
class Quadrants:
    """Each class against the rest: [..., class]."""

    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats

    @classmethod
    def of(cls, matrix: Floats | Ints) -> "Quadrants":
        # Sums, not differences: a count that should be zero must not come out as 1e-13.
        own = np.eye(matrix.shape[-1])
        rest = 1 - own
        return cls(
            tp=(matrix * own).sum(-1),
            fp=(matrix * rest).sum(-2),
            fn=(matrix * rest).sum(-1),
            tn=((rest @ matrix) * rest).sum(-1),
        )


# Each ratio is `hits / (hits + misses)`; a quadrant listed twice counts double.
RATIOS = {
    "precision": (("tp",), ("fp",)),
    "recall": (("tp",), ("fn",)),
    "f1": (("tp", "tp"), ("fp", "fn")),
    "specificity": (("tn",), ("fp",)),
    "base_rate": (("tp", "fn"), ("fp", "tn")),
}
AVERAGED = ("precision", "recall", "f1")


def add_up(quadrants: Quadrants, names: tuple[str, ...]) -> Floats:
    return np.asarray(sum(getattr(quadrants, name) for name in names))


def ratio(name: str, quadrants: Quadrants) -> Floats:
    hits, misses = (add_up(quadrants, side) for side in RATIOS[name])
    return divide(hits, hits + misses)


def average(values: Floats, weights: Floats) -> Floats:
    """The weighted mean over classes, skipping those where the figure is undefined."""
    weights = weights * ~np.isnan(values)
    return divide(np.nansum(values * weights, -1), weights.sum(-1))
