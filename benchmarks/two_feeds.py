"""A first pass with two feeds of labels, against one with their union in a single table.

    python benchmarks/two_feeds.py parquet postgresql://user@127.0.0.1/scratch --rows 1e6

It replaces the tables `predictions`, `labels`, `reviews` and `outcomes` of the database.
"""

import argparse
import json
import resource
import statistics
import tempfile
from pathlib import Path

import duckdb
import sqlalchemy as sa
import traffic
from passes import command
from traffic import END, LABELS, Shape

_DECISIONS = {"reviews": 1, "outcomes": 0}
"""Each feed has the labels of the predictions with one decision."""


def _select(decision: int) -> str:
    return (
        f"SELECT labels.* FROM labels JOIN predictions USING (txn_id) WHERE decision = {decision}"
    )


def install(where: str, folder: Path) -> str | Path:
    """Makes the feeds from the folder's Parquet files, and gives the source that has all tables."""
    if where == "parquet":
        with duckdb.connect() as database:
            for name in ("predictions", "labels"):
                database.read_parquet(str(folder / f"{name}.parquet")).create_view(name)
            for name, decision in _DECISIONS.items():
                rows = database.sql(_select(decision)).order("labelled_at")
                rows.to_parquet(str(folder / f"{name}.parquet"))
        return folder
    engine = sa.create_engine(where, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    traffic.install(engine, folder)
    with engine.connect() as connection:
        run = connection.exec_driver_sql
        for name, decision in _DECISIONS.items():
            run(f"DROP TABLE IF EXISTS {name}")
            run(f"CREATE TABLE {name} AS {_select(decision)} ORDER BY labelled_at")
            for column in traffic.INDEXES["labels"]:
                run(f"CREATE INDEX {name}_{column} ON {name} ({column})")
            run(f"VACUUM ANALYZE {name}")
    return where


def models(shape: Shape, source: str | Path) -> dict[str, dict]:
    one = shape.model(source)

    def feed(name: str, **keys: object) -> dict:
        is_a_file = isinstance(source, Path)
        place = {"file": f"{source}/{name}.parquet"} if is_a_file else {"table": name}
        return one["labels"] | place | keys

    silence = one["labels"]["unlabelled"].removesuffix("_if_unflagged")
    feeds = [
        feed("reviews", covers="positive", unlabelled="sampled"),
        feed("outcomes", covers="negative", unlabelled=silence),
    ]
    return {"one table": one, "two feeds": one | {"labels": feeds}}


def first_pass(model: dict) -> tuple[float, float]:
    """Gives the seconds of wall time, and those of CPU time outside any database server."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "afterscore.yaml")
        config.write_text(json.dumps({"models": {"m": model}}))
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds, _, _ = command(config, END)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("where", nargs="+", help="parquet, or a scratch PostgreSQL database's URL")
    parser.add_argument("--rows", type=float, default=1e6)
    parser.add_argument("--labelling", choices=LABELS, action="append")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    for labelling in given.labelling or LABELS:
        shape = Shape(labelling, given.rows / 90)
        with tempfile.TemporaryDirectory() as folder:
            shape.write(Path(folder))
            for where in given.where:
                print(f"{where}: {labelling}", flush=True)
                both = models(shape, install(where, Path(folder)))
                runs = [list(map(first_pass, both.values())) for _ in range(given.runs)]
                for name, own in zip(both, zip(*runs, strict=True), strict=True):
                    wall, cpu = map(statistics.median, zip(*own, strict=True))
                    print(f"  {name}  {wall:5.2f} s, {cpu:5.2f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
