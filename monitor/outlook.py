"""A model's stored history, in the form that drift/ reads."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.config import Model
from monitor.drift import estimate
from monitor.drift.estimate import NEGATIVE, Estimate, Estimator
from monitor.drift.ledger import BAD_LABEL, MISSED, NO_LABEL, RIGHT, WRONG, Ledger
from monitor.drift.observed import REFERENCE_DAYS, Curve, Observed, latest
from monitor.drift.records import VERSION, Group
from monitor.history import History, integers
from monitor.scoring.tally import PENDING, UNLABELLED, Ints
from monitor.summaries import NOTHING
from monitor.windows import DAY, HOUR, day_of, edges

MOST_VALUES = 100
_FINE_BINS_IN_ONE = 25


@dataclass(frozen=True)
class Outlook:
    history: History
    groups: Sequence[Group] = ()

    @cached_property
    def observed(self) -> Observed:
        history, model, last_pass = self.history, self.history.model, self.history.last_pass
        today = day_of(last_pass.as_of, model.timezone)
        first_hour = min([last_pass.as_of, *history.calendar["starts_at"]])
        ledger = empty_ledger(model, day_of(first_hour, model.timezone), today, self.groups)

        ledger.add(*integers(_with_truth(history.rows()), "hour", "decision", "truth", "n"))
        if self.groups:
            rows = _grouped(history)
            rows["group"] = group_indexes(ledger, rows)
            watched = rows[rows["group"] >= 0]
            ledger.add_to_groups(*integers(watched, "group", "hour", "decision", "truth", "n"))
        ledger.add_delays(*integers(self._delays(), "hour", "decision", "truth", "delay", "n"))

        days = history.calendar[history.calendar["starts_at"] <= last_pass.as_of]
        waits_for_its_end = days["dated"] & (days["final_until"] < days["ends_at"])
        final_until = np.full(len(ledger.days) - 1, -np.inf)
        final_until[ledger.day(*integers(days, "starts_at"))] = np.where(
            waits_for_its_end, -np.inf, days["final_until"]
        )
        clocks = (last_pass.last_flagged_label, last_pass.last_unflagged_label)
        if not model.binary:
            clocks = (last_pass.last_label, last_pass.last_label)
        maturity, now = model.labels.maturity, last_pass.as_of
        return Observed(ledger, model.rules, maturity, now, final_until, *clocks)

    @cached_property
    def delay_curves(self) -> dict[str, Curve]:
        """By kind of label, on the latest final days: younger ones have only the quick labels."""
        observed = self.observed
        days = latest(observed.final & (observed.rows > 0))
        if self.history.model.binary:
            kinds = {"true_positive": RIGHT, "false_positive": WRONG, "false_negative": MISSED}
            curves = {kind: observed.curve(1, outcome, days) for kind, outcome in kinds.items()}
        else:
            classes = range(len(observed.rules.classes))
            parts = [observed.curve(k, side, days) for k in classes for side in (RIGHT, WRONG)]
            curves = {"any": Curve(parts[0].ages, np.sum([p.arrived for p in parts], axis=0))}
        return {kind: curve for kind, curve in curves.items() if curve.total}

    def estimates(self, rows: pd.DataFrame, windows: int) -> dict[str, Estimate]:
        """For the whole model's `rows`, by their `slot`. Empty where there is no reference."""
        if self._estimator is None:
            return {}
        rows = _decided(rows)
        slot, hour, decision, outcome, n = integers(
            rows, "slot", "hour", "decision", "outcome", "n"
        )
        assumed = (outcome == UNLABELLED) & self.observed.rules.silence_is_negative[decision]
        kind = np.select([outcome >= 0, assumed], [outcome, NEGATIVE], estimate.UNLABELLED)
        counts = np.zeros((2, 3, len(rows)))
        counts[decision, kind, np.arange(len(rows))] = n
        return self._estimator.figures(counts, windows, slot, self.observed.ledger.day(hour))

    @cached_property
    def _estimator(self) -> Estimator | None:
        model = self.history.model
        if not model.binary or not len(days := self.observed.outcomes(1).latest_settled):
            return None
        since = day_of(self.observed.days[days[0]], model.timezone)
        scores = self.history.reader.coarse_scores(
            model.classes[1], _FINE_BINS_IN_ONE, since, but=model.shadow_versions
        )
        scores = self._placed(scores.assign(invalid=NOTHING))
        hour, decision, truth, n = integers(scores, "hour", "decision", "truth", "n")
        bins, distinct = pd.factorize(scores["bin"])
        binned = np.zeros((2, 3, self.observed.today + 1, len(distinct)))
        kind = np.where(truth >= 0, truth, estimate.UNLABELLED)
        np.add.at(binned, (decision, kind, self.observed.ledger.day(hour), bins), n)
        return estimate.estimator(self.observed, binned)

    def _delays(self) -> pd.DataFrame:
        rows = self._placed(self.history.of_version(self.history.summary("delays"), None))
        return rows.assign(delay=rows["delay_hours"] * HOUR)

    def _placed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows of a daily summary, with the columns that `History.rows` would give them."""
        starts = self.history.calendar.loc[rows["day"], "starts_at"].to_numpy()
        rows = rows.assign(hour=starts, final=False)
        rows["outcome"], rows["decision"] = self.history.places(rows)
        return _decided(rows[rows["hour"] <= self.history.last_pass.as_of])


def groups_during(history: History, start: float, end: float) -> list[Group]:
    rows = _grouped(history)
    return largest_groups(rows[(rows["hour"] >= start) & (rows["hour"] < end)])


def groups_to_watch(history: History, firing: Collection[Group]) -> list[Group]:
    """The largest of late, and those `firing`: going quiet must not end an alert."""
    model, rows = history.model, _grouped(history)
    since = history.last_pass.as_of - REFERENCE_DAYS * DAY - model.labels.maturity
    columns = set(rows["column"])
    kept = (group for group in firing if group.column in columns)
    return sorted({*largest_groups(rows[rows["hour"] > since]), *kept})


def empty_ledger(model: Model, first: date, last: date, groups: Sequence[Group]) -> Ledger:
    days = edges(first, last + timedelta(days=1), "day", model.timezone)
    return Ledger(len(model.classes), days, model.labels.maturity, groups)


def largest_groups(rows: pd.DataFrame) -> list[Group]:
    """Each column's largest values. A lone value is the whole model again, so it is left out."""
    groups = []
    for column, own in rows.groupby("column"):
        sizes = own.groupby("value")["n"].sum().sort_values(ascending=False, kind="stable")
        if len(sizes) > 1:
            groups += [Group(str(column), value) for value in sizes.index[:MOST_VALUES]]
    return groups


def group_indexes(ledger: Ledger, rows: pd.DataFrame) -> Ints:
    """Each row's place among the ledger's groups, or -1."""
    index: dict[object, int] = {group: i for i, group in enumerate(ledger.groups)}
    pairs = zip(rows["column"].tolist(), rows["value"].tolist(), strict=True)
    return np.array([index.get(pair, -1) for pair in pairs], dtype=np.int64)


def _grouped(history: History) -> pd.DataFrame:
    """Each version's and segment's rows, with a `column` and a `value`."""
    config, versions = history.model.predictions, history.all_rows()
    versions = versions.assign(column=VERSION, value=versions["version"])
    segments = (history.rows(segment).assign(column=segment) for segment in config.segments)
    return _decided(pd.concat([versions if config.model_version else versions[:0], *segments]))


def _decided(rows: pd.DataFrame) -> pd.DataFrame:
    return _with_truth(rows[rows["decision"] >= 0])


def _with_truth(rows: pd.DataFrame) -> pd.DataFrame:
    """With the true class as a ledger wants it."""
    silent = rows["outcome"].isin([PENDING, UNLABELLED])
    truth = np.select([rows["outcome"] >= 0, silent], [rows["outcome"], NO_LABEL], BAD_LABEL)
    return rows.assign(truth=truth)
