"""Carrying each row's chance of a label over to the other summaries.

Only the `labelling` summary has all that decides who gets a label. A row of any other summary takes
the mean over the labelling rows that match it, so that the weighted totals of all summaries agree.
"""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.core.arrays import Floats, Ints
from monitor.core.labels import LabelPolicy
from monitor.core.summaries import bins_in_a_band
from monitor.labels.chances import Labelling
from monitor.labels.within_days import KEYS, WithinDays

_A_TRACE = 1e-9  # so that rows whose sizes are all 0 still have a mean


class Factors(NamedTuple):
    """What multiplies each row's size, or its square, to give the sums of the same names."""

    stands_for: Floats
    squared: Floats
    inverse_chance: Floats
    asked: Floats
    unknown: Floats
    borrows: Floats
    lends: Floats

    @classmethod
    def even(cls, rows: int) -> "Factors":
        return cls(*np.ones((4, rows)), *np.zeros((3, rows)))

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Factors":
        """Reads the rows of a `Labelling`."""
        labelled, inverse = rows["counted"] >= 0, 1 / rows["chance"].to_numpy()
        # A label that nobody asked for stands for nothing where others stand for its row.
        unasked = labelled & ~rows["asked"] & ~rows["unknown"] & rows["final"]
        stands_for = np.where(labelled, ~unasked * inverse, 1) * ~rows["astray"].to_numpy()
        return cls(
            stands_for, stands_for**2, inverse, *rows[list(cls._fields[3:])].to_numpy(float).T
        )


def factors_for(
    policy: LabelPolicy,
    labelling: Labelling | None,
    rows: pd.DataFrame,
    segment: str | None,
    size: str,
) -> Factors:
    """Gives the factors of rows of any summary. Means are weighted by the column `size`.

    A weighted `labelling` must have been given the days of these rows, by `Labelling.on`.
    """
    found = Factors.even(len(rows))
    if not labelling:
        return found
    if "chance" in rows:
        found = Factors.of(rows)
    elif labelling.is_weighted:
        found = _by_day(policy, labelling, rows, segment, size)
    labelled = rows["counted"].to_numpy() >= 0
    for finer in labelling.within_days:
        factor, squared, unknown = _within_days(finer, rows, segment, size)
        found = found._replace(
            stands_for=found.stands_for * np.where(labelled, factor, 1),
            squared=found.squared * np.where(labelled, squared, 1),
            inverse_chance=found.inverse_chance * factor,
            unknown=np.maximum(found.unknown, unknown),
        )
    return found


def _by_day(
    policy: LabelPolicy, labelling: Labelling, rows: pd.DataFrame, segment: str | None, size: str
) -> Factors:
    known, table = labelling.rows, np.array(Factors.even(len(rows)))
    own = Factors.of(known)
    for theirs, ours in _keys(policy, known, rows, segment):
        _fill_with_means(table, own, _mass(known, size), *matched(theirs, ours))
    # A day that is only partly final has no chances yet, so nothing stands for its silent rows.
    is_uneven = np.isin(rows["acted"], labelling.uneven)
    young_days = known["day"][~known["final"] & known["acted"].isin(labelling.uneven)].unique()
    too_young = is_uneven & rows["day"].isin(young_days).to_numpy()
    found = Factors(*table)
    return found._replace(unknown=np.maximum(found.unknown, too_young))


def _keys(
    policy: LabelPolicy, known: pd.DataFrame, rows: pd.DataFrame, segment: str | None
) -> Iterator[tuple[list[pd.Series], list[pd.Series]]]:
    """Yields columns on which the labelling rows and `rows` match, the finest match last."""
    theirs, ours = ([frame[name] for name in KEYS] for frame in (known, rows))
    yield theirs, ours
    finer: list[tuple[pd.Series, pd.Series]] = []
    if segment:
        texts = known["segments"].cat.remove_unused_categories()
        value_of = policy.segments[segment].value_of
        finer.append((texts.map(lambda text: value_of(json.loads(text))), rows["value"]))
    if "bin" in rows:
        band = rows["bin"] // bins_in_a_band(policy.top_score)
        if not policy.binary:  # a band is then of the live version's predicted class
            is_live = ~rows["version"].isin(policy.shadows)
            band = band.where(is_live & (rows["scored_class"] == rows["predicted"]))
        finer.append((known["own_band"], band))
    for pairs in [*([pair] for pair in finer), *[finer] * (len(finer) > 1)]:
        yield [*theirs, *(x for x, _ in pairs)], [*ours, *(x for _, x in pairs)]


def _within_days(finer: WithinDays, rows: pd.DataFrame, segment: str | None, size: str) -> Floats:
    """Gives each row the factor, its square and `unknown`: its own, or the means over its day."""
    known, keys = finer.rows, list(KEYS)
    if finer.segment == segment and (segment or "last_label" in rows):
        keys.append("value" if segment else "hour")
    found = np.outer([1.0, 1.0, 0.0], np.ones(len(rows)))
    factor, unknown = known[["factor", "unknown"]].to_numpy(float).T
    pairs = matched(*([frame[name] for name in keys] for frame in (known, rows)))
    _fill_with_means(found, [factor, factor**2, unknown], _mass(known, size), *pairs)
    return found


def _mass(rows: pd.DataFrame, size: str) -> Floats:
    return np.asarray(rows[size] + _A_TRACE * rows["n"])


def _fill_with_means(
    table: Floats, columns: Iterable[Floats], mass: Floats, group: Ints, place: Ints
) -> None:
    """Writes each group's weighted means into `table`, as [column, row], for the rows in one."""
    means = np.array([np.bincount(group, mass * x) for x in columns]) / np.bincount(group, mass)
    table[:, place >= 0] = means[:, place[place >= 0]]


def matched(theirs: list[pd.Series], ours: list[pd.Series]) -> tuple[Ints, Ints]:
    """Numbers the groups of their rows, and finds the group of each of ours, or -1."""
    group, place = np.zeros(len(theirs[0]), np.int64), np.zeros(len(ours[0]), np.int64)
    for their_column, our_column in zip(theirs, ours, strict=True):
        codes, values = pd.factorize(their_column)
        own = pd.Index(np.asarray(values)).get_indexer(pd.Index(our_column))
        group, pairs = pd.factorize(group * len(values) + codes)
        place = pd.Index(pairs).get_indexer(np.where(own < 0, -1, place * len(values) + own))
    return group, place


# REMOVE: this whole file, for weights.py, propensity.py and tree.py
