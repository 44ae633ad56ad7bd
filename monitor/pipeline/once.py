"""Counting a source once, as a pass would, into a store that is thrown away."""

from collections.abc import Iterator
from contextlib import contextmanager

from monitor.analysis.history import History
from monitor.counting.update import Counting, Progress, no_progress
from monitor.pipeline.passes import history_of
from monitor.source import Source
from monitor.store import scratch_writer


@contextmanager
def counted_once(
    source: Source, now: float, *, newest_rows: int | None = None, progress: Progress = no_progress
) -> Iterator[History]:
    """Yields the counts, with no detector run on them. `newest_rows` leaves out older days."""
    with scratch_writer(source.model.name) as writer:
        counting = Counting(source, writer, now, progress)
        counting.update(once=True, newest_rows=newest_rows)
        with history_of(counting, memo={}) as history:
            yield history
