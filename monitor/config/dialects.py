"""This module lists the databases that we know. To add a dialect, write its class and list it."""

from dataclasses import dataclass, replace

from sqlalchemy import URL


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
    streams: bool | None = None
    """This says whether its default driver can fetch a result piece by piece, if we know."""

    @property
    def default_scheme(self) -> str:
        return "+".join(filter(None, (self.schemes[0], self.driver)))


FILES = DialectSpec((), "files:Files")
"""This is for a model that has no `source`."""
PORTABLE = DialectSpec((), "portable:Portable")
"""This is for any other database: its rows are copied to DuckDB, and counted there."""
PORTABLE_PREFIX = "portable+"
"""A URL that starts with this is read like that, even if its database has a dialect."""

_SPECS = (
    DialectSpec(
        ("postgresql", "postgres"), "postgres:Postgres", driver="psycopg", extra="postgres"
    ),
    DialectSpec(("mysql", "mariadb"), "mysql:MySQL", driver="pymysql", extra="mysql"),
    DialectSpec(("sqlite",), "sqlite:SQLite", suffixes=(".db", ".sqlite", ".sqlite3")),
    DialectSpec(("duckdb",), "duck:DuckDB", suffixes=(".duckdb",)),
    DialectSpec(("trino",), "trino:Trino", extra="trino"),
    *(
        replace(PORTABLE, schemes=(name,), extra=name, streams=True)
        for name in ("snowflake", "bigquery", "databricks")
    ),
    # It has cursors, but limits their size, and on a single node the size of each fetch.
    replace(PORTABLE, schemes=("redshift",), extra="redshift", streams=False),
    replace(PORTABLE, schemes=("clickhousedb", "clickhouse"), extra="clickhouse"),
)
DIALECTS = {scheme: spec for spec in _SPECS for scheme in spec.schemes}


def spec_of(url: URL) -> DialectSpec:
    return DIALECTS.get(url.get_backend_name(), PORTABLE)


def without_prefix(url: URL) -> URL:
    return url.set(drivername=url.drivername.removeprefix(PORTABLE_PREFIX))


def is_a_file(url: URL) -> bool:
    return bool(spec_of(without_prefix(url)).suffixes)
