"""A trial: a count of a model's newest days, which is not kept."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from monitor.analysis.history import History
from monitor.config import Model
from monitor.counting.update import ShowProgress
from monitor.pipeline.once import counted_once
from monitor.source import open_source

_ENOUGH_ROWS = 5_000_000


@contextmanager
def trial(model: Model, now: float, progress_of: ShowProgress) -> Iterator[History]:
    """Yields the counts. The source is closed by then, as `init` goes on to wait for answers."""
    with ExitStack() as stack:
        with open_source(model) as source, progress_of(model.name) as progress:
            counting = counted_once(source, now, newest_rows=_ENOUGH_ROWS, progress=progress)
            history = stack.enter_context(counting)
        yield history
