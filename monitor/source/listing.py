"""For a DBA: the statements that a pass runs, and the indexes that they need."""

from collections.abc import Iterator

import sqlalchemy as sa

from monitor.core.calendar import DAY, day_of
from monitor.core.scans import Cutoff
from monitor.source import buckets
from monitor.source.connection import Source
from monitor.source.dialects.base import as_sql_text
from monitor.source.features import histograms
from monitor.source.grouping import summaries
from monitor.source.joined import Batch, DifferenceBatch
from monitor.source.loading.base import Reach
from monitor.source.rows import among, timed_between


def statements(source: Source, now: float) -> Iterator[tuple[str, str]]:
    """Yields the statements of a pass, each as (what it is for, its SQL).

    Nothing is counted; the dates and the range of ids are examples.
    """
    if source.loader.is_warehouse:
        source.reach_to(Reach(now, now))  # which fetches next to nothing
    counting = _counting_statements(source, now)  # this loads the tables
    yield from source.loader.statements
    if not source.loader.is_warehouse:
        for purpose, statement in counting.items():
            yield purpose, as_sql_text(statement, source.connection.dialect)


def _counting_statements(source: Source, now: float) -> dict[str, sa.ClauseElement]:
    day = day_of(now - DAY, source.model.timezone)
    since = int(now - source.model.labels.maturity)
    cutoff, last = Cutoff(now, now), Cutoff(now - 300, now - 300)
    new = timed_between(source, source.labels, last.labels, now)
    ends = (1, 1000) if source.has_an_integer_id else (None, None)
    plain = Batch(source, [day], cutoff, assumed=(1000, 1000, *ends))
    listed: dict[str, sa.ClauseElement] = {
        "Counts the newest predictions. Where the time has an index, an earlier day gets a plain "
        "count(*). A small source is read whole, with a checksum of each row.": (
            buckets.newest_predictions(source, now, int(now - DAY), last.predictions)
        ),
        "Counts young labels.": buckets.newest_labels(source, now, since, last.labels, strays=True),
        "Finds the days that new labels belong to.": buckets.labels_by_prediction(
            source, now, new, among(source, source.predictions, (source.labels, new))
        ),
        "Counts the ids that have new rows, as they were and as they are.": summaries(
            DifferenceBatch(source, [day], cutoff, start=last)
        ),
        "For each batch of days to recount: looks for repeated ids.": plain.probe(),
        "For each batch: the recount. If ids repeat, one more GROUP BY merges them.": summaries(
            plain
        ),
    }
    if features := source.model.predictions.features:
        purpose = "For each batch: counts the features. One with few values is grouped first."
        listed[purpose] = histograms(plain, [False] * len(features))
    return listed


def missing_indexes(source: Source) -> Iterator[str]:
    """Yields a CREATE INDEX statement for each index that a pass would use and a table lacks."""
    quote = source.connection.dialect.identifier_preparer.quote
    for table in (source.predictions, source.labels):
        wanted = [table.ids]
        if table.time and source.order(table):
            wanted.append([table.time])
        for columns in wanted:
            if all(column.is_indexed is False for column in columns):  # None in a view or a file
                name = str(table.config.table)
                words = [name.rpartition(".")[2], *(c.name for c in columns), "idx"]
                index = quote("_".join(words))
                keys = ", ".join(quote(c.name) + source.dialect.index_prefix(c) for c in columns)
                on = ".".join(map(quote, name.rsplit(".", 1)))
                yield f"{source.dialect.create_index} {index} ON {on} ({keys});"
