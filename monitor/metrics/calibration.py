"""How well scores can be read as probabilities, and how to make them so.

Throughout, `top` is the score that means certainty, such as 1 or 100. SciPy is imported only where
a fit needs it, as every command loads this file.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from monitor.core.arrays import Floats, divide
from monitor.metrics.histogram import Histogram
from monitor.metrics.intervals import Interval, effective_rows, wilson

Method = Literal["platt", "isotonic"]

_BANDS = 10
_KNOTS = 40
_CLEAR_GAIN = 2.0  # standard errors


class Reliability(NamedTuple):
    """A reliability diagram, with an element for each tenth of the probability scale with rows."""

    rows: Floats
    predicted: Floats
    """The mean score in each band, as a probability."""
    observed: Floats
    """The share of positives in each band."""
    squared_weights: Floats

    @property
    def interval(self) -> Interval:
        return wilson(self.observed, effective_rows(self.rows, self.squared_weights))

    @property
    def mean_score(self) -> float:
        return float(np.average(self.predicted, weights=self.rows))

    @property
    def error(self) -> float:
        """Gives the expected calibration error."""
        return float(np.average(abs(self.observed - self.predicted), weights=self.rows))


def brier(histogram: Histogram, top: float) -> float:
    """Computes the Brier score from the sums of the scores and their squares that each bin keeps.

    >>> score, n = np.array([0.2, 0.8]), np.array([[3, 1], [0, 1]])  # negatives, and one positive
    >>> histogram = Histogram(score, score, n.sum(0), n, n, n, n, n * score, n * score**2)
    >>> round(brier(histogram, top=1), 3)  # (3 * 0.2**2 + 0.8**2 + 0.2**2) / 5
    0.16
    """
    histogram = histogram.as_chances(top)
    errors = (
        histogram.squares.sum() / top**2
        - 2 * histogram.total[1].sum() / top
        + histogram.weighted[1].sum()
    )
    return max(0.0, float(errors / histogram.weighted.sum()))


def calibration_error(histogram: Histogram, top: float) -> float:
    return reliability(histogram, top).error


def reliability(histogram: Histogram, top: float) -> Reliability:
    """Draws up the diagram, like `sklearn.calibration.calibration_curve`."""
    histogram = histogram.as_chances(top)
    middle = (histogram.minimum + histogram.maximum) / 2
    band = np.minimum(middle / top * _BANDS + 1e-9, _BANDS - 1).astype(int)
    used = np.bincount(band, histogram.weighted.sum(0)) > 0

    def by_band(values: Floats) -> Floats:
        return np.asarray(np.bincount(band, values)[used], dtype=float)

    rows = by_band(histogram.weighted.sum(0))
    observed = by_band(histogram.weighted[1]) / rows
    predicted = by_band(histogram.total.sum(0)) / rows / top
    return Reliability(rows, predicted, observed, by_band(histogram.squared_weights.sum(0)))


@dataclass(frozen=True)
class Calibrator:
    """A small table that maps logged scores to probabilities.

    It is interpolated linearly between rows, and is level beyond the first and the last.
    """

    scores: Floats
    probabilities: Floats

    def applied_to(self, histogram: Histogram) -> Histogram:
        """Gives the histogram with its scores replaced by the calibrated probabilities.

        Each bin is narrow, so its rows all take the probability of their mean score.
        """
        chance = self(_logged_scores(histogram))
        total = histogram.weighted * chance
        return replace(
            histogram, minimum=chance, maximum=chance, total=total, squares=total * chance, sign=1
        )

    def clearly_beats(self, chances: Floats, histogram: Histogram) -> bool:
        """Says whether this has a lower Brier score than `chances`, by more than chance gives.

        `chances` has a probability for each bin of the histogram.
        """
        truth = np.array([[0], [1]])
        gains = (truth - chances) ** 2 - (truth - self(_logged_scores(histogram))) ** 2
        gain = np.average(gains, weights=histogram.weighted)
        error = np.sqrt((histogram.squared_weights * (gains - gain) ** 2).sum())
        return bool(gain * histogram.weighted.sum() > _CLEAR_GAIN * error)

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(np.interp(scores, self.scores, self.probabilities))


def fit(histogram: Histogram, top: float | None, method: Method) -> Calibrator:
    """Fits a calibrator by Platt scaling or by isotonic regression.

    The histogram must have positives and negatives. `top` is the score that means certainty, or
    None for raw scores.
    """
    known = histogram.weighted.sum(0) > 0
    scores = _mean_scores(histogram)[known]
    weighted = histogram.weighted[:, known]
    if method == "isotonic":
        knots, chances = _isotonic(scores, weighted)
        knots = histogram.sign * knots
    else:
        knots, chances = _platt(histogram.sign * scores, weighted, top)
    knots, first = np.unique(_rounded(knots, 10), return_index=True)
    return Calibrator(knots, _rounded(chances[first], 4))


def as_logged(histogram: Histogram, top: float) -> Floats:
    """Gives the probability that the logged scores claim, for each bin."""
    return _mean_scores(histogram.as_chances(top)) / top


def _isotonic(scores: Floats, weighted: Floats) -> tuple[Floats, Floats]:
    """Fits an isotonic regression, and gives the scores and probabilities of its knots.

    There is a knot in the middle of each step, so that the table has no jumps.

    >>> negatives, positives = [9, 4, 6, 1], [1, 6, 4, 9]  # the middle two are pooled
    >>> _isotonic(np.array([1, 2, 3, 4]), np.array([negatives, positives]))
    (array([1. , 2.5, 4. ]), array([0.1, 0.5, 0.9]))
    """
    from scipy.optimize import isotonic_regression

    rows = weighted.sum(0)
    steps = isotonic_regression(weighted[1] / rows, weights=rows)
    starts = steps.blocks[:-1]
    knots = np.add.reduceat(scores * rows, starts) / steps.weights
    chances = steps.x[starts]
    kept = np.unique(np.linspace(0, len(knots) - 1, _KNOTS).round().astype(int))
    return knots[kept], chances[kept]


def _platt(scores: Floats, weighted: Floats, top: float | None) -> tuple[Floats, Floats]:
    """Fits Platt scaling, and gives the scores and probabilities of knots along the curve.

    That is a logistic regression on the logit of the score, or on a raw score itself.
    """
    from scipy.optimize import minimize
    from scipy.special import expit, log_expit, logit

    x = logit(np.clip(scores / top, 1e-9, 1 - 1e-9)) if top else scores
    rows = weighted.sum(0)
    negatives, positives = weighted.sum(1)
    centre = np.average(x, weights=rows)
    z = (x - centre) / (np.sqrt(np.average((x - centre) ** 2, weights=rows)) or 1)
    # Platt's softened targets, which keep the slope finite where the classes do not overlap.
    targets = weighted[1] * (positives + 1) / (positives + 2) + weighted[0] / (negatives + 2)

    def loss(line: Floats) -> tuple[float, Floats]:
        odds = line[0] * z + line[1]
        log_loss = -(targets @ log_expit(odds) + (rows - targets) @ log_expit(-odds))
        excess = rows * expit(odds) - targets
        return log_loss / rows.sum(), np.array([excess @ z, excess.sum()]) / rows.sum()

    slope, intercept = minimize(loss, np.zeros(2), jac=True, tol=1e-10).x
    # Knots evenly spaced in the odds, over the part of the curve that is not flat.
    odds = np.clip(slope * z + intercept, -12, 12)
    distance = abs(odds - odds[0])
    kept = distance.searchsorted(np.linspace(0, distance[-1], _KNOTS)).clip(max=len(distance) - 1)
    kept = np.unique(np.append(kept, distance.searchsorted(0, side="right") - 1))
    return scores[kept], expit(slope * z[kept] + intercept)


def _logged_scores(histogram: Histogram) -> Floats:
    return histogram.sign * _mean_scores(histogram)


def _mean_scores(histogram: Histogram) -> Floats:
    means = divide(histogram.total.sum(0), histogram.weighted.sum(0))
    return np.fmin(np.fmax(means, histogram.minimum), histogram.maximum)


def _rounded(values: Floats, digits: int) -> Floats:
    return np.array([float(f"{value:.{digits}g}") + 0.0 for value in values])
