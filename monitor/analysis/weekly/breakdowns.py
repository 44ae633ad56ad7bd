"""A week by segment value, by version, by tag and by predicted class."""

from datetime import date, timedelta
from typing import NamedTuple

from monitor.analysis.breakdowns import Breakdown, by_segment, by_value, by_version
from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.analysis.version_comparison import VersionComparison, compare_versions
from monitor.analysis.weekly.week import Week
from monitor.analysis.windows import Scope, Window
from monitor.core.calendar import WEEK, DayRange
from monitor.labels.as_of import REFERENCE_DAYS

_WORST = 5
_FEWEST_MISSES = 10


class Coverage(NamedTuple):
    """The rows of one predicted class, by the state of their label."""

    predicted: str
    rows: int
    labelled_share: float
    pending: int
    unlabelled: int
    invalid: int


def worst_segments(drift_input: DriftInput, week: Week) -> list[Breakdown]:
    if not (week.now and week.judged):
        return []
    return [found for found in by_segment(drift_input, week.judged, _WORST) if found.worst_first]


def versions(drift_input: DriftInput, week: Week) -> Breakdown | None:
    """Covers this week, or also the one before if it takes that to have two versions to compare."""
    found = (
        by_version(drift_input, start, week.monday + WEEK, with_scores=True)
        for start in (week.monday, week.monday - WEEK)
    )
    return next(filter(None, found), None)


def challengers(history: History, found: Breakdown | None, end: date) -> list[VersionComparison]:
    """Compares each of the week's other versions with the live one that has run the longest."""
    if not found:
        return []
    first_seen = {
        part.name: history.counts(Scope(version=part.name), weighted=False).hour.min()
        for part in found.parts
    }
    first, *others = sorted(found.parts, key=lambda part: (part.is_shadow, first_seen[part.name]))
    days = DayRange(
        end - timedelta(days=REFERENCE_DAYS) - timedelta(seconds=history.model.labels.maturity), end
    )
    return [compare_versions(history, first.name, other.name, days) for other in others]


def missed_tags(drift_input: DriftInput, week: Week) -> list[Window]:
    """Finds the tags of a multilabel model that were missed every time in the last settled week."""
    if not ((tag := week.model.predictions.tag) and week.settled):
        return []
    tags = by_value(drift_input, week.settled, tag)
    return [w for w in tags if w["recall"].value == 0 and w.cells["fn"] >= _FEWEST_MISSES]


def coverage(week: Week) -> list[Coverage]:
    if not week.now:
        return []
    counts = week.now.counts
    columns = (
        counts.decided,
        counts.label_coverage,
        counts.pending,
        counts.unlabelled,
        counts.mislabelled,
    )
    found = map(Coverage, week.model.classes, *(column.tolist() for column in columns))
    return [row for row in found if row.rows]
