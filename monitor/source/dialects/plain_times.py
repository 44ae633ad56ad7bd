"""This module reads times for MySQL and Trino.

The two parse times alike, and cannot be relied on to know zones or offsets.
"""

from abc import abstractmethod
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from monitor.source.dialects.base import Sql
from monitor.source.dialects.times import parts, shape
from monitor.source.dialects.typed import Typed

_FIELDS = {"%M": "%i", "%B": "%M", "%I": "%h", "%S": "%s", "%z": ""}
_PATTERN_OFFSET = r"(Z|[+-]\d\d:?\d\d)$"
_MINUTES_PER_HHMM = 0.6  # an hour is 100 in an offset such as +0100, and 60 in minutes


class PlainTimes(Typed):
    @abstractmethod
    def _offset_at(self, wall: Sql, zone: ZoneInfo) -> Sql:
        """Gives the zone's UTC offset at a wall time. Both are in seconds."""

    @abstractmethod
    def _timestamp(self, text: Sql) -> Sql:
        """Reads `2000-01-31`, with or without ` 23:59` and seconds, as a timestamp."""

    @abstractmethod
    def _scan(self, text: Sql, template: str) -> Sql:
        """Reads text by a template of MySQL's date directives; NULL if it is no time."""

    @abstractmethod
    def _find(self, text: Sql, pattern: str) -> Sql:
        """Gives the first match of a regular expression; NULL or empty if there is none."""

    @abstractmethod
    def _less_minutes(self, moment: Sql, minutes: Sql) -> Sql: ...

    def _wall_time(self, value: Sql, zone: ZoneInfo) -> Sql:
        wall = self._epoch(value)
        return wall if zone.key == "UTC" else wall - self._offset_at(wall, zone)

    def _parse_iso(self, text: Sql) -> Sql:
        # Six digits at most: a seventh would be rounded, and 23:59:59.9999999 be the next day.
        wall = self._find(text, r"^[\d-]{10}([T ][\d:]+(\.\d{1,6})?)?")
        offset = self._find(sa.func.substr(text, len("2000-01-31T23:59") + 1), r"[+-][\d:]+$")
        return self._in_utc(self._timestamp(sa.func.replace(wall, "T", " ")), offset)

    def _parse(self, text: Sql, pattern: str) -> Sql:
        template = "".join(_FIELDS.get(part, part) for part in parts(pattern)).rstrip()
        moment = self._scan(text, template)
        if "%z" in pattern:
            wall = sa.func.rtrim(sa.func.regexp_replace(text, _PATTERN_OFFSET, ""))
            moment = self._in_utc(self._scan(wall, template), self._find(text, r"[+-]\d\d:?\d\d$"))
        return sa.case((self.matches(text, f"(?i)^{shape(pattern)}$"), moment))

    def _in_utc(self, wall: Sql, offset: Sql) -> Sql:
        digits = sa.func.rpad(sa.func.replace(sa.func.nullif(offset, ""), ":", ""), 5, "0")
        hhmm = sa.func.coalesce(sa.cast(digits, sa.BigInteger), 0, type_=sa.BigInteger)
        minutes = hhmm % 100
        return self._less_minutes(
            wall, sa.cast((hhmm - minutes) * _MINUTES_PER_HHMM, sa.BigInteger) + minutes
        )
