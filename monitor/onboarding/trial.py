"""A real pass over a model's newest days, into a store that is thrown away."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from monitor.analysis.history import History
from monitor.config import Model
from monitor.pipeline.passes import PassResult, Progress, run_pass
from monitor.store import open_store

ShowProgress = Callable[[str], AbstractContextManager[Progress]]

_ENOUGH_ROWS = 5_000_000


@contextmanager
def trial(
    model: Model, now: float, progress_of: ShowProgress
) -> Iterator[tuple[PassResult, History]]:
    with tempfile.TemporaryDirectory(prefix="afterscore-") as folder:
        store = open_store(sa.URL.create("sqlite", database=f"{folder}/trial.db"))
        with store.writing(model.name) as writer, progress_of(model.name) as progress:
            outcome = run_pass(model, writer, now, newest_rows=_ENOUGH_ROWS, progress=progress)
        with store.reading(model.name) as reader:
            yield outcome, History.of_last_pass(model, reader)
