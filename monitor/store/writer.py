"""Writing one model's history. Only the holder of the model's lock has a Writer."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

import pandas as pd
import sqlalchemy as sa

from monitor.store import tables
from monitor.store.packing import pack
from monitor.store.reader import Reader
from monitor.store.records import (
    ACCEPTANCES,
    ALERTS,
    CENSUS,
    STATUSES,
    Findings,
    LastPass,
    StoredDay,
)
from monitor.summaries import Census, Summaries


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
        counts = [
            {"summary": name, **packed._asdict()}
            for name, frame in (vars(summaries) if summaries else {}).items()
            for packed in pack(name, frame)
            if packed.day in recounted
        ]
        with self.connection.begin():
            self._delete(tables.settings, tables.settings.c.digest.in_(settings))
            self._insert(tables.settings, [{"digest": d, "text": t} for d, t in settings.items()])
            self._delete(tables.days, tables.days.c.day.in_(days))
            self._insert(tables.days, [vars(r) | {"settings": r.settings.digest} for r in records])
            self._delete(tables.counts, tables.counts.c.day.in_(recounted))
            self._insert(tables.counts, counts)

    def note(self, census: Census) -> None:
        """Before any recount, so that a pass which is cut short loses nothing that it has found."""
        text = CENSUS.dump_json(census).decode()
        with self.connection.begin():
            self._delete(tables.censuses)
            self._insert(tables.censuses, [{"census": text}])

    def finish(self, last_pass: LastPass, findings: Findings) -> None:
        statuses = STATUSES.dump_python(findings.statuses, mode="json")
        row = asdict(last_pass) | {"statuses": statuses, "snapshot": findings.snapshot}
        row["signatures"] = findings.figures.signatures
        figures = [figure for frame in findings.figures.rows for figure in _rows(frame)]
        lists = {
            tables.alerts: ALERTS.dump_python(findings.alerts, mode="json"),
            tables.acceptances: ACCEPTANCES.dump_python(findings.acceptances, mode="json"),
        }
        with self.connection.begin():
            self._delete(tables.passes)
            self._insert(tables.passes, [row])
            for period, days in findings.figures.replaced.items():
                own = tables.figures.c
                self._delete(tables.figures, own.period == period, own.day.in_(days))
            self._insert(tables.figures, figures)
            for table, records in lists.items():
                self._delete(table)
                self._insert(table, [{"position": i, "record": r} for i, r in enumerate(records)])

    def forget(self) -> None:
        """Everything of the model but its reports. Only the demo, for its own model, does this."""
        with self.connection.begin():
            for table in tables.metadata.sorted_tables:
                if "model" in table.c:
                    self._delete(table)

    def _delete(self, table: sa.Table, *where: sa.ColumnElement[bool]) -> None:
        self.connection.execute(table.delete().where(table.c.model == self.model, *where))

    def _insert(self, table: sa.Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(table.insert().values(model=self.model), rows)


def _rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """With NULL for NaN, and for the figures that the frame does not have."""
    names = list(frame.columns)
    absent = dict.fromkeys(tables.figures.c.keys()[1:])
    columns = ([x if x == x else None for x in frame[name].tolist()] for name in frame.columns)
    return [absent | dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
