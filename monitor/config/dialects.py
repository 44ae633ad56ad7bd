"""The databases that we know. To add a dialect, write its class and list it here."""

from dataclasses import dataclass

from sqlalchemy import URL

PORTABLE_PREFIX = "portable+"
"""A URL that starts with this is read as a warehouse, even if its database has a dialect."""


@dataclass(frozen=True)
class DialectSpec:
    """All that the config, its messages and the source need to know of one database."""

    schemes: tuple[str, ...]
    """The ways in which a URL may start. The first is SQLAlchemy's name for the database."""
    dialect: str | None = None
    """The subclass of Dialect, as `module:class` within monitor.source.dialects.

    Without one, the database's rows are copied to DuckDB.
    """
    driver: str | None = None
    """The driver for a URL that names none, if there are several."""
    extra: str | None = None
    """The optional dependency of Afterscore that installs the driver."""
    suffixes: tuple[str, ...] = ()
    """The usual endings of the file's name, for a database that is one file."""
    loader: str = "warehouse:WarehouseLoader"
    """What copies the rows if there is no dialect, as `module:class` in monitor.source.loading."""
    fetcher: str | None = None
    """The subclass of Fetcher that copies rows through the default driver.

    It is given as `module:class` within monitor.source.loading.fetchers.
    """

    @property
    def default_scheme(self) -> str:
        return "+".join(filter(None, (self.schemes[0], self.driver)))


_SPECS = (
    DialectSpec(
        ("postgresql", "postgres"),
        "postgres:Postgres",
        driver="psycopg",
        extra="postgres",
        fetcher="postgres:Psycopg",
    ),
    DialectSpec(
        ("mysql", "mariadb"),
        "mysql:MySQL",
        driver="pymysql",
        extra="mysql",
        fetcher="mysql:PyMySQL",
    ),
    DialectSpec(("sqlite",), loader="sqlite:SQLiteLoader", suffixes=(".db", ".sqlite", ".sqlite3")),
    DialectSpec(("duckdb",), "duck:DuckDB", suffixes=(".duckdb",)),
    DialectSpec(("trino",), "trino:Trino", extra="trino"),
    DialectSpec(("snowflake",), extra="snowflake", fetcher="snowflake:Snowflake"),
    DialectSpec(("bigquery",), extra="bigquery", fetcher="bigquery:BigQuery"),
    DialectSpec(("databricks",), extra="databricks", fetcher="databricks:Databricks"),
    DialectSpec(("redshift",), extra="redshift", fetcher="postgres:Redshift"),
    DialectSpec(
        ("clickhousedb", "clickhouse"), extra="clickhouse", fetcher="clickhouse:ClickHouse"
    ),
)
DIALECTS = {scheme: spec for spec in _SPECS for scheme in spec.schemes}


def spec_of(url: URL) -> DialectSpec:
    """Looks up a URL's database. Any that is not listed is a warehouse."""
    return DIALECTS.get(url.get_backend_name(), DialectSpec(()))


def without_prefix(url: URL) -> URL:
    return url.set(drivername=url.drivername.removeprefix(PORTABLE_PREFIX))


def is_a_file(url: URL) -> bool:
    return bool(spec_of(without_prefix(url)).suffixes)
