"""The weekly reports that have been made, and where each has been sent."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields
from datetime import date
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from monitor.store.tables import reports


@dataclass(frozen=True)
class Edition:
    week: date
    made_at: float
    scheduled: bool
    as_of: dict[str, float]
    """By model: the pass that it was made from, or 0."""
    owed: list[str] = field(default_factory=list)
    """The channels that have yet to take it."""
    sent: list[str] = field(default_factory=list)
    """The mail addresses that have taken it."""
    id: str = field(default_factory=lambda: uuid4().hex)


@dataclass(frozen=True)
class Contents:
    figures: dict[str, Any]
    """By model: what it said of each week, for the next report to restate."""
    verdicts: list[dict[str, Any]]
    page: str


@dataclass(frozen=True)
class Archive:
    """Sees the reports on any of `models`, as configs with other models may share the store."""

    connection: sa.Connection
    models: Collection[str]

    def editions(self) -> list[Edition]:
        """Oldest first."""
        select = sa.select(*(reports.c[column.name] for column in fields(Edition)))
        with self.connection.begin():
            rows = self.connection.execute(select.order_by("week", "made_at")).mappings().all()
        return [Edition(**row) for row in rows if row["as_of"].keys() & self.models]

    def contents(self, edition: Edition) -> Contents:
        select = sa.select(*(reports.c[column.name] for column in fields(Contents)))
        with self.connection.begin():
            return Contents(
                *self.connection.execute(select.where(reports.c.id == edition.id)).one()
            )

    def add(self, edition: Edition, contents: Contents) -> None:
        """It replaces a copy that was made by hand from the same passes."""
        same = (edition.week, edition.as_of, False)
        copies = [e.id for e in self.editions() if (e.week, e.as_of, e.scheduled) == same]
        with self.connection.begin():
            self.connection.execute(reports.delete().where(reports.c.id.in_(copies)))
            self.connection.execute(reports.insert(), vars(edition) | vars(contents))

    def note_delivery(self, edition: Edition) -> None:
        update = reports.update().where(reports.c.id == edition.id)
        with self.connection.begin():
            self.connection.execute(update.values(owed=edition.owed, sent=edition.sent))
