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
from monitor.store.records import (
    ACCEPTANCES,
    ALERTS,
    LAST_PASS,
    STATUSES,
    LastPass,
    Sample,
    StoredDay,
)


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

    def summary(
        self, name: str, days: Collection[date] | None = None, **equal: str | None
    ) -> pd.DataFrame:
        """One of the `Summaries`, narrowed to the days and column values that are given."""
        table = tables.summaries[name]
        columns = [column for column in table.c if column.name != "model"]
        select = self._mine(table, *columns).where(
            *(table.c[column] == value for column, value in equal.items() if value is not None)
        )
        if days is not None:
            select = select.where(table.c.day.in_(days))
        return pd.DataFrame(
            self.connection.execute(select).all(), columns=[c.name for c in columns]
        )

    def coarse_scores(
        self, scored_class: str, bins_in_one: int, since: date, but: Collection[str]
    ) -> pd.DataFrame:
        """Valid rows by `day`, `predicted`, `actual` and `bin`, for all `but` some versions."""
        scores = tables.scores.c
        coarse = ((scores.bin + 10**6) // bins_in_one).label("bin")
        rows = (
            self._mine(tables.scores, scores.day, scores.predicted, scores.actual, coarse, scores.n)
            .where(scores.scored_class == scored_class, scores.invalid == "")
            .where(scores.day >= since, scores.version.not_in(but))
            .subquery()
        )
        keys = list(rows.c)[:-1]
        total = sa.cast(sa.func.sum(rows.c.n), sa.BigInteger)
        found = self.connection.execute(sa.select(*keys, total).group_by(*keys)).all()
        return pd.DataFrame(found, columns=rows.c.keys())

    def invalid(self) -> dict[str, int]:
        """Invalid predictions over all history, by reason."""
        cells = tables.cells.c
        select = self._mine(tables.cells, cells.invalid, sa.func.sum(cells.n))
        rows = self.connection.execute(select.where(cells.invalid != "").group_by(cells.invalid))
        return {reason: int(n) for reason, n in rows}

    def versions(self) -> list[str]:
        select = self._mine(tables.cells, tables.cells.c.version).distinct()
        return sorted(self.connection.scalars(select))

    def _records(self, table: sa.Table) -> Sequence[object]:
        return self.connection.scalars(self._mine(table, table.c.record).order_by("position")).all()

    def _mine(
        self, table: sa.Table, *columns: sa.ColumnElement[Any]
    ) -> sa.Select[*tuple[Any, ...]]:
        return sa.select(*columns).where(table.c.model == self.model)
