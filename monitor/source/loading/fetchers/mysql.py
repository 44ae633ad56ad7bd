"""Fetches from databases that speak MySQL's protocol."""

from monitor.source.loading.fetchers.base import Fetcher


class PyMySQL(Fetcher):
    def stop(self) -> None:
        with self.engine.connect() as other:
            other.exec_driver_sql(f"KILL QUERY {self.driver.thread_id():d}")
