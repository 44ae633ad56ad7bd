import gc
import os
from itertools import count

import fsspec
import pytest
import servers
import sqlalchemy as sa
from project import COPIED, FILES, SOURCES, Project

# Building SQL and DataFrames makes so many objects that collecting them takes a tenth of a test.
gc.set_threshold(50_000, 100, 100)


def pytest_collection_finish():
    gc.freeze()  # all that has been imported stays for good, and need not be looked through


def databases_on(server, first, kind="DATABASE"):
    """Yields a function that makes an empty database on the server, and returns its URL."""
    numbers = count()
    with server() as url:
        admin = sa.create_engine(f"{url}/{first}", poolclass=sa.NullPool)

        def create():
            name = f"db{os.getpid()}_{next(numbers)}"
            with admin.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
                connection.exec_driver_sql(f"CREATE {kind} {name}")
            return f"{url}/{name}"

        yield create


@pytest.fixture(scope="session")
def new_postgres():
    yield from databases_on(servers.postgres, "postgres")


@pytest.fixture(scope="session")
def new_mariadb():
    yield from databases_on(servers.mariadb, "mysql")


@pytest.fixture(scope="session")
def new_mysql():
    yield from databases_on(servers.mysql, "mysql")


@pytest.fixture(scope="session")
def new_portable(new_postgres):
    return new_postgres


@pytest.fixture(scope="session")
def new_redshift(new_postgres):
    """PostgreSQL, through Redshift's driver."""
    return lambda: new_postgres().replace("postgresql", "redshift") + "?sslmode=disable"


@pytest.fixture(scope="session")
def new_snowflake():
    """Snowflake's own driver, on an imitation of its server."""
    with servers.fakesnow() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        numbers = count()
        yield lambda: f"snowflake:///db{next(numbers)}/public?connection_name=fake"


@pytest.fixture(scope="session")
def new_clickhouse():
    """ClickHouse's engine in this process, through its own driver."""
    names = (f"db{n}" for n in count())
    with sa.create_engine("clickhousedb:///?interface=chdb").connect() as connection:

        def create():
            connection.exec_driver_sql(f"CREATE DATABASE {(name := next(names))}")
            return f"clickhousedb:///{name}?interface=chdb"

        yield create


@pytest.fixture(scope="session")
def s3_server():
    with servers.s3() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        store = fsspec.filesystem("s3", skip_instance_cache=True)
        store.mkdir("lake")
        yield store


@pytest.fixture(scope="session")
def new_trino():
    yield from databases_on(servers.trino, "default", "SCHEMA")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def on(request, tmp_path):
    """Makes the project on a kind of source."""

    def make(kind):
        if kind == "s3":
            request.getfixturevalue("s3_server")
        url = None if kind in ("sqlite", *FILES) else request.getfixturevalue(f"new_{kind}")()
        return Project(tmp_path, kind, url)

    return make


@pytest.fixture
def on_postgres(on):
    return on("postgres")


@pytest.fixture(
    params=[
        pytest.param(k, marks=[pytest.mark.slow] * (k in ("mariadb", "csv", *COPIED)))
        for k in SOURCES
    ]
)
def each_source(request, on):
    return on(request.param)


@pytest.fixture(
    params=[
        pytest.param(k, marks=[pytest.mark.slow] * (k in COPIED)) for k in SOURCES if k not in FILES
    ]
)
def each_database(request, on):
    return on(request.param)


@pytest.fixture(params=["sqlite", "postgres"])
def each_store(request, project):
    if request.param == "postgres":
        project.configure(top={"store": request.getfixturevalue("new_postgres")()})
    return project


@pytest.fixture(params=[kind for kind in SOURCES if kind not in (*FILES, *COPIED)])
def each_dialect(request, on):
    """The databases in which rows are counted where they are."""
    return on(request.param)
