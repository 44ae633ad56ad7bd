"""A correction fitted on earlier days, and judged on later ones that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from monitor.analysis.scores import Scores
from monitor.analysis.threshold_tuning import (
    cautions,
    earlier_and_later,
    supported_histogram,
)
from monitor.metrics.calibration import Calibrator, Method, as_logged, brier, fit, reliability


@dataclass(frozen=True)
class Gain:
    """How much a correction helps on the later days. Raw scores have no values from before it."""

    brier_before: float | None
    brier_after: float
    brier_of_base_rate: float
    """The Brier score of giving every row the earlier days' base rate."""
    calibration_error_before: float | None
    calibration_error_after: float
    is_clear: bool
    """Whether the Brier score fell by more than chance explains.

    For raw scores, the fall is from the Brier score of the base rate.
    """


@dataclass(frozen=True)
class Recalibration:
    of_class: str
    method: Method
    correction: Calibrator
    fitted_on: Sequence[date]
    tested_on: Sequence[date]
    gain: Gain
    cautions: list[str]


def recalibrate(
    scores: Scores, days: Sequence[date], of_class: str, method: Method
) -> Recalibration:
    """Fits a correction on the first two thirds of `days`, and tests it on the rest."""
    top = scores.history.model.predictions.top_score
    whole = supported_histogram(scores, days, of_class)
    split = earlier_and_later(days)
    earlier, later = (supported_histogram(scores, part, of_class) for part in split)

    correction = fit(earlier, top, method)
    flat = Calibrator(np.zeros(1), np.array([earlier.base_rate]))
    corrected = correction.applied_to(later)
    gain = Gain(
        brier_before=brier(later, top) if top else None,
        brier_after=brier(corrected, 1),
        brier_of_base_rate=brier(flat.applied_to(later), 1),
        calibration_error_before=reliability(later, top).error if top else None,
        calibration_error_after=reliability(corrected, 1).error,
        is_clear=correction.clearly_beats(
            as_logged(later, top) if top else flat(later.minimum), later
        ),
    )
    warnings = list(cautions(scores, days, whole))
    if correction.probabilities[-1] < correction.probabilities[0]:
        warnings.append("Higher scores are less often positive. Is the right class scored?")
    return Recalibration(of_class, method, correction, *split, gain, warnings)
