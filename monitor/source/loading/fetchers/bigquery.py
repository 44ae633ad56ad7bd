"""Fetches from BigQuery, through its client. Its DB-API names no job until that has ended."""

from collections.abc import Sequence
from typing import Any

from monitor.config.engines import with_grace
from monitor.source.dialects.base import Select
from monitor.source.loading.batches import Reading, from_arrow
from monitor.source.loading.fetchers.base import Batches, Fetcher

_ROWS_IN_A_PAGE = 50_000
# Arrow gives every NUMERIC nine decimal places, where BigQuery itself shows 7.5.
_NUMERIC = Reading("TEXT", r"regexp_replace({}::TEXT, '(\.\d*[1-9])0+$|\.0+$', '\1')")


class BigQuery(Fetcher):
    streams = True
    _job: Any = None

    def whole(self, select: Select) -> tuple[list[str], Sequence[Sequence[Any]]]:
        result = self._result(select)
        return [field.name for field in result.schema], [tuple(row) for row in result]

    def batches(self, select: Select, are_ids: list[bool]) -> Batches:
        # The driver has a client for the Storage API if that package is installed.
        for table in self._result(select).to_arrow_iterable(self.driver._bqstorage_client):
            yield from_arrow(table, {"decimal.*": _NUMERIC})

    def stop(self) -> None:
        self._job.cancel()

    def _result(self, select: Select) -> Any:
        """Gives the job a time limit of its own, which holds even if this process is killed."""
        from google.cloud.bigquery import QueryJobConfig

        config = QueryJobConfig(job_timeout_ms=round(with_grace(self.timeout) * 1000))
        self._job = self.driver._client.query(self.text_of(select), config)
        return self._job.result(page_size=_ROWS_IN_A_PAGE)
