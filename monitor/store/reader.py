"""This module reads one model's history from the store."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, get_args

import pandas as pd
import sqlalchemy as sa

from monitor.config.fingerprint import Fingerprint
from monitor.config.identity import Identity
from monitor.core.alerts import Acceptance, Alert, Status
from monitor.core.scans import ChangeScan
from monitor.core.summaries import Summaries, SummaryName
from monitor.store import codecs, tables
from monitor.store.packing import Packed, unpack
from monitor.store.records import Extent, LastPass, Sample, StoredDay


@dataclass(frozen=True)
class Reader:
    """A reader reads one model's records in one transaction, so they are all from one moment."""

    connection: sa.Connection
    model: str

    def last_pass(self) -> LastPass | None:
        read_apart = ("statuses", "snapshot", "signatures")
        columns = (column for column in tables.passes.c if column.name not in read_apart)
        row = self.connection.execute(self._mine(tables.passes, *columns)).one_or_none()
        return codecs.decode_pass(row._asdict()) if row else None

    def snapshot(self) -> list[Sample]:
        samples = self.connection.scalar(self._mine(tables.passes, tables.passes.c.snapshot))
        return [Sample(*sample) for sample in samples or []]

    def signatures(self) -> dict[str, int]:
        return self.connection.scalar(self._mine(tables.passes, tables.passes.c.signatures)) or {}

    def statuses(self) -> list[Status]:
        statuses = self.connection.scalar(self._mine(tables.passes, tables.passes.c.statuses))
        return [codecs.STATUS.decode(status) for status in statuses or []]

    def alerts(self) -> list[Alert]:
        return [codecs.decode_alert(record) for record in self._records(tables.alerts)]

    def acceptances(self) -> list[Acceptance]:
        return [codecs.ACCEPTANCE.decode(record) for record in self._records(tables.acceptances)]

    def days(self) -> dict[date, StoredDay]:
        known = self._mine(tables.settings, tables.settings.c.digest, tables.settings.c.text)
        settings = {digest: Fingerprint(text) for digest, text in self.connection.execute(known)}
        rows = self.connection.execute(self._mine(tables.days, *tables.days.c).order_by("day"))
        return {row["day"]: codecs.decode_day(row, settings) for row in rows.mappings()}

    def owner(self) -> Identity | None:
        record = self.connection.scalar(self._mine(tables.owners, tables.owners.c.record))
        return codecs.decode_identity(record) if record else None

    def extent(self) -> Extent:
        days = tables.days.c
        totals = (
            *(sa.func.count(), sa.func.min(days.day), sa.func.max(days.day)),
            *(sa.func.sum(days.predictions), sa.func.count(days.held)),
        )
        count, first, last, rows, held = self.connection.execute(
            self._mine(tables.days, *totals)
        ).one()
        return Extent(count, first, last, int(rows or 0), held)

    def scan(self) -> ChangeScan | None:
        text = self.connection.scalar(self._mine(tables.scans, tables.scans.c.census))
        return codecs.SCAN.decode(json.loads(text)) if text else None

    def summary(self, name: str, days: Collection[date] | None = None) -> pd.DataFrame:
        """Reads one of the `Summaries`, for `days` or for every day.

        Its `day` and its text columns are categorical.
        """
        counts = tables.counts.c
        select = self._mine(tables.counts, counts.day, counts.layout, counts.names, counts.rows)
        select = select.where(counts.summary == name).order_by(counts.day)
        if days is not None:
            select = select.where(counts.day.in_(days))
        return unpack(name, [Packed(*row) for row in self.connection.execute(select)])

    def sizes(self, name: str) -> dict[date, int]:
        """Gives the bytes that each day takes in one of the `Summaries`, in the order of days."""
        counts = tables.counts.c
        select = self._mine(tables.counts, counts.day, sa.func.length(counts.rows))
        rows = self.connection.execute(select.where(counts.summary == name).order_by(counts.day))
        return {row[0]: row[1] for row in rows}

    def settled(self, days: Collection[date], unsettled: Collection[date]) -> Summaries:
        """Reads the summaries of `days` to which rows can be added, as at the settled cutoff.

        The `unsettled` days have a copy for that. Features are never added to, but counted anew.
        """
        counts = tables.counts.c
        is_wanted = counts.summary.startswith(tables.SETTLED) == counts.day.in_(unsettled)
        return self._summaries(days, tables.SETTLED, is_wanted)

    def held(self, day: date) -> Summaries:
        """Reads a held day's summaries as they were when it was held, likewise without features."""
        copy = self._summaries([day], tables.HELD, tables.counts.c.summary.startswith(tables.HELD))
        return self.settled([day], ()) if copy["cells"].empty else copy

    def _summaries(
        self, days: Collection[date], prefix: str, is_wanted: sa.ColumnElement[bool]
    ) -> Summaries:
        counts, found = tables.counts.c, defaultdict[str, list[Packed]](list)
        columns = counts.summary, counts.day, counts.layout, counts.names, counts.rows
        select = self._mine(tables.counts, *columns).where(counts.day.in_(days), is_wanted)
        for name, *row in self.connection.execute(select.order_by(counts.day)):
            found[name.removeprefix(prefix)].append(Packed(*row))
        names = (name for name in get_args(SummaryName) if name != "features")
        return {name: unpack(name, found[name]) for name in names}

    def _records(self, table: sa.Table) -> Sequence[codecs.Json]:
        return self.connection.scalars(self._mine(table, table.c.record).order_by("position")).all()

    def _mine(
        self, table: sa.Table, *columns: sa.ColumnElement[Any]
    ) -> sa.Select[*tuple[Any, ...]]:
        return sa.select(*columns).where(table.c.model == self.model)
