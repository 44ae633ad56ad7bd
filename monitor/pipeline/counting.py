"""Reading back what a pass has just counted, before the pass is stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from monitor.analysis.findings import diagnose_unusable_rows
from monitor.analysis.history import History, Memo
from monitor.counting.update import Counting
from monitor.pipeline.freshness import with_feeds


@contextmanager
def history_of(counting: Counting, memo: Memo | None = None) -> Iterator[History]:
    """Yields the stored counts as of this pass, with its feeds and the causes of unusable rows."""
    source, before = counting.source, counting.pass_before
    memo = {} if memo is None else memo
    labels_before = sum(day.labels for day in counting.days_before.values())
    known_causes = before.causes if before and not counting.has_started_afresh else {}
    with counting.writer.reading() as reader:
        alerts, acceptances = reader.alerts(), reader.acceptances()
        this_pass = counting.pass_record()
        history = History(source.model, reader, this_pass, counting.days, alerts, acceptances, memo)
        history = with_feeds(history, before, labels_before)
        found = diagnose_unusable_rows(source, history, known_causes)
        yield replace(history, last_pass=replace(history.last_pass, causes=found))
