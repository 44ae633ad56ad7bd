"""Fetches from databases that speak PostgreSQL's protocol.

It needs of them only a cursor. Many have no COPY of a query, or no binary results.
"""

from monitor.source.dialects.base import Select
from monitor.source.loading.batches import DECIMAL, TEXT, Reading, columns_of, from_columns
from monitor.source.loading.fetchers.base import Batches, Fetcher, rows_in_a_batch

_TIMES = {
    name: Reading(name.upper(), f"TRY_CAST({{}} AS {name})")
    for name in ("date", "timestamp", "timestamptz")
}
_JSON = Reading("TEXT", "if(prefix({0}, '\"'), TRY({0}::TEXT ->> '$'), nullif({0}::TEXT, 'null'))")
"""A column of single values, as `SELECT body -> 'label'` gives, loses its quotes."""

_PADDED = Reading("TEXT", "rtrim({}::TEXT, ' ')")
"""The spaces that fill up a char(12) are no part of its value."""


class Psycopg(Fetcher):
    def batches(self, select: Select, are_ids: list[bool]) -> Batches:
        """Leaves some types as the server's text, which DuckDB parses far sooner than Python."""
        from psycopg.pq import Format

        readings = {"uuid": TEXT, "numeric": DECIMAL, "json": _JSON, "jsonb": _JSON}
        readings["bpchar"] = _PADDED
        if (self.driver.info.parameter_status("DateStyle") or "ISO").startswith("ISO"):
            readings |= _TIMES
        self.connection.begin()
        with self.driver.cursor("afterscore") as cursor:
            types = cursor.adapters.types
            as_text = cursor.adapters.get_loader(types["text"].oid, Format.TEXT)
            by_code = {types[name].oid: reading for name, reading in readings.items()}
            for code in by_code:
                cursor.adapters.register_loader(code, as_text)
            cursor.execute(self.text_of(select))
            texts = {i: by_code.get(c.type_code, TEXT) for i, c in enumerate(cursor.description)}
            while rows := cursor.fetchmany(rows_in_a_batch(select)):
                yield from_columns(columns_of(rows), texts)


class Redshift(Fetcher):
    streams = False  # it has cursors, but limits their size, and on one node that of each fetch
