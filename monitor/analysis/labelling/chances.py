"""Each row's chance of a label, and the groups of rows that never get one.

This concerns only the rows whose silence means "unknown", and not those that `labels.unlabelled`
takes as negative. It is learnt from final days alone, as on a young day a label may just be late.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.analysis.labelling.grid import Chances, Grid
from monitor.analysis.labelling.hours import Hours, uneven_hours
from monitor.analysis.labelling.unasked import unasked_after
from monitor.config import Model
from monitor.core.arrays import Bools
from monitor.core.counts import UNREVIEWED

# Scores differ little by the time of day, so they can explain only a small part of uneven hours.
_SHARE_OF_SCORES_IN_HOURS = 0.1


class Fitted(NamedTuple):
    """What was found for the rows that the live version predicted as one class."""

    grid: Grid
    chances: Chances
    unasked_after_hours: int | None
    hours: Hours | None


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
    def hours(self) -> dict[int, Hours]:
        return {k: fitted.hours for k, fitted in self.classes.items() if fitted.hours}

    @cached_property
    def is_weighted(self) -> bool:
        """Says whether any row has a chance of its own, as the rows of a shadow may."""
        return bool(self.uneven or (self.rows["chance"] != 1).any() or self.rows["unknown"].any())


def who_gets_labels(
    model: Model, rows: pd.DataFrame, cells: pd.DataFrame, delays: pd.DataFrame
) -> Labelling:
    """Reads the summaries `labelling`, `cells` and `delays`, as `History` places them."""
    asked = rows["counted"].to_numpy() >= 0
    found = Chances(np.ones(len(rows)), *np.zeros((3, len(rows)), dtype=bool))
    uneven, classes = set(), {}

    def fit(own: Bools) -> tuple[Grid, Chances]:
        grid = Grid(rows[own], asked[own], binary=model.binary)
        return grid, grid.chances()

    def keep(own: Bools, chances: Chances) -> None:
        for column, values in zip(found, chances, strict=True):
            column[own] = values

    for k in np.flatnonzero(~model.label_policy.silence_is_negative).tolist():
        live = _final_rows(model, rows, k)
        own_delays = delays[_final_rows(model, delays, k)]
        late = unasked_after(rows[live], own_delays) if model.binary else None
        if late is not None:
            came_late = (rows["first_class"] == 1) & (rows["first_label_hours"] >= late)
            asked = asked & ~(came_late & (rows["acted"] == k)).to_numpy()
        if live.any():
            (grid, chances), hours = fit(live), None
            if late is None and not chances.unknown.any():
                by_score, by_column = grid.gains()
                rival = max(_SHARE_OF_SCORES_IN_HOURS * by_score, by_column)
                hours = uneven_hours(cells[_final_rows(model, cells, k)], rival)
            differ = np.ptp(chances.chance) or chances.unknown.any()
            if asked[live].any() and (differ or hours or late is not None):
                uneven.add(k)
                keep(live, chances)
            classes[k] = Fitted(grid, chances, late, hours)
        # A shadow's class mixes rows of several live classes, so even chances matter to it too.
        for version in model.shadow_versions:
            if (own := _final_rows(model, rows, k, version)).any():
                keep(own, fit(own)[1])
    rows = rows.assign(asked=asked, **found._asdict())
    return Labelling(rows, frozenset(uneven), classes)


def _final_rows(model: Model, rows: pd.DataFrame, acted: int, shadow: str | None = None) -> Bools:
    """Picks a shadow's usable rows, or else the live ones, that were acted on as this class."""
    own = rows["version"] == shadow if shadow else ~rows["version"].isin(model.shadow_versions)
    usable = (rows["decision"] >= 0) & (rows["counted"] >= UNREVIEWED)
    return (own & usable & rows["final"] & (rows["acted"] == acted)).to_numpy()
