"""This module finds the files that a user's `query` reads."""

import glob
from contextlib import suppress
from pathlib import Path

import sqlglot
from sqlglot import TokenType, exp

from monitor.config.values import is_remote
from monitor.source.dialects.duck_driver import literal
from monitor.source.files.listing import DATA_SUFFIX


def urls_in(query: str) -> list[str]:
    """Lists the URLs among the query's strings and quoted names."""
    try:
        tokens = sqlglot.tokenize(query, dialect="duckdb")
    except sqlglot.TokenError:
        return []  # DuckDB will say what is wrong
    quoted = (x.text for x in tokens if x.token_type in (TokenType.STRING, TokenType.IDENTIFIER))
    return list(filter(is_remote, quoted))


def with_paths_from(folder: Path, query: str) -> str:
    """Makes the paths absolute that the query reads in `folder`, and changes nothing else.

    DuckDB is told to search that folder, but would take a file in the current folder first.
    """
    paths = {}
    with suppress(sqlglot.errors.SqlglotError):  # DuckDB has the last word on its own SQL
        for table in sqlglot.parse_one(query, dialect="duckdb").find_all(exp.Table):
            for node in _names_of_files(table):
                if DATA_SUFFIX.search(node.name) and glob.glob(node.name, root_dir=folder):  # noqa: PTH207
                    paths[node.meta["start"], node.meta["end"]] = str(folder / node.name)
    for (start, end), path in sorted(paths.items(), reverse=True):
        query = query[:start] + literal(path) + query[end + 1 :]
    return query


def _names_of_files(table: exp.Table) -> list[exp.Expr]:
    """Gives the x of `FROM 'x'`, `FROM read_csv('x')` or `FROM read_csv(['x'])`."""
    source = table.this
    found: list[exp.Expr]
    if isinstance(source, exp.Identifier):
        found = [source]
    elif isinstance(source, exp.Func):
        found = [node for node in source.find_all(exp.Literal) if node.is_string]
    else:
        found = []
    return [node for node in found if "start" in node.meta]
