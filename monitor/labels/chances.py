"""Each row's chance of a label, and the groups of rows that never get one.

This concerns only the rows whose silence means "unknown", and not those that `labels.unlabelled`
takes as negative. It is learnt from final days alone, as on a young day a label may just be late.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.core.arrays import Bools
from monitor.core.counts import UNREVIEWED
from monitor.core.labels import LabelPolicy
from monitor.core.summaries import NOTHING, SummaryName
from monitor.labels.grid import FEWEST_LABELS, Chances, Grid
from monitor.labels.unasked import Unasked, second_wave
from monitor.labels.within_days import WithinDays, within_days

# Scores differ little by the time of day, so they can explain only a small part of uneven hours.
_SCORES_AGAINST_HOURS = 0.1
_NEARLY_ALL = 0.99

Read = Callable[[SummaryName], pd.DataFrame]
"""Gives a stored summary, with the columns that `History` adds."""
Pick = Callable[[pd.DataFrame], Bools]


class Fitted(NamedTuple):
    """What was found for the rows that the live version predicted as one class."""

    grid: Grid
    chances: Chances
    unasked: Unasked | None
    within_days: WithinDays | None

    @property
    def is_uneven(self) -> bool:
        finer = self.within_days and self.within_days.moves_weight
        differ = np.ptp(self.chances.chance) or self.chances.unknown.any() or self.unasked or finer
        return bool(differ and self.grid.labelled.any())


@dataclass(frozen=True)
class Labelling:
    rows: pd.DataFrame
    """The rows of the `labelling` summary, with a column for each field of `Chances`.

    The chance is 1 where labelling is even. `asked` says whether a row has a label from a review
    or an audit, and `astray` whether it is a shadow's row whose live counterpart was not found.
    """
    classes: dict[int, Fitted]
    """What was found for the live version, by predicted class."""
    within_days: list[WithinDays]
    """The second factors, of the live version and of shadows."""

    @cached_property
    def uneven(self) -> list[int]:
        """Lists the predicted classes, of the live version, whose rows do not all stand alike."""
        return [k for k, fitted in self.classes.items() if fitted.is_uneven]

    @cached_property
    def by_score(self) -> list[int]:
        """Lists the predicted classes in which the score says most about getting a label."""
        gains = {k: self.classes[k].grid.gains() for k in self.uneven}
        return [k for k, (by_score, by_column) in gains.items() if by_score > by_column]

    @cached_property
    def is_weighted(self) -> bool:
        """Says whether any row has a chance of its own, as the rows of a shadow may."""
        rows = self.rows
        return bool(self.uneven or ((rows["chance"] != 1) | rows["unknown"] | rows["astray"]).any())


def who_gets_labels(policy: LabelPolicy, read: Read) -> Labelling:
    rows, delays = read("labelling"), read("delays")
    asked, astray = rows["counted"].to_numpy() >= 0, _astray(policy, rows)
    found = Chances(np.ones(len(rows)), *np.zeros((3, len(rows)), dtype=bool))
    classes, finer = {}, []
    for k in np.flatnonzero(~policy.silence_is_negative).tolist():
        live = [x[_final_rows(policy, x, k, None)] for x in (rows, delays)]
        if late := second_wave(live[0], live[1], policy.decision) if policy.binary else None:
            asked = asked & ~(late.among(rows, policy.decision) & (rows["acted"] == k).to_numpy())
        for shadow in (None, *policy.shadows):
            pick = partial(_final_rows, policy, acted=k, shadow=shadow)
            if not (own := pick(rows) & ~astray).any():
                continue
            fitted = _fit(policy, rows[own], asked[own], late, read, pick)
            # A shadow's class mixes rows of several live classes, so even chances matter to it too.
            if shadow or fitted.is_uneven:
                for column, values in zip(found, fitted.chances, strict=True):
                    column[own] = values
            if not shadow:
                classes[k] = fitted
            if fitted.within_days and fitted.within_days.moves_weight:
                finer.append(fitted.within_days)
    return Labelling(rows.assign(asked=asked, astray=astray, **found._asdict()), classes, finer)


def _fit(
    policy: LabelPolicy,
    rows: pd.DataFrame,
    asked: Bools,
    late: Unasked | None,
    read: Read,
    pick: Pick,
) -> Fitted:
    """Fits the chances of one class's `rows`. `pick` finds that class in any other summary."""
    grid = Grid(rows, asked, binary=policy.binary)
    chances = grid.chances(outcome_decides=bool(late and late.overlaps))
    # The other summaries cannot tell which labels were asked for, or which groups get none.
    if late or chances.unknown.any() or asked.all():
        return Fitted(grid, chances, late, None)

    # What the grid holds may come at certain hours too, as a country does. So the time of day
    # counts only if it explains more than that.
    (by_score, by_column), cells = grid.gains(), read("cells")
    hours = within_days(cells[pick(cells)], None)
    rivals = [hours] if hours.gain >= max(_SCORES_AGAINST_HOURS * by_score, by_column) else []
    if policy.segments and not grid.has_segments:
        cells = read("segment_cells")
        columns = (
            within_days(own, str(name)) for name, own in cells[pick(cells)].groupby("segment")
        )
        rivals += (column for column in columns if column.gain > by_score)
    best = max(rivals, key=lambda one: one.gain, default=None)
    if best and by_score and (best.segment or by_score < _SCORES_AGAINST_HOURS * best.gain):
        # Its hours or values differ in score too, and that must not count twice.
        chances = Grid(rows.assign(band=0), asked, binary=False).chances()
    return Fitted(grid, chances, None, best)


def _astray(policy: LabelPolicy, rows: pd.DataFrame) -> Bools:
    """Marks the rows of shadows that the live version must have acted on, but on another day.

    Their chance of a label is not known, so the shadow's other rows stand for them.
    """
    astray = np.zeros(len(rows), dtype=bool)
    for shadow in policy.shadows:
        own = (rows["version"] == shadow) & rows["final"]
        alone = own & (rows["live"] == NOTHING)
        # Only a review of a live flag gives a negative label, unless all rows are audited.
        were_reviewed = rows["n"][alone & (rows["counted"] == 0)].sum() >= FEWEST_LABELS
        are_few = 2 * rows["n"][alone].sum() < rows["n"][own].sum()
        if were_reviewed and (are_few or policy.unlabelled == "negative_if_unflagged"):
            astray |= alone.to_numpy()
    if not astray.any():
        return astray
    sampled = rows["final"] & ~policy.silence_is_negative[rows["acted"]]
    live = rows[sampled & ~rows["version"].isin(policy.shadows)]
    return astray & bool(live["n"][live["counted"] >= 0].sum() < _NEARLY_ALL * live["n"].sum())


def _final_rows(policy: LabelPolicy, rows: pd.DataFrame, acted: int, shadow: str | None) -> Bools:
    """Picks a shadow's usable rows, or else the live ones, that were acted on as this class."""
    own = rows["version"] == shadow if shadow else ~rows["version"].isin(policy.shadows)
    usable = (rows["decision"] >= 0) & (rows["counted"] >= UNREVIEWED)
    return (own & usable & rows["final"] & (rows["acted"] == acted)).to_numpy()
