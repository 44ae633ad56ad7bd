"""Names for NumPy's array types, and two small functions on arrays."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]


def divide(top: Floats | Ints, bottom: Floats | Ints) -> Floats:
    """Divides, and gives NaN for a zero denominator: never 0, 1 or an infinity."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def robust_spread(deviations: Floats) -> float:
    """Estimates a standard deviation from the median absolute deviation, which outliers spare."""
    return 1.4826 * float(np.median(abs(deviations)))
