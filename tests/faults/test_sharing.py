"""Sharing a process with other models and clients, and a database with its own work."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
import servers
import sqlalchemy as sa
from project import Project, at, matrix
from servers import eventually, get, running, scrape, serve_process

from monitor.config import load
from monitor.errors import AfterscoreError
from monitor.source import cancel_all, open_source, waiting_for_over

pytestmark = pytest.mark.slow

SLEEPING = {
    "postgres": "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
    "mariadb": "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'",
}


def test_a_locked_table_delays_only_the_models_that_read_it(on_postgres):
    project = on_postgres
    project.load(matrix(tp=3, fp=1))
    project.sql("CREATE TABLE locked AS SELECT * FROM labels")

    def on_the_locked_table(i):
        labels = {k: v for k, v in project.model["labels"].items() if k != "table"}
        return project.model | {"labels": labels | {"query": f"SELECT * FROM locked -- {i % 6}"}}

    project.top["every"] = "0.3s"
    project.save({f"a{i}": on_the_locked_table(i) for i in range(14)} | {"z": project.model})
    with sa.create_engine(project.url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("LOCK locked")
        with serve_process("serve", "--config", project.path) as process:

            def passes(model):
                return sum(scrape(process.address, "passes_total", model=model, result="success"))

            eventually(lambda: passes("z") >= 3, 30)
            assert passes("a0") == 0
            [(waiting,)] = project.sql("SELECT count(*) FROM pg_locks WHERE NOT granted")
            assert waiting == 6
    assert process.returncode == 0


@pytest.mark.parametrize("command", ["serve", "run"])
@pytest.mark.parametrize("kind", SLEEPING)
def test_sigterm_cancels_the_statement_on_the_server(on, kind, command):
    project = on(kind)
    project.load(matrix(tp=3, fp=1))
    sleep = {"postgres": "pg_sleep(100 + id) IS NOT NULL", "mariadb": "sleep(100 + id) = 0"}[kind]
    project.configure(labels={"table": None, "query": f"SELECT * FROM labels WHERE {sleep}"})
    arguments = [
        command,
        "--config",
        project.path,
        *["--listen", "127.0.0.1:0"] * (command == "serve"),
    ]
    with running([sys.executable, "-m", "monitor", *arguments], stderr=subprocess.PIPE) as process:
        eventually(lambda: project.sql(SLEEPING[kind]) == [(1,)])
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == (0 if command == "serve" else 128 + signal.SIGTERM)
        assert b"ERROR" not in process.stderr.read()
    eventually(lambda: project.sql(SLEEPING[kind]) == [(0,)], 3)


@pytest.mark.parametrize("kind", ["sqlite", "parquet"])
def test_a_statement_in_this_process_can_be_cancelled(on, kind):
    project = on(kind)
    project.load(matrix(tp=1))
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"

    def count():
        with open_source(load(project.path).model("m")) as source:
            source.fetch(sa.text(endless))

    with ThreadPoolExecutor() as pool:
        counting = pool.submit(count)
        eventually(lambda: waiting_for_over(1))
        cancel_all()
        assert isinstance(counting.exception(10), AfterscoreError)


def test_health_is_served_until_the_last_pass_has_ended(project, new_postgres):
    project.load(matrix(tp=3, fp=1))
    project.configure(top={"store": (store := new_postgres()), "every": "0.3s"})
    project.run()
    with (
        serve_process("serve", "--config", project.path) as process,
        sa.create_engine(store, poolclass=sa.NullPool).begin() as connection,
    ):
        connection.exec_driver_sql("LOCK afterscore_censuses")
        eventually(
            lambda: connection.scalar(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        )
        process.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        assert get(f"http://{process.address}/-/healthy")[0] == 200
    assert process.returncode == 0


def test_slow_clients_cannot_keep_the_health_check_out(project):
    project.load(matrix(tp=1))
    with serve_process("serve", "--config", project.path) as process, ExitStack() as clients:
        host, port = process.address.split(":")
        for _ in range(950):
            client = clients.enter_context(socket.create_connection((host, int(port))))
            with suppress(OSError):
                client.sendall(b"GET /metrics HTTP/1.1\r\n")
        assert get(f"http://{process.address}/-/healthy")[0] == 200


def test_a_conflict_with_recovery_on_a_replica_is_retried(tmp_path):
    with servers.postgres() as server:
        primary = Project(tmp_path, "postgres", f"{server}/postgres")
        primary.load(matrix(tp=3, fp=1))
        primary.sql("CREATE TABLE pause AS SELECT 100 AS seconds")
        with servers.postgres(replica_of=server) as replica, ThreadPoolExecutor() as pool:
            project = Project(tmp_path, "postgres", f"{replica}/postgres")
            slow = "SELECT l.* FROM labels l, pause WHERE pg_sleep(seconds) IS NOT NULL"
            project.configure(labels={"table": None, "query": slow})

            def get_in_its_way():
                eventually(lambda: project.sql(SLEEPING["postgres"]) == [(1,)])
                primary.sql("BEGIN; TRUNCATE pause; INSERT INTO pause VALUES (0); COMMIT")

            conflict = pool.submit(get_in_its_way)
            project.run(at(30))
            conflict.result()
            conflicts = "SELECT sum(confl_lock) FROM pg_stat_database_conflicts"
            assert eventually(lambda: project.sql(conflicts)[0][0])
    assert project.total()["tp"] == 3
