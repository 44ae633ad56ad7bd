"""Fetches from Databricks."""

from monitor.source.dialects.base import Select
from monitor.source.loading.batches import from_arrow
from monitor.source.loading.fetchers.base import Batches, Fetcher, rows_in_a_batch


class Databricks(Fetcher):
    streams = True

    def batches(self, select: Select, are_ids: list[bool]) -> Batches:
        with self.connection.execute(select) as result:
            while table := result.cursor.fetchmany_arrow(rows_in_a_batch(select)):
                yield from_arrow(table)
