import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from uuid import uuid4

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from project import at, matrix
from servers import program

from monitor.config import load
from monitor.errors import AfterscoreError
from monitor.metrics.catalogue import METRICS
from monitor.store import Busy, Store, open_store, schema, tables


@pytest.fixture
def store(each_store):
    return open_store(load(each_store.path).store)


@pytest.fixture(params=["sqlite", "postgres"])
def new_url(request, tmp_path):
    """Gives a function that gives the address of a new, empty database."""
    if request.param == "postgres":
        return lambda: sa.make_url(request.getfixturevalue("new_postgres")())
    return lambda: sa.make_url(f"sqlite:///{tmp_path / uuid4().hex}.db")


def migrated(url):
    with Store(url).engine().begin() as connection:
        schema.migrate(connection)
    return Store(url)


def described(store):
    """Gives all that the database says of its tables and views, and the store's format."""
    with store.engine().connect() as connection:
        found = sa.inspect(connection)
        columns = found.get_multi_columns(kind=sa.engine.ObjectKind.ANY)
        views = {name: found.get_view_definition(name) for name in found.get_view_names()}
        return (
            {name: repr(own) for name, own in columns.items()},
            {name: sql.replace('"', "").split() for name, sql in views.items()},
            found.get_multi_pk_constraint(),
            found.get_multi_indexes(),
            schema.stored_format(connection),
        )


def test_a_new_store_is_the_same_as_one_that_the_migrations_build(new_url):
    new = described(open_store(new_url()))
    assert new == described(migrated(new_url()))
    assert len(new[1]) == 3


def test_the_views_have_every_metric_that_is_meant_for_them():
    meant = {name for spec in METRICS.values() for name in spec.view_columns}
    assert meant <= {column.name for column in tables.IN_EVERY_VIEW}


def test_the_migrations_build_the_tables_as_defined(new_url):
    store = migrated(new_url())
    options = {"version_table": tables.VERSION_TABLE, "compare_server_default": True}
    with store.engine().connect() as connection:
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, tables.metadata) == []
        # Alembic does not compare primary keys.
        for table in tables.metadata.sorted_tables:
            key = sa.inspect(connection).get_pk_constraint(table.name)
            assert key["constrained_columns"] == table.primary_key.columns.keys()


def test_a_model_has_one_writer_at_a_time(store):
    refused = pytest.raises(Busy, match="another process is writing model a")
    with store.writing("a"), store.writing("b"), refused, store.writing("a", wait=0.2):
        pass
    with store.writing("a") as writer:
        assert writer.model == "a"


def test_a_failed_write_leaves_the_day_as_it_was(each_store, store):
    each_store.load(matrix(tp=1))
    each_store.run()
    each_store.load(matrix(tp=2))
    with store.engine().begin() as connection:
        connection.exec_driver_sql("ALTER TABLE afterscore_counts RENAME TO elsewhere")
    assert "cannot use the store" in each_store.run(exits=1).stderr
    with store.engine().begin() as connection:
        connection.exec_driver_sql("ALTER TABLE elsewhere RENAME TO afterscore_counts")
    assert each_store.total()["tp"] == 1


def test_a_store_from_a_newer_release_is_refused(store):
    with store.engine().begin() as connection:
        connection.exec_driver_sql(f"UPDATE {tables.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(AfterscoreError, match="format 9999, from a newer release"):
        open_store(store.url)


def test_several_starts_at_once_create_the_store_once(each_store):
    url = load(each_store.path).store
    with ThreadPoolExecutor(4) as pool:
        [store, *_] = pool.map(open_store, [url] * 4)
    with store.engine().connect() as connection:
        assert connection.exec_driver_sql(f"SELECT * FROM {tables.VERSION_TABLE}").all() == [
            (tables.FORMAT,)
        ]


@pytest.mark.parametrize(
    "change",
    ["afterscore_counts SET layout = 99", """afterscore_alerts SET record = '{"version": 3}'"""],
)
def test_a_record_from_a_newer_release_is_refused_and_not_misread(project, change):
    project.configure(min_precision=0.9)
    project.load(matrix(fp=200))
    project.run()
    with open_store(load(project.path).store).engine().begin() as connection:
        assert connection.exec_driver_sql(f"UPDATE {change}").rowcount
    assert "from a newer release" in project.command("show", "m", exits=1).stderr


def test_a_backup_that_is_taken_as_the_docs_say_restores_held_days(each_store, new_postgres):
    project, backup = each_store, each_store.folder / "backup"
    project.load(*(matrix(1, 2, 3, 4, time=at(day)) for day in range(4)))
    project.run(at(10))
    project.sql("DELETE FROM predictions WHERE time < '2025-03-05'")
    project.run(at(11))
    before, views = project.show(), project.view("history")
    if url := project.top.get("store"):
        subprocess.run([program("pg_dump"), "--format=custom", "--file", backup, url], check=True)
        project.configure(top={"store": (url := new_postgres())})
        subprocess.run([program("pg_restore"), "--no-owner", "--dbname", url, backup], check=True)
    else:
        with closing(sqlite3.connect(project.folder / "afterscore.db")) as store:
            store.execute(f"VACUUM INTO '{backup}'")
        for file in project.folder.glob("afterscore.db*"):
            shutil.rmtree(file) if file.is_dir() else file.unlink()
        backup.rename(project.folder / "afterscore.db")
    assert (project.show(), project.view("history")) == (before, views)
    project.run(at(12))
    assert (project.total()["tp"], project.total()["held_days"]) == (16, 2)
