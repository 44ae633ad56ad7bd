"""A model's stored counts as DataFrames. Maturity applies here: on reading, not on writing."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from monitor.analysis.columns import batches, by_name, integers, joined
from monitor.analysis.contradictions import contradictions, in_doubt
from monitor.config import Model
from monitor.config.fingerprint import fingerprint_by_day, scoring_of
from monitor.core.alerts import Acceptance, Alert
from monitor.core.arrays import Bools, Ints
from monitor.core.calendar import HOUR, after_the_last_pause, day_end, day_of, day_start
from monitor.core.counts import (
    CONFLICTING_LABELS,
    NO_DECISION,
    PENDING,
    UNKNOWN_LABEL,
    UNLABELLED,
    UNREVIEWED,
    ConfusionCounts,
    SparseCounts,
)
from monitor.core.summaries import NOTHING
from monitor.core.sums import NAMES
from monitor.errors import AfterscoreError
from monitor.labels.chances import Labelling, Pick, who_gets_labels
from monitor.labels.contradictions import Contradiction
from monitor.labels.corrections import Corrections
from monitor.labels.reviews import UsualReviews
from monitor.labels.weighting import TO_POOL, Weighting, guessed_sizes, sums_of
from monitor.labels.weights import DailyWeights
from monitor.store import LastPass, Reader, StoredDay

_DAYS_TO_JUDGE_SCORES = 14
_BYTES_AT_ONCE = 3 * 2**20  # of stored rows, which take about eight times that to weight


def of_segment(segment: str) -> Pick:
    return lambda rows: (rows["segment"] == segment).to_numpy()


@dataclass(frozen=True)
class History:
    """One model's stored counts and alerts, as of a pass.

    Its frames add to the stored columns: `hour`, `final`, and each row's indexes in the confusion
    counts. Those are `decision`, and `counted` for the plain counts or `outcome` for metrics. The
    two differ where a contradiction puts a row in doubt, which leaves it open.
    """

    model: Model
    reader: Reader
    last_pass: LastPass
    days: dict[date, StoredDay]
    alerts: list[Alert]
    acceptances: list[Acceptance]
    _frames: dict[object, pd.DataFrame] = field(default_factory=dict)

    @classmethod
    def of_last_pass(cls, model: Model, reader: Reader) -> "History":
        last_pass = reader.last_pass()
        if last_pass is None:
            raise AfterscoreError(f"no pass over {model.name} has finished; try afterscore run")
        return cls(model, reader, last_pass, reader.days(), reader.alerts(), reader.acceptances())

    @property
    def without_strays(self) -> "History":
        """Gives the history without the days before its last gap of over 400 days.

        A row with a wrong date makes such a stray day. Detectors and gauges look only at the rest.
        """
        days = after_the_last_pause([day for day in self.days if day <= self.today])
        if not days or days[0] == next(iter(self.days)):
            return self
        kept = {day: stored for day, stored in self.days.items() if day >= days[0]}
        return replace(self, days=kept, _frames={})

    def with_(self, **changes: Any) -> "History":
        """Copies the history with some fields changed.

        The copy keeps all that has been read and worked out, so that must not depend on `changes`.
        """
        other = replace(self, **changes)
        vars(other).update(vars(self) | changes)
        return other

    @property
    def today(self) -> date:
        return day_of(self.last_pass.as_of, self.model.timezone)

    @cached_property
    def held(self) -> list[date]:
        return [day for day, stored in self.days.items() if stored.held]

    @cached_property
    def under_other_settings(self) -> list[date]:
        current = fingerprint_by_day(self.model)
        return [day for day, old in self.days.items() if old.settings != current(day)]

    @cached_property
    def contradictions(self) -> list[Contradiction]:
        cells, delays = (self.of_version(self.stored(name), None) for name in ("cells", "delays"))
        clock = self.last_pass.label_clock(self.model)
        current, wanted = scoring_of(self.model), self.model.predictions.score_may_be_misread
        latest = list(self.days.values())[-_DAYS_TO_JUDGE_SCORES:] if wanted else []
        alike = [stored.day for stored in latest if stored.settings.scoring == current]
        scores = self._placed(self.reader.summary("scores", alike))
        return contradictions(self.model, cells, delays, scores, self.days, clock)

    @cached_property
    def weighting(self) -> Weighting:
        model, cells, last_pass = self.model, self.stored("cells"), self.last_pass
        clock = None if model.labels.complete else last_pass.label_clock(model)
        corrections = Corrections.of(self.of_version(self.stored("delays"), None), clock)
        policy = model.label_policy
        sampled = ~policy.silence_is_negative[cells["acted"]]
        stood_for = sampled & cells["counted"].isin((UNLABELLED, UNREVIEWED))
        guesses = guessed_sizes(len(model.classes), cells)
        if not (corrections or stood_for.any()):
            return Weighting(policy, None, self.uncorrected, None, None, guesses)
        labelling = who_gets_labels(policy, self.select)
        reviewed_until = last_pass.last_flagged_label or last_pass.as_of
        reviews = UsualReviews.of(
            policy, labelling, reviewed_until, are_overturned=bool(corrections)
        )
        return Weighting(policy, labelling, self.uncorrected, corrections, reviews, guesses)

    def daily_weights(self, midnights: Ints) -> DailyWeights:
        """Gives the same weights as the detectors read them, for the days between these."""
        cells = self.of_version(self.stored("cells"), None)
        weighting = self.weighting
        if weighting.is_weighted:
            self.stored("labelling")  # kept, as those who need this go on to weight all days
            weighting = self._weighting_on(self.days)
        return DailyWeights.of(weighting, cells, midnights)

    @cached_property
    def final_days(self) -> list[date]:
        """Lists the days that have matured, even if a feed has left labels of them undelivered."""
        days = self.calendar
        return list(days.index[days["matures_from"] <= days["final_until"]])

    @cached_property
    def uncorrected(self) -> list[date]:
        """Lists the days that an older release counted, as if their labelling were even."""
        return [day for day, stored in self.days.items() if stored.uncorrected]

    def rows(self, segment: str | None = None, version: str | None = None) -> pd.DataFrame:
        """Gives the hourly counts, or a segment's daily ones, of a version or the model."""
        if self.model.is_the_version(segment):
            rows = self.of_version(self.all_rows(), version)
            return rows.assign(value=rows["version"])
        if (segment, version) not in self._frames:
            self._frames[segment, version] = self.as_one(self.all_rows(segment), version)
        return self._frames[segment, version].copy(deep=False)

    def all_rows(self, segment: str | None = None) -> pd.DataFrame:
        """Gives the same counts as `rows`, but of every version, shadows included."""
        if (segment,) not in self._frames:
            rows = self.stored("segment_cells" if segment else "cells")
            rows = self._judged(rows[rows["segment"] == segment] if segment else rows)
            self._frames[segment,] = self.weighted(rows, segment)
        return self._frames[segment,].copy(deep=False)

    def unweighted(self, segment: str, days: Collection[date]) -> pd.DataFrame:
        """Gives `all_rows` of a segment for some days, for `weighted` to take a few at a time."""
        pooled, pick = {}, of_segment(segment)
        if not self._is_plain:
            rows = self.select("segment_cells", [*TO_POOL, "value"], pick)
            is_wanted = rows["day"].isin(days).to_numpy()
            pooled = {name: x[is_wanted] for name, x in self.weighting.pooled(rows).items()}
            del rows
        return self._judged(self.select("segment_cells", None, pick, days)).assign(**pooled)

    def delays(self) -> pd.DataFrame:
        return self._judged(self.of_version(self.stored("delays"), None))

    def scores(self, days: Collection[date], segment: str | None = None) -> pd.DataFrame:
        """Gives the stored score bins of these days, or a segment's, for every version, unweighted.

        Scores are kept by the day, so a day's rows count as final once any of its hours is.
        Wherever they are used, few rows of a day are still open.
        """
        key, wanted = ("scores", segment, None), self.days.keys() & set(days)
        rows = self._frames.get(key)
        if rows is not None and wanted.issubset(rows["day"].cat.categories):
            return rows[rows["day"].isin(wanted)]
        rows = self.reader.summary("segment_scores" if segment else "scores", wanted)
        rows, cells = rows[rows["segment"] == segment] if segment else rows, self.stored("cells")
        partly_final = rows["day"].isin(cells["day"][cells["final"]].unique())
        self._frames[key] = self._judged(self._placed(rows, partly_final.to_numpy()))
        return self._frames[key]

    def labelling_rows(self, version: str, days: Collection[date]) -> pd.DataFrame:
        """Gives a version's finest daily counts, which say what other versions did with each id."""
        known = self._labelling_on(days)
        rows = known.rows if known else self._of_days("labelling", days)
        return self.weighted(self._judged(self.of_version(rows, version)))

    def flags_by_kind(self) -> pd.DataFrame | None:
        """Gives the live flags' rows of the `labelling` summary, if only some may be reviewed."""
        model = self.model
        if not model.tells_flags_apart:
            return None
        rows = self._frames.get("labelling")
        if rows is None:
            rows = self.reader.summary("labelling")
            rows = self._placed(rows[by_name(rows["predicted"], self._classes, -1) >= model.binary])
        return self.of_version(rows[rows["decision"] >= model.binary], None)

    def of_version(self, rows: pd.DataFrame, version: str | None) -> pd.DataFrame:
        """Keeps the rows of one version, or with None those of every version that is no shadow."""
        if version is not None:
            return rows[rows["version"] == version]
        shadows = self.model.shadow_versions
        return rows[~rows["version"].isin(shadows)] if shadows else rows

    def as_one(self, rows: pd.DataFrame, version: str | None) -> pd.DataFrame:
        """Keeps the same rows as `of_version`, in a form that is fit for computing metrics.

        Versions that scored the same items do not add up, so the whole model's rows of such days
        are left open.
        """
        rows = self.of_version(rows, version)
        blended = [day for found in self.contradictions for day in found.blended]
        if version is None and blended:
            return rows.assign(
                outcome=rows["outcome"].mask(rows["day"].isin(blended), UNKNOWN_LABEL)
            )
        return rows

    def cells(self, rows: pd.DataFrame, outcome: str = "outcome") -> SparseCounts:
        """Turns rows that have been given a `window` column into sparse confusion counts.

        With "counted" as the `outcome` column, no row is put in doubt.
        """
        window, outcomes, decision, n = integers(rows, "window", outcome, "decision", "n")
        sums = sums_of(rows) if NAMES[0] in rows else None
        return SparseCounts(len(self.model.classes), window, outcomes, decision, n, sums)

    def total(self, rows: pd.DataFrame, outcome: str = "outcome") -> ConfusionCounts:
        """Adds rows up as one window."""
        return self.cells(rows.assign(window=0), outcome).per_window(1)[0]

    @cached_property
    def calendar(self) -> pd.DataFrame:
        """Gives a frame with a row for each stored day, which says up to when its hours are final.

        The columns are `starts_at`, `ends_at`, `matures_from`, `dated`, the day's label `clock`,
        `final_until`, and whether a feed has left labels of the day `undelivered`.
        """
        clock = self.last_pass.label_clock(self.model)
        columns = ["starts_at", "ends_at", "matures_from", "dated"]
        stored = self.days.values()
        days = pd.DataFrame(
            np.array([[getattr(d, name) for name in columns] for d in stored], np.int64).reshape(
                -1, 4
            ),
            index=pd.Index(list(self.days), dtype=object),
            columns=columns,
        )
        policy, (starts, ends) = self.model.label_policy, integers(days, "starts_at", "ends_at")
        days["clock"] = np.array([d.held_clock if d.held else clock for d in stored], dtype=float)
        days["final_until"] = policy.final_until(
            days["clock"].to_numpy(),
            self.last_pass.label_times,
            ends,
            np.array([day.labels > 0 for day in stored], dtype=bool),
        )
        days["undelivered"] = policy.undelivered(self.last_pass.shortfalls, starts, ends)
        return days.astype({"dated": bool})

    def have_ended(self, starts: Ints, ends: Ints) -> Bools:
        """Says for each window whether it has ended, with all its predictions counted.

        A day that was held while it still ran may have lost predictions that were never counted.
        """
        if self.model.labels.complete:
            return np.ones(len(starts), dtype=bool)
        cut_short = [d for d in self.held if (self.days[d].held_clock or 0) < self.days[d].ends_at]
        return np.asarray(
            (ends <= self.last_pass.as_of) & (self.overlaps(starts, ends, cut_short) == 0)
        )

    def overlaps(self, starts: Ints, ends: Ints, days: Collection[date]) -> Ints:
        """Counts how many of `days` each window touches."""
        zone = self.model.timezone
        first = sorted(day_start(day, zone) for day in days)
        last = sorted(day_end(day, zone) for day in days)
        return np.searchsorted(first, ends) - np.searchsorted(last, starts, side="right")

    def stored(self, summary: str) -> pd.DataFrame:
        """Gives a summary's rows of every version, with no `outcome` and no weights."""
        if summary not in self._frames:
            self._frames[summary] = self._placed(self.reader.summary(summary))
        return self._frames[summary]

    def select(
        self,
        summary: str,
        columns: Sequence[str] | None,
        pick: Pick,
        days: Collection[date] | None = None,
    ) -> pd.DataFrame:
        """Gives a part of `stored`. A large summary is never in memory whole for that."""
        parts = []
        for batch in self._batches(summary, self.days if days is None else days):
            rows = self._of_days(summary, batch)
            parts.append(rows[list(columns or rows.columns)][pick(rows)].reset_index(drop=True))
        return joined(parts) if len(parts) > 1 else parts[0]

    def _batches(self, summary: str, days: Collection[date]) -> Iterator[list[date]]:
        """Cuts days into at least one run, of as many as are read from a summary at once."""
        days = sorted(days)
        if summary in self._frames or not days:
            yield days
            return
        sizes = self.reader.sizes(summary)
        if sum(sizes.values()) <= _BYTES_AT_ONCE:
            self.stored(summary)  # so small that it is kept
        for batch in batches([sizes.get(day, 0) for day in days], _BYTES_AT_ONCE):
            yield days[batch]

    def _of_days(self, summary: str, days: Collection[date]) -> pd.DataFrame:
        if summary not in self._frames:
            return self._placed(self.reader.summary(summary, days))
        rows = self._frames[summary]
        is_wanted = rows["day"].isin(days)
        return rows if is_wanted.all() else rows[is_wanted]

    def _placed(self, rows: pd.DataFrame, final: Bools | None = None) -> pd.DataFrame:
        index = self.calendar.index.get_indexer(rows["day"].cat.categories)[rows["day"].cat.codes]
        if (index < 0).any():
            rows, index = rows[index >= 0], index[index >= 0]
        starts, ends, matures_from, dated, _, final_until, undelivered = (
            column.to_numpy()[index] for _, column in self.calendar.items()
        )
        hour = starts
        if "hour" in rows:
            hour = rows["hour"].to_numpy()
            matures_from = np.where(dated, ends, np.minimum(hour + HOUR, ends))
        final = matures_from <= final_until if final is None else final

        actual, decision = (
            by_name(rows[name], self._classes, -1) for name in ("actual", "predicted")
        )
        decision = np.where(decision >= 0, decision, NO_DECISION)
        # Who gets a label follows from what the live version did, also for a shadow's rows.
        acted, live = np.maximum(decision, 0), by_name(rows["live"], self._classes, -1)
        if self.model.shadow_versions:
            acted = np.where(
                rows["version"].isin(self.model.shadow_versions), np.maximum(live, 0), acted
            )
        if undelivered.any():
            final = final & ~(undelivered & self.model.label_policy.silence_is_negative[acted])
        fault = by_name(rows["invalid"], {NOTHING: 0, "conflicting_labels": 2}, 1)
        counted = np.select(
            [actual >= 0, fault == 2, (fault == 1) | (rows["actual"] != NOTHING), final],
            [actual, CONFLICTING_LABELS, UNKNOWN_LABEL, UNLABELLED],
            PENDING,
        )
        if self.model.shadow_versions and self.model.labels.unlabelled == "negative_if_unflagged":
            counted = np.where((counted == UNLABELLED) & (live == 1), UNREVIEWED, counted)
        codes = {"counted": counted, "decision": decision, "acted": acted}
        codes["first_class"] = by_name(rows["first"], self._classes, -1)
        codes["hour_of_day"] = (hour - starts) // HOUR
        small = {name: column.astype(np.int8) for name, column in codes.items()}
        rows = rows.assign(hour=hour, matures_from=matures_from, final=final, **small)
        seen = hour <= self.last_pass.as_of
        return rows if seen.all() else rows[seen]

    def weighted(self, rows: pd.DataFrame, segment: str | None = None) -> pd.DataFrame:
        """Adds the columns of core/sums.py, unless every row stands for itself and no more."""
        if self._is_plain:
            return rows
        weighting = self.weighting
        if "pooled_weight" not in rows:
            rows = rows.assign(**weighting.pooled(rows))
        if not (weighting.labelling and weighting.labelling.is_weighted):
            return weighting.applied_to(rows, segment)
        runs = list(self._batches("labelling", rows["day"].unique().tolist()))
        if len(runs) == 1:
            return self._weighting_on(runs[0]).applied_to(rows, segment)
        parts = [
            self._weighting_on(days).applied_to(rows[rows["day"].isin(days)], segment)
            for days in runs
        ]
        return pd.concat(parts)

    @cached_property
    def _is_plain(self) -> bool:
        cells, config = self.stored("cells"), self.model.predictions
        if self.weighting.labelling or config.weight or config.amount:
            return False
        return bool((cells["squared_weight"] == cells["n"]).all())

    def _weighting_on(self, days: Collection[date]) -> Weighting:
        return replace(self.weighting, labelling=self._labelling_on(days))

    def _labelling_on(self, days: Collection[date]) -> Labelling | None:
        known, policy = self.weighting.labelling, self.model.label_policy
        return known and known.on(policy, days, self._of_days("labelling", days))

    def _judged(self, rows: pd.DataFrame) -> pd.DataFrame:
        outcome = rows["counted"].to_numpy()
        for found in self.contradictions:
            outcome = np.where(in_doubt(found, rows), UNKNOWN_LABEL, outcome)
        return rows.assign(outcome=outcome)

    @cached_property
    def _classes(self) -> dict[str, int]:
        """Maps the name of each class to its index.

        A held day may name classes that the config no longer has. Of two classes, each keeps its
        role under a new name. Otherwise those rows are invalid.
        """
        index: dict[str, int] = {}
        for old in {day.settings for day in self.days.values()} if self.model.binary else ():
            if len(old.classes) == 2:
                index |= {name: i for i, name in enumerate(old.classes)}
        return index | {name: i for i, name in enumerate(self.model.classes)}
