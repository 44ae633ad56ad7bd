"""Stored counts as tallies. This is where maturity applies: on reading, not on writing."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.config import Model
from monitor.drift.records import Acceptance, Alert
from monitor.errors import AfterscoreError
from monitor.scoring.maturity import Maturity
from monitor.scoring.tally import (
    CONFLICTING_LABELS,
    NO_DECISION,
    PENDING,
    UNKNOWN_LABEL,
    UNLABELLED,
    Bools,
    Cells,
    Ints,
)
from monitor.settings import settings_for
from monitor.store import LastPass, Reader, StoredDay
from monitor.summaries import NOTHING
from monitor.windows import (
    HOUR,
    Period,
    day_end,
    day_of,
    day_start,
    edges,
    period_end,
    period_start,
)

NO_VALUE = "(none)"
"""The name of the group whose segment value or model version is NULL or empty."""


@dataclass(frozen=True)
class Window:
    start: int
    end: int
    segment: str | None
    final: bool
    held_days: int
    days_under_other_settings: int


@dataclass(frozen=True)
class History:
    """One model's store, as of a pass."""

    model: Model
    reader: Reader
    last_pass: LastPass
    days: dict[date, StoredDay]
    alerts: list[Alert]
    acceptances: list[Acceptance]
    _read: dict[str | None, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def of_last_pass(cls, model: Model, reader: Reader) -> "History":
        last_pass = reader.last_pass()
        if last_pass is None:
            raise AfterscoreError(f"no pass over {model.name} has finished; try afterscore run")
        return cls(model, reader, last_pass, reader.days(), reader.alerts(), reader.acceptances())

    @cached_property
    def held(self) -> list[date]:
        return [day for day, stored in self.days.items() if stored.held]

    @cached_property
    def under_other_settings(self) -> list[date]:
        return [d for d, old in self.days.items() if old.settings != settings_for(self.model, d)]

    def rows(self, segment: str | None = None, version: str | None = None) -> pd.DataFrame:
        """Hourly cells, or a segment column's daily cells, each placed in a tally."""
        return self.of_version(self.all_rows(segment), version)

    def of_version(self, rows: pd.DataFrame, version: str | None) -> pd.DataFrame:
        """Without `version`, the rows of every version that is not a shadow."""
        if version is None:
            return rows[~rows["version"].isin(self.model.shadow_versions)]
        return rows[rows["version"] == version]

    def all_rows(self, segment: str | None = None) -> pd.DataFrame:
        if segment not in self._read:
            self._read[segment] = self._read_rows(segment)
        return self._read[segment]

    def summary(
        self, name: str, days: Collection[date] | None = None, segment: str | None = None
    ) -> pd.DataFrame:
        rows = self.reader.summary(name, days, segment=segment)
        return rows.assign(version=rows["version"].replace(NOTHING, NO_VALUE))

    def _read_rows(self, segment: str | None) -> pd.DataFrame:
        rows = self.summary("segment_cells" if segment else "cells", segment=segment)
        days = self.calendar.loc[rows["day"]].set_axis(rows.index)
        if segment:
            rows["value"] = rows["value"].replace(NOTHING, NO_VALUE)
            rows["hour"], matures_from = days["starts_at"], days["matures_from"]
        else:
            hour_end = np.minimum(rows["hour"] + HOUR, days["ends_at"])
            matures_from = days["ends_at"].where(days["dated"], hour_end)
        rows["final"] = matures_from <= days["final_until"]
        rows["outcome"], rows["decision"] = self.places(rows)
        return rows[rows["hour"] <= self.last_pass.as_of]

    @staticmethod
    def by_days_from(today: date, rows: pd.DataFrame) -> pd.DataFrame:
        """With a `slot` that is 0 for today, -1 for yesterday, and so on."""
        codes, days = pd.factorize(rows["day"])
        return rows.assign(slot=np.array([(d - today).days for d in days], dtype=np.int64)[codes])

    def cells(self, rows: pd.DataFrame) -> Cells:
        return Cells(len(self.model.classes), *integers(rows, "slot", "outcome", "decision", "n"))

    def windows(
        self,
        by: Period,
        start: date | None = None,
        end: date | None = None,
        segment: str | None = None,
        version: str | None = None,
    ) -> tuple[list[Window], pd.DataFrame]:
        """Every window from the first prediction to the last that lies in [start, end).

        Also their rows, each with its window's index under `slot`.
        """
        rows = self.rows(segment, version)
        cuts = self._edges(rows, by, start, end)
        if len(cuts) < 2:
            return [], rows[:0].assign(slot=0)
        rows = rows[(rows["hour"] >= cuts[0]) & (rows["hour"] < cuts[-1])]
        values: list[str | None] = sorted(set(rows["value"])) if segment else [None]
        slots = (np.searchsorted(cuts, rows["hour"], side="right") - 1) * len(values)
        if segment:
            slots += pd.Index(values).get_indexer(pd.Index(rows["value"]))

        unfinished = set(slots[~rows["final"].to_numpy(bool)].tolist())
        held, other = (self._touched(cuts, d) for d in (self.held, self.under_other_settings))
        ended = self._ended(cuts)
        windows = [
            Window(
                start=cuts[i],
                end=cuts[i + 1],
                segment=value,
                final=bool(ended[i]) and i * len(values) + j not in unfinished,
                held_days=int(held[i]),
                days_under_other_settings=int(other[i]),
            )
            for i in range(len(cuts) - 1)
            for j, value in enumerate(values)
        ]
        return windows, rows.assign(slot=slots)

    @cached_property
    def calendar(self) -> pd.DataFrame:
        """By stored day: its edges, and the instant up to which its hours are final."""
        labels, clock = self.model.labels, self.last_pass.label_clock(self.model)
        maturity = Maturity(labels.maturity, self.last_pass.first_label, labels.complete)
        columns = ["starts_at", "ends_at", "matures_from", "dated"]
        days = pd.DataFrame(
            [[getattr(day, name) for name in columns] for day in self.days.values()],
            index=list(self.days),
            columns=columns,
        )
        stored = self.days.values()
        days["final_until"] = maturity.final_until(
            np.array([day.held_clock if day.held else clock for day in stored], dtype=float),
            days["ends_at"].to_numpy(np.int64),
            np.array([day.labels > 0 for day in stored], dtype=bool),
        )
        return days.astype({"dated": bool})

    def places(self, rows: pd.DataFrame) -> tuple[Ints, Ints]:
        """A held day may name classes that the config no longer has.

        Of two classes, each keeps its role under a new name. Otherwise those rows are invalid.
        """
        index: dict[str, int] = {}
        for old in {day.settings for day in self.days.values()} if self.model.binary else ():
            if len(old.classes) == 2:
                index |= {name: i for i, name in enumerate(old.classes)}
        index |= {name: i for i, name in enumerate(self.model.classes)}
        actual, decision = (
            rows[column].map(index).fillna(-1).to_numpy(np.int64)
            for column in ("actual", "predicted")
        )
        outcome = np.select(
            [
                actual >= 0,
                rows["invalid"] == "conflicting_labels",
                (rows["invalid"] != NOTHING) | (rows["actual"] != NOTHING),
                rows["final"].to_numpy(bool),
            ],
            [actual, CONFLICTING_LABELS, UNKNOWN_LABEL, UNLABELLED],
            PENDING,
        )
        return outcome, np.where(decision >= 0, decision, NO_DECISION)

    def _edges(
        self, rows: pd.DataFrame, by: Period, start: date | None, end: date | None
    ) -> list[int]:
        if rows.empty:
            return []
        zone, first, last = self.model.timezone, rows["hour"].min(), rows["hour"].max()
        start = max(start or date.min, period_start(day_of(first, zone), by))
        end = min(end or date.max, period_end(day_of(last, zone), by))
        cuts = edges(start, end, by, zone)
        return [cut for cut in cuts if first <= cut <= last + HOUR] if by == "hour" else cuts

    def _touched(self, cuts: list[int], days: Collection[date]) -> Ints:
        """How many of `days` each window overlaps."""
        zone = self.model.timezone
        starts = sorted(day_start(day, zone) for day in days)
        ends = sorted(day_end(day, zone) for day in days)
        return np.searchsorted(starts, cuts[1:]) - np.searchsorted(ends, cuts[:-1], side="right")

    def _ended(self, cuts: list[int]) -> Bools:
        """A day that was held while it still ran has missed its later predictions for good."""
        if self.model.labels.complete:
            return np.ones(len(cuts) - 1, dtype=bool)
        cut_short = [d for d in self.held if (self.days[d].held_clock or 0) < self.days[d].ends_at]
        ended: Bools = np.array(cuts[1:]) <= self.last_pass.as_of
        ended &= self._touched(cuts, cut_short) == 0
        return ended


def integers(rows: pd.DataFrame, *columns: str) -> list[Ints]:
    return [rows[name].to_numpy(np.int64) for name in columns]
