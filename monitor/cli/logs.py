"""What commands write to standard error: log lines, failures and progress."""

import json
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monitor.counting.update import Progress

_TIME = "%Y-%m-%dT%H:%M:%SZ"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": self.formatTime(record, _TIME),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "model": getattr(record, "model", None),
            "traceback": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({key: value for key, value in line.items() if value is not None})


def start_logging(*, as_json: bool = False) -> None:
    handler = logging.StreamHandler(sys.stderr)
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s", _TIME)
    handler.formatter = _Json() if as_json else text
    handler.formatter.converter = time.gmtime
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("monitor").setLevel(logging.INFO)
    # A pass that outlasts the interval is normal, and has a gauge.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)
    # We report their errors ourselves, with no password in them.
    for library in ("sqlalchemy.pool", "psycopg", "snowflake.connector", "trino", "urllib3"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # a client's bad request is no news


def say_failure(message: str) -> None:
    if any(isinstance(handler.formatter, _Json) for handler in logging.root.handlers):
        logging.error("%s", message)
    else:
        print(f"error: {message}", file=sys.stderr)


@contextmanager
def progress_of(model: str) -> Iterator["Progress"]:
    """Shows a pass's progress, as a bar at a terminal and as log lines anywhere else."""
    from monitor.counting.update import log_progress

    if not sys.stderr.isatty():
        yield log_progress(model)
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("days"),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(model, total=None)
        yield lambda done, due: bar.update(task, completed=done, total=due)
