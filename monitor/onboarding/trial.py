"""A trial: a real pass over a model's newest days, into a store that is thrown away."""

from collections.abc import Iterator
from contextlib import contextmanager

from monitor.analysis.history import History
from monitor.config import Model
from monitor.counting.update import ShowProgress
from monitor.pipeline.passes import PassResult, run_pass
from monitor.store import scratch_writer

_ENOUGH_ROWS = 5_000_000


@contextmanager
def trial(
    model: Model, now: float, progress_of: ShowProgress
) -> Iterator[tuple[PassResult, History]]:
    with scratch_writer(model.name) as writer:
        with progress_of(model.name) as progress:
            result = run_pass(model, writer, now, newest_rows=_ENOUGH_ROWS, progress=progress)
        with writer.reading() as reader:
            yield result, History.of_last_pass(model, reader)
