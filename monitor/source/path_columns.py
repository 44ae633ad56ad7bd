"""Gives a table a column for each path into it, so that no statement needs to know of paths.

That is for the databases that count their own rows. A loader follows the config's paths as it
loads, and its tables get further ones here only for `init`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from monitor.config import Table
from monitor.source.dialects.base import Column, Dialect, Select, Sql, quoted_column
from monitor.source.paths import split, steps_in

_ROWS_TO_EXPLORE = 1000
_MOST_PATHS_TO_EXPLORE = 200  # in one column, whose keys may be ids


@dataclass(frozen=True)
class PathColumns:
    """A table's rows, with the columns that have been added to them."""

    dialect: Dialect
    sql: sa.FromClause
    """Planners merge the added columns into a statement, so those that it leaves out are free."""
    columns: dict[str, Column]
    """All columns, by the name or the path that a config has for them."""
    documents: Mapping[str, Sql] = field(default_factory=dict)
    """The added columns that hold parsed JSON."""
    values: Mapping[str, Sql] = field(default_factory=dict)
    """The added columns that are read from the `documents`."""

    @property
    def paths(self) -> list[Column]:
        return [column for column in self.columns.values() if column.stored_as in self.values]

    def read(self, select: Select, *where: Sql, limit: int | None = None) -> Select:
        """Has a `select` of columns read the rows that pass a filter.

        It parses a row's JSON once and follows each path once, however often the columns use them.
        """
        used = _names_in(select.selected_columns)
        values = {name: sql for name, sql in self.values.items() if name in used}
        if not values:
            return select.select_from(self.sql).where(*where).limit(limit)
        names = (column.stored_as or column.name for column in self.columns.values())
        others = [quoted_column(name) for name in names if name in used and name not in values]
        documents = sorted(_names_in(values.values()) & self.documents.keys())
        # DuckDB's paths are text, in which no name can be found.
        parsed = sa.select(*others, *map(quoted_column, documents or self.documents))
        parsed = parsed.select_from(self.sql).where(*where)
        rows = parsed.limit(limit).subquery() if limit else self.dialect.computed_once(parsed)
        followed = sa.select(*others, *_labelled(values)).select_from(rows)
        return select.select_from(self.dialect.computed_once(followed))


def with_paths(
    dialect: Dialect, connection: sa.Connection, table: Table, rows: sa.FromClause, exploring: bool
) -> PathColumns:
    """Looks up the columns of some `rows`, and adds the paths that the config names.

    With `exploring`, a column of JSON gives way to all the single values in its first rows.
    """
    columns = {column.name: column for column in dialect.columns(connection, table, rows)}
    explored = _explore(dialect, connection, rows, columns.values()) if exploring else []
    wanted = defaultdict[str, dict[str, str]](dict)
    for path in (*explored, *(name for _, name in table.columns)):
        name, steps = split(path, columns) or ("", "")
        if steps:
            wanted[name][path] = steps

    documents, values, aliases = {}, {}, {}
    numbers = count()
    for name, paths in wanted.items():
        if (document := dialect.json_document(columns[name])) is None:
            continue
        parsed = replace(columns[name], stored_as=f"afterscore_json_{next(numbers)}")
        found = dialect.json_values(parsed, list(paths.values()))
        for path, value in zip(paths, found, strict=True):
            if value is not None:
                aliases[path] = f"afterscore_path_{next(numbers)}"
                values[aliases[path]] = value
                documents[str(parsed.stored_as)] = document
    if not values:
        return PathColumns(dialect, rows, columns)

    for added in (documents, values):
        rows = sa.select(sa.text("*"), *_labelled(added)).select_from(rows).subquery()
    only_paths = sa.select(*map(quoted_column, values)).select_from(rows).subquery()
    typed = {column.name: column for column in dialect.columns(connection, table, only_paths)}
    found_columns = {}
    for name, column in columns.items():
        inside = [path for path in wanted[name] if path in aliases]
        if not (exploring and inside):
            found_columns[name] = column
        for path in inside:
            alias = aliases[path]
            found_columns[path] = replace(typed[alias], name=path, stored_as=alias, is_indexed=None)
    return PathColumns(dialect, rows, found_columns, documents, values)


def _explore(
    dialect: Dialect, connection: sa.Connection, rows: sa.FromClause, columns: Collection[Column]
) -> list[str]:
    """Lists the paths that the first rows have."""
    texts = {c.name: text for c in columns if (text := dialect.json_text(c)) is not None}
    if not texts:
        return []
    select = sa.select(*(text.label(f"c{i}") for i, text in enumerate(texts.values())))
    found = connection.execute(select.select_from(rows).limit(_ROWS_TO_EXPLORE)).all()
    return [
        name + steps
        for name, sample in zip(texts, zip(*found, strict=True), strict=False)
        for steps in steps_in(sample)[:_MOST_PATHS_TO_EXPLORE]
    ]


def _labelled(columns: Mapping[str, Sql]) -> Sequence[Sql]:
    return [sql.label(name) for name, sql in columns.items()]


def _names_in(expressions: Iterable[Sql]) -> set[str]:
    parts = (part for sql in expressions for part in visitors.iterate(sql))
    return {part.name for part in parts if isinstance(part, sa.ColumnClause)}
