"""Each row's chance of a label, and the groups of rows that never get one.

This concerns only the rows whose silence means "unknown", and not those that `labels.unlabelled`
takes as negative. It is learnt from final days alone, as on a young day a label may just be late.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.analysis.labelling.grid import Chances, Grid
from monitor.analysis.labelling.unasked import Unasked, second_wave
from monitor.analysis.labelling.within_days import WithinDays, within_days
from monitor.config import Model
from monitor.core.arrays import Bools
from monitor.core.counts import UNREVIEWED
from monitor.core.summaries import SummaryName

# Scores differ little by the time of day, so they can explain only a small part of uneven hours.
_SHARE_OF_SCORES_IN_HOURS = 0.1


class Fitted(NamedTuple):
    """What was found for the rows that the live version predicted as one class."""

    grid: Grid
    chances: Chances
    unasked: Unasked | None
    within_days: WithinDays | None


@dataclass(frozen=True)
class Labelling:
    rows: pd.DataFrame
    """The rows of the `labelling` summary, with a column for each field of `Chances`.

    The chance is 1 where labelling is even. `asked` says whether a row has a label from a review
    or an audit.
    """
    uneven: frozenset[int]
    """The predicted classes, of the live version, whose rows do not all stand alike."""
    classes: dict[int, Fitted]

    @property
    def within_days(self) -> list[WithinDays]:
        found = (fitted.within_days for fitted in self.classes.values())
        return [one for one in found if one and one.moves_weight]

    @cached_property
    def by_score(self) -> list[int]:
        """Lists the predicted classes in which the score says most about getting a label."""
        gains = {k: self.classes[k].grid.gains() for k in self.uneven}
        return [k for k, (by_score, by_column) in gains.items() if by_score > by_column]

    @cached_property
    def is_weighted(self) -> bool:
        """Says whether any row has a chance of its own, as the rows of a shadow may."""
        return bool(self.uneven or (self.rows["chance"] != 1).any() or self.rows["unknown"].any())


def who_gets_labels(model: Model, read: Callable[[SummaryName], pd.DataFrame]) -> Labelling:
    """`read` gives a stored summary, with the columns that `History` adds."""
    rows, delays = read("labelling"), read("delays")
    asked = rows["counted"].to_numpy() >= 0
    found = Chances(np.ones(len(rows)), *np.zeros((3, len(rows)), dtype=bool))
    uneven, classes = set(), {}

    def fit(own: Bools, late: Unasked | None) -> tuple[Grid, Chances]:
        grid = Grid(rows[own], asked[own], binary=model.binary)
        return grid, grid.chances(outcome_decides=bool(late and late.overlaps))

    def keep(own: Bools, chances: Chances) -> None:
        for column, values in zip(found, chances, strict=True):
            column[own] = values

    for k in np.flatnonzero(~model.label_policy.silence_is_negative).tolist():
        live = _final_rows(model, rows, k)
        own_delays = delays[_final_rows(model, delays, k)]
        late = second_wave(rows[live], own_delays) if model.binary else None
        if late is not None:
            came_late = (rows["first_class"] == 1) & (rows["first_label_hours"] >= late.after_hours)
            asked = asked & ~(came_late & (rows["acted"] == k)).to_numpy()
        if live.any():
            grid, chances = fit(live, late)
            # The other summaries cannot tell which labels were asked for, or which groups get none.
            is_plain = late is None and not chances.unknown.any()
            finer = _within_days(model, read, k, grid) if is_plain else None
            if finer and (
                finer.segment or grid.gains()[0] < _SHARE_OF_SCORES_IN_HOURS * finer.gain
            ):
                # Its hours or values differ in score too, and that must not count twice.
                chances = Grid(rows[live].assign(band=0), asked[live], binary=False).chances()
            differ = np.ptp(chances.chance) or not is_plain or (finer and finer.moves_weight)
            if differ and asked[live].any():
                uneven.add(k)
                keep(live, chances)
            classes[k] = Fitted(grid, chances, late, finer)
        # A shadow's class mixes rows of several live classes, so even chances matter to it too.
        for version in model.shadow_versions:
            if (own := _final_rows(model, rows, k, version)).any():
                keep(own, fit(own, late)[1])
    rows = rows.assign(asked=asked, **found._asdict())
    return Labelling(rows, frozenset(uneven), classes)


def _within_days(
    model: Model, read: Callable[[SummaryName], pd.DataFrame], acted: int, grid: Grid
) -> WithinDays | None:
    """Picks what best explains labelling, of all that the grid does not hold.

    What the grid does hold may come at certain hours too, as a country does. So the time of day
    counts only if it explains more than that.
    """
    if (grid.labelled == grid.n).all():
        return None
    by_score, by_column = grid.gains()
    cells = read("cells")
    hours = within_days(cells[_final_rows(model, cells, acted)], None)
    found = [hours] if hours.gain >= max(_SHARE_OF_SCORES_IN_HOURS * by_score, by_column) else []
    if model.predictions.segments and not grid.has_segments:
        cells = read("segment_cells")
        columns = cells[_final_rows(model, cells, acted)].groupby("segment")
        found += (
            x for name, rows in columns if (x := within_days(rows, str(name))).gain > by_score
        )
    return max(found, key=lambda one: one.gain, default=None)


def _final_rows(model: Model, rows: pd.DataFrame, acted: int, shadow: str | None = None) -> Bools:
    """Picks a shadow's usable rows, or else the live ones, that were acted on as this class."""
    own = rows["version"] == shadow if shadow else ~rows["version"].isin(model.shadow_versions)
    usable = (rows["decision"] >= 0) & (rows["counted"] >= UNREVIEWED)
    return (own & usable & rows["final"] & (rows["acted"] == acted)).to_numpy()
