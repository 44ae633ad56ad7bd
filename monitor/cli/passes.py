"""The commands that make passes: run, overwrite and serve."""

import logging
import signal
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from zoneinfo import ZoneInfo

from rich import progress
from rich.console import Console

from monitor.config import Address, Config, Model
from monitor.errors import AfterscoreError, UsageError
from monitor.pipeline import Progress, log_progress, refuse_to_go_back, run_pass
from monitor.store import open_store
from monitor.windows import parse_instant

log = logging.getLogger(__name__)


def run_models(
    config: Config,
    models: list[Model],
    as_of: str | None = None,
    *,
    full: bool = False,
    overwrite: Collection[date] = (),
) -> None:
    """A model that fails does not stop the others. The command fails once all have been tried."""
    instant = None if as_of is None else read_instant("--as-of", as_of, config.timezone)
    if instant and instant > time.time():
        log.warning("--as-of %s is in the future", as_of)
    store, failures = open_store(config.store), {}
    for model in models:
        try:
            with store.writing(model.name, model.timeout) as writer, _progress(model) as report:
                if instant is not None:
                    refuse_to_go_back(model, writer, instant)
                now = time.time() if instant is None else instant
                outcome = run_pass(
                    model, writer, now, full=full, overwrite=overwrite, progress=report
                )
        except AfterscoreError as error:
            failures[model.name] = error
            continue
        print(f"{model.name}: {outcome}", flush=True)
        for note in outcome.notes.values():
            log.warning("%s: %s", model.name, note)
    if failures:
        misused = all(isinstance(error, UsageError) for error in failures.values())
        message = "\nerror: ".join(f"{name}: {error}" for name, error in failures.items())
        raise (UsageError if misused else AfterscoreError)(message)


def serve_models(config: Config, listen: str | None) -> None:
    from monitor.service import serve  # reports load SciPy, which `run` can do without

    try:
        address = Address.parse(listen) if listen else config.listen
    except ValueError as error:
        raise UsageError(f"--listen: {error}") from None
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    serve(config, address)


def read_instant(option: str, text: str, zone: ZoneInfo) -> float:
    try:
        return parse_instant(text, zone)
    except ValueError:
        raise UsageError(
            f"{option}: {text!r} is not a date or time, such as 2026-03-01 or 2026-03-01T14:30Z"
        ) from None


@contextmanager
def _progress(model: Model) -> Iterator[Progress]:
    """A bar at a terminal, and log lines anywhere else."""
    if not sys.stderr.isatty():
        yield log_progress(model)
        return
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("days"),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(model.name, total=None)
        yield lambda done, due: bar.update(task, completed=done, total=due)
