"""Everything that a model's live page says about a period, read from the store at once."""

from dataclasses import dataclass
from datetime import date, timedelta

from monitor.analysis.breakdowns import Breakdown, by_segment, by_version
from monitor.analysis.deciders import ProxyReview, SideBySide, review_proxies, side_by_side
from monitor.analysis.drift_input import DriftInput
from monitor.analysis.features import FeatureRanking, Features
from monitor.analysis.history import History
from monitor.analysis.maturing import ACTION
from monitor.analysis.normal import RATES, Trend, trends
from monitor.analysis.query import WindowQuery, query_windows
from monitor.analysis.who_is_labelled import WhoIsLabelled, describe
from monitor.analysis.windows import Window
from monitor.core.calendar import ALL_DAYS, DayRange, Period, day_of
from monitor.errors import UsageError, suggest
from monitor.labels.contradictions import Contradiction

GRAINS: dict[Period, float] = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30}
"""The grains that a chart can have, with about how many days each is."""
_MOST_POINTS, _MOST_BY_DEFAULT = 800, 120
_WORST = 8


@dataclass(frozen=True)
class PeriodQuery:
    """A choice of period, grain and class. What is left open is chosen to suit the data."""

    days: DayRange = ALL_DAYS
    length: int = 90
    """The number of days, if `days` has no start."""
    by: str | None = None
    of_class: str | None = None
    since: date | None = None
    """The day on which an alert began. Segments are compared from then on."""


@dataclass(frozen=True)
class PeriodReview:
    """The days from `start` up to but not including `end`, as data that needs no store."""

    start: date
    end: date
    by: Period
    of_class: str
    whole: Window | None
    """The period as one window, unless it has no predictions."""
    trends: list[Trend]
    segments: list[Breakdown]
    """If no period was chosen and an alert is paging, they cover only the days since it began."""
    versions: Breakdown | None
    features: FeatureRanking
    """The features on the period's last day."""
    contradictions: list[Contradiction]
    labelling: WhoIsLabelled | None
    is_weighted: bool
    """Whether the figures differ from ratios of plain counts, which is what alerts go by."""
    side_by_side: SideBySide | None
    proxies: list[ProxyReview]


def review_period(history: History, query: PeriodQuery) -> PeriodReview:
    drift_input = DriftInput(history)
    start, end = _days(history, query)
    days = DayRange(start, end)
    by = _grain(query.by, (end - start).days)
    of_class = _class(history, query.of_class)
    whole = focus = _as_one(drift_input, days)
    since = query.since
    if query == PeriodQuery(of_class=query.of_class):
        paging = (day_of(a.began, history.model.timezone) for a in history.alerts if a.is_paging)
        since = next(paging, None)
    if since and start < since < end:
        focus = _as_one(drift_input, DayRange(since, end))
    final = [day for day in history.final_days if day in days]
    each = WindowQuery(by, days, metrics=(*RATES, "reviewed_precision"))
    windows = list(query_windows(drift_input, each)) if whole else []
    return PeriodReview(
        start=start,
        end=end,
        by=by,
        of_class=of_class,
        whole=whole,
        trends=trends(drift_input, windows, [of_class]),
        segments=by_segment(drift_input, focus, _WORST) if focus else [],
        versions=by_version(drift_input, start, end, with_scores=False),
        features=Features(history).during(DayRange(None, end)),
        contradictions=history.contradictions,
        labelling=describe(history.model, history.weighting, final) if final else None,
        is_weighted=history.weighting.changes_figures,
        side_by_side=side_by_side(
            history, history.scoring(ACTION), [day for day in history.days if day in days]
        ),
        proxies=list(review_proxies(history, days)),
    )


def _as_one(drift_input: DriftInput, days: DayRange) -> Window | None:
    return next((w for w in query_windows(drift_input, WindowQuery("all", days)) if w.rows()), None)


def _days(history: History, query: PeriodQuery) -> tuple[date, date]:
    """Gives the period. With no end it runs to the newest stored day, so old data shows too."""
    newest = max((day for day in history.days if day <= history.today), default=history.today)
    end = query.days.end or max(newest, query.days.start or newest) + timedelta(days=1)
    return query.days.start or end - timedelta(days=query.length), end


def _grain(asked: str | None, days: int) -> Period:
    """Unless one is asked for, takes the shortest grain that gives a chart that is easy to read."""
    points = {grain: days / length for grain, length in GRAINS.items()}
    wanted = asked or next((g for g, n in points.items() if n <= _MOST_BY_DEFAULT), "month")
    if wanted not in points:
        raise UsageError(f"by: {wanted!r} is no grain; {suggest(wanted, GRAINS)}")
    if points[wanted] > _MOST_POINTS:
        raise UsageError(
            f"{days:,} days by the {wanted} are more than the {_MOST_POINTS} points that a "
            "chart can show; choose a shorter period or a longer grain"
        )
    return wanted


def _class(history: History, asked: str | None) -> str:
    """Unless one is asked for, takes a class with an open alert, or else the first."""
    watched = history.model.watched_classes
    if asked and asked not in watched:
        raise UsageError(f"class: {asked!r} is not watched; {suggest(asked, watched)}")
    alerts = sorted((a for a in history.alerts if a.is_open), key=lambda a: not a.is_paging)
    alerted = (a.subject.of_class for a in alerts if a.subject.of_class in watched)
    return asked or next(alerted, None) or watched[0]
