"""The commands that make passes: run, overwrite and serve."""

import logging
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from monitor.config import Address, Config, Model
from monitor.core.calendar import read_instant
from monitor.errors import AfterscoreError, UsageError
from monitor.outputs.prometheus import job
from monitor.outputs.prometheus.textfile import mark_as_failed, write_textfile
from monitor.pipeline.passes import Progress, log_progress, refuse_to_go_back, run_pass
from monitor.store import Store, open_store

log = logging.getLogger(__name__)


def run_models(
    config: Config,
    models: list[Model],
    as_of: str | None = None,
    *,
    full: bool = False,
    overwrite: Collection[date] = (),
    textfile: Path | None = None,
) -> None:
    """A model that fails does not stop the others. The command fails once all have been tried."""
    instant = None if as_of is None else read_instant("--as-of", as_of, config.timezone)
    if instant and instant > time.time():
        log.warning("--as-of %s is in the future", as_of)
    if textfile and textfile.suffix != ".prom":
        raise UsageError("--textfile must end in .prom, or node-exporter will not read it")

    def one_pass(store: Store, model: Model) -> None:
        with (
            store.writing(model.name, model.timeout, model.timeout) as writer,
            progress_of(model.name) as report,
        ):
            if instant is not None:
                refuse_to_go_back(model, writer, instant)
            now = time.time() if instant is None else instant
            outcome = run_pass(model, writer, now, full=full, overwrite=overwrite, progress=report)
        print(f"{model.name}: {outcome}", flush=True)
        for note in outcome.warnings.values():
            log.warning("%s: %s", model.name, note, extra={"model": model.name})

    try:
        failures = _try_each(config, models, one_pass, textfile)
    except AfterscoreError:
        if textfile:
            mark_as_failed(textfile)
        raise
    if failures:
        misused = all(isinstance(error, UsageError) for error in failures.values())
        message = "\nerror: ".join(f"{name}: {error}" for name, error in failures.items())
        raise (UsageError if misused else AfterscoreError)(message)


def _try_each(
    config: Config,
    models: list[Model],
    one_pass: Callable[[Store, Model], None],
    textfile: Path | None,
) -> dict[str, AfterscoreError]:
    store = open_store(config.store, max(model.timeout for model in models))
    failures, samples = {}, list(job.of_the_config(config))
    for model in models:
        started = time.monotonic()
        try:
            one_pass(store, model)
        except AfterscoreError as error:
            failures[model.name] = error
        seconds = time.monotonic() - started
        samples += job.of_a_pass(model.name, failed=model.name in failures, seconds=seconds)
    if textfile:
        for model in models:
            with store.reading(model.name, model.timeout) as reader:
                samples += job.or_never(model.name, reader.snapshot())
        write_textfile(textfile, samples)
    return failures


def serve_models(path: Path, listen: str | None) -> None:
    from monitor.server import serve  # reports load SciPy, which `run` can do without

    try:
        address = Address.parse(listen) if listen else None
    except ValueError as error:
        raise UsageError(f"--listen: {error}") from None
    serve(path, address)


@contextmanager
def progress_of(model: str) -> Iterator[Progress]:
    """A bar at a terminal, and log lines anywhere else."""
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
