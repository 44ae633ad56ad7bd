"""Writing one model's history. Only the holder of the model's lock has a Writer."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

import pandas as pd
import sqlalchemy as sa

from monitor.store import tables
from monitor.store.reader import Reader
from monitor.store.records import ACCEPTANCES, ALERTS, STATUSES, Findings, LastPass, StoredDay
from monitor.summaries import Summaries


@dataclass(frozen=True)
class Writer:
    connection: sa.Connection
    model: str

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        with self.connection.begin():
            yield Reader(self.connection, self.model)

    def replace(
        self, days: Collection[date], records: Sequence[StoredDay], summaries: Summaries | None
    ) -> None:
        """The one write path for counts, in one transaction.

        Each of `days` gets its new record and counts, or goes if it has no record. A day whose
        record is held keeps its counts.
        """
        held = {record.day for record in records if record.held}
        recounted = [day for day in days if day not in held]
        settings = {record.settings.digest: record.settings.text for record in records}
        with self.connection.begin():
            self._delete(tables.settings, tables.settings.c.digest.in_(settings))
            self._insert(tables.settings, [{"digest": d, "text": t} for d, t in settings.items()])
            self._delete(tables.days, tables.days.c.day.in_(days))
            self._insert(tables.days, [vars(r) | {"settings": r.settings.digest} for r in records])
            for name, table in tables.summaries.items():
                self._delete(table, table.c.day.in_(recounted))
                if summaries:
                    counts = getattr(summaries, name)
                    self._insert(table, _rows(counts[counts["day"].isin(recounted)]))

    def finish(self, last_pass: LastPass, findings: Findings) -> None:
        statuses = STATUSES.dump_python(findings.statuses, mode="json")
        row = asdict(last_pass) | {"statuses": statuses, "snapshot": findings.snapshot}
        lists = {
            tables.alerts: ALERTS.dump_python(findings.alerts, mode="json"),
            tables.acceptances: ACCEPTANCES.dump_python(findings.acceptances, mode="json"),
        }
        with self.connection.begin():
            self._delete(tables.passes)
            self._insert(tables.passes, [row])
            for table, records in lists.items():
                self._delete(table)
                self._insert(table, [{"position": i, "record": r} for i, r in enumerate(records)])

    def _delete(self, table: sa.Table, *where: sa.ColumnElement[bool]) -> None:
        self.connection.execute(table.delete().where(table.c.model == self.model, *where))

    def _insert(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(table.insert().values(model=self.model), rows)


def _rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """As `to_dict("records")`, in a fraction of the time."""
    names = list(frame.columns)
    columns = (frame[name].tolist() for name in names)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
