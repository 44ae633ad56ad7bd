"""The commands that make passes: run, overwrite and serve."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from monitor.config import Address, Config, Model
from monitor.errors import AfterscoreError, UsageError
from monitor.outputs.prometheus import job
from monitor.outputs.prometheus.textfile import mark_as_failed, write_textfile
from monitor.pipeline.progress import Progress, log_progress
from monitor.pipeline.run import Attempt, now_or, raise_failures, try_each
from monitor.store import Sample, Store


def run_models(
    config: Config,
    models: list[Model],
    as_of: str | None = None,
    *,
    full: bool = False,
    overwrite: Collection[date] = (),
    textfile: Path | None = None,
) -> None:
    """Makes a pass over each model, and prints a line for it.

    If any pass failed, it raises an error once all have been tried.
    """
    now_or(as_of, config.timezone)  # a misspelt option must not mark the textfile as failed
    if textfile and textfile.suffix != ".prom":
        raise UsageError("--textfile must end in .prom, or node-exporter will not read it")
    attempts = []
    try:
        for attempt in try_each(config, models, as_of, progress_of, full=full, overwrite=overwrite):
            attempts.append(attempt)
            if not isinstance(attempt.result, AfterscoreError):
                print(f"{attempt.model.name}: {attempt.result}", flush=True)
        if textfile:
            write_textfile(textfile, _samples(config, attempts))
    except AfterscoreError:
        if textfile:
            mark_as_failed(textfile)
        raise
    raise_failures(attempts, {} if overwrite else config.origins.broken)


def _samples(config: Config, attempts: list[Attempt]) -> Iterator[Sample]:
    yield from job.of_the_config(config)
    for attempt in attempts:
        model, failed = attempt.model, isinstance(attempt.result, AfterscoreError)
        yield from job.of_a_pass(model.name, failed=failed, seconds=attempt.seconds)
        with Store(config.store).reading(model.name, model.timeout) as reader:
            yield from job.or_never(model.name, reader.snapshot())


def serve_models(path: Path, listen: str | None, web_config: Path | None = None) -> None:
    from monitor.server.process import serve  # reports load SciPy, which `run` can do without

    try:
        address = Address.parse(listen) if listen else None
    except ValueError as error:
        raise UsageError(f"--listen: {error}") from None
    serve(path, address, web_config)


@contextmanager
def progress_of(model: str) -> Iterator[Progress]:
    """Shows a pass's progress, as a bar at a terminal and as log lines anywhere else."""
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
