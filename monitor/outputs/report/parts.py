"""A week's segments, versions and labels, as rows for the report's tables."""

import math
from dataclasses import dataclass
from datetime import date
from itertools import chain, product
from statistics import NormalDist

from monitor.analysis.history import largest_first
from monitor.analysis.query import DayRange, WindowQuery
from monitor.analysis.reference_days import counts_of
from monitor.core.calendar import day_start
from monitor.outputs.records import Record, records
from monitor.outputs.report.week import WEEK, Week, days_of, first_day

_WORST = 5
_MOST_ERRORS = 15
_MOST_VERSIONS = 6


@dataclass(frozen=True)
class Table:
    """Parts of the model side by side. Each record's `segment` names its part."""

    column: str
    start: date
    end: date
    rows: list[Record]
    of: int
    figures: list[str]


@dataclass(frozen=True)
class Coverage:
    predicted: str
    rows: int
    labelled: int
    pending: int
    unlabelled: int
    invalid: int


def worst_segments(week: Week) -> list[Table]:
    """Ranked by the top of their intervals, so that a small segment is not worst by luck alone."""
    whole = week.judged
    if not (week.now and whole):
        return []
    leads = ("precision", "recall") if week.model.binary else ("accuracy",)
    start, tables = first_day(whole), []

    def shortfall(part: Record, caution: float = 1) -> float:
        """Under zero if the part is worse than the whole, even at its best."""
        gaps = [math.inf]
        for name in filter(whole.get, leads):
            if name in part["intervals"]:
                best = part[name] + caution * (part["intervals"][name][1] - part[name])
                gaps.append(best - whole[name])
            elif name in part["waiting"]:
                rows = part["tp"] + part["fp"] if name == "precision" else part["labelled"]
                luck = caution / math.sqrt(max(rows, 1))  # two standard errors, at their widest
                gaps.append(part["waiting"][name][1] + luck - whole[name])
        return min(gaps)

    for column in week.model.predictions.segments:
        parts = records(
            week.drift_input, WindowQuery("week", DayRange(start, start + WEEK), column)
        )
        parts = [part for part in parts if part["predictions"]]
        ranked = sorted(parts, key=shortfall)[:_WORST]
        if len(parts) > 1 and shortfall(ranked[0]) < math.inf:
            # Among many values, some fall outside a 95% interval by luck.
            caution = NormalDist().inv_cdf(0.025 / len(parts)) / NormalDist().inv_cdf(0.025)
            rows = [part | {"stands_out": shortfall(part, caution) < 0} for part in ranked]
            figures = _worth_showing(week, rows)
            tables.append(Table(column, start, start + WEEK, rows, len(parts), figures))
    return tables


def versions(week: Week) -> Table | None:
    """Over this week, or with the one before if it takes that to have two to compare."""
    rows, end = week.history.all_rows(), week.monday + WEEK
    for start in (week.monday, week.monday - WEEK):
        span = rows["hour"].between(day_start(start, week.model.timezone), week.end - 1)
        sizes = largest_first(rows[span], "version")
        if len(sizes) > 1:
            found = [_version(week, start, end, name) for name in sizes.index[:_MOST_VERSIONS]]
            return Table("version", start, end, found, len(sizes), _worth_showing(week, found))
    return None


def coverage(week: Week) -> list[Coverage]:
    if not week.now:
        return []
    tally = counts_of(week.history, days_of(week.now), outcome="counted")
    counts = (
        tally.decided,
        tally.labelled.sum(0),
        tally.pending,
        tally.unlabelled,
        tally.mislabelled,
    )
    by_class = dict(zip(week.model.classes, zip(*counts, strict=True), strict=True))
    return [Coverage(name, *map(int, by_class[name])) for name in week.classes if by_class[name][0]]


def commonest_errors(record: Record) -> list[tuple[int, str, str]]:
    """Rows, true class and predicted class, for a matrix that is too large to read."""
    names = record["classes"]
    cells = zip(chain(*record["matrix"]), product(names, names), strict=True)
    errors = [(n, actual, predicted) for n, (actual, predicted) in cells if actual != predicted]
    return [error for error in sorted(errors, reverse=True)[:_MOST_ERRORS] if error[0]]


def _version(week: Week, start: date, end: date, name: str) -> Record:
    query = WindowQuery("all", DayRange(start, end), version=name)
    [record] = records(week.drift_input, query, with_scores=True)
    return record | {"segment": name, "shadow": name in week.model.shadow_versions}


def _worth_showing(week: Week, rows: list[Record]) -> list[str]:
    names = ["precision", "recall", "base_rate"] if week.model.binary else ["accuracy", "macro_f1"]
    names += ["flag_rate", "roc_auc", "average_precision"]
    return [name for name in names if any(row[name] is not None for row in rows)]
