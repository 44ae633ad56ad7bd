"""Times in SQL, for databases that lack strptime patterns or a table of time zones."""

import re
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from monitor.core.calendar import DAY
from monitor.source.dialects.base import EARLIEST, Sql

_MONTHS = "January February March April May June July August September October November December"
_REGEX_BY_DIRECTIVE = {
    "%Y": r"[1-9]\d{3}",
    "%y": r"\d\d",
    "%m": "0?[1-9]|1[0-2]",
    "%b": "|".join(month[:3] for month in _MONTHS.split()),
    "%B": "|".join(_MONTHS.split()),
    "%d": r"0?[1-9]|[12]\d|3[01]",
    "%H": r"[01]?\d|2[0-3]",
    "%I": "0?[1-9]|1[0-2]",
    "%p": "AM|PM",
    "%M": r"[0-5]?\d",
    "%S": r"[0-5]?\d",
    "%f": r"\d{1,6}",
    "%z": r"Z|[+-](?:0\d|1[0-5]):?[0-5]\d",
    "%%": "%",
}
_MYSQL_DIRECTIVES = {"%M": "%i", "%B": "%M", "%I": "%h", "%S": "%s", "%z": ""}
_MINUTES_PER_HHMM = 0.6  # an hour is 100 in an offset such as +0100, and 60 in minutes
_LAST_OFFSET_CHANGE = 100 * 365 * DAY


def split_pattern(pattern: str) -> list[str]:
    """Splits a strptime pattern into its directives and the text between them."""
    return re.findall("%.|[^%]+", pattern)


def pattern_regex(pattern: str) -> str:
    """Gives a regular expression, with no capturing group, for the text that a pattern can read."""
    parts = (_REGEX_BY_DIRECTIVE.get(part) or re.escape(part) for part in split_pattern(pattern))
    return "".join(f"(?:{part})" for part in parts)


@cache
def utc_offsets(zone: ZoneInfo) -> tuple[list[int], list[int]]:
    """Lists the wall times at which a zone's UTC offset changes, and the offsets, in seconds.

    Offset `i` applies before wall time `i`, and offset `i + 1` from it on. A wall time that is
    skipped or comes twice gets its later reading.
    """

    def offset_at(instant: int) -> int:
        offset = datetime.fromtimestamp(instant, zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    wall_times = [0]
    offsets = [offset_at(EARLIEST)] * 2
    for start, end in pairwise(range(EARLIEST, _LAST_OFFSET_CHANGE, 3 * DAY)):
        if offset_at(end) != offsets[-1]:
            seconds = range(start, end)
            change = start + bisect(seconds, False, key=lambda t: offset_at(t) != offsets[-1])
            wall_times.append(change + offset_at(change))
            offsets.append(offset_at(change))
    return wall_times, offsets


@dataclass(frozen=True)
class TimeParser:
    """Parses text as a timestamp in UTC, from a few functions of a database's SQL.

    It is for MySQL and Trino, which share their date directives and cannot be relied on to read
    a UTC offset.
    """

    timestamp: Callable[[Sql], Sql]
    """Reads `2000-01-31`, with or without ` 23:59` and seconds."""
    str_to_date: Callable[[Sql, str], Sql]
    """Reads text by a template of MySQL's date directives; NULL if it is no time."""
    matches: Callable[[Sql, str], Sql]
    first_match: Callable[[Sql, str], Sql]
    """Gives the first match of a regular expression; NULL or empty if there is none."""
    add_minutes: Callable[[Sql, Sql], Sql]
    """Takes the minutes, then the timestamp."""

    def iso(self, text: Sql) -> Sql:
        # Six digits at most: a seventh would be rounded, and 23:59:59.9999999 be the next day.
        wall_time = self.first_match(text, r"^[\d-]{10}([T ][\d:]+(\.\d{1,6})?)?")
        after_minutes = sa.func.substr(text, len("2000-01-31T23:59") + 1)
        offset = self.first_match(after_minutes, r"[+-][\d:]+$")
        return self._in_utc(self.timestamp(sa.func.replace(wall_time, "T", " ")), offset)

    def by_pattern(self, text: Sql, pattern: str) -> Sql:
        parts = (_MYSQL_DIRECTIVES.get(part, part) for part in split_pattern(pattern))
        template = "".join(parts).rstrip()
        if "%z" in pattern:
            wall_time = sa.func.rtrim(sa.func.regexp_replace(text, r"(Z|[+-]\d\d:?\d\d)$", ""))
            offset = self.first_match(text, r"[+-]\d\d:?\d\d$")
            timestamp = self._in_utc(self.str_to_date(wall_time, template), offset)
        else:
            timestamp = self.str_to_date(text, template)
        return sa.case((self.matches(text, f"(?i)^{pattern_regex(pattern)}$"), timestamp))

    def _in_utc(self, wall_time: Sql, offset: Sql) -> Sql:
        digits = sa.func.rpad(sa.func.replace(sa.func.nullif(offset, ""), ":", ""), 5, "0")
        hhmm = sa.func.coalesce(sa.cast(digits, sa.BigInteger), 0, type_=sa.BigInteger)
        mm = hhmm % 100
        minutes = sa.cast((hhmm - mm) * _MINUTES_PER_HHMM, sa.BigInteger) + mm
        return self.add_minutes(-minutes, wall_time)
