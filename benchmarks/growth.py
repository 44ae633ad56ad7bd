"""Sources of awkward shapes, each at one size and at ten times that. No cost may grow faster.

    python benchmarks/growth.py postgresql://user@127.0.0.1/scratch [CASE ...]

It replaces the schema `growth` of the database that it is given.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import sqlalchemy as sa
from passes import measured
from traffic import END

from monitor.core.calendar import DAY, iso

STEP = 300
_LATER = "later"
"""What a case puts into this folder is moved up into its own after the first pass."""
_MODEL = {
    "predictions": {"id": "id", "time": "at", "score": "score"},
    "labels": {"id": "id", "time": "told_at", "label": "y", "maturity": "30d"},
}


def model(predictions: dict, labels: dict, **more: object) -> dict:
    labels = _MODEL["labels"] | {"unlabelled": "sampled"} | labels
    own = _MODEL["predictions"] | predictions
    return {"predictions": {k: v for k, v in own.items() if v}, "labels": labels, **more}


def on_postgres(url: str, *statements: str) -> None:
    engine = sa.create_engine(url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect().execution_options(no_parameters=True) as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def _predictions(url: str, rows: int, days: int, id_: str, more: str = "") -> None:
    """The newest are later than END, so that a second pass has new rows."""
    on_postgres(
        url,
        "DROP SCHEMA IF EXISTS growth CASCADE; CREATE SCHEMA growth",
        f"CREATE TABLE growth.p AS SELECT {id_} AS id, random() AS score, to_timestamp({END + STEP}"
        f" - ({rows} - i) * {days * DAY / rows}) AS at {more} FROM generate_series(1, {rows}) i",
        "CREATE INDEX ON growth.p (id); CREATE INDEX ON growth.p (at)",
    )


def one_id(url: str, _: Path, times: int) -> tuple[str, dict]:
    rows = 3500 * times
    _predictions(url, rows, 30, "7")
    on_postgres(url, "CREATE TABLE growth.l AS SELECT id, 1 AS y, at AS told_at FROM growth.p")
    return f"{rows:,} rows", model({"table": "growth.p"}, {"table": "growth.l"}, source=url)


def uuids(place: dict, url: str, _: Path, times: int) -> tuple[str, dict]:
    """A tenth are labelled, in a table with a partition for each day."""
    rows, days = 300_000 * times, 30 * times
    _predictions(url, rows, days, "md5(i::text)::uuid")
    edges = [END + (1 - day) * DAY for day in range(days + 2)]
    on_postgres(
        url,
        "CREATE TABLE growth.l (id uuid, y int, told_at timestamptz) PARTITION BY RANGE (told_at)",
        *(
            f"CREATE TABLE growth.l{start} PARTITION OF growth.l"
            f" FOR VALUES FROM (to_timestamp({start})) TO (to_timestamp({start + DAY}))"
            for start in edges[1:]
        ),
        "INSERT INTO growth.l SELECT id, (random() < score)::int, at + INTERVAL '3 hours'"
        " FROM growth.p WHERE random() < 0.1",
        "CREATE INDEX ON growth.l (id); CREATE INDEX ON growth.l (told_at)",
        "CREATE VIEW growth.v AS SELECT * FROM growth.l",
        "VACUUM ANALYZE growth.p, growth.l",
    )
    return f"{rows:,} rows", model({"table": "growth.p"}, place, source=url)


def one_table(url: str, _: Path, times: int) -> tuple[str, dict]:
    rows = 300_000 * times
    _predictions(url, rows, 30 * times, "i", ", 0 AS y, NULL::timestamptz AS told_at")
    on_postgres(
        url,
        "UPDATE growth.p SET y = 1, told_at = at + INTERVAL '3 hours' WHERE score > 0.99",
        "CREATE INDEX ON growth.p (told_at)",
        "VACUUM ANALYZE growth.p",
    )
    return f"{rows:,} rows", model({"table": "growth.p"}, {"table": "growth.p"}, source=url)


def classes(count: int, per_day: int, _: str, folder: Path, times: int) -> tuple[str, dict]:
    """Four in five are predicted rightly, and a fifth are labelled."""
    rng, days = np.random.default_rng(0), 1_000_000 // per_day // 10 * times
    rows, names = per_day * days, [f"c{k}" for k in range(count)]
    truth, logits = rng.integers(0, count, rows), rng.standard_normal((count, rows), np.float32)
    logits[truth, np.arange(rows)] += 3.3
    scores = np.exp(2 * logits)
    at = pd.to_datetime(np.sort(rng.uniform(END - days * DAY, END + STEP, rows)), unit="s")
    made = pd.DataFrame((scores / scores.sum(0)).T, columns=names, dtype=float)
    told = pd.DataFrame({"id": range(rows), "y": np.array(names)[truth], "told_at": at})
    duckdb.from_df(made.assign(id=range(rows), at=at)).to_parquet(str(folder / "p.parquet"))
    duckdb.from_df(told[rng.random(rows) < 0.2]).to_parquet(str(folder / "l.parquet"))
    predictions = {"file": "p.parquet", "score": None, "scores": {name: name for name in names}}
    labels = {"file": "l.parquet", "maturity": "1d"}
    return f"{days} days", model(predictions, labels, classes=names)


def files(_: str, folder: Path, times: int) -> tuple[str, dict]:
    """A file for each hour, and none that changes."""
    count = round(166.7 * times)
    duckdb.sql(
        f"CREATE OR REPLACE TABLE p AS SELECT i AS id, random() AS score, i // 2000 AS part,"
        f" to_timestamp({END} - i * 1.8) AS at FROM range({count * 2000}) t(i);"
        f"COPY p TO '{folder}/p' (FORMAT parquet, PARTITION_BY part);"
        "COPY (SELECT id, (random() < score)::int AS y, p.at AS told_at FROM p WHERE id % 50 = 0)"
        f" TO '{folder}/l.parquet'"
    )
    return f"{count:,} files", model({"file": "p/*/*.parquet"}, {"file": "l.parquet"})


def folders(kind: str, id_: str, _: str, folder: Path, times: int) -> tuple[str, dict]:
    """A file for each day in each table, of which the last pair comes after the first pass.

    A tenth are labelled, within three days.
    """
    days = 30 * times
    duckdb.sql(
        f"CREATE OR REPLACE TABLE p AS SELECT {id_} AS id, random() AS score, make_timestamp(("
        f"{END} - ({days * 10_000} - i) * 8.64)::BIGINT * 1000000) AS at"
        f" FROM range({days * 10_000}) t(i);"
        "CREATE OR REPLACE TABLE l AS SELECT id, (random() < score)::int AS y,"
        f" p.at + to_seconds((random() * 3 * {DAY})::int) AS told_at FROM p WHERE random() < 0.1"
    )
    for table, time in (("p", "at"), ("l", "told_at")):
        for day in range(days):
            path = folder / (_LATER if day == 0 else "") / table / f"{day}.{kind}"
            path.parent.mkdir(parents=True, exist_ok=True)
            rows = f'FROM {table} WHERE floor(({END} - epoch("{time}")) / {DAY}) = {day}'
            duckdb.sql(f"COPY ({rows}) TO '{path}'")
    return f"{days} days", model({"file": "p"}, {"file": "l"})


CASES: dict[str, Callable[[str, Path, int], tuple[str, dict]]] = {
    "one-id": one_id,
    "partitions": partial(uuids, {"table": "growth.l"}),
    "view": partial(uuids, {"table": "growth.v"}),
    "query": partial(uuids, {"query": "SELECT * FROM growth.l WHERE y >= 0"}),
    "one-table": one_table,
    "100-classes": partial(classes, 100, 30_000),
    "50-classes": partial(classes, 50, 3000),
    "files": files,
    "csv-folder": partial(folders, "csv", "i"),
    "json-folder": partial(folders, "jsonl", "md5(i::text)::uuid"),
}


def main(url: str, *names: str) -> None:
    for name in names or CASES:
        for times in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                size, settings = CASES[name](url, Path(folder), times)
                config = Path(folder, "afterscore.yaml")
                config.write_text(json.dumps({"models": {"m": settings}}))
                run = partial(measured, "-m", "monitor", "run", "--config", config, "--as-of")
                passes = [run(iso(END))]
                for file in Path(folder, _LATER).glob("*/*"):
                    file.rename(Path(folder, file.parent.name, file.name))
                passes.append(run(iso(END + STEP)))
            first, second = (
                f"{seconds:5.1f} s, {memory:4,.0f} MiB" for seconds, memory, _ in passes
            )
            did = passes[1][2].removeprefix("m: ").partition(";")[0]
            print(f"{name:12}{size:>16}: first {first}; next {second}, {did}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
