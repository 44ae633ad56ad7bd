"""What a report says about scores: ranking, thresholds and calibration, on settled days."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from monitor.analysis.drift_input import DriftInput
from monitor.analysis.normal import score_reference
from monitor.analysis.recalibration import Recalibration, recalibrate
from monitor.analysis.scores import Scores
from monitor.analysis.threshold_tuning import (
    Advice,
    Unsupported,
    advise,
    cautions,
    latest_basis,
    supported_histogram,
)
from monitor.analysis.weekly.week import Week
from monitor.core.calendar import WEEK
from monitor.drift.psi import ScoreShift
from monitor.metrics.calibration import Reliability, brier, reliability
from monitor.metrics.ranking import Curves, average_precision, roc_auc


@dataclass(frozen=True)
class ClassScores:
    """How well the scores of one class rank its rows, and how well they are calibrated."""

    name: str
    base_rate: float
    roc_auc: float
    average_precision: float
    curves: Curves
    brier: float | None
    reliability: Reliability | None
    recalibration: Recalibration | None
    cautions: list[str]

    @property
    def brier_of_base_rate(self) -> float:
        """Gives the Brier score of always saying the base rate."""
        return self.base_rate * (1 - self.base_rate)


@dataclass(frozen=True)
class ScoreReview:
    """The scores of the latest settled `days`, of one `version` if that has enough."""

    days: list[date]
    version: str | None
    classes: list[ClassScores]
    advice: Advice | None
    unsupported: str | None
    shifts: dict[str, ScoreShift]
    """This week's scores against the reference, by class."""


def review_scores(drift_input: DriftInput, week: Week) -> ScoreReview:
    model = week.model
    names = [name for name in week.charted if name in model.scored_classes]
    if not (names and week.now):
        return ScoreReview([], None, [], None, None, {})
    # A report on a past week knows no later day.
    up_to_now = Scores(drift_input.history, end=week.monday + WEEK)
    scores, days = latest_basis(up_to_now)
    classes, advice, unsupported = [], None, None
    for name in names:
        try:
            classes.append(_class_scores(scores, days, name))
        except Unsupported as reason:
            unsupported = str(reason)
    if model.binary and classes:
        try:
            advice = advise(scores, days, model.review_capacity)
        except Unsupported as reason:  # the ranking stands, even if errors cannot be priced
            unsupported = str(reason)
    shifts = {}
    for name in names:
        reference = score_reference(up_to_now, drift_input.observed, week.now.days, name)
        if shift := up_to_now.shift(week.now.days, reference, name):
            shifts[name] = shift
    return ScoreReview(days, scores.scope.version, classes, advice, unsupported, shifts)


def _class_scores(scores: Scores, days: list[date], name: str) -> ClassScores:
    histogram = supported_histogram(scores, days, name)
    top = scores.history.model.predictions.top_score
    recalibration = None
    with suppress(Unsupported):
        recalibration = recalibrate(scores, days, name, "platt")
    return ClassScores(
        name=name,
        base_rate=histogram.base_rate,
        roc_auc=roc_auc(histogram),
        average_precision=average_precision(histogram),
        curves=Curves.of(histogram),
        brier=brier(histogram, top) if top else None,
        reliability=reliability(histogram, top) if top else None,
        recalibration=recalibration,
        cautions=list(cautions(scores, days, histogram)),
    )
