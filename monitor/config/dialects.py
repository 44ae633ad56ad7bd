"""This module lists the databases that can be a source. To add one, write its class and list it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DialectSpec:
    """This is all that the config, its messages and the source need to know of one database."""

    schemes: tuple[str, ...]
    """These are the ways a URL may start. The first is SQLAlchemy's name for the database."""
    implementation: str
    """This names the subclass of Dialect, as `module:class` within monitor.source.dialects."""
    driver: str | None = None
    """This is the driver for a URL that names none, if there are several."""
    extra: str | None = None
    """This is the optional dependency of Afterscore that installs the driver."""
    suffixes: tuple[str, ...] = ()
    """These are the usual endings of the file's name, for a database that is one file."""

    @property
    def default_scheme(self) -> str:
        return "+".join(filter(None, (self.schemes[0], self.driver)))


FILES = DialectSpec((), "files:Files")
"""This is for a model that has no `source`."""

_SPECS = (
    DialectSpec(
        ("postgresql", "postgres"), "postgres:Postgres", driver="psycopg", extra="postgres"
    ),
    DialectSpec(("mysql", "mariadb"), "mysql:MySQL", driver="pymysql", extra="mysql"),
    DialectSpec(("sqlite",), "sqlite:SQLite", suffixes=(".db", ".sqlite", ".sqlite3")),
    DialectSpec(("duckdb",), "duck:DuckDB", suffixes=(".duckdb",)),
    DialectSpec(("trino",), "trino:Trino", extra="trino"),
)
DIALECTS = {scheme: spec for spec in _SPECS for scheme in spec.schemes}


def is_a_file(scheme: str) -> bool:
    return scheme in DIALECTS and bool(DIALECTS[scheme].suffixes)
