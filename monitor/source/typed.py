"""What PostgreSQL and DuckDB share: typed columns, regular expressions and time zones."""

from abc import abstractmethod
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from monitor.config import Table
from monitor.config.values import EPOCH_UNITS
from monitor.source.dialect import Column, Dialect, Kind, Sql, is_date_pattern
from monitor.windows import DAY

_NUMBERS = (Kind.INTEGER, Kind.FLOAT, Kind.FLOAT32)
_TIMES = (Kind.DATE, Kind.WALL_TIME, Kind.INSTANT)

_LEAP_YEAR = r"(\d\d(0[48]|[2468][048]|[13579][26])|2000)"
_DAY_OF_YEAR = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"([1-9]\d\d\d-{_DAY_OF_YEAR}|{_LEAP_YEAR}-02-29)"
OFFSET = r"(Z|[+-](0\d|1[0-5])(:?[0-5]\d)?)"
_ZONE = rf"( ?{OFFSET}| UTC)"
_ISO_TIME = rf"^{_DATE}([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{{1,9}})?)?{_ZONE}?)?$"
_HAS_ZONE = rf"^.*:\d\d(\.\d+)?{_ZONE}$"


def matches(text: Sql, pattern: str) -> Sql:
    return text.bool_op("~")(pattern)


class Typed(Dialect):
    @abstractmethod
    def _parse_number(self, text: Sql) -> Sql:
        """Text as a double; NULL if it is no number."""

    @abstractmethod
    def _parse_iso(self, text: Sql) -> Sql:
        """Well-formed ISO 8601 text as an instant, in UTC if it names no zone."""

    @abstractmethod
    def _parse(self, text: Sql, pattern: str) -> Sql:
        """Text as an instant, in UTC if the pattern has no zone; NULL if it does not fit."""

    def _zone_name(self, zone: ZoneInfo) -> str:
        return zone.key

    def text(self, column: Column) -> Sql:
        if column.kind is Kind.TEXT:
            return column.sql
        text = sa.cast(column.sql, sa.Text)
        if column.kind in (Kind.FLOAT, Kind.FLOAT32):
            return sa.func.regexp_replace(text, r"\.0+$", "")
        return text

    def number(self, column: Column, *, decimal_comma: bool = False) -> Sql:
        if column.kind is Kind.FLOAT32:
            # Through text, or a logged 0.7 becomes 0.699999988 and misses a threshold of 0.7.
            return sa.cast(sa.cast(column.sql, sa.Text), sa.Double)
        if column.kind in _NUMBERS:
            return sa.cast(column.sql, sa.Double)
        text: Sql = sa.func.trim(self.text(column))
        if decimal_comma:
            text = sa.func.replace(text, ",", ".")
        return self._parse_number(text)

    def instant(self, column: Column, table: Table) -> Sql:
        pattern, window_zone = table.time_format, self.model.timezone
        if column.kind is Kind.INSTANT:
            return _epoch(column.sql)
        if column.kind in _TIMES:
            zone = window_zone if column.kind is Kind.DATE else table.timezone
            return self._wall_time(column.sql, zone)
        if pattern in EPOCH_UNITS:
            return self.number(column) / float(EPOCH_UNITS[pattern])

        text = sa.func.trim(self.text(column))
        if pattern:
            parsed = self._parse(text, pattern)
            zone = window_zone if is_date_pattern(pattern) else table.timezone
            return _epoch(parsed) if "%z" in pattern else self._wall_time(parsed, zone)
        parsed = self._parse_iso(text)
        seconds = _epoch(parsed)
        if {window_zone.key, table.timezone.key} != {"UTC"}:
            seconds = sa.case(
                (self.is_bare_date(column, table), self._wall_time(parsed, window_zone)),
                (matches(text, _HAS_ZONE), seconds),
                else_=self._wall_time(parsed, table.timezone),
            )
        return sa.case((matches(text, _ISO_TIME), seconds))

    def _wall_time(self, value: Sql, zone: ZoneInfo) -> Sql:
        wall = sa.cast(value, sa.TIMESTAMP)
        return _epoch(wall if zone.key == "UTC" else sa.func.timezone(self._zone_name(zone), wall))

    def near(self, column: Column, table: Table, start: float, end: float) -> Sql:
        if column.kind in _TIMES:
            in_utc = column.kind is Kind.WALL_TIME and table.timezone.key == "UTC"
            margin = 0 if in_utc or column.kind is Kind.INSTANT else DAY
            zone = UTC if column.kind is Kind.INSTANT else None
            first, last = (datetime.fromtimestamp(t, UTC) for t in (start - margin, end + margin))
            return column.sql.between(first.replace(tzinfo=zone), last.replace(tzinfo=zone))
        if column.kind in _NUMBERS and table.time_format in EPOCH_UNITS:
            unit = EPOCH_UNITS[table.time_format]
            return column.sql.between(int(start) * unit, int(end) * unit)
        return sa.true()


def _epoch(moment: Sql) -> Sql:
    return sa.func.date_part(sa.literal_column("'epoch'"), moment, type_=sa.Double)
