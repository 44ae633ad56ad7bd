"""A simulated week of passes in one process. Prints its memory, threads and descriptors by day.

    .venv/bin/python benchmarks/soak.py SCRATCH_URL STORE_URL

It replaces the tables `predictions` and `labels` of the first, and wants the second empty.
"""

import json
import re
import sys
import tempfile
import threading
from pathlib import Path
from unittest.mock import patch

import sqlalchemy as sa
import traffic
from traffic import END, Shape

from monitor.config import load
from monitor.core.calendar import DAY
from monitor.server import jobs
from monitor.store import open_store

STEP = 600


def main(source: str, store: str) -> None:
    shape, engine = Shape("1.5% labelled", 3000, days=100), sa.create_engine(source)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shape.write(folder)
        # Rows timed after now are not seen, so they all arrive as the clock moves on.
        traffic.install(engine, folder)
        engine.dispose()
        (folder / "c.yaml").write_text(
            json.dumps({"store": store, "models": {"m": shape.model(source)}})
        )
        config = load(folder / "c.yaml")

    service = jobs.Jobs(config, open_store(config.store))
    for now in range(END - 7 * DAY, END + 1, STEP):
        with patch.object(jobs, "time", wraps=jobs.time) as clock:
            clock.time = lambda now=now: now
            service.tick(config.model("m"))
            service.report()
        assert b'last_pass_failed{model="m"} 0' in b"".join(service.metrics.scrape().pieces)
        if (END - now) % DAY == 0:
            memory = int(re.search(r"VmRSS:(.*)kB", Path("/proc/self/status").read_text())[1])
            descriptors = len(list(Path("/proc/self/fd").iterdir()))
            threads = threading.active_count()
            print(f"{memory / 1024:.0f} MiB, {threads} threads, {descriptors} open", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
