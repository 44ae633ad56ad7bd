"""Puts the `query` and the `where` of a config into our statements, as they were written.

Only on files do they need rewriting, which `loading/rewriting.py` does with sqlglot.
"""

import sqlalchemy as sa


def as_subquery(query: str) -> sa.Subquery:
    return _verbatim(query).columns().subquery()


def filtered(rows: sa.FromClause, where: str | None) -> sa.FromClause:
    """Gives the `rows` that pass a `where`, or all of them if there is none."""
    if not where:
        return rows
    return sa.select(sa.text("*")).select_from(rows).where(_verbatim(where)).subquery()


def embeddable(sql: str) -> str:
    """Makes a user's SQL fit to stand in brackets. The line break ends a trailing comment."""
    return sql.rstrip("; \t\r\n") + "\n"


def may_use_column(sql: str | None, column: str) -> bool:
    """Says whether a column's name occurs in a user's SQL.

    It does not parse the SQL, as sqlglot is slow to import, so it errs toward yes.
    """
    name = column.casefold()
    text = (sql or "").casefold()
    return name in text or name.replace('"', '""') in text


def _verbatim(sql: str) -> sa.TextClause:
    return sa.text(embeddable(sql).replace(":", r"\:"))  # or :name would be a parameter
