"""The dialect of PostgreSQL."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from monitor.config import Table
from monitor.config.engines import postgres_engine
from monitor.source.dialects import postgres_json
from monitor.source.dialects.base import NUMBER, Column, ColumnKind, Dialect, Select, Sql, driver_of
from monitor.source.dialects.times import pattern_regex, split_pattern

_KIND_BY_OID: dict[object, ColumnKind] = {
    **dict.fromkeys((25, 1043), ColumnKind.TEXT),
    **dict.fromkeys((20, 21, 23), ColumnKind.INTEGER),
    **dict.fromkeys((701, 1700), ColumnKind.FLOAT),
    16: ColumnKind.BOOLEAN,
    700: ColumnKind.FLOAT32,
    2950: ColumnKind.UUID,
    1082: ColumnKind.DATE,
    1114: ColumnKind.WALL_TIME,
    1184: ColumnKind.INSTANT,
}
_JSON, _JSONB, _CHAR = 114, 3802, 1042

# PostgreSQL reads these four as abbreviations, which know no summer time.
_UNAMBIGUOUS_ZONES = {
    "CET": "Europe/Brussels",
    "MET": "Europe/Brussels",
    "EET": "Europe/Athens",
    "WET": "Europe/Lisbon",
}

_DIRECTIVES = {
    **{"%Y": "YYYY", "%y": "YY", "%m": "MM", "%b": "Mon", "%B": "Month", "%d": "DD"},
    **{"%H": "HH24", "%I": "HH12", "%p": "AM", "%M": "MI", "%S": "SS", "%f": "US"},
    **{"%z": "TZHTZM", "%%": '"%"'},
}

_LEADING_COLUMNS = """
SELECT a.attname FROM pg_class c
LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisvalid AND i.indpred IS NULL
    AND (SELECT amname FROM pg_class x JOIN pg_am m ON m.oid = x.relam
         WHERE x.oid = i.indexrelid) = 'btree'
LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = i.indkey[0]
WHERE c.oid = to_regclass(:name) AND c.relkind IN ('r', 'p', 'm')
"""
_LEADING_COLUMNS_BY_INDEX = """
SELECT c.relname, pg_get_indexdef(c.oid, 1, true) FROM pg_class c
WHERE c.relkind = 'i' AND c.relname = ANY(:names)
"""
_TABLES = """
SELECT CASE WHEN table_schema = current_schema() THEN '' ELSE table_schema || '.' END || table_name
FROM information_schema.tables WHERE table_schema NOT IN ('pg_catalog', 'information_schema')
"""

# A replica cancels a statement, or drops its connection, rather than fall behind its primary.
_RECOVERY_CONFLICTS = ("40001", "40P01")

# How `_look_up` appears in a statement, and in the statement's plan.
_LOOK_UP_IN_SQL = "= any(array("
_LOOK_UP_IN_A_PLAN = re.compile(r"= ANY \((\$|\(+InitPlan|\(+\$)")


@lru_cache(16)
def _engine(url: sa.URL, timeout: float) -> sa.Engine:
    """Gives an engine. It holds no connection, but remembers the statements it has compiled."""
    engine = postgres_engine(url, timeout)
    sa.event.listen(engine, "before_cursor_execute", _insist_on_indexes)
    return engine


class Postgres(Dialect):
    kinds = _KIND_BY_OID
    prefers_grouping_sets = True
    create_index = "CREATE INDEX CONCURRENTLY"

    def connect(self) -> AbstractContextManager[sa.Connection]:
        return _engine(self.model.source, self.model.timeout).connect()

    def begin(self, connection: sa.Connection) -> None:
        # These last for the transaction alone, so they are safe behind a connection pooler.
        settings = {
            "transaction_read_only": "on",
            "TimeZone": "UTC",
            "statement_timeout": str(self.timeout_ms),
            "jit": "off",  # compiling our long expressions costs more than it saves
            # Statistics rarely cover today's rows, and a loop over "one row" is then quadratic.
            "enable_nestloop": "off",
            # The planner takes every row to be a group of its own, and would sort them all.
            "enable_sort": "off",
            "enable_incremental_sort": "off",
            "work_mem": "64MB",
        }
        calls = (f"set_config('{name}', '{value}', true)" for name, value in settings.items())
        connection.exec_driver_sql(f"SELECT {', '.join(calls)}")

    def cancel(self, connection: sa.Connection) -> None:
        driver_of(connection).cancel_safe(timeout=5)

    def is_transient(self, error: BaseException) -> bool:
        return getattr(error, "sqlstate", None) in _RECOVERY_CONFLICTS

    def columns(self, connection: sa.Connection, table: Table, rows: sa.FromClause) -> list[Column]:
        """Asks the planner about the id, whose index may be behind a view or in partitions."""
        columns = super().columns(connection, table, rows)
        for i, column in enumerate(columns):
            is_the_id = [column.name.casefold()] == [name.casefold() for name in table.id]
            if not (is_the_id and self.are_alike([column])):
                continue
            if indexes := _count_indexes(connection, rows, column.sql):
                columns[i] = replace(column, is_indexed=True, indexes=indexes)
        return columns

    def tables(self, connection: sa.Connection) -> list[str]:
        return sorted(connection.scalars(sa.text(_TABLES)))

    def _indexed(self, connection: sa.Connection, table: Table) -> set[str] | None:
        quote = connection.dialect.identifier_preparer.quote_identifier
        name = ".".join(map(quote, (table.table or "?").rsplit(".", 1)))
        found = connection.scalars(sa.text(_LEADING_COLUMNS), {"name": name}).all()
        return set(filter(None, found)) if found else None

    def is_among(self, key: list[Sql], wanted: Select, *, by_index: bool) -> Sql:
        if by_index and len(key) == 1:
            return _look_up(key[0], wanted)
        return super().is_among(key, wanted, by_index=by_index)

    def quotient(self, integer: Sql, divisor: int) -> Sql:
        return integer.op("/", precedence=8, return_type=sa.Integer)(divisor)

    def materialized(self, select: Select) -> sa.Subquery:
        # An OFFSET stops the planner from pasting each expression into every place that uses it.
        return select.offset(sa.literal_column("0")).subquery()

    def checksum(self, columns: list[Column]) -> Sql:
        values = (self.text(c) if c.kind is ColumnKind.OTHER else c.sql for c in columns)
        # hash_record is linear in its fields: unmixed, two rows could swap labels unnoticed.
        return sa.func.hashint4(sa.func.hash_record(sa.func.row(*values)))

    def json_text(self, column: Column) -> Sql | None:
        # The type json holds some values that no function can read, so it is checked as text is.
        if column.kind is ColumnKind.TEXT or column.type_code in (_JSON, _CHAR):
            return sa.cast(column.sql, sa.Text).collate("C")
        document = self.json_document(column)
        return None if document is None else sa.cast(document, sa.Text)

    def json_document(self, column: Column) -> Sql | None:
        if column.kind is ColumnKind.TEXT or column.type_code in (_JSON, _CHAR):
            return super().json_document(column)
        if column.type_code == _JSONB:
            return column.sql
        # An array, a composite or an hstore.
        return sa.func.to_jsonb(column.sql) if column.kind is ColumnKind.OTHER else None

    def _is_json(self, text: Sql) -> Sql:
        return postgres_json.is_valid(text)

    def _parse_json(self, valid_text: Sql) -> Sql:
        return sa.cast(valid_text, JSONB)

    def _repaired_json(self, text: Sql) -> Sql:
        return super()._repaired_json(postgres_json.with_known_characters(text))

    def _parse_number(self, text: Sql) -> Sql:
        # Rounded first, because a cast raises an error on what is too small for a double.
        number = sa.func.round(sa.cast(text, sa.Numeric), 300)
        return sa.case((self._matches(text, NUMBER), sa.cast(number, sa.Double)))

    def _epoch_in(self, zone: ZoneInfo, wall_time: Sql) -> Sql:
        return super()._epoch_in(ZoneInfo(_UNAMBIGUOUS_ZONES.get(zone.key, zone.key)), wall_time)

    def _instant_from_text(self, column: Column, table: Table) -> Sql:
        return self._parsed_instant(column, table, self._parse_iso, self._parse_pattern)

    def _parse_iso(self, text: Sql) -> Sql:
        # A seventh digit would be rounded, and 23:59:59.9999999 become the next day.
        to_microseconds = sa.func.regexp_replace(text, r"(\.\d{6})\d+", r"\1")
        return sa.cast(to_microseconds, sa.TIMESTAMP(timezone=True))

    def _parse_pattern(self, text: Sql, pattern: str) -> Sql:
        template = "".join(_DIRECTIVES.get(part, f'"{part}"') for part in split_pattern(pattern))
        fits = self._matches(text, f"(?i)^{pattern_regex(pattern)}$")
        if "%z" in pattern:
            text = sa.func.regexp_replace(text, "Z$", "+0000")
            text = sa.func.regexp_replace(text, r"([+-]\d\d):(\d\d)$", r"\1\2")
        # to_timestamp raises an error on 30 February, so it is given the first of the month.
        before, _, after = pattern.partition("%d")
        around = f"(?i)^({pattern_regex(before)})({pattern_regex('%d')})({pattern_regex(after)})$"
        first = sa.func.regexp_replace(text, around, r"\1" "01" r"\3")
        days = sa.cast(sa.func.regexp_replace(text, around, r"\2"), sa.Integer) - 1
        later = sa.func.make_interval(0, 0, 0, days)
        month = sa.func.to_timestamp(first, template.replace("TZHTZM", ""))
        exists = sa.func.date_part("day", month + later) == days + 1
        return sa.case((fits, sa.case((exists, sa.func.to_timestamp(text, template)))))


def _look_up(key: Sql, wanted: Select) -> Sql:
    """Writes `key IN wanted` in the only form that can use an index without a nested loop."""
    return key == sa.func.any(sa.func.array(wanted.scalar_subquery()))


def _insist_on_indexes(_: sa.Connection, cursor: Any, statement: str, *__: object) -> None:
    """Rules out scans in a statement that has a `_look_up`.

    The planner takes the list for ten ids. It would scan a small partition, and compare each of its
    rows with every id.
    """
    if _LOOK_UP_IN_SQL in statement:
        cursor.execute("SET LOCAL enable_seqscan = off")


def _count_indexes(connection: sa.Connection, rows: sa.FromClause, key: Sql) -> int:
    """Asks the planner in how many indexes it would look a key up. 0 if it would scan any rows."""
    no_keys = sa.select(key).select_from(rows).where(sa.false()).correlate(None)
    select = sa.select(key).select_from(rows).where(_look_up(key, no_keys))
    [plan] = connection.execute(_Explain(select)).scalar_one()
    steps = list(_steps(plan["Plan"]))
    filters = (str(step[name]) for step in steps for name in step if name.endswith("Filter"))
    if any(map(_LOOK_UP_IN_A_PLAN.search, filters)):
        return 0
    look_ups = [step for step in steps if _LOOK_UP_IN_A_PLAN.search(step.get("Index Cond", ""))]
    names = {"names": [step["Index Name"] for step in look_ups]}
    first: dict[str, str] = dict(
        connection.execute(sa.text(_LEADING_COLUMNS_BY_INDEX), names).all()
    )
    for step in look_ups:
        on_first_column = rf"\({re.escape(first[step['Index Name']])}(\)::\w+)? = ANY"
        if not re.search(on_first_column, step["Index Cond"]):
            return 0  # that index would be read whole for every id
    return len(look_ups)


def _steps(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for part in plan.get("Plans", ()):
        yield from _steps(part)


class _Explain(sa.Executable, sa.ClauseElement):
    inherit_cache = False

    def __init__(self, select: Select) -> None:
        self.select = select


@compiles(_Explain)
def _explain(element: _Explain, compiler: SQLCompiler, **options: Any) -> str:
    return "EXPLAIN (FORMAT JSON) " + compiler.process(element.select, **options)
