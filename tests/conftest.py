from itertools import count

import pytest
import servers
import sqlalchemy as sa
from project import SOURCES, Project


@pytest.fixture(scope="session")
def new_database():
    """Makes empty databases on one PostgreSQL server, and returns their URLs."""
    numbers = count()
    with servers.postgres() as server:
        admin = sa.create_engine(
            f"{server}/postgres", isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
        )

        def create():
            name = f"db{next(numbers)}"
            with admin.connect() as connection:
                connection.exec_driver_sql(f"CREATE DATABASE {name}")
            return f"{server}/{name}"

        yield create


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def on_postgres(tmp_path, new_database):
    return Project(tmp_path, "postgres", new_database())


@pytest.fixture(params=SOURCES)
def each_source(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("on_postgres")
    return Project(tmp_path, request.param)


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request):
    return request.getfixturevalue("on_postgres" if request.param == "postgres" else "project")


@pytest.fixture(params=["sqlite", "postgres"])
def each_store(request, project):
    if request.param == "postgres":
        project.configure(top={"store": request.getfixturevalue("new_database")()})
    return project
