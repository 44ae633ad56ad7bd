"""Passes against the pandas baseline, on seeded traffic. Fails if the two disagree.

    make bench ON="parquet"
    make bench ON="postgresql://user@127.0.0.1/scratch"

It replaces the tables `predictions` and `labels` of the database that it is given.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sqlalchemy as sa
import traffic
from traffic import END, LABELS, Shape

from monitor.config import load
from monitor.core.calendar import HOUR, iso
from monitor.outputs.prometheus.exposition import render
from monitor.pipeline.passes import run_pass
from monitor.store import open_store

STEP, STEADY_PASSES = 300, 11
# A child inherits its parent's peak memory, so a small process stands between the two.
_MEASURED = (
    "import os, subprocess, sys, time; started = time.perf_counter();"
    "_, status, used = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0);"
    "print(time.perf_counter() - started, used.ru_maxrss / 1024); sys.exit(status != 0)"
)


def measured(*arguments: object, env: dict[str, str] | None = None) -> tuple[float, float, str]:
    """Wall seconds, peak MiB and output of a new Python process."""
    command = [sys.executable, "-c", _MEASURED, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    if done.returncode:
        sys.exit(done.stderr)
    output, _, last = done.stdout.rstrip().rpartition("\n")
    seconds, memory = map(float, last.split())
    return seconds, memory, output


def baseline(source: str | Path, shape: Shape, now: float) -> tuple[float, float, dict]:
    script, rule = Path(__file__).with_name("baseline.py"), LABELS[shape.labelling]["unlabelled"]
    env = os.environ | {"PYTHONPATH": os.environ.get("BASELINE_PATH", "")}
    seconds, memory, output = measured(script, source, iso(now), rule, env=env)
    return seconds, memory, json.loads(output)


def agree(config: Path, theirs: dict) -> None:
    *_, shown = measured("-m", "monitor", "show", "m", "--format", "json", "--config", config)
    ours = {day["start"][:10]: day for day in json.loads(shown)}
    assert sum(day["roc_auc"] is not None for day in ours.values()) > 30
    for name, day in theirs["days"].items():
        own, (tn, fp, fn, tp) = ours[name], (n for row in day["matrix"] for n in row)
        # The baseline takes a young silent row for a negative. We do not.
        assert (own["fp"], own["fn"], own["tp"]) == (fp, fn, tp), name
        assert own["tn"] == tn or (own["pending"] and own["tn"] < tn), name
        for figure in ("roc_auc", "average_precision") if own["state"] == "final" else ():
            assert abs(own[figure] - day[figure]) < 1e-3, (name, figure)


def steady(config: Path, engine: sa.Engine, folder: Path) -> tuple[list[float], float]:
    """As `serve` makes them: in one process, with five minutes of new rows before each."""
    settings, seconds = load(config), []
    store = open_store(settings.store)
    for now in range(END + STEP, END + STEP * (STEADY_PASSES + 1), STEP):
        traffic.load(engine, folder, now - STEP, now)
        started = time.perf_counter()
        with store.writing("m") as writer:
            render(run_pass(settings.model("m"), writer, now).findings.snapshot)
        seconds.append(time.perf_counter() - started)
    return seconds, now


def compare(where: str, shape: Shape, *, indexed: bool, with_baseline: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, engine = Path(name), None
        shape.write(folder)
        source: str | Path = folder
        if where != "parquet":
            source = f"sqlite:///{folder}/source.db" if where == "sqlite" else where
            engine = sa.create_engine(source, poolclass=sa.NullPool)
            traffic.install(engine, folder, indexed=indexed)
        config = folder / "afterscore.yaml"
        config.write_text(json.dumps({"models": {"m": shape.model(source)}}))

        print(f"{shape.labelling}, {shape.per_day * shape.days:,.0f} rows over {shape.days} days")
        first, memory, _ = measured("-m", "monitor", "run", "--as-of", iso(END), "--config", config)
        print(f"  first pass   {first:6.2f} s, {memory:,.0f} MiB", flush=True)
        passes, now = steady(config, engine, folder) if engine else ([], END)
        if passes:
            print(f"  steady pass  {statistics.mean(passes):6.2f} s, at most {max(passes):.2f}")
        if with_baseline:
            seconds, memory, theirs = baseline(source, shape, now)
            agree(config, theirs)
            print(
                f"  baseline     {seconds:6.2f} s, {memory:,.0f} MiB, work {theirs['work']:.2f} s"
            )
            print(f"  they agree; first pass {seconds / first:.1f} times as fast", end="")
            print(
                f", steady pass {theirs['work'] / statistics.mean(passes):.0f}" if passes else "",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("where", help="parquet, sqlite, or the URL of a scratch database")
    parser.add_argument("--rows", type=float, default=1e7)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--labelling", choices=LABELS, action="append")
    parser.add_argument("--no-indexes", action="store_true")
    parser.add_argument("--no-baseline", action="store_true")
    given = parser.parse_args()
    assert STEP * STEADY_PASSES <= HOUR
    for labelling in given.labelling or LABELS:
        shape = Shape(labelling, given.rows / given.days, given.days)
        compare(
            given.where, shape, indexed=not given.no_indexes, with_baseline=not given.no_baseline
        )


if __name__ == "__main__":
    main()
