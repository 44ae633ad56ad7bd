"""Each warehouse's own driver gives its rows in Arrow, and stops a statement that is too slow."""

import sqlite3
import threading
from contextlib import ExitStack

import pyarrow as pa
import pytest
import requests
import servers
import sqlalchemy as sa
from copies import copied
from google.cloud.bigquery import Client
from project import Project, matrix
from snowflake.connector.cursor import SnowflakeCursor
from warehouses import fake_bigquery

from monitor.source.loading import batches
from monitor.source.loading.fetchers import base

UUID = "1f31371c-73fa-490f-aedb-4c4d331f46f7"


@pytest.fixture(autouse=True)
def only_arrow(monkeypatch):
    monkeypatch.setattr(batches, "_typed", lambda _: pytest.fail("rows came as Python's values"))


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        ("7::int", "INTEGER", "7"),
        (f"{2**60 + 1}::number(38, 0)", "INTEGER", str(2**60 + 1)),
        ("7::number(10, 2)", "TEXT", "7"),
        ("-0.5::number(2, 2)", "TEXT", "-0.50"),
        ("'NaN'::float", "FLOAT", None),
        ("true", "BOOLEAN", "true"),
        ("'2025-03-03'::date", "DATE", "2025-03-03"),
        ("'9999-12-31 10:00'::timestamp_ntz", "WALL_TIME", "9999-12-31 10:00:00"),
        ("'2025-03-03 01:00:00+02:00'::timestamp_tz", "INSTANT", "2025-03-02 23:00:00+00"),
        ("unhex('61ff')", "TEXT", r"a\xff"),
        ("'100%'", "TEXT", "100%"),
    ],
)
def test_snowflakes_types(on, value, kind, text):
    assert copied(on("snowflake"), f"SELECT {value} AS v") == (kind, [text])


def test_snowflake_is_told_the_time_limit_and_to_stop(on, monkeypatch):
    project, limits, execute = on("snowflake"), [], SnowflakeCursor.execute
    project.load(matrix(tp=1))
    project.write("n", {"i": range(1000)})
    never = "SELECT a.i FROM n a, n b, n c, n d WHERE sin(a.i + b.i * c.i + d.i) = 1996001"
    project.configure({"where": f"id IN ({never})"}, timeout="2s")

    def keep_the_limit(cursor, statement, *arguments, **options):
        limits.extend([options.get("timeout")] * ("1996001" in statement))
        return execute(cursor, statement, *arguments, **options)

    monkeypatch.setattr(SnowflakeCursor, "execute", keep_the_limit)
    assert "statement timeout" in project.run(exits=1).stderr
    assert set(limits) == {4}
    servers.eventually(lambda: project.sql("SELECT running_statements()") == [(0,)], 5)


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        ("toUInt64(18446744073709551615)", "INTEGER", str(2**64 - 1)),
        ("toInt128(5)", "TEXT", "5"),
        ("toDecimal32(0.5, 2)", "TEXT", "0.50"),
        ("toDecimal256(7, 2)", "TEXT", "7"),
        ("nan", "FLOAT", None),
        ("NULL", "TEXT", None),
        ("true", "BOOLEAN", "true"),
        ("CAST('fraud' AS Enum('fraud' = 0))", "TEXT", "fraud"),
        ("toLowCardinality(toNullable('100%'))", "TEXT", "100%"),
        ("unhex('ff41')", "TEXT", "ff41"),
        ("toFixedString(unhex('61ff'), 2)", "TEXT", r"a\xff"),
        (f"toUUID('{UUID}')", "TEXT", UUID),
        ("toIPv4('192.0.2.1')", "TEXT", "192.0.2.1"),
        ("map('a', ['x'])", "TEXT", '{"a":["x"]}'),
        ("CAST(tuple(0.7) AS Tuple(p Float32))", "TEXT", '{"p":0.7}'),
        ("toDate('2025-03-03')", "DATE", "2025-03-03"),
        ("toDateTime('2025-03-03 01:00:00', 'UTC')", "WALL_TIME", "2025-03-03 01:00:00"),
        ("toDateTime('2025-03-03 01:00:00', 'Africa/Cairo')", "INSTANT", "2025-03-02 23:00:00+00"),
        (
            "toDateTime64('2025-03-03 23:59:59.999999999', 9, 'UTC')",
            "WALL_TIME",
            "2025-03-03 23:59:59.999999",
        ),
    ],
)
def test_clickhouses_types(on, value, kind, text):
    assert copied(on("clickhouse"), f"SELECT {value} AS v") == (kind, [text])


def test_a_single_precision_score_and_an_empty_result_on_clickhouse(on):
    project = on("clickhouse")
    assert copied(project, "SELECT toFloat32(0.7) AS v", "score") == ("FLOAT", ["0.7"])
    assert copied(project, "SELECT 1 AS v WHERE false")[1] == []


def test_clickhouse_gives_no_part_of_a_result_for_the_whole(on):
    project = on("clickhouse")
    project.url += "&max_rows_to_read=100000&read_overflow_mode=break"
    with pytest.raises(Exception, match="max_rows_to_read"):
        copied(project, "SELECT number AS v FROM numbers(1000000)")


def test_clickhouse_is_told_to_stop(on):
    project = on("clickhouse")
    project.load(matrix(tp=1))
    never = "SELECT number FROM numbers(30000000000) WHERE sipHash64(number) = 1"
    project.configure({"where": f"id IN ({never})"}, timeout="0.5s")
    assert "statement timeout" in project.run(exits=1).stderr
    running = "SELECT count(*) FROM system.processes WHERE query_id != queryID()"
    servers.eventually(lambda: project.sql(running) == [(0,)], 5)


@pytest.fixture
def on_bigquery(tmp_path, monkeypatch):
    """Gives a project and the server's jobs, given what the server answers."""
    monkeypatch.setattr(Client, "_http", requests.Session())  # which logs in nowhere
    with ExitStack() as stack:

        def start(answer):
            url, jobs = stack.enter_context(fake_bigquery.bigquery(answer))
            monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", url)
            options = f"credentials_path={fake_bigquery.key_file(tmp_path)}&maximum_bytes_billed=9"
            return Project(tmp_path, "bigquery", f"bigquery://lake/ml?{options}"), jobs

        yield start


@pytest.mark.parametrize(
    ("type_", "values", "kind", "texts"),
    [
        ("INTEGER", [], "INTEGER", []),
        ("INTEGER", [None, None, str(2**60 + 1)], "INTEGER", [None, None, str(2**60 + 1)]),
        ("NUMERIC", ["7.5", "100", "0"], "TEXT", ["7.5", "100", "0"]),
        ("BIGNUMERIC", ["7.5", "100"], "TEXT", ["7.5", "100"]),
        ("FLOAT", ["0.25", "NaN"], "FLOAT", ["0.25", None]),
        ("BYTES", ["Yf8="], "TEXT", [r"a\xff"]),
        ("TIMESTAMP", ["1741082400000001"], "INSTANT", ["2025-03-04 10:00:00.000001+00"]),
        ("DATETIME", ["2025-03-04T10:00:00"], "WALL_TIME", ["2025-03-04 10:00:00"]),
    ],
)
def test_bigquerys_types(on_bigquery, type_, values, kind, texts):
    def answer(statement):
        if "count(*)" in statement:
            return {"n": "INTEGER"}, [["0"]]
        types = {"id": "INTEGER", "label": "INTEGER", "v": type_}
        return types, [["1", "1", value] for value in values if "1 = 0" not in statement]

    project, _ = on_bigquery(answer)
    assert copied(project, "SELECT v FROM t") == (kind, texts)


def test_bigquery_is_told_the_limits_and_to_stop(on_bigquery):
    project, jobs = on_bigquery(lambda _: None)
    project.configure(timeout="1s")
    assert "statement timeout" in project.run(exits=1).stderr
    [job] = jobs.values()
    assert job["status"]["errorResult"] == {"reason": "stopped"}
    assert job["configuration"]["jobTimeoutMs"] == "2000"
    assert job["configuration"]["query"]["maximumBytesBilled"] == "9"


@pytest.fixture
def on_databricks(tmp_path, monkeypatch):
    """Gives a project on SQLite with the two methods that Databricks' cursor adds."""
    cancelled = threading.Event()

    class Cursor(sqlite3.Cursor):
        def fetchmany_arrow(self, size):
            names = [name for name, *_ in self.description]
            rows = self.fetchmany(1)
            return pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows])

        def cancel(self):
            cancelled.set()

    class Connection(sqlite3.Connection):
        def cursor(self):
            self.create_function("until_cancelled", 0, lambda: cancelled.wait(60))
            return super().cursor(Cursor)

    engine = sa.create_engine(
        f"sqlite:///{tmp_path}/source.db", connect_args={"factory": Connection}
    )
    monkeypatch.setattr(base, "server_engine", lambda _: engine)
    return Project(tmp_path, "databricks", "databricks://token:s3cret@127.0.0.1"), cancelled


def test_databricks_gives_arrow_and_is_told_to_stop(on_databricks):
    project, cancelled = on_databricks
    query = "SELECT NULL AS v UNION ALL SELECT 7 UNION ALL SELECT 0.5"
    assert copied(project, query) == ("TEXT", [None, "7", "0.5"])

    slow = {"table": None, "query": "SELECT 1 id, 1 time, until_cancelled() predicted"}
    project.configure(slow, timeout="0.3s")
    assert "statement timeout" in project.run(exits=1).stderr
    assert cancelled.is_set()
