"""Reading one model's history."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from datetime import date
from typing import Any

import pandas as pd
import sqlalchemy as sa

from monitor.drift.records import Acceptance, Alert, Status
from monitor.settings import Settings
from monitor.store import tables
from monitor.store.packing import Packed, unpack
from monitor.store.records import (
    ACCEPTANCES,
    ALERTS,
    CENSUS,
    LAST_PASS,
    STATUSES,
    LastPass,
    Sample,
    StoredDay,
)
from monitor.summaries import Census


@dataclass(frozen=True)
class Reader:
    """Lives for one transaction, so all that it returns is from one moment."""

    connection: sa.Connection
    model: str

    def last_pass(self) -> LastPass | None:
        columns = (tables.passes.c[field.name] for field in fields(LastPass))
        row = self.connection.execute(self._mine(tables.passes, *columns)).one_or_none()
        return LAST_PASS.validate_python(row._asdict()) if row else None

    def snapshot(self) -> list[Sample]:
        samples = self.connection.scalar(self._mine(tables.passes, tables.passes.c.snapshot))
        return [Sample(*sample) for sample in samples or []]

    def signatures(self) -> dict[str, int]:
        return self.connection.scalar(self._mine(tables.passes, tables.passes.c.signatures)) or {}

    def statuses(self) -> list[Status]:
        statuses = self.connection.scalar(self._mine(tables.passes, tables.passes.c.statuses))
        return STATUSES.validate_python(statuses or [])

    def alerts(self) -> list[Alert]:
        return ALERTS.validate_python(self._records(tables.alerts))

    def acceptances(self) -> list[Acceptance]:
        return ACCEPTANCES.validate_python(self._records(tables.acceptances))

    def days(self) -> dict[date, StoredDay]:
        known = self._mine(tables.settings, tables.settings.c.digest, tables.settings.c.text)
        settings = {digest: Settings(text) for digest, text in self.connection.execute(known)}
        columns = (tables.days.c[field.name] for field in fields(StoredDay))
        rows = self.connection.execute(self._mine(tables.days, *columns).order_by("day"))
        return {
            row["day"]: StoredDay(**{**row, "settings": settings[row["settings"]]})
            for row in rows.mappings()
        }

    def census(self) -> Census | None:
        text = self.connection.scalar(self._mine(tables.censuses, tables.censuses.c.census))
        return CENSUS.validate_json(text) if text else None

    def summary(self, name: str, days: Collection[date] | None = None) -> pd.DataFrame:
        """One of the `Summaries`. Its `day` and its text columns are categorical."""
        counts = tables.counts.c
        select = self._mine(tables.counts, counts.day, counts.names, counts.rows)
        select = select.where(counts.summary == name).order_by(counts.day)
        if days is not None:
            select = select.where(counts.day.in_(days))
        return unpack(name, [Packed(*row) for row in self.connection.execute(select)])

    def _records(self, table: sa.Table) -> Sequence[object]:
        return self.connection.scalars(self._mine(table, table.c.record).order_by("position")).all()

    def _mine(
        self, table: sa.Table, *columns: sa.ColumnElement[Any]
    ) -> sa.Select[*tuple[Any, ...]]:
        return sa.select(*columns).where(table.c.model == self.model)
