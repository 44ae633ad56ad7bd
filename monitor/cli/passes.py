"""The commands that make passes: run, overwrite and serve."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from monitor.cli.options import read_config
from monitor.config import Address, Config, Model
from monitor.config.tables import UTC
from monitor.errors import AfterscoreError, UsageError
from monitor.outputs.prometheus import job
from monitor.outputs.prometheus.textfile import mark_as_failed, write_textfile
from monitor.pipeline.progress import Progress, log_progress
from monitor.pipeline.run import Attempt, now_or, raise_failures, try_each
from monitor.store import Sample, Store


def run_config(path: Path, as_of: str | None, *, full: bool, textfile: Path | None) -> None:
    """Makes a pass over every model of a config. However that fails, the textfile says so."""
    if textfile and textfile.suffix != ".prom":
        raise UsageError("--textfile must end in .prom, or node-exporter will not read it")
    now_or(as_of, UTC)  # a misspelt option must not mark the textfile as failed
    try:
        config = read_config(path, ("store", "source"))
        attempts = _try_and_print(config, list(config.models.values()), as_of, full=full)
        if textfile:
            write_textfile(textfile, _samples(config, attempts))
    except BaseException:  # also a fault of ours, or the signal of a scheduler's timeout
        if textfile:
            mark_as_failed(textfile)
        raise
    raise_failures(attempts, config.origins.broken)


def run_models(
    config: Config,
    models: list[Model],
    as_of: str | None = None,
    *,
    overwrite: Collection[date] = (),
) -> None:
    """Makes a pass over each model. If any failed, it raises an error once all have been tried."""
    raise_failures(_try_and_print(config, models, as_of, overwrite=overwrite), {})


def _try_and_print(
    config: Config,
    models: list[Model],
    as_of: str | None,
    *,
    full: bool = False,
    overwrite: Collection[date] = (),
) -> list[Attempt]:
    attempts = []
    for attempt in try_each(config, models, as_of, progress_of, full=full, overwrite=overwrite):
        attempts.append(attempt)
        if not isinstance(attempt.result, AfterscoreError):
            print(f"{attempt.model.name}: {attempt.result}", flush=True)
    return attempts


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
