"""Many models in one `serve`: a steady pass over all, a scrape, the pages and the store's size.

    .venv/bin/python benchmarks/fleet.py postgresql://user@127.0.0.1/scratch

It replaces the tables `predictions` and `labels` there. Every model reads those two.
"""

import argparse
import gzip
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import sqlalchemy as sa
import traffic
from traffic import END, Shape

from monitor.core.calendar import iso
from monitor.store import tables

STEP = 300
PAGES = ["", "alerts", "models/model%207", "models/model%207?days=365", "api/v1/models"]
PAGES += ["api/v1/alerts", "api/v1/models/model%207/windows?by=week"]
# `serve` as it is, but at the tables' own time and with no reports.
_SERVE = (
    "import time, types; from monitor.cli import app; from monitor.server import jobs;"
    "jobs.time = types.SimpleNamespace(time=lambda: {now}, monotonic=time.monotonic);"
    "jobs.Jobs.report = lambda self: None; app()"
)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("url")
    parser.add_argument("--models", type=int, default=50)
    parser.add_argument("--per-day", type=int, default=3000)
    given = parser.parse_args()
    shape = Shape("1.5% labelled", given.per_day, days=365, shops=50)
    engine = sa.create_engine(given.url, poolclass=sa.NullPool)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shape.write(folder)
        traffic.install(engine, folder)
        config, names = folder / "afterscore.yaml", [f"model {n}" for n in range(given.models)]
        config.write_text(json.dumps({"models": {names[0]: shape.model(given.url)}}))
        first = [sys.executable, "-m", "monitor", "run", "--as-of", iso(END)]
        subprocess.run(first, cwd=folder, check=True, capture_output=True)
        print(
            f"{(folder / 'afterscore.db').stat().st_size / 2**20:.1f} MiB a model-year", flush=True
        )
        copy_history(folder / "afterscore.db", names)
        models = dict.fromkeys(names, shape.model(given.url))
        config.write_text(json.dumps({"every": "1h", "models": models}))
        traffic.load(engine, folder, END, END + STEP)
        serve(folder, given.models)


def copy_history(store: Path, names: list[str]) -> None:
    """The first model's, to the others: their first passes would store just the same."""
    with sa.create_engine(f"sqlite:///{store}", poolclass=sa.NullPool).begin() as connection:
        for table in (table for table in tables.metadata.sorted_tables if "model" in table.c):
            for name in names[1:]:
                rows = sa.select(sa.literal(name), *list(table.c)[1:]).where(
                    table.c.model == names[0]
                )
                connection.execute(table.insert().from_select(table.c.keys(), rows))


def serve(folder: Path, models: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-c", _SERVE.format(now=END + STEP), "serve", "--listen", address]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if "serving" in line)
            started, done, busy = time.perf_counter(), 0, defaultdict(list)
            for line in process.stderr:
                assert "ERROR" not in line, line
                if "recounted" in line:
                    done += 1
                    for path in ["metrics", *PAGES] if done % 10 == 5 else ():
                        busy[path].append(get(address, path)[0])
                    if done == models:
                        break
            print(f"steady pass over {models} models {time.perf_counter() - started:.1f} s")
            for path, during in busy.items():
                idle = [get(address, path)[0] for _ in range(10)]
                print(f"/{path}: idle {summary(idle)}; during passes {summary(during)}")
            with ThreadPoolExecutor(8) as pool:
                visits = [pool.submit(get, address, PAGES[2]) for _ in range(16)]
                crowded = [get(address, "metrics")[0] for _ in range(20)]
                assert not visits[-1].done()
            print(f"/metrics while eight visitors load pages: {summary(crowded)}")
            text = gzip.decompress(get(address, "metrics")[1])
            series = len(re.findall(rb"^afterscore", text, re.MULTILINE))
            print(f"{series:,} series, {len(text) / 2**20:.0f} MiB")
            children = Path(f"/proc/{process.pid}/task").glob("*/children")
            for pid in [process.pid, *(pid for x in children for pid in x.read_text().split())]:
                peak = re.search(r"VmHWM:(.*)kB", Path(f"/proc/{pid}/status").read_text())[1]
                print(f"peak of process {pid}: {int(peak) / 1024:.0f} MiB")
        finally:
            process.terminate()


def get(address: str, path: str) -> tuple[float, bytes]:
    started = time.perf_counter()
    request = Request(f"http://{address}/{path}", headers={"Accept-Encoding": "gzip"})
    with build_opener(ProxyHandler({})).open(request) as response:
        page = response.read()
    return time.perf_counter() - started, page


def summary(seconds: list[float]) -> str:
    return f"{1000 * statistics.median(seconds):.0f} ms, at most {1000 * max(seconds):.0f}"


if __name__ == "__main__":
    main()
