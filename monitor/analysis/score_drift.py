"""The test of whether the distribution of scores has moved from its reference, without labels."""

from collections.abc import Sequence
from datetime import date

from monitor.analysis.reference_days import normal_for
from monitor.analysis.scores import Scores
from monitor.core.calendar import day_start
from monitor.drift.psi import ScoreShift, shift
from monitor.labels.as_of import CountsAsOf
from monitor.metrics.compute import MetricKey


def score_shift(
    scores: Scores, observed: CountsAsOf, days: Sequence[date], of_class: str
) -> ScoreShift | None:
    """Compares these days with the flag rate's normal days. Gives None if either has no scores."""
    if not (now := scores.distribution(days, of_class)):
        return None
    start, key = (
        day_start(min(days), scores.history.model.timezone),
        MetricKey("flag_rate", of_class),
    )
    normal = normal_for(scores.history, observed, key, start, on=start, among=scores.days)
    if not (normal and (reference := scores.distribution(normal.days, of_class))):
        return None
    weeks = (normal.days[i : i + 7] for i in range(0, len(normal.days), 7))
    return shift(
        now, reference, list(filter(None, (scores.distribution(w, of_class) for w in weeks)))
    )
