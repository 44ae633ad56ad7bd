"""PostgreSQL."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from monitor.databases import server_engine
from monitor.source.dialect import Column, Kind, Sql
from monitor.source.typed import Typed, matches

_KIND_BY_OID: dict[object, Kind] = {
    **dict.fromkeys((25, 1043), Kind.TEXT),
    **dict.fromkeys((20, 21, 23), Kind.INTEGER),
    **dict.fromkeys((701, 1700), Kind.FLOAT),
    700: Kind.FLOAT32,
    2950: Kind.UUID,
    1082: Kind.DATE,
    1114: Kind.WALL_TIME,
    1184: Kind.INSTANT,
}

# PostgreSQL reads these four as abbreviations, which know no summer time.
_UNAMBIGUOUS_ZONES = {
    "CET": "Europe/Brussels",
    "MET": "Europe/Brussels",
    "EET": "Europe/Athens",
    "WET": "Europe/Lisbon",
}

_NUMBER = r"^[+-]?(\d{1,99}(\.\d{0,99})?|\.\d{1,99})([eE](\+?0?\d\d?|-\d{1,3}))?$"
_MONTHS = "January February March April May June July August September October November December"
# Each strptime directive as a to_timestamp field, and the text that the field can read.
_DIRECTIVES = {
    "%Y": ("YYYY", r"[1-9]\d{3}"),
    "%y": ("YY", r"\d\d"),
    "%m": ("MM", "0?[1-9]|1[0-2]"),
    "%b": ("Mon", "|".join(month[:3] for month in _MONTHS.split())),
    "%B": ("Month", "|".join(_MONTHS.split())),
    "%d": ("DD", r"0?[1-9]|[12]\d|3[01]"),
    "%H": ("HH24", r"[01]?\d|2[0-3]"),
    "%I": ("HH12", "0?[1-9]|1[0-2]"),
    "%p": ("AM", "AM|PM"),
    "%M": ("MI", r"[0-5]?\d"),
    "%S": ("SS", r"[0-5]?\d"),
    "%f": ("US", r"\d{1,6}"),
    "%z": ("TZHTZM", r"[+-](0\d|1[0-5])[0-5]\d"),
    "%%": ('"%"', "%"),
}


class Postgres(Typed):
    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        assert self.model.source is not None
        with server_engine(self.model.source).connect() as connection:
            yield connection.execution_options(postgresql_readonly=True)

    def begin(self, connection: sa.Connection) -> None:
        # These last for the transaction alone, so they are safe behind a connection pooler.
        settings = {
            "TimeZone": "UTC",
            "statement_timeout": str(max(1, round(self.model.timeout * 1000))),
            "jit": "off",  # compiling our long expressions costs more than it saves
            # Statistics rarely cover today's rows, and a loop over "one row" is then quadratic.
            "enable_nestloop": "off",
        }
        connection.execute(sa.select(*(sa.func.set_config(*kv, True) for kv in settings.items())))

    def kind(self, type_code: object) -> Kind:
        return _KIND_BY_OID.get(type_code, Kind.OTHER)

    def checksum(self, columns: list[Column]) -> Sql:
        values = (self.text(c) if c.kind is Kind.OTHER else c.sql for c in columns)
        # hash_record is linear in its fields: unmixed, two rows could swap labels unnoticed.
        return sa.func.hashint4(sa.func.hash_record(sa.func.row(*values)))

    def _zone_name(self, zone: ZoneInfo) -> str:
        return _UNAMBIGUOUS_ZONES.get(zone.key, zone.key)

    def _parse_number(self, text: Sql) -> Sql:
        # Rounded first, because a cast raises an error on what is too small for a double.
        number = sa.func.round(sa.cast(text, sa.Numeric), 300)
        return sa.case((matches(text, _NUMBER), sa.cast(number, sa.Double)))

    def _parse_iso(self, text: Sql) -> Sql:
        # A seventh digit would be rounded, and 23:59:59.9999999 become the next day.
        to_microseconds = sa.func.regexp_replace(text, r"(\.\d{6})\d+", r"\1")
        return sa.cast(to_microseconds, sa.TIMESTAMP(timezone=True))

    def _parse(self, text: Sql, pattern: str) -> Sql:
        parts = [
            _DIRECTIVES.get(part, (f'"{part}"', re.escape(part)))
            for part in re.findall("%.|[^%]+", pattern)
        ]
        template = "".join(field for field, _ in parts)
        shape = "".join(f"({regex})" for _, regex in parts)
        if "%z" in pattern:
            text = sa.func.regexp_replace(text, "Z$", "+0000")
            text = sa.func.regexp_replace(text, r"([+-]\d\d):(\d\d)$", r"\1\2")
        return sa.case((matches(text, f"(?i)^{shape}$"), sa.func.to_timestamp(text, template)))
