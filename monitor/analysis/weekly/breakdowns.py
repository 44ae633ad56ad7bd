"""A week by segment value, by version, by tag and by predicted class."""

import math
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import NormalDist
from typing import NamedTuple

from monitor.analysis.columns import largest_first
from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.analysis.query import WindowQuery
from monitor.analysis.version_comparison import VersionComparison, compare_versions
from monitor.analysis.weekly.week import Week
from monitor.analysis.windows import Window, query_windows
from monitor.core.calendar import WEEK, DayRange, day_start
from monitor.drift.as_of import REFERENCE_DAYS

_WORST = 5
_MOST_VERSIONS = 6
_FEWEST_MISSES = 10


class Part(NamedTuple):
    """One segment value or one version."""

    name: str
    window: Window
    stands_out: bool = False
    """Whether it is below the whole model by more than the luck of being one of many."""
    is_shadow: bool = False


@dataclass(frozen=True)
class Breakdown:
    """Some parts of a model side by side, over the same days."""

    column: str
    parts: list[Part]
    first_day: date
    last_day: date
    of: int
    """How many parts there are, including those that are left out."""


class Coverage(NamedTuple):
    """The rows of one predicted class, by the state of their label."""

    predicted: str
    rows: int
    labelled_share: float
    pending: int
    unlabelled: int
    invalid: int


def worst_segments(drift_input: DriftInput, week: Week) -> list[Breakdown]:
    """Finds the values of each segment column on which the model does worst.

    Values are ranked by the top of their intervals, so that a small one is not worst by luck.
    """
    if not (week.now and (whole := week.judged)):
        return []
    found = []
    for column in week.model.predictions.segments:
        parts = [part for part in _by_value(drift_input, whole, column) if part.rows()]
        ranked = sorted(parts, key=lambda part: _shortfall(part, whole))[:_WORST]
        if len(parts) > 1 and _shortfall(ranked[0], whole) < math.inf:
            # Among many values, some fall outside a 95% interval by luck: Bonferroni's correction.
            caution = NormalDist().inv_cdf(0.025 / len(parts)) / NormalDist().inv_cdf(0.025)
            worst = [Part(str(w.value), w, _shortfall(w, whole, caution) < 0) for w in ranked]
            found.append(Breakdown(column, worst, whole.first_day, whole.last_day, len(parts)))
    return found


def _shortfall(part: Window, whole: Window, caution: float = 1) -> float:
    """Gives the part's best plausible value minus the whole's, for the metric where it is least.

    It is under zero if the part is worse than the whole, even at its best.
    """
    gaps = [math.inf]
    for name in ("precision", "recall") if whole.table.model.binary else ("accuracy",):
        (value, interval, waiting), overall = part[name], whole[name].value
        if overall and interval and value is not None:
            gaps.append(value + caution * (interval[1] - value) - overall)
        elif overall and waiting:
            rows = part.matrix[:, 1].sum() if name == "precision" else part.rows("labelled")
            luck = caution / math.sqrt(max(rows, 1))  # two standard errors, at their widest
            gaps.append(waiting[1] + luck - overall)
    return min(gaps)


def versions(drift_input: DriftInput, week: Week) -> Breakdown | None:
    """Sets the model's versions side by side, or gives None if there is only one.

    It covers this week, or also the one before if it takes that to have two versions to compare.
    """
    rows, model = drift_input.history.all_rows(), week.model
    for start in (week.monday, week.monday - WEEK):
        in_span = rows["hour"].between(day_start(start, model.timezone), week.end - 1)
        if len(sizes := largest_first(rows[in_span], "version")) > 1:
            parts = []
            for name in sizes.index[:_MOST_VERSIONS]:
                query = WindowQuery("all", DayRange(start, week.monday + WEEK), version=name)
                [window] = query_windows(drift_input, query, with_scores=True)
                parts.append(Part(name, window, is_shadow=name in model.shadow_versions))
            return Breakdown("version", parts, start, week.monday + timedelta(days=6), len(sizes))
    return None


def challengers(history: History, found: Breakdown | None, end: date) -> list[VersionComparison]:
    """Compares each of the week's other versions with the live one that has run the longest."""
    if not found:
        return []
    first_seen = {p.name: history.rows(version=p.name)["hour"].min() for p in found.parts}
    first, *others = sorted(found.parts, key=lambda part: (part.is_shadow, first_seen[part.name]))
    days = DayRange(
        end - timedelta(days=REFERENCE_DAYS) - timedelta(seconds=history.model.labels.maturity), end
    )
    return [compare_versions(history, first.name, other.name, days) for other in others]


def missed_tags(drift_input: DriftInput, week: Week) -> list[Window]:
    """Finds the tags of a multilabel model that were missed every time in the last settled week."""
    if not ((tag := week.model.predictions.tag) and week.settled):
        return []
    tags = _by_value(drift_input, week.settled, tag)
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
    index = week.model.classes.index
    found = (Coverage(name, *(x[index(name)].item() for x in columns)) for name in week.classes)
    return [row for row in found if row.rows]


def _by_value(drift_input: DriftInput, week: Window, column: str) -> list[Window]:
    days = DayRange(week.first_day, week.first_day + WEEK)
    return list(query_windows(drift_input, WindowQuery("week", days, column)))
