"""Gives text its type once, as a table is loaded, so that no statement has to parse it again.

The text stays, for the messages that quote a bad value. Beside it goes a typed copy, which the
dialect uses in its place. Times and ids get one, as nearly every statement reads them. Any other
value is parsed only by the one statement that counts its row.
"""

import sqlalchemy as sa
from duckdb import DuckDBPyConnection

from monitor.config import Model, Table
from monitor.source.dialects.base import ROW_NUMBER, Column, ColumnKind, Sql, as_sql_text
from monitor.source.dialects.duck import DuckDB, id_copy_name, time_copy_name
from monitor.source.dialects.duck_driver import Driver, identifier


def with_typed_copies(database: DuckDBPyConnection, model: Model, table: Table, select: str) -> str:
    """Adds the typed copies to a `select` of the rows of one of the model's tables.

    If the table has no id, it adds the ROW_NUMBER.
    """
    dialect = DuckDB(model)
    rows = database.sql(select)
    texts = {
        name.casefold(): Column(name, ColumnKind.TEXT)
        for name, type_ in zip(rows.columns, rows.types, strict=True)
        if dialect.kind(type_) is ColumnKind.TEXT
    }
    copies: dict[str, Sql] = {}
    for config in (model.predictions, *model.feeds) if model.is_read_as_one else (table,):
        if config.time and (time := texts.get(config.time.casefold())):
            copies[time_copy_name(time, config)] = dialect.instant(time, config)
    for name in table.id:
        if id_ := texts.get(name.casefold()):
            copies[id_copy_name(id_)] = _exact_integer(id_.sql)
    if not table.id:
        database.execute("CREATE SEQUENCE IF NOT EXISTS row_numbers")
        copies[ROW_NUMBER.name] = sa.func.nextval("row_numbers")
    added = (f", {as_sql_text(sql, Driver())} AS {identifier(n)}" for n, sql in copies.items())
    return f"SELECT *{''.join(added)} FROM ({select})"


def _exact_integer(text: Sql) -> Sql:
    """Reads the integer that is written as exactly this text, or NULL. So 007 is none."""
    integer = sa.try_cast(text, sa.BigInteger)
    is_short = sa.func.strlen(text) <= len(str(-(2**63)))  # a cast that fails is slow
    return sa.case((is_short, sa.case((sa.cast(integer, sa.Text) == text, integer))))
