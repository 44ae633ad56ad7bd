"""Giving each stored row the sums that core/sums.py describes.

They come from the rows' own weights and amounts, from who gets a label, and from how often labels
are overturned. The `labelling` summary is the only one that says who gets a label, so the rows of
other summaries take the average of its rows that match them.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.analysis.labelling.chances import Labelling
from monitor.analysis.labelling.corrections import Corrections
from monitor.analysis.labelling.within_days import WithinDays
from monitor.config import Model
from monitor.core import sums
from monitor.core.arrays import Floats, Ints, divide
from monitor.core.calendar import HOUR
from monitor.core.counts import PENDING, UNLABELLED, UNREVIEWED
from monitor.core.summaries import FIRST_LABEL_HOURS, bins_in_a_band

_KEYS = ["day", "version", "predicted", "actual", "invalid", "first", "live"]
_NEARLY_ALL_REVIEWED = 0.99
_FEW_CORRECTIONS = 0.02
_POOLED = 1 / 3  # enough for intervals to hold with very uneven bursts, and not much wider
_A_TRACE = 1e-9  # so that rows whose sizes are all 0 still have a mean


def sums_of(rows: pd.DataFrame) -> Floats:
    """Gives the sums of some rows as [row, sum], whether or not they have been weighted."""
    if sums.NAMES[0] in rows:
        return rows[sums.NAMES].to_numpy(float)
    plain = np.zeros((len(rows), len(sums.NAMES)))
    plain[:, : len(sums.Sizes._fields)] = np.transpose(sums.Sizes.of_plain(rows["n"].to_numpy()))
    return plain


class _Factors(NamedTuple):
    """What multiplies each row's size, or its square, to give the sums of the same names."""

    stands_for: Floats
    squared: Floats
    inverse_chance: Floats
    asked: Floats
    unknown: Floats
    borrows: Floats
    lends: Floats

    @classmethod
    def even(cls, rows: int) -> "_Factors":
        return cls(*np.ones((4, rows)), *np.zeros((3, rows)))

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "_Factors":
        """Reads the rows of a `Labelling`."""
        labelled, inverse = rows["counted"] >= 0, 1 / rows["chance"].to_numpy()
        # A label that nobody asked for stands for nothing where others stand for its row.
        unasked = labelled & ~rows["asked"] & ~rows["unknown"] & rows["final"]
        stands_for = np.where(labelled, ~unasked * inverse, 1)
        return cls(
            stands_for, stands_for**2, inverse, *rows[list(cls._fields[3:])].to_numpy(float).T
        )


@dataclass(frozen=True)
class Weighting:
    model: Model
    labelling: Labelling | None
    """None if no labelled row has to stand for another."""
    uncorrected: list[date]
    corrections: Corrections | None
    review_clock: float
    """The time up to which reviews of flags have arrived."""

    @property
    def is_weighted(self) -> bool:
        """Says whether the live rows of one predicted class differ in what they stand for."""
        return bool(self.model.predictions.weight or (self.labelling and self.labelling.uneven))

    @property
    def changes_figures(self) -> bool:
        """Says whether the metrics differ from those of plain counts that are evenly sampled."""
        is_revised = self.corrections and self.corrections.share_of_positives > _FEW_CORRECTIONS
        return self.is_weighted or bool(is_revised)

    def applied_to(self, rows: pd.DataFrame, segment: str | None = None) -> pd.DataFrame:
        """Adds a column for each of the sums, to rows of any summary that `History` has placed."""
        revisable = self.corrections.revisable(rows) if self.corrections else np.zeros(len(rows))
        factors = self._factors(rows, segment, "weight")
        weights = self._sizes(rows, "weight", factors, revisable)
        amounts = sums.Sizes.of_plain(np.zeros(len(rows), dtype=np.int64))
        if self.model.predictions.amount:
            amounts = self._sizes(rows, "amount", self._factors(rows, segment, "amount"), revisable)
        columns = np.transpose([*weights, *amounts, *self._reviews(rows, factors)])
        return pd.concat([rows, pd.DataFrame(columns, rows.index, sums.NAMES)], axis=1)

    def _sizes(
        self, rows: pd.DataFrame, size: str, factors: _Factors, revisable: Floats
    ) -> sums.Sizes:
        """A row whose size is unusable is open, and is guessed to be of its class's mean size."""
        total, squares = rows[size].to_numpy(), self._squares(rows, size)
        lacking = rows[["without_weight", f"without_{size}"]].to_numpy().max(axis=1)
        k = np.maximum(rows["decision"].to_numpy(), 0)
        means = divide(np.bincount(k, total), np.bincount(k, rows["n"] - lacking))
        guessed = lacking * np.where(means > 0, means, 1)[k]
        silent = total * np.isin(rows["counted"], (UNLABELLED, UNREVIEWED))
        return sums.Sizes(
            own=total + guessed,
            stands_for=total * factors.stands_for,
            variance=squares * factors.squared,
            variance_if_labelled=squares * factors.inverse_chance,
            unknown=silent * factors.unknown + guessed,
            guessed=guessed,
            borrows=silent * factors.borrows,
            lends=total * factors.lends,
            revisable=total * factors.stands_for * revisable,
        )

    def _squares(self, rows: pd.DataFrame, size: str) -> Floats:
        """Gives the sums of squared sizes, drawn partly to those of the same cell on all days.

        Bursts of repeats and large amounts are rare. A window that happens to have none would
        otherwise look more certain than it is. Sampling weights are known, and are left alone.
        """
        own = rows[f"squared_{size}"].to_numpy()
        if self.model.predictions.weight or (own == rows["n"]).all():
            return own
        usable = ~rows["day"].isin(self.uncorrected).to_numpy()
        n = (rows["n"] - rows[f"without_{size}"]).to_numpy() * usable
        keys = [rows[name] for name in ("predicted", "actual", "value", "bin") if name in rows]
        cell, _ = _matched(keys, keys)
        usual = np.bincount(cell, own * usable) / np.maximum(np.bincount(cell, n), 1)
        return np.where(usable, own + _POOLED * (n * usual[cell] - own), own)

    def _factors(self, rows: pd.DataFrame, segment: str | None, size: str) -> _Factors:
        if not self.labelling:
            return _Factors.even(len(rows))
        found = _Factors.of(rows) if "chance" in rows else self._by_day(rows, segment, size)
        labelled = rows["counted"].to_numpy() >= 0
        for finer in self.labelling.within_days:
            factor, squared, unknown = _within_days(finer, rows, segment, size)
            found = found._replace(
                stands_for=found.stands_for * np.where(labelled, factor, 1),
                squared=found.squared * np.where(labelled, squared, 1),
                inverse_chance=found.inverse_chance * factor,
                unknown=np.maximum(found.unknown, unknown),
            )
        return found

    def _by_day(self, rows: pd.DataFrame, segment: str | None, size: str) -> _Factors:
        """Gives each row the mean factors, by `size`, of the labelling rows that match it best."""
        assert self.labelling is not None
        known, factors = self.labelling.rows, np.array(_Factors.even(len(rows)))
        if not self.labelling.is_weighted:
            return _Factors(*factors)
        own = _Factors.of(known)
        for theirs, ours in self._keys(rows, segment):
            _fill_with_means(factors, own, _mass(known, size), *_matched(theirs, ours))
        # A day that is only partly final has no chances yet, so nothing stands for its silent rows.
        is_uneven = np.isin(rows["acted"], list(self.labelling.uneven))
        too_young = is_uneven & rows["day"].isin(known["day"][~known["final"]].unique()).to_numpy()
        found = _Factors(*factors)
        return found._replace(unknown=np.maximum(found.unknown, too_young))

    def _keys(
        self, rows: pd.DataFrame, segment: str | None
    ) -> Iterator[tuple[list[pd.Series], list[pd.Series]]]:
        """Yields columns on which labelling rows and `rows` match, the finest match last."""
        assert self.labelling is not None
        known, model = self.labelling.rows, self.model
        theirs, ours = ([frame[name] for name in _KEYS] for frame in (known, rows))
        yield theirs, ours
        if segment:
            texts = known["segments"].cat.remove_unused_categories()
            values = texts.map(lambda text: json.loads(text).get(segment, ""))
            yield [*theirs, values], [*ours, rows["value"]]
        elif "bin" in rows:
            band = rows["bin"] // bins_in_a_band(model.predictions.top_score)
            if not model.binary:  # a band is then of the live version's predicted class
                is_live = ~rows["version"].isin(model.shadow_versions)
                band = band.where(is_live & (rows["scored_class"] == rows["predicted"]))
            yield [*theirs, known["own_band"]], [*ours, band]

    def _reviews(self, rows: pd.DataFrame, factors: _Factors) -> list[Floats]:
        """Gives the sums of `Reviews`. They are zero unless precision is slow to be known."""
        usual = self._usual_reviews
        if usual is None:
            return [np.zeros(len(rows))] * len(sums.Reviews._fields)
        coverage, later = usual
        is_live_flag = (rows["decision"] == 1) & ~rows["version"].isin(self.model.shadow_versions)
        weight, first = (rows["weight"] * is_live_flag).to_numpy(), rows["first_class"].to_numpy()
        is_reviewed = factors.asked * (rows["outcome"].to_numpy() >= 0)
        age = (self.review_clock - rows["matures_from"].to_numpy()) / HOUR
        to_come = (
            coverage * later[np.searchsorted(FIRST_LABEL_HOURS, age, side="right").clip(min=1) - 1]
        )
        return [
            weight * is_reviewed * (first == 1),
            weight * is_reviewed * (first == 0),
            (rows["squared_weight"] * is_live_flag).to_numpy() * is_reviewed,
            weight * (rows["outcome"].to_numpy() == PENDING) * to_come / (to_come + 1 - coverage),
        ]

    @cached_property
    def _usual_reviews(self) -> tuple[float, Floats] | None:
        """The share of flags that get reviewed, and of reviews later than FIRST_LABEL_HOURS."""
        if (
            not (self.labelling and self.model.binary)
            or self.model.label_policy.silence_is_negative[1]
        ):
            return None
        rows = self.labelling.rows
        flags = rows[
            (rows["decision"] == 1)
            & rows["final"]
            & ~rows["version"].isin(self.model.shadow_versions)
        ]
        reviewed = flags[flags["asked"]]
        coverage = reviewed["n"].sum() / max(flags["n"].sum(), 1)
        if not coverage or (coverage >= _NEARLY_ALL_REVIEWED and not self.corrections):
            return None
        later = [reviewed["n"][reviewed["first_label_hours"] >= h].sum() for h in FIRST_LABEL_HOURS]
        return min(coverage, _NEARLY_ALL_REVIEWED), np.array(later) / later[0]


def _within_days(finer: WithinDays, rows: pd.DataFrame, segment: str | None, size: str) -> Floats:
    """Gives each row the factor, its square and `unknown`: its own, or the means over its day."""
    known, keys = finer.rows, list(_KEYS)
    if finer.segment == segment and (segment or "last_label" in rows):
        keys.append("value" if segment else "hour")
    found = np.outer([1.0, 1.0, 0.0], np.ones(len(rows)))
    factor, unknown = known[["factor", "unknown"]].to_numpy(float).T
    matched = _matched(*([frame[name] for name in keys] for frame in (known, rows)))
    _fill_with_means(found, [factor, factor**2, unknown], _mass(known, size), *matched)
    return found


def _mass(rows: pd.DataFrame, size: str) -> Floats:
    return np.asarray(rows[size] + _A_TRACE * rows["n"])


def _fill_with_means(
    table: Floats, columns: Iterable[Floats], mass: Floats, group: Ints, place: Ints
) -> None:
    """Writes each group's weighted means into `table`, as [column, row], for the rows in one."""
    means = np.array([np.bincount(group, mass * x) for x in columns]) / np.bincount(group, mass)
    table[:, place >= 0] = means[:, place[place >= 0]]


def _matched(theirs: list[pd.Series], ours: list[pd.Series]) -> tuple[Ints, Ints]:
    """Numbers the groups of their rows, and finds the group of each of ours, or -1."""
    group, place = np.zeros(len(theirs[0]), np.int64), np.zeros(len(ours[0]), np.int64)
    for their_column, our_column in zip(theirs, ours, strict=True):
        codes, values = pd.factorize(their_column)
        own = pd.Index(np.asarray(values)).get_indexer(pd.Index(our_column))
        group, pairs = pd.factorize(group * len(values) + codes)
        place = pd.Index(pairs).get_indexer(np.where(own < 0, -1, place * len(values) + own))
    return group, place
