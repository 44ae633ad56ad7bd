"""Fetches from Snowflake."""

from typing import Any

import sqlalchemy as sa

from monitor.config.engines import with_grace
from monitor.source.dialects.base import Select
from monitor.source.loading.batches import from_arrow
from monitor.source.loading.fetchers.base import Batches, Fetcher


class Snowflake(Fetcher):
    streams = True

    def connect(self) -> None:
        sa.event.listen(self.engine, "do_execute", self._execute)
        super().connect()
        self.driver.arrow_number_to_decimal = True  # as floats, long numbers would lose digits

    def batches(self, select: Select, are_ids: list[bool]) -> Batches:
        with self.connection.execute(select) as result:
            # Nanoseconds would overflow on a placeholder such as 9999-12-31.
            tables = result.cursor.fetch_arrow_batches(force_microsecond_precision=True)
            yield from map(from_arrow, tables)

    def stop(self) -> None:
        """Stops all of this session's statements, as the driver gives no id until one has ended."""
        with self.driver.cursor() as cursor:
            cursor.execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({self.driver.session_id:d})")

    def _execute(self, cursor: Any, statement: str, parameters: object, _: object) -> bool:
        """Gives the server a time limit of its own, which holds even if this process is killed."""
        cursor.execute(statement, parameters, timeout=with_grace(self.timeout))
        return True
