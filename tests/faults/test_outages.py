"""Sources and stores that fail under a running `serve`, and replicas that die."""

import hashlib
import socket
import sqlite3
import threading
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import servers
import sqlalchemy as sa
from faults.proxy import relay
from project import Project, at, cells, matrix, rows
from servers import eventually, get, scrape, serve_process

from monitor.config import load
from monitor.server.jobs import Jobs
from monitor.store import open_store

pytestmark = pytest.mark.slow


def recently(hours=2):
    return datetime.now(UTC).replace(tzinfo=None) - timedelta(hours=hours)


@contextmanager
def watched(project):
    """Yields a function that puts the running service through a fault, given as a context."""
    log = project.folder / "log"
    with (
        log.open("w") as stderr,
        serve_process("serve", "--config", project.path, stderr=stderr) as process,
    ):

        def gauge(name, **labels):
            return scrape(process.address, name, **labels)

        def survives(fault, *causes):
            eventually(lambda: gauge("last_pass_failed") == [0] and gauge("precision_ratio"))
            said = len(log.read_text())
            with fault:
                # Far under the minutes that a library's own patience would take.
                eventually(lambda: gauge("last_pass_failed") == [1], 20)
                assert gauge("precision_ratio", window="1d") == [0.75]
                [as_of] = gauge("last_success_timestamp_seconds")
            eventually(lambda: gauge("last_pass_failed") == [0])
            assert gauge("last_success_timestamp_seconds") > [as_of]
            assert any(cause in log.read_text()[said:] for cause in causes), log.read_text()[said:]

        yield survives
    assert process.returncode == 0
    assert "Traceback" not in log.read_text()


@contextmanager
def misbehaving(line, fault, trigger):
    line.fault, line.trigger = fault, trigger
    yield
    line.fault = None


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_the_source_hangs_or_drops_the_connection(on, kind):
    project = on(kind)
    project.load(matrix(tp=3, fp=1, time=recently()))
    with relay(project.url) as line:
        project.url = line.url + ("?sslmode=disable" if kind == "postgres" else "")
        project.configure(top={"every": "0.3s"}, timeout="1s")
        with watched(project) as survives:
            survives(misbehaving(line, "hang", b"GROUP BY"), "past the timeout", "timed out")
            survives(misbehaving(line, "drop", b"GROUP BY"), "closed the conn", "Lost connection")
            survives(
                misbehaving(line, "hang", b""), "timeout expired", "timed out", "past the timeout"
            )


def test_the_source_restarts(tmp_path):
    with servers.postgres() as server:
        project = Project(tmp_path, "postgres", f"{server}/postgres")
        project.configure(top={"every": "0.3s"}, timeout="2s")
        project.load(matrix(tp=3, fp=1, time=recently()))
        with watched(project) as survives:
            survives(server.stopped(), "Connection refused", "terminating conn", "shutting down")


def test_a_postgresql_store_is_locked_read_only_or_frozen(project, new_postgres):
    project.load(matrix(tp=3, fp=1, time=recently()))
    url = new_postgres()
    engine, name = sa.create_engine(url, poolclass=sa.NullPool), url.rpartition("/")[2]

    @contextmanager
    def locked():
        with engine.begin() as connection:
            connection.exec_driver_sql("LOCK afterscore_days, afterscore_reports")
            yield

    @contextmanager
    def read_only():
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql(
                f"ALTER DATABASE {name} SET default_transaction_read_only = on"
            )
            yield
            connection.exec_driver_sql(f"ALTER DATABASE {name} RESET ALL")

    with relay(url) as line:
        project.configure(top={"every": "0.3s", "store": line.url}, timeout="1s")
        with watched(project) as survives:
            survives(locked(), "statement timeout")
            survives(read_only(), "read-only transaction")
            survives(misbehaving(line, "hang", b"afterscore_censuses"), "past the timeout")


def test_a_sqlite_store_is_locked_or_cannot_be_written(project):
    project.load(matrix(tp=3, fp=1, time=recently()))
    project.configure(top={"every": "0.3s"}, timeout="1s")
    locks = project.folder / "afterscore.db-locks"

    @contextmanager
    def locked():
        with closing(sqlite3.connect(project.folder / "afterscore.db", timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def unwritable():
        lock = locks / hashlib.sha256(b"model m").hexdigest()[:16]
        (locks / "link").symlink_to("/nowhere/lock")
        (locks / "link").replace(lock)
        yield
        lock.unlink()

    with watched(project) as survives:
        survives(locked(), "database is locked")
        survives(unwritable(), "afterscore.db-locks")


def test_replicas_and_a_manual_run_agree_and_the_survivor_carries_on(each_store):
    project = each_store
    project.configure(top={"every": "0.3s"}, min_precision=0.5)
    project.load(
        *(matrix(tp=5, fp=95, time=recently(hours)) for hours in range(2, 8)),
        rows(1, 0, time=recently()),
    )

    def figures(process):
        names = ("precision_ratio", "matrix_rows", "alert_open")
        return [scrape(process.address, name) for name in names]

    command = ("serve", "--config", project.path)
    with serve_process(*command) as one, serve_process(*command) as other:
        project.command("run")
        eventually(lambda: figures(one)[0] and figures(one) == figures(other))
        one.kill()
        project.sql("INSERT INTO labels SELECT max(id), 1, datetime('now') FROM predictions")
        missed = {"window": "1d", "actual": "positive", "predicted": "negative"}
        eventually(lambda: scrape(other.address, "matrix_rows", **missed) == [1])
    assert cells(project.total()) == (0, 570, 1, 30)
    assert [alert["alert"] for alert in project.listed("alerts")] == ["PrecisionDrop"]


def test_slow_clients_do_not_hold_up_a_scrape(project):
    project.load(matrix(tp=3, fp=1, time=recently()))
    with serve_process("serve", "--config", project.path) as process, ExitStack() as clients:
        host, port = process.address.split(":")
        for n in range(300):
            client = clients.enter_context(socket.create_connection((host, int(port))))
            client.sendall([b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\n\r\n" * 5][n % 3])
        assert eventually(lambda: scrape(process.address, "precision_ratio", window="1d"), 20) == [
            0.75
        ]
        for path in ("/reports/../afterscore.yaml", "/reports/%2e%2e/afterscore.db", "//metrics/x"):
            assert get(f"http://{process.address}{path}")[0] == 404


def test_passes_leave_no_thread_or_connection_behind(on_postgres, new_postgres):
    on_postgres.configure(top={"store": new_postgres()})
    on_postgres.load(*(matrix(tp=1, time=at(day)) for day in range(70)))
    config = load(on_postgres.path)
    jobs, threads = Jobs(config, open_store(config.store)), set(threading.enumerate())
    for _ in range(5):
        on_postgres.sql("UPDATE labels SET label = 1 - label")
        jobs.tick(config.model("m"))
    assert b'afterscore_passes_total{model="m",result="success"} 5.0' in b"".join(
        jobs.metrics.scrape().pieces
    )
    ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'afterscore'"
    eventually(
        lambda: on_postgres.sql(ours) == [(0,)] and set(threading.enumerate()) <= threads, 10
    )
