"""The memory of `serve`: for the largest requests for windows, and for many passes in DuckDB.

    .venv/bin/python benchmarks/memory.py windows [--only scores] [--keep FOLDER]
    .venv/bin/python benchmarks/memory.py passes

It reads /proc, and so needs Linux.
"""

import argparse
import hashlib
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import duckdb
import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from traffic import END, Shape

from monitor.core.calendar import DAY, iso

MIB = 2**20
CONTAINER = 2048 * MIB
DAYS_ASKED_FOR = 100
# `serve` at the tables' own time, with no reports, and with DuckDB seeing a container's limit.
_SERVE = f"""
import time, types
from monitor.cli import app
from monitor.server import jobs
from monitor.source.dialects import duck_driver
jobs.time = types.SimpleNamespace(time=lambda: {END}, monotonic=time.monotonic)
jobs.Jobs.report = lambda self: None
cores = duck_driver._machine()[1]
duck_driver._machine = lambda: (int(0.8 * {CONTAINER}), cores)
"""
_NO_PASSES = """
from monitor.server import web
web._SECONDS_FOR_WINDOWS = 3600
jobs.Jobs.tick = lambda self, model: None
"""


@dataclass(frozen=True)
class Request:
    """A model with a segment, whose windows are asked for by day and by segment value."""

    classes: int = 2
    has_scores: bool = False
    is_weighted: bool = False
    """Whether rows have amounts, and high scores are reviewed more often than low ones."""
    days: int = 100
    values: int = 1000
    per_day: int = 10_000
    unlabelled: str = "sampled"

    def write(self, folder: Path) -> None:
        rng, n = np.random.default_rng(0), self.days * self.per_day
        start = (END // DAY - self.days) * DAY
        seconds = np.sort(rng.uniform(start, start + self.days * DAY, n))
        made = pd.DataFrame({"id": range(n), "at": pd.to_datetime(seconds, unit="s")})
        made["shop"] = rng.integers(0, self.values, n)
        made["amount"] = rng.lognormal(3.5, 1, n).round(2)
        columns = {"id": "id", "time": "at", "predicted": "decision", "segments": ["shop"]}
        model = {}
        if self.classes == 2:
            truth = (rng.random(n) < 0.12).astype(int)
            made["score"] = expit(1.8 * (rng.normal(size=n) + 1.8 * truth - 1.28))
            made["decision"] = (made["score"] > 0.5).astype(int)
            confidence, scores = made["score"], {"score": "score"}
        else:
            truth = rng.integers(0, self.classes, n)
            logits = rng.normal(size=(n, self.classes))
            logits[np.arange(n), truth] += 3
            made["decision"] = logits.argmax(1)
            model["classes"] = [str(k) for k in range(self.classes)]
            scores = {"scores": {name: f"p{name}" for name in model["classes"]}}
            chances = softmax(logits, axis=1)
            confidence = chances.max(1)
            if self.has_scores:
                made[list(scores["scores"].values())] = chances
        if self.has_scores:
            columns |= scores
        late = pd.to_timedelta(rng.uniform(0, 2, n), "D")
        told = pd.DataFrame({"id": made["id"], "at": made["at"] + late, "label": truth})
        if self.is_weighted:
            columns["amount"] = "amount"
            told = told[rng.random(n) < 0.2 + 0.7 * confidence]
        duckdb.from_df(made).to_parquet(str(folder / "predictions.parquet"))
        duckdb.from_df(told).to_parquet(str(folder / "labels.parquet"))
        labels = {"id": "id", "time": "at", "label": "label"}
        labels |= {"maturity": "3d", "unlabelled": self.unlabelled}
        model["predictions"] = {"file": "predictions.parquet", **columns}
        model["labels"] = {"file": "labels.parquet", **labels}
        (folder / "afterscore.yaml").write_text(json.dumps({"models": {"m": model}}))


REQUESTS = {
    "plain": Request(),
    "scores": Request(has_scores=True),
    "weighted": Request(has_scores=True, is_weighted=True),
    "year": Request(has_scores=True, is_weighted=True, days=365),
    "year of flags": Request(
        has_scores=True, is_weighted=True, days=365, unlabelled="negative_if_unflagged"
    ),
    "10 classes": Request(10, has_scores=True, is_weighted=True, per_day=3000),
    "100 classes": Request(100, is_weighted=True, days=10, per_day=10_000),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["windows", "passes"])
    parser.add_argument("--only", choices=REQUESTS, nargs="+", default=REQUESTS)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the stores")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if given.what == "passes":
            passes(Path(temporary))
            return
        for name in given.only:
            windows(name, (given.keep or Path(temporary)) / name)


def windows(name: str, folder: Path) -> None:
    if not (folder / "afterscore.db").exists():
        folder.mkdir(parents=True, exist_ok=True)
        REQUESTS[name].write(folder)
        run = [sys.executable, "-m", "monitor", "run", "--as-of", iso(END)]
        subprocess.run(run, cwd=folder, check=True, capture_output=True)
    with serving(folder, _SERVE + _NO_PASSES) as (process, address):
        started, size, digest = time.perf_counter(), 0, hashlib.sha256()
        first = iso((END // DAY - DAYS_ASKED_FOR) * DAY)[:10]
        url = f"http://{address}/api/v1/models/m/windows?segment=shop&from={first}"
        with build_opener(ProxyHandler({})).open(url) as response:
            while piece := response.read(MIB):
                size += len(piece)
                digest.update(piece)
        print(
            f"{name}: {size / MIB:.0f} MiB of JSON ({digest.hexdigest()[:8]}) in "
            f"{time.perf_counter() - started:.0f} s; {peaks(process.pid)}",
            flush=True,
        )


def passes(folder: Path, models: int = 10) -> None:
    """First passes over models of five million predictions each, all labelled, in Parquet."""
    shape = Shape("all labelled", 5e6 / 30, days=30, uuids=True)
    shape.write(folder)
    config = {f"model {n}": shape.model(folder) for n in range(models)}
    for n, model in enumerate(config.values()):
        model["predictions"]["where"] = f"{n} = {n}"  # passes over the same rows go one by one
    (folder / "afterscore.yaml").write_text(json.dumps({"every": "1h", "models": config}))
    with serving(folder, _SERVE) as (process, _):
        started, done = time.perf_counter(), 0
        for line in process.stderr:
            assert "ERROR" not in line, line
            done += "recounted" in line
            if done == models:
                break
        print(f"{models} passes in {time.perf_counter() - started:.0f} s; {peaks(process.pid)}")


@contextmanager
def serving(folder: Path, script: str) -> Iterator[tuple[subprocess.Popen, str]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-c", script + "app()", "serve", "--listen", address]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if "serving" in line)
            yield process, address
        finally:
            process.terminate()


def peaks(pid: int) -> str:
    """Gives the peak memory of the server, and of its workers in the order of their start."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = []
    for path in lists:
        with suppress(FileNotFoundError):  # its thread has ended
            children += map(int, path.read_text().split())
    workers = [
        x for x in sorted(children) if "spawn_main" in Path(f"/proc/{x}/cmdline").read_text()
    ]
    found = []
    for name, own in zip(("server", "pages", "windows"), (pid, *workers), strict=False):
        peak = re.search(r"VmHWM:(.*)kB", Path(f"/proc/{own}/status").read_text())[1]
        found.append(f"{name} {int(peak) / 1024:.0f} MiB")
    return ", ".join(found)


if __name__ == "__main__":
    main()
