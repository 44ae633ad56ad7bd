"""SQLite, in which any column may hold any value, and a file cannot always be locked."""

import os
import subprocess
import sys
from datetime import UTC

import numpy as np
import pytest
import servers
from copies import copied
from project import Project, at, cells, matrix, pick

from monitor.core import scans
from monitor.source.loading.fetchers import base, sqlite

LONG = 2**60 + 1
WIDENED = float(np.float32(0.7))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(base, "_VALUES_IN_A_BATCH", 6)


@pytest.mark.parametrize(
    ("values", "kind", "texts"),
    [
        ([*["NULL"] * 7, "'late'"], "TEXT", [*[None] * 7, "late"]),
        ([*["1"] * 7, LONG, 0.5, "'7.0'"], "TEXT", [*["1"] * 7, str(LONG), "0.5", "7.0"]),
        (["0.1 + 0.2", "1e-300", 1], "FLOAT", ["0.30000000000000004", "1e-300", "1"]),
        (["x'61ff'", "'a' || char(0) || '%s'"], "TEXT", [r"a\xff", "a\0%s"]),
        ([*["'ü'"] * 7, "CAST(x'4dfc6e' AS text)"], "TEXT", [*["ü"] * 7, "M\ufffdn"]),
    ],
)
@pytest.mark.usefixtures("small_batches")
def test_values_of_any_type_in_one_column(project, values, kind, texts):
    project.sql("CREATE TABLE t (v)", f"INSERT INTO t VALUES ({'), ('.join(map(str, values))})")
    assert copied(project, "SELECT v FROM t") == (kind, texts)


@pytest.mark.parametrize("n", range(9))
@pytest.mark.usefixtures("small_batches")
def test_each_row_that_passes_a_filter_comes_once(project, n):
    project.write("t", {"v": range(20)})
    query = f"SELECT v FROM t WHERE v IN (SELECT u.v FROM t u WHERE u.v < {n} AND u.v = t.v)"
    assert copied(project, query)[1] == list(map(str, range(n)))


@pytest.mark.parametrize(("limit", "n"), [("", 20), ("LIMIT 9", 9)])
@pytest.mark.usefixtures("small_batches")
def test_a_sorted_query_still_comes_in_batches(project, monkeypatch, limit, n):
    project.write("t", {"v": range(20)})
    sizes, make = [], sqlite.from_columns
    monkeypatch.setattr(sqlite, "from_columns", lambda c: sizes.append(len(c[0])) or make(c))
    _, texts = copied(project, f"SELECT v FROM t ORDER BY -v {limit}")
    assert (sorted(map(int, texts)), max(sizes) < n) == (list(range(20 - n, 20)), True)


def test_a_score_is_taken_as_it_is_stored(project):
    project.write("t", {"v": [WIDENED]})
    assert copied(project, "SELECT v FROM t", "score") == ("FLOAT", [str(WIDENED)])


def test_a_file_in_utf16(project):
    project.sql("PRAGMA encoding = 'UTF-16'", "CREATE TABLE t AS SELECT 'żółć' AS v")
    assert copied(project, "SELECT v FROM t") == ("TEXT", ["żółć"])


@pytest.mark.parametrize(
    "ids", [("x'fe'", "x'ff'"), ("CAST(x'fe' AS text)", "CAST(x'ff' AS text)"), ("'7'", "'7.0'")]
)
def test_ids_that_are_nearly_alike_stay_apart(project, ids):
    project.sql(
        "CREATE TABLE predictions (id text, time, predicted)",
        *(f"INSERT INTO predictions VALUES ({id_}, '2025-03-03', 1)" for id_ in ids),
        f"CREATE TABLE labels AS SELECT {ids[0]} id, 1 label, '2025-03-04' labelled_at",
    )
    project.run()
    assert pick(project.total(), "tp", "pending") == (1, 1)


@pytest.mark.usefixtures("small_batches")
def test_times_that_are_plain_in_some_batches_only(project):
    times = [
        *["2025-03-03T10:00:00"] * 6,
        *["2025-03-03T12:00:00+01:00"] * 6,
        "2025-02-30 10:00:00",
    ]
    project.configure({"timezone": "Europe/Paris"})
    project.write("predictions", {"id": range(13), "time": times, "predicted": 1})
    project.write("labels", {"id": [0], "label": 1, "labelled_at": at(1)})
    project.run()
    assert [hour["predictions"] for hour in project.show("hour")] == [6, 0, 6]
    assert project.gauges("skipped_rows", reason="prediction_without_time") == [1]


@pytest.mark.parametrize("declared", ["", "text", "integer"])
def test_a_large_source_is_followed_whatever_types_its_ids_and_times_have(
    project, monkeypatch, declared
):
    monkeypatch.setattr(scans, "SMALL_SOURCE", 0)
    project.configure({"time_format": "epoch_seconds"}, {"time_format": "epoch_seconds"})
    project.sql(
        f"CREATE TABLE predictions (id {declared}, time {declared}, predicted)",
        "CREATE TABLE labels (id, labelled_at, label)",
    )

    def add(table, id_, time, quote=""):
        seconds = int(time.replace(tzinfo=UTC).timestamp())
        project.sql(f"INSERT INTO {table} VALUES ({id_}, {quote}{seconds}{quote}, 1)")

    for id_ in range(1, 5):
        add("predictions", id_, at(id_))
    add("labels", 1, at(5))
    project.run(at(5))
    add("predictions", "'5'", at(5, 1), "'")
    for id_ in ("'2'", 3.0, 5):
        add("labels", id_, at(5, 2), "'")
    project.run(at(5, 3))
    assert pick(project.total(), "tp", "pending") == (4, 1)


def test_the_store_may_be_the_same_file(project):
    project.load(matrix(1, 2, 3, 4))
    project.configure(top={"store": project.url})
    for options in ([], ["--full"]):
        project.run(None, *options)
    assert (cells(project.total()), project.sql("PRAGMA integrity_check")) == (
        (1, 2, 3, 4),
        [("ok",)],
    )


def test_an_idle_wal_file_in_a_read_only_folder(tmp_path):
    (folder := tmp_path / "data").mkdir()
    project = Project(tmp_path, "elsewhere", f"sqlite:///{folder}/source.db")
    project.load(matrix(1, 2, 3, 4))
    project.sql("PRAGMA journal_mode = WAL")
    folder.chmod(0o555)
    command = [sys.executable, "-m", "monitor", "run", "--config", project.path]
    if os.geteuid() == 0:  # who may write anywhere, unless that right is taken away
        command = [servers.program("setpriv"), "--bounding-set=-dac_override", *command]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (cells(project.total()), [file.name for file in folder.iterdir()]) == (
        (1, 2, 3, 4),
        ["source.db"],
    )


def test_a_file_that_is_read_without_locks_is_read_again_if_it_is_written(project, monkeypatch):
    project.load(matrix(tp=1))
    project.sql("PRAGMA journal_mode = WAL")
    monkeypatch.setattr(sqlite, "_cannot_be_locked", lambda path: True)
    monkeypatch.setattr(base, "_VALUES_IN_A_BATCH", 3)
    writes, make = ["UPDATE predictions SET predicted = 0"], sqlite.from_columns

    def meanwhile(columns):
        if writes:
            project.sql(writes.pop())
        return make(columns)

    monkeypatch.setattr(sqlite, "from_columns", meanwhile)
    project.run()
    assert cells(project.total()) == (0, 0, 1, 0)
