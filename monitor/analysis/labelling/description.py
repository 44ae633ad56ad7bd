"""Who got a label on some days, as facts that `check`, `show` and the report put into words."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

import numpy as np

from monitor.analysis.labelling.chances import Fitted
from monitor.analysis.labelling.grid import Subset
from monitor.analysis.labelling.unasked import Unasked
from monitor.analysis.labelling.weighting import Weighting
from monitor.config import Model
from monitor.core.arrays import Bools

_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class ClassLabelling:
    """How the rows that the live version predicted as one class were labelled."""

    predicted: int
    labelled_share: float
    """The share that got a review or an audit, short gaps apart."""
    unasked: Unasked | None
    rarer: list[tuple[Subset, tuple[float, float]]]
    """Where labelling is uneven: the rows that differ most, their labelled share and the rest's."""
    has_short_gaps: bool
    never_share: float
    """The share of rows that have no label, and none that can stand for them."""
    never: Subset | None
    never_is_exact: bool
    """Whether nearly all of that share is in `never`."""


@dataclass(frozen=True)
class WhoIsLabelled:
    model: Model
    classes: list[ClassLabelling]
    """The predicted classes in which some rows stay without a label, and are of unknown class."""
    astray: list[str]
    """The shadows that score many ids on another day than the live version does."""
    overturned_share: float
    """The share of first labels that a later one overturns."""
    is_weighted: bool
    """Whether rows of one predicted class differ in their weight."""


def describe(weighting: Weighting, days: Collection[date]) -> WhoIsLabelled:
    """Describes those of `days` that are final."""
    fitted = weighting.labelling.classes if weighting.labelling else {}
    ordinals, classes = [day.toordinal() for day in days], []
    for k, found in fitted.items():
        used = np.isin(found.grid.day, ordinals)
        if (found.grid.labelled < found.grid.n)[used].any():
            classes.append(_of_a_class(k, found, used))
    astray = []
    if weighting.labelling:
        rows = weighting.labelling.rows
        shares = (rows["n"] * rows["astray"]).groupby(rows["version"]).sum() / rows.groupby(
            "version"
        )["n"].sum()
        astray = [str(version) for version in shares.index[shares > 1 - _NEARLY_ALL]]
    overturned = weighting.corrections.share_of_labels if weighting.corrections else 0
    return WhoIsLabelled(weighting.model, classes[::-1], astray, overturned, weighting.is_weighted)


def _of_a_class(k: int, found: Fitted, used: Bools) -> ClassLabelling:
    grid, chances, finer = found.grid, found.chances, found.within_days
    n, labelled = grid.n * used, grid.labelled * used
    weighted = used & ~chances.unknown & ~chances.borrows
    rarer = [(finer.rarer, finer.shares)] if finer and finer.rarer else []
    subset, side = grid.subset(n * weighted, labelled * weighted)
    if subset and np.ptp(chances.chance[weighted]):
        low, high = (float(labelled[x].sum() / n[x].sum()) for x in (side, weighted & ~side))
        rarer.insert(0, (subset, (low, high)))
    unknown = (n - labelled) * chances.unknown
    never, side = grid.subset(n, n - unknown)
    return ClassLabelling(
        predicted=k,
        labelled_share=float(labelled.sum() / max(n[~chances.borrows].sum(), 1)),
        unasked=found.unasked,
        rarer=rarer,
        has_short_gaps=bool((chances.borrows & used).any()),
        never_share=float(unknown.sum() / n.sum()),
        never=never,
        never_is_exact=bool(unknown[side].sum() >= _NEARLY_ALL * unknown.sum()),
    )
