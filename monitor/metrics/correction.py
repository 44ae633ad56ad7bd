"""Recalibration of scores into probabilities, by Platt scaling or isotonic regression."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, log_expit, logit

from monitor.core.arrays import Floats, divide
from monitor.metrics.histogram import Histogram

Method = Literal["platt", "isotonic"]

_KNOTS = 40
_CLEAR_GAIN = 2.0  # standard errors


@dataclass(frozen=True)
class Correction:
    """A small table that maps scores to probabilities.

    It is interpolated linearly between rows, and is level beyond the first and the last.
    """

    scores: Floats
    probabilities: Floats

    def applied_to(self, histogram: Histogram) -> Histogram:
        """Gives the histogram with its scores replaced by the corrected probabilities.

        Each bin is narrow, so its rows all take the probability of their mean score.
        """
        chance = self(_means(histogram))
        total = histogram.weighted * chance
        return replace(
            histogram, minimum=chance, maximum=chance, total=total, squares=total * chance
        )

    def clearly_beats(self, chances: Floats, histogram: Histogram) -> bool:
        """Says whether this has a lower Brier score than `chances`, by more than luck gives.

        `chances` has a probability for each bin of the histogram.
        """
        truth = np.array([[0], [1]])
        gains = (truth - chances) ** 2 - (truth - self(_means(histogram))) ** 2
        gain = np.average(gains, weights=histogram.weighted)
        error = np.sqrt((histogram.squared_weights * (gains - gain) ** 2).sum())
        return bool(gain * histogram.weighted.sum() > _CLEAR_GAIN * error)

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(np.interp(scores, self.scores, self.probabilities))


def fit(histogram: Histogram, top: float | None, method: Method) -> Correction:
    """Fits a correction by Platt scaling or by isotonic regression.

    The histogram must have positives and negatives. `top` is the score that means certainty, or
    None for raw scores.
    """
    known = histogram.weighted.sum(0) > 0
    scores, weighted = _means(histogram)[known], histogram.weighted[:, known]
    if method == "isotonic":
        knots, chances = _isotonic(scores, weighted)
    else:
        knots, chances = _platt(scores, weighted, top)
    knots, first = np.unique(_rounded(knots, 10), return_index=True)
    return Correction(knots, _rounded(chances[first], 4))


def as_logged(histogram: Histogram, top: float) -> Floats:
    """Gives the probability that the uncorrected scores claim, for each bin."""
    return _means(histogram) / top


def _isotonic(scores: Floats, weighted: Floats) -> tuple[Floats, Floats]:
    """Fits an isotonic regression, and gives the scores and probabilities of its knots.

    There is a knot in the middle of each step, so that the table has no jumps.
    """
    rows = weighted.sum(0)
    steps = isotonic_regression(weighted[1] / rows, weights=rows)
    starts = steps.blocks[:-1]
    knots, chances = np.add.reduceat(scores * rows, starts) / steps.weights, steps.x[starts]
    kept = np.unique(np.linspace(0, len(knots) - 1, _KNOTS).round().astype(int))
    return knots[kept], chances[kept]


def _platt(scores: Floats, weighted: Floats, top: float | None) -> tuple[Floats, Floats]:
    """Fits Platt scaling, and gives the scores and probabilities of knots along the curve.

    That is a logistic regression on the logit of the score, or on a raw score itself.
    """
    x = logit(np.clip(scores / top, 1e-9, 1 - 1e-9)) if top else scores
    rows, (negatives, positives) = weighted.sum(0), weighted.sum(1)
    centre = np.average(x, weights=rows)
    z = (x - centre) / (np.sqrt(np.average((x - centre) ** 2, weights=rows)) or 1)
    # Platt's softened targets, which keep the slope finite where the classes do not overlap.
    hits = weighted[1] * (positives + 1) / (positives + 2) + weighted[0] / (negatives + 2)

    def loss(line: Floats) -> tuple[float, Floats]:
        odds = line[0] * z + line[1]
        surprise = -(hits @ log_expit(odds) + (rows - hits) @ log_expit(-odds))
        excess = rows * expit(odds) - hits
        return surprise / rows.sum(), np.array([excess @ z, excess.sum()]) / rows.sum()

    slope, intercept = minimize(loss, np.zeros(2), jac=True, tol=1e-10).x
    # Knots evenly spaced in the odds, over the part of the curve that is not flat.
    odds = np.clip(slope * z + intercept, -12, 12)
    way = abs(odds - odds[0])
    kept = way.searchsorted(np.linspace(0, way[-1], _KNOTS)).clip(max=len(way) - 1)
    kept = np.unique(np.append(kept, way.searchsorted(0, side="right") - 1))
    return scores[kept], expit(slope * z[kept] + intercept)


def _means(histogram: Histogram) -> Floats:
    means = divide(histogram.total.sum(0), histogram.weighted.sum(0))
    return np.fmin(np.fmax(means, histogram.minimum), histogram.maximum)


def _rounded(values: Floats, digits: int) -> Floats:
    return np.array([float(f"{value:.{digits}g}") for value in values])
