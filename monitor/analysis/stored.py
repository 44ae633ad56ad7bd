"""A model's stored summaries, read with maturity applied and turned into weighted `Counts`.

Summaries come from the store as DataFrames, which the label model joins on their keys. Everything
else takes them as `Counts`, through `History`.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals
from propcache import cached_property

from monitor.analysis.contradictions import contradictions
from monitor.config import Model
from monitor.config.fingerprint import scoring_of
from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.calendar import HOUR, after_the_last_pause, day_of
from monitor.core.counts import (
    CONFLICTING_LABELS,
    NO_DECISION,
    PENDING,
    UNKNOWN_LABEL,
    UNLABELLED,
    UNREVIEWED,
    Coded,
    Counts,
    ScoreBins,
)
from monitor.core.labels import LabelTimes, Shortfall
from monitor.core.summaries import NOTHING, SUMMARIES, SummaryName
from monitor.labels.contradictions import Contradiction
from monitor.labels.propensity import RowPropensities
from monitor.labels.weights import TO_POOL, DailyWeights, Weighting
from monitor.store import Reader, StoredDay

_DAYS_TO_JUDGE_SCORES = 14
_BYTES_AT_ONCE = 3 * 2**20  # of stored rows, which take about eight times that to weight


class Clocks(NamedTuple):
    """All that reading the summaries needs to know of a pass. Counts are kept by the hour."""

    this_hour: int
    label_clock: float | None
    label_times: LabelTimes
    reviewed_until: float
    shortfalls: tuple[Shortfall, ...]


class Calendar(NamedTuple):
    """How far the stored days have matured. Each array has an element for each, in order."""

    starts_at: Ints
    ends_at: Ints
    matures_from: Ints
    dated: Bools
    clock: Floats
    """The label clock, which stops for a day when it is held. NaN if it has not started."""
    final_until: Floats
    """The day's hours that end by this instant are final."""
    undelivered: Bools
    """Whether a feed has yet to deliver labels of the day."""


@dataclass(frozen=True)
class StoredSummaries:
    """One model's summaries. Each is read at most once, unless it is too large to keep.

    Maturity applies here, on reading and not on writing, so a change of it needs no recount. Every
    frame has the summary's stored columns, and also `hour`, `hour_of_day`, `matures_from`, `final`,
    `decision`, `counted` and `first_class`, which are as in `Counts`, and `acted`, the class that
    the live version predicted.
    """

    model: Model
    reader: Reader
    days: dict[date, StoredDay]
    clocks: Clocks
    _frames: dict[object, pd.DataFrame] = field(default_factory=dict, init=False, compare=False)
    _counts: dict[object, Counts] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def without_misdated_days(self) -> "StoredSummaries | None":
        """Gives the summaries after the last long gap in the days, or None if there is no gap."""
        today = day_of(self.clocks.this_hour, self.model.timezone)
        recent = after_the_last_pause([day for day in self.days if day <= today])
        if not recent or recent[0] == next(iter(self.days)):
            return None
        return replace(self, days={day: x for day, x in self.days.items() if day >= recent[0]})

    @cached_property
    def calendar(self) -> Calendar:
        policy = self.model.label_policy
        days = self.days.values()
        starts = np.array([day.starts_at for day in days], dtype=np.int64)
        ends = np.array([day.ends_at for day in days], dtype=np.int64)
        clock = np.array([d.held_clock if d.held else self.clocks.label_clock for d in days], float)
        has_labels = np.array([day.labels > 0 for day in days], dtype=bool)
        return Calendar(
            starts_at=starts,
            ends_at=ends,
            matures_from=np.array([day.matures_from for day in days], dtype=np.int64),
            dated=np.array([day.dated for day in days], dtype=bool),
            clock=clock,
            final_until=policy.final_until(clock, self.clocks.label_times, ends, has_labels),
            undelivered=policy.undelivered(self.clocks.shortfalls, starts, ends),
        )

    @cached_property
    def uncorrected(self) -> list[date]:
        """Lists the days that an older release counted, as if their labelling were even."""
        return [day for day, stored in self.days.items() if stored.uncorrected]

    @cached_property
    def contradictions(self) -> list[Contradiction]:
        """Finds the ways in which the counts contradict the config."""
        model = self.model
        scored = []
        if model.predictions.score_may_be_misread:
            latest = list(self.days.values())[-_DAYS_TO_JUDGE_SCORES:]
            scoring = scoring_of(model)
            scored = [stored.day for stored in latest if stored.settings.scoring == scoring]
        frames = self.live("cells"), self.live("delays"), self._read("scores", scored)
        return contradictions(model, *frames, self.days, self.clocks.label_clock)

    # Frames

    def rows(self, summary: SummaryName) -> pd.DataFrame:
        """Gives a whole summary, of every version."""
        if summary not in self._frames:
            self._frames[summary] = self._read(summary, None)
        return self._frames[summary]

    def live(self, summary: SummaryName) -> pd.DataFrame:
        """Gives a whole summary, without the rows of shadows."""
        return self._without_shadows(self.rows(summary))

    def flags_by_kind(self) -> pd.DataFrame | None:
        """Gives the live flags' rows of the `labelling` summary, if only some may be reviewed."""
        if not self.model.has_review_strata:
            return None
        first_flag = int(self.model.binary)  # with more classes, every decision is a flag
        rows = self._frames.get("labelling")
        if rows is None:
            rows = self.reader.summary("labelling")
            rows = self._matured(rows[self._class_in(rows, "predicted") >= first_flag], "labelling")
        return self._without_shadows(rows[rows["decision"] >= first_flag])

    def select(
        self,
        summary: SummaryName,
        columns: Sequence[str] | None,
        pick: Callable[[pd.DataFrame], Bools],
        days: Collection[date] | None = None,
    ) -> pd.DataFrame:
        """Gives some rows and columns of a summary. A large one is never in memory whole."""
        parts = []
        for batch in self._batches(summary, self.days if days is None else days):
            rows = self._of_days(summary, batch)
            parts.append(rows[list(columns or rows.columns)][pick(rows)].reset_index(drop=True))
        return _joined(parts) if len(parts) > 1 else parts[0]

    # Counts, of every version

    def counts(self, segment: str | None, *, weighted: bool) -> Counts:
        """Gives the hourly counts, or a segment's daily ones."""
        summary: SummaryName = "segment_cells" if segment else "cells"
        if (segment, weighted) not in self._counts:
            rows = StoredRows(self, summary, segment, self.rows(summary))
            own = _in_segment(rows.frame, segment)
            if weighted:  # these share their other columns with the unweighted ones
                counts = replace(self.counts(segment, weighted=False), sums=rows.weighted(own).sums)
            else:
                counts = rows.counts[own]
            self._counts[segment, weighted] = counts
        return self._counts[segment, weighted]

    def segment_counts(self, segment: str, days: Collection[date]) -> "StoredRows":
        """Gives a segment's counts of some days, and keeps nothing of a large summary."""
        pick = partial(_in_segment, segment=segment)
        squares = None
        if not self.weighting.is_plain:
            every_day = self.select("segment_cells", [*TO_POOL, "value"], pick)
            is_wanted = _coded(every_day["day"]).isin(days)
            squares = self._pooled_squares(every_day, "segment_cells")[is_wanted]
            del every_day
        rows = self.select("segment_cells", None, pick, days)
        return StoredRows(self, "segment_cells", segment, rows, squares)

    def segment_hours(self, segment: str) -> tuple[Ints, Coded[str]]:
        """Gives only the `hour` and the `version` of a segment's counts, on all days."""
        rows = self.select("segment_cells", ["hour", "version"], lambda x: _in_segment(x, segment))
        return rows["hour"].to_numpy(), _coded(rows["version"])

    def scores(self, days: Collection[date], segment: str | None) -> "StoredRows":
        """Gives the bins of scores of some days, or a segment's.

        Scores are kept by the day, so a day's rows count as final once any of its hours is.
        Wherever they are used, few rows of a day are still open.
        """
        summary: SummaryName = "segment_scores" if segment else "scores"
        wanted = self.days.keys() & set(days)
        rows = self._frames.get((summary, segment))  # only the last that was read is kept
        if rows is None or not wanted.issubset(rows["day"].cat.categories):
            rows = self.reader.summary(summary, wanted)
            cells = self.counts(None, weighted=False)
            rows = _where(rows, _in_segment(rows, segment))
            final = _coded(rows["day"]).isin(cells.day[cells.final].distinct())
            rows = self._frames[summary, segment] = self._matured(rows, summary, final)
        return StoredRows(self, summary, segment, _on(rows, wanted))

    def with_peers(self, version: str, days: Collection[date]) -> tuple[Counts, Coded[str]]:
        """Gives a version's finest counts, and as JSON what other versions predicted for each."""
        fitted = self._propensities_on(days)
        rows = fitted.rows if fitted else self._of_days("labelling", days)
        own = _coded(rows["version"]).isin([version])
        return StoredRows(self, "labelling", None, rows).weighted(own), _coded(rows["peers"])[own]

    # Weights

    @cached_property
    def weighting(self) -> Weighting:
        """Fits the label model, which says what each stored row stands for."""
        return Weighting.fit(
            self.model.label_policy,
            self.rows("cells"),
            self.rows("delays"),
            self.select,
            clock=self.clocks.label_clock,
            reviewed_until=self.clocks.reviewed_until,
        )

    def daily_weights(self, midnights: Ints) -> DailyWeights:
        fitted = None
        if self.weighting.is_weighted:
            self.rows("labelling")  # kept, as those who need this go on to weight all days
            fitted = self._propensities_on(self.days)
        return self.weighting.by_day(self.live("cells"), midnights, fitted)

    def _pooled_squares(self, rows: pd.DataFrame, summary: SummaryName) -> Floats:
        is_usable = ~_coded(rows["day"]).isin(self.uncorrected)
        return self.weighting.pooled_squares(rows, summary, is_usable)

    def _propensities_on(self, days: Collection[date]) -> RowPropensities | None:
        propensities = self.weighting.propensities
        if not (propensities and self.weighting.needs_propensities):
            return None
        return propensities.on(days, self._of_days("labelling", days))

    # Reading

    def _batches(self, summary: SummaryName, days: Collection[date]) -> Iterator[list[date]]:
        """Cuts days into at least one batch, of as many as are read from a summary at once."""
        days = sorted(days)
        if summary in self._frames or not days:
            yield days
            return
        sizes = self.reader.sizes(summary)
        if sum(sizes.values()) <= _BYTES_AT_ONCE:
            self.rows(summary)  # so small that it is kept
        for batch in batches([sizes.get(day, 0) for day in days], _BYTES_AT_ONCE):
            yield days[batch]

    def _of_days(self, summary: SummaryName, days: Collection[date]) -> pd.DataFrame:
        if summary not in self._frames:
            return self._read(summary, days)
        return _on(self._frames[summary], days)

    def _read(self, summary: SummaryName, days: Collection[date] | None) -> pd.DataFrame:
        return self._matured(self.reader.summary(summary, days), summary)

    def _matured(
        self, rows: pd.DataFrame, summary: SummaryName, final: Bools | None = None
    ) -> pd.DataFrame:
        """Adds the columns that say when each row was, and what it counts as by now."""
        model, calendar = self.model, self.calendar
        day = _coded(rows["day"]).mapped({day: i for i, day in enumerate(self.days)}, -1)
        rows = _where(rows, day >= 0)
        day = day[day >= 0]
        hour = midnight = calendar.starts_at[day]
        matures_from = calendar.matures_from[day]
        if SUMMARIES[summary].has_hours:
            hour = rows["hour"].to_numpy()
            end = calendar.ends_at[day]
            matures_from = np.where(calendar.dated[day], end, np.minimum(hour + HOUR, end))
        if final is None:
            final = matures_from <= calendar.final_until[day]

        decision, live = self._class_in(rows, "predicted"), self._class_in(rows, "live")
        # Who gets a label follows from what the live version did, also for a shadow's rows.
        is_shadow = _coded(rows["version"]).isin(model.shadow_versions)
        acted = np.maximum(np.where(is_shadow, live, decision), 0)
        final = final & ~(calendar.undelivered[day] & model.label_policy.silence_is_negative[acted])
        counted = self._counted(rows, final)
        if model.shadow_versions and model.labels.unlabelled == "negative_if_unflagged":
            counted = np.where((counted == UNLABELLED) & (live == 1), UNREVIEWED, counted)
        codes = {
            "counted": counted,
            "decision": np.where(decision >= 0, decision, NO_DECISION),
            "acted": acted,
            "first_class": self._class_in(rows, "first"),
            "hour_of_day": (hour - midnight) // HOUR,
        }
        small = {name: column.astype(np.int8) for name, column in codes.items()}
        added = {"matures_from": matures_from, "final": final, **small}
        if not SUMMARIES[summary].has_hours:
            added["hour"] = hour
        rows = pd.concat([rows, pd.DataFrame(added, rows.index, copy=False)], axis=1)
        return _where(rows, hour < self.clocks.this_hour + HOUR)

    def _counted(self, rows: pd.DataFrame, final: Bools) -> Ints:
        """Gives each row's true class, or the code that says why it has none."""
        actual = self._class_in(rows, "actual")
        invalid = _coded(rows["invalid"])
        is_silent = invalid.isin([NOTHING]) & _coded(rows["actual"]).isin([NOTHING])
        return np.select(
            [actual >= 0, invalid.isin(["conflicting_labels"]), ~is_silent, final],
            [actual, CONFLICTING_LABELS, UNKNOWN_LABEL, UNLABELLED],
            PENDING,
        )

    def _class_in(self, rows: pd.DataFrame, column: str) -> Ints:
        return _coded(rows[column]).mapped(self._classes, -1)

    @cached_property
    def _classes(self) -> dict[str, int]:
        """Maps the name of each class to its index.

        A held day may name classes that the config no longer has. Of two classes, each keeps its
        role under a new name. Otherwise those rows are invalid.
        """
        index: dict[str, int] = {}
        for old in {day.settings for day in self.days.values()}:
            if self.model.binary and len(old.classes) == 2:
                index |= {name: i for i, name in enumerate(old.classes)}
        return index | {name: i for i, name in enumerate(self.model.classes)}

    def _without_shadows(self, rows: pd.DataFrame) -> pd.DataFrame:
        return _where(rows, ~_coded(rows["version"]).isin(self.model.shadow_versions))


@dataclass(frozen=True)
class StoredRows:
    """Rows of one summary, and of one segment if it is by segment, on their way to `Counts`."""

    source: StoredSummaries
    summary: SummaryName
    segment: str | None
    frame: pd.DataFrame
    squares: Floats | None = None
    """Their `_pooled_squares`, if those are pooled over more days than these."""

    @cached_property
    def counts(self) -> Counts:
        """Gives the rows as counts, unweighted."""
        rows = self.frame
        spec = SUMMARIES[self.summary]

        def arrays(*names: str) -> dict[str, Any]:
            return {name: rows[name].to_numpy() for name in names}

        no_value = Coded(np.zeros(len(rows), np.int8), [NOTHING])
        counts = Counts(
            classes=len(self.source.model.classes),
            day=_coded(rows["day"]),
            version=_coded(rows["version"]),
            value=_coded(rows["value"]) if spec.by_segment else no_value,
            invalid=_coded(rows["invalid"]),
            outcome=rows["counted"].to_numpy(),
            **arrays("hour", "final", "decision", "counted", "first_class", "n", "retries"),
            **arrays("weight", "squared_weight", "without_amount"),
        )
        for found in self.source.contradictions:
            outcome = np.where(in_doubt(found, counts), UNKNOWN_LABEL, counts.outcome)
            counts = replace(counts, outcome=outcome)
        if not spec.has_scores:
            return counts
        is_pooled = _coded(rows["predicted"]).isin([NOTHING])
        bins = ScoreBins(
            scored_class=_coded(rows["scored_class"]),
            is_usable=(counts.decision >= 0) | (is_pooled & ~counts.invalid.isin(["no_decision"])),
            **arrays("bin", "minimum", "maximum", "total", "squares"),
        )
        return replace(counts, bins=bins)

    def weighted(self, chosen: Bools) -> Counts:
        """Gives the chosen rows with the sums of core/sums.py, which say what each stands for."""
        source = self.source
        weighting = self.source.weighting
        counts = self.counts[chosen]
        if weighting.is_plain:
            return counts
        rows = _where(self.frame, chosen).assign(outcome=counts.outcome)
        if self.squares is None:
            squares = source._pooled_squares(rows, self.summary)
        else:
            squares = self.squares[chosen]
        days = counts.days
        parts = []
        for batch in source._batches("labelling", days) if weighting.needs_propensities else [days]:
            own = counts.day.isin(batch)
            fitted = source._propensities_on(batch)
            sums = weighting.sums(
                _where(rows, own), self.summary, self.segment, squares[own], fitted
            )
            parts.append(sums.T)
        return replace(counts, sums=np.hstack(parts).T if parts[1:] else parts[0].T)


def in_doubt(found: Contradiction, counts: Counts) -> Bools:
    """Marks the unlabelled rows whose silence a contradiction puts in doubt."""
    is_concerned = np.isin(counts.decision, found.silent) & (counts.hour > found.since)
    return np.asarray(is_concerned & (counts.counted == UNLABELLED))


def batches(sizes: Sequence[int], most: int) -> Iterator[slice]:
    """Cuts a list of sizes into runs that add up to no more than `most`, or have one element.

    >>> [[4, 5, 20, 1][run] for run in batches([4, 5, 20, 1], most=10)]
    [[4, 5], [20], [1]]
    """
    start = total = 0
    for i, size in enumerate(sizes):
        if total and total + size > most:
            yield slice(start, i)
            start = i
            total = 0
        total += size
    if sizes:
        yield slice(start, len(sizes))


def _coded(column: pd.Series) -> Coded[Any]:
    categorical: Any = column.array
    return Coded(categorical.codes, categorical.categories.tolist())


def _where(rows: pd.DataFrame, chosen: Bools) -> pd.DataFrame:
    return rows if chosen.all() else rows[chosen]


def _on(rows: pd.DataFrame, days: Collection[date]) -> pd.DataFrame:
    return _where(rows, _coded(rows["day"]).isin(days))


def _in_segment(rows: pd.DataFrame, segment: str | None) -> Bools:
    return _coded(rows["segment"]).isin([segment]) if segment else np.ones(len(rows), dtype=bool)


def _joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Joins frames of different days. It empties them as it goes, so as to hold no row twice."""
    columns: dict[str, Any] = {}
    for name in list(frames[0].columns):
        parts = [frame.pop(name) for frame in frames]
        if isinstance(parts[0].dtype, pd.CategoricalDtype):
            union = union_categoricals(parts, sort_categories=True, ignore_order=True)
            columns[name] = union.as_ordered() if parts[0].cat.ordered else union
        else:
            columns[name] = np.concatenate(parts)
    return pd.DataFrame(columns, copy=False)
