"""Steady passes on Trino, at several lengths of history. Fails if they miss a row.

    TRINO_HOME=... PYTHONPATH=tests python benchmarks/trino_passes.py --days 100 1000

It starts a coordinator and two workers, and puts the same daily traffic into Iceberg tables that
are partitioned by day.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import servers
import sqlalchemy as sa
import traffic
from traffic import END, LABELS, Shape

from monitor.config import load
from monitor.core.calendar import DAY
from monitor.pipeline.passes import run_pass
from monitor.store import open_store

STEP = 300
_TIMES = {"predictions": "scored_at", "labels": "labelled_at"}
_DAYS_IN_AN_INSERT = 90  # Trino writes to at most 100 partitions at once


def add_rows(connection: sa.Connection, schema: str, start: int, end: int) -> None:
    """Copies the rows timed in (start, end] from the Hive tables, which have those to come too."""
    for name, column in _TIMES.items():
        connection.exec_driver_sql(
            f"INSERT INTO {name} SELECT * FROM hive.{schema}.{name} "
            f"WHERE to_unixtime({column}) > {start} AND to_unixtime({column}) <= {end}"
        ).all()


def install(server: str, shape: Shape, folder: Path, connection: sa.Connection) -> None:
    shape.write(folder)
    for catalog in ("hive", "iceberg"):
        connection.exec_driver_sql(f"CREATE SCHEMA {catalog}.{folder.name}")
    hive = sa.create_engine(f"{server}/hive/{folder.name}")
    traffic.install(hive, folder)
    traffic.load(hive, folder, END, END + traffic.LATER)
    for name, column in _TIMES.items():
        connection.exec_driver_sql(
            f"CREATE TABLE {name} WITH (partitioning = ARRAY['day({column})']) "
            f"AS SELECT * FROM hive.{folder.name}.{name} WITH NO DATA"
        ).all()
    for end in range(END, END - (shape.days + 1) * DAY, -_DAYS_IN_AN_INSERT * DAY):
        add_rows(connection, folder.name, end - _DAYS_IN_AN_INSERT * DAY, end)


def measure(server: str, shape: Shape, folder: Path, given: argparse.Namespace) -> None:
    url = f"{server}/iceberg/{folder.name}"
    engine = sa.create_engine(url, connect_args={"timezone": "UTC"})
    cursors, seconds, rows, statements = [], [], [], []

    def keep(connection: sa.Connection, cursor: object, *_: object) -> None:
        if connection.dialect.name == "trino":
            cursors.append(cursor)

    with engine.connect() as connection:
        install(server, shape, folder, connection)
        (config := folder / "afterscore.yaml").write_text(
            json.dumps({"models": {"m": shape.model(url)}})
        )
        settings, memo = load(config), {}
        sa.event.listen(sa.Engine, "after_cursor_execute", keep)
        for now in range(END, END + STEP * (1 + given.warm_up + given.passes), STEP):
            if now > END:
                add_rows(connection, folder.name, now - STEP, now)
            cursors.clear()
            started = time.perf_counter()
            with open_store(settings.store).writing("m") as writer:
                result = run_pass(settings.model("m"), writer, now, memo=memo)
            seconds.append(time.perf_counter() - started)
            rows.append(sum(cursor.stats["processedRows"] for cursor in cursors))
            statements.append(len(cursors))
        sa.event.remove(sa.Engine, "after_cursor_execute", keep)
        predictions, labelled = connection.exec_driver_sql(
            "SELECT count(*), count_if(txn_id IN (SELECT txn_id FROM labels)) FROM predictions"
        ).one()
    assert result.predictions == predictions
    assert sum(day.labels for day in result.days.values()) == labelled
    warm = slice(-given.passes, None)
    print(
        f"{shape.labelling}, {shape.days:,} days, {predictions:,} predictions: first pass "
        f"{seconds[0]:.1f} s; steady pass {statistics.mean(seconds[warm]):.2f} s, "
        f"{statistics.mean(statements[warm]):.0f} statements, "
        f"{statistics.mean(rows[warm]):,.0f} rows read",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--days", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--per-day", type=int, default=10_000)
    parser.add_argument("--labelling", choices=LABELS, action="append")
    parser.add_argument("--warm-up", type=int, default=12, help="passes that are not measured")
    parser.add_argument("--passes", type=int, default=12)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        catalog = f"hive.metastore.catalog.dir=file://{name}/catalog"
        with servers.trino(
            hive=f"hive.metastore=file\n{catalog}-hive\nhive.timestamp-precision=MICROSECONDS",
            iceberg=f"iceberg.catalog.type=TESTING_FILE_METASTORE\n{catalog}-iceberg",
        ) as url:
            for i, labelling in enumerate(given.labelling or LABELS):
                for days in given.days:
                    (folder := Path(name, f"run_{i}_{days}")).mkdir()
                    shape = Shape(labelling, given.per_day, days)
                    measure(url.removesuffix("/memory"), shape, folder, given)


if __name__ == "__main__":
    main()
