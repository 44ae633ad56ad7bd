"""The Matthews correlation coefficient (MCC), as in `sklearn.metrics.matthews_corrcoef`.

Where all rows have one true class, or one predicted class, it is undefined; scikit-learn says 0.
"""

import numpy as np

from monitor.core.arrays import Floats, divide
from monitor.metrics.formulas import Bounded, Formula
from monitor.metrics.intervals import Z_95, Interval
from monitor.metrics.matrix import Matrices, Quadrants

_IMAGINARY_ROWS = 2.0  # over all cells: for two classes, the usual half a row in each


class OneVsRestMcc(Formula):
    """The MCC of each class against the rest."""

    def bounded(self, matrices: Matrices) -> Bounded:
        extremes = np.array([_mcc(corner.as_matrices()) for corner in matrices.corners])
        # Next to a corner where it is 0/0, MCC is near 0, which may be beyond the other corners.
        extremes = np.where(np.isnan(extremes).all(0), np.nan, np.nan_to_num(extremes))
        # Corners have the open rows at their largest, but MCC is not monotone in a class's size.
        is_unbounded = matrices.is_unbounded.any(-1, keepdims=True)
        low = np.where(is_unbounded, -1, extremes.min(0))
        high = np.where(is_unbounded, 1, extremes.max(0))
        so_far = _mcc(matrices.weighted_cells.as_matrices())
        rows = matrices.counted_cells.total(Quadrants._fields)
        return Bounded(so_far, low, high, rows)

    def interval(self, matrices: Matrices) -> Interval:
        cells = matrices.weighted_cells, Quadrants.of(matrices.squared_weights), matrices.heaviest
        return _interval(*(quadrants.as_matrices() for quadrants in cells))


class MulticlassMcc(Formula):
    """The MCC of the whole matrix, for a model with more than two classes."""

    def bounded(self, matrices: Matrices) -> Bounded:
        """Computes MCC so far, with bounds that always hold but may not be reachable.

        With more classes MCC is not monotone in the open rows, so its numerator and its denominator
        are bounded apart. What was predicted is known for every row, and only the truth can move.
        """
        certain, open_rows = matrices.certain, matrices.open
        true, predicted = certain.sum(-1), certain.sum(-2) + open_rows
        rows, unplaced = predicted.sum(-1), open_rows.sum(-1)

        known = np.trace(certain, axis1=-2, axis2=-1) * rows - (predicted * true).sum(-1)
        least = known - unplaced * predicted.max(-1)
        most = known + (open_rows * (rows[..., None] - predicted)).sum(-1)

        # The true classes are least spread if all open rows join the largest. They are most spread
        # if those rows could share themselves out evenly, and yet all join the smallest.
        spread, classes = _spread(true), true.shape[-1]
        narrowest = spread + 2 * unplaced * (true.sum(-1) - true.max(-1))
        widest = spread + 2 * unplaced * (true.sum(-1) - true.min(-1))
        widest += unplaced**2 * (1 - 1 / classes)
        small, large = (np.sqrt(_spread(predicted) * x) for x in (narrowest, widest))

        low = np.fmax(divide(least, np.where(least < 0, small, large)), -1)
        high = np.fmin(divide(most, np.where(most > 0, small, large)), 1)
        low, high = np.where(large > 0, [low, high], np.nan)
        is_unbounded = matrices.is_unbounded.any(-1)
        low, high = np.where(is_unbounded, -1, low), np.where(is_unbounded, 1, high)
        return Bounded(_mcc(matrices.weighted), low, high, matrices.rows)

    def interval(self, matrices: Matrices) -> Interval:
        heaviest = matrices.typical_weights[..., None, :]
        return _interval(matrices.weighted, matrices.squared_weights, heaviest)


def _mcc(matrix: Floats) -> Floats:
    true, predicted = matrix.sum(-1), matrix.sum(-2)
    right = np.trace(matrix, axis1=-2, axis2=-1)
    covariance = right * true.sum(-1) - (true * predicted).sum(-1)
    return np.clip(divide(covariance, np.sqrt(_spread(true) * _spread(predicted))), -1, 1)


def _spread(rows_by_class: Floats) -> Floats:
    """Counts the ordered pairs of rows that are in different classes."""
    others = rows_by_class.sum(-1, keepdims=True) - rows_by_class
    return np.asarray((rows_by_class * others).sum(-1))


def _interval(weighted: Floats, squared_weights: Floats, heaviest: Floats) -> Interval:
    """Applies the delta method to Fisher's z of MCC, with each cell as a sum of weighted rows.

    A few imaginary rows of the heaviest kind keep an empty cell from looking certain.
    """
    classes = weighted.shape[-1]
    extra = _IMAGINARY_ROWS / classes**2
    matrix, variances = weighted + extra * heaviest, squared_weights + extra * heaviest**2
    true, predicted = matrix.sum(-1), matrix.sum(-2)
    mcc, true_spread, predicted_spread, rows, right = (
        x[..., None, None]
        for x in (
            _mcc(matrix),
            _spread(true),
            _spread(predicted),
            np.asarray(true.sum(-1)),
            np.asarray(np.trace(matrix, axis1=-2, axis2=-1)),
        )
    )
    of_covariance = rows * np.eye(classes) + right - true[..., None, :] - predicted[..., :, None]
    of_spreads = (rows - true[..., :, None]) / true_spread
    of_spreads = of_spreads + (rows - predicted[..., None, :]) / predicted_spread
    gradient = of_covariance / np.sqrt(true_spread * predicted_spread) - mcc * of_spreads
    error = np.sqrt((variances * (gradient / (1 - mcc**2)) ** 2).sum((-2, -1)))
    # Those rows pull MCC toward 0, so the interval reaches out from the value without them too.
    centres, step = (mcc[..., 0, 0], _mcc(weighted)), np.tanh(Z_95 * error)
    return Interval(_add(np.fmin(*centres), -step), _add(np.fmax(*centres), step))


def _add(a: Floats, b: Floats) -> Floats:
    """Adds two correlations on Fisher's scale: tanh(artanh a + artanh b), but safe at 1 and -1."""
    return np.where(abs(a) == 1, a, divide(a + b, 1 + a * b))
