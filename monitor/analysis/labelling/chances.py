"""Each row's chance of a label, and the groups of rows that never get one.

This concerns only the rows whose silence means "unknown", and not those that `labels.unlabelled`
takes as negative. It is learnt from final days alone, as on a young day a label may just be late.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.analysis.labelling.grid import Chances, Grid, Subset
from monitor.analysis.labelling.hours import Hours, uneven_hours
from monitor.analysis.labelling.unasked import unasked_after
from monitor.config import Model
from monitor.core.arrays import Bools
from monitor.core.counts import UNREVIEWED

_DAYS_DESCRIBED = 90
# Scores differ little by the time of day, so they can explain only a small part of uneven hours.
_SHARE_OF_SCORES_IN_HOURS = 0.1


@dataclass(frozen=True)
class ClassLabelling:
    """How the rows that the live version predicted as one class have lately been labelled."""

    predicted: str
    labelled_share: float
    """The share that got a review or an audit."""
    unasked_after_hours: int | None
    """Positive labels that came later than this were not asked for, as chargebacks are not."""
    rarer: Subset | None
    """If labelling is uneven, the rows whose share of labels differs most from the others'."""
    shares: tuple[float, float]
    """The labelled share of those rows, and of the others."""
    has_short_gaps: bool
    never_share: float
    """The share of rows that have no label, and none that can stand for them."""
    never: Subset | None


@dataclass(frozen=True)
class Labelling:
    rows: pd.DataFrame
    """The rows of the `labelling` summary, with a column for each field of `Chances`.

    The chance is 1 where labelling is even. `asked` says whether a row has a label from a review
    or an audit.
    """
    uneven: frozenset[int]
    """The predicted classes, of the live version, whose rows do not all stand alike."""
    hours: dict[int, Hours]
    classes: list[ClassLabelling]

    @cached_property
    def is_weighted(self) -> bool:
        """Says whether any row has a chance of its own, as the rows of a shadow may."""
        return bool(self.uneven or (self.rows["chance"] != 1).any() or self.rows["unknown"].any())


def who_gets_labels(model: Model, rows: pd.DataFrame, cells: pd.DataFrame) -> Labelling:
    """Reads the summaries `labelling` and `cells`, with the columns that `History` adds."""
    asked = rows["counted"].to_numpy() >= 0
    found = Chances(np.ones(len(rows)), *np.zeros((3, len(rows)), dtype=bool))
    uneven, hours, described = set(), {}, []

    def fit(own: Bools) -> tuple[Grid, Chances]:
        grid = Grid(rows[own], asked[own], binary=model.binary)
        return grid, grid.chances()

    def keep(own: Bools, chances: Chances) -> None:
        for column, values in zip(found, chances, strict=True):
            column[own] = values

    for k in np.flatnonzero(~model.label_policy.silence_is_negative).tolist():
        live = _final_rows(model, rows, k)
        late = unasked_after(rows[live]) if model.binary else None
        if late is not None:
            came_late = (rows["first_class"] == 1) & (rows["first_label_hours"] >= late)
            asked = asked & ~(came_late & (rows["acted"] == k)).to_numpy()
        if asked[live].any():
            grid, chances = fit(live)
            if late is None and not chances.unknown.any():
                by_score, by_column = grid.gains()
                rival = max(_SHARE_OF_SCORES_IN_HOURS * by_score, by_column)
                if by_hour := uneven_hours(cells[_final_rows(model, cells, k)], rival):
                    hours[k] = by_hour
            if late is not None or k in hours or np.ptp(chances.chance) or chances.unknown.any():
                uneven.add(k)
                keep(live, chances)
            described.append(_described(model.classes[k], grid, chances, late, hours.get(k)))
        # A shadow's class mixes rows of several live classes, so even chances matter to it too.
        for version in model.shadow_versions:
            if asked[own := _final_rows(model, rows, k, version)].any():
                keep(own, fit(own)[1])
            else:
                found.unknown[own] = True
    rows = rows.assign(asked=asked, **found._asdict())
    return Labelling(rows, frozenset(uneven), hours, described)


def _final_rows(model: Model, rows: pd.DataFrame, acted: int, shadow: str | None = None) -> Bools:
    """Picks a shadow's usable rows, or else the live ones, that were acted on as this class."""
    own = rows["version"] == shadow if shadow else ~rows["version"].isin(model.shadow_versions)
    usable = (rows["decision"] >= 0) & (rows["counted"] >= UNREVIEWED)
    return (own & usable & rows["final"] & (rows["acted"] == acted)).to_numpy()


def _described(
    predicted: str, grid: Grid, chances: Chances, late: int | None, hours: Hours | None
) -> ClassLabelling:
    recent = grid.day > grid.day.max() - _DAYS_DESCRIBED
    n, labelled = grid.n * recent, grid.labelled * recent
    weighted = ~chances.unknown & ~chances.borrows
    rarer, side = grid.subset(n * weighted, labelled * weighted)
    low, high = (labelled[x].sum() / max(n[x].sum(), 1) for x in (side, weighted & ~side))
    if hours and hours.rarer and not rarer:
        rarer, (low, high) = Subset("hour", hours.rarer), hours.shares
    covered = np.where(chances.unknown, labelled, n)
    return ClassLabelling(
        predicted=predicted,
        labelled_share=float(labelled.sum() / n.sum()),
        unasked_after_hours=late,
        rarer=rarer,
        shares=(float(low), float(high)),
        has_short_gaps=bool((chances.borrows & recent).any()),
        never_share=float(1 - covered.sum() / n.sum()),
        never=grid.subset(n, covered)[0],
    )
