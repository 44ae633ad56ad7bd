"""This is the base of the dialects that have typed columns and regular expressions."""

from abc import abstractmethod
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from monitor.config import Table
from monitor.config.values import EPOCH_UNITS
from monitor.core.calendar import DAY
from monitor.source.dialects.base import Column, Dialect, Kind, Order, Sql, is_date_pattern
from monitor.source.dialects.times import HAS_ZONE, ISO_TIME

NUMBER = r"^[+-]?(\d{1,99}(\.\d{0,99})?|\.\d{1,99})([eE](\+?0?\d\d?|-\d{1,3}))?$"

_TIMES = (Kind.DATE, Kind.WALL_TIME, Kind.INSTANT)


class Typed(Dialect):
    @abstractmethod
    def _parse_number(self, text: Sql) -> Sql:
        """Reads text as a double, or NULL if it is no number."""

    @abstractmethod
    def _parse_iso(self, text: Sql) -> Sql:
        """Reads well-formed ISO 8601 text as a time, in UTC if it names no zone."""

    @abstractmethod
    def _parse(self, text: Sql, pattern: str) -> Sql:
        """Reads text by a strptime pattern, in UTC if that has no zone; NULL if it does not fit."""

    def matches(self, text: Sql, pattern: str) -> Sql:
        return text.bool_op("~")(pattern)

    def _epoch(self, moment: Sql) -> Sql:
        return sa.func.date_part(sa.literal_column("'epoch'"), moment, type_=sa.Double)

    def _wall_time(self, value: Sql, zone: ZoneInfo) -> Sql:
        wall = sa.cast(value, sa.TIMESTAMP)
        in_utc = zone.key == "UTC"
        return self._epoch(wall if in_utc else sa.func.timezone(self._zone_name(zone), wall))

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
        if column.kind.is_number:
            return sa.cast(column.sql, sa.Double)
        text: Sql = sa.func.trim(self.text(column))
        if decimal_comma:
            text = sa.func.replace(text, ",", ".")
        return self._parse_number(text)

    def instant(self, column: Column, table: Table) -> Sql:
        pattern, window_zone = table.time_format, self.model.timezone
        if column.kind is Kind.INSTANT:
            return self._epoch(column.sql)
        if column.kind in _TIMES:
            zone = window_zone if column.kind is Kind.DATE else table.timezone
            return self._wall_time(column.sql, zone)
        if pattern in EPOCH_UNITS:
            return self.number(column) / float(EPOCH_UNITS[pattern])

        text = sa.func.trim(self.text(column))
        if pattern:
            parsed = self._parse(text, pattern)
            zone = window_zone if is_date_pattern(pattern) else table.timezone
            return self._epoch(parsed) if "%z" in pattern else self._wall_time(parsed, zone)
        parsed = self._parse_iso(text)
        seconds = self._epoch(parsed)
        if {window_zone.key, table.timezone.key} != {"UTC"}:
            seconds = sa.case(
                (self.is_bare_date(column, table), self._wall_time(parsed, window_zone)),
                (self.matches(text, HAS_ZONE), seconds),
                else_=self._wall_time(parsed, table.timezone),
            )
        return sa.case((self.matches(text, ISO_TIME), seconds))

    def order(self, column: Column, table: Table) -> Order | None:
        if column.kind is Kind.INSTANT:
            return Order(column.sql, lambda t: datetime.fromtimestamp(t, UTC), 0)
        if column.kind in _TIMES:
            in_utc = column.kind is Kind.WALL_TIME and table.timezone.key == "UTC"
            return Order(column.sql, _wall_clock, 0 if in_utc else DAY)
        if column.kind.is_number and table.time_format in EPOCH_UNITS:
            unit = EPOCH_UNITS[table.time_format]
            return Order(column.sql, lambda t: int(t * unit), 0)
        if column.kind is Kind.TEXT and not table.time_format:
            return Order(sa.func.ltrim(column.sql), iso_date, 2 * DAY)
        return None


def iso_date(instant: float) -> str:
    return _wall_clock(instant).date().isoformat()


def _wall_clock(instant: float) -> datetime:
    return datetime.fromtimestamp(instant, UTC).replace(tzinfo=None)
