"""Calendar arithmetic. An instant is seconds since the epoch; a day is a date in a model's zone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from typing import Literal
from zoneinfo import ZoneInfo

from monitor.errors import UsageError

HOUR = 3600
DAY = 86400
WEEK = timedelta(weeks=1)
HOURLY_DELAYS = 48
"""The number of hours for which label delays are counted by the hour, and not by the day."""

_LONGEST_PAUSE_DAYS = 400
_MOST_SPANS = 100
_END_OF_TIME = datetime(2300, 1, 1, tzinfo=UTC)  # detectors keep a count for each hour up to now

Period = Literal["hour", "day", "week", "month", "year", "all"]


@dataclass(frozen=True)
class TimeRange:
    """The time from `start` up to but not including `end`, in seconds since the epoch."""

    start: int
    end: int


def merged_ranges(spans: Iterable[TimeRange]) -> list[TimeRange]:
    """Joins the spans that touch or overlap. If too many remain to list, one span covers all.

    >>> merged_ranges([TimeRange(5, 9), TimeRange(0, 2), TimeRange(2, 3)])
    [TimeRange(start=0, end=3), TimeRange(start=5, end=9)]
    """
    found: list[TimeRange] = []
    for span in sorted(spans, key=lambda span: span.start):
        if found and span.start <= found[-1].end:
            previous = found.pop()
            span = TimeRange(previous.start, max(previous.end, span.end))
        found.append(span)
    return found if len(found) <= _MOST_SPANS else [TimeRange(found[0].start, found[-1].end)]


def spans_of(days: Iterable[date], zone: ZoneInfo) -> list[TimeRange]:
    return [TimeRange(day_start(day, zone), day_end(day, zone)) for day in days]


@dataclass(frozen=True)
class DayRange:
    """The days from `start` up to but not including `end`. None leaves that side open."""

    start: date | None = None
    end: date | None = None

    def __post_init__(self) -> None:
        if self.start and self.end and self.start >= self.end:
            raise UsageError(
                "--to is exclusive: it is the day after the last, so it must be after --from"
            )

    def __contains__(self, day: date) -> bool:
        return (self.start or day) <= day < (self.end or date.max)


ALL_DAYS = DayRange()


def day_start(day: date, zone: ZoneInfo) -> int:
    return int(datetime.combine(day, time(), zone).timestamp())


def day_end(day: date, zone: ZoneInfo) -> int:
    return day_start(day + timedelta(days=1), zone)


def day_of(instant: float, zone: ZoneInfo) -> date:
    return datetime.fromtimestamp(instant, zone).date()


def hour_of(instant: float, zone: ZoneInfo) -> int:
    """Gives the start of the hour that holds an instant.

    Hours count from local midnight, so they start on the half hour where the zone does.
    """
    midnight = day_start(day_of(instant, zone), zone)
    return midnight + int(instant - midnight) // HOUR * HOUR


def iso(instant: float, zone: ZoneInfo | None = None) -> str:
    return datetime.fromtimestamp(instant, zone or UTC).isoformat(timespec="seconds")


def local(instant: float, zone: ZoneInfo) -> str:
    return f"{datetime.fromtimestamp(instant, zone):%Y-%m-%d %H:%M}"


def parse_instant(text: str, zone: ZoneInfo) -> float:
    """Parses an ISO 8601 date or time into an instant.

    A bare date starts that day in `zone`; a time without a zone is UTC.
    """
    try:
        return day_start(date.fromisoformat(text), zone)
    except ValueError:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def read_instant(option: str, text: str, zone: ZoneInfo) -> float:
    """Parses a user's date or time like `parse_instant`, and names the option if it cannot."""
    try:
        instant = parse_instant(text, zone)
    except (ValueError, OverflowError):
        raise UsageError(
            f"{option}: {text!r} is not a date or time, such as 2026-03-01 or 2026-03-01T14:30Z"
        ) from None
    if not 0 < instant < _END_OF_TIME.timestamp():
        raise UsageError(f"{option}: {text!r} is not between 1970 and {_END_OF_TIME.year}")
    return instant


def days_between(start: date, end: date) -> Iterator[date]:
    return (start + timedelta(days=n) for n in range((end - start).days))


def period_start(day: date, by: Period) -> date:
    match by:
        case "week":
            return day - timedelta(days=day.weekday())
        case "month":
            return day.replace(day=1)
        case "year":
            return day.replace(month=1, day=1)
        case _:
            return day


def period_end(day: date, by: Period) -> date:
    """Gives the day after the last day of the period that holds `day`."""
    longest = {"week": 7, "month": 31, "year": 366}.get(by, 1)
    return period_start(period_start(day, by) + timedelta(days=longest), by)


def edges(start: date, end: date, by: Period, zone: ZoneInfo) -> list[int]:
    """Gives the boundaries of the windows that tile [start, end), as instants.

    The first and the last window may be cut short.

    >>> cuts = edges(date(1970, 1, 1), date(1970, 1, 9), "week", ZoneInfo("UTC"))  # from a Thursday
    >>> [instant // DAY for instant in cuts]
    [0, 4, 8]
    """
    if start >= end:
        return []
    inner = [] if by == "all" else list(days_between(start, end))[1:]
    cuts = [start, *(day for day in inner if period_start(day, by) == day), end]
    instants = [day_start(day, zone) for day in cuts]
    if by == "hour":
        return [hour for a, b in pairwise(instants) for hour in range(a, b, HOUR)] + instants[-1:]
    return instants


def after_the_last_pause(days: list[date]) -> list[date]:
    """Keeps the days that follow the last gap of over 400 days. They must be in order.

    One row with a wrong date is enough to make such a gap.
    """
    gaps = ((b - a).days for a, b in pairwise(days))
    starts = [i + 1 for i, gap in enumerate(gaps) if gap > _LONGEST_PAUSE_DAYS]
    return days[max(starts, default=0) :]
