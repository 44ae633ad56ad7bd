"""Who got a label on some days, as facts and as the sentences that commands and pages print."""

import calendar
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from itertools import groupby

import numpy as np

from monitor.config import Model
from monitor.core.arrays import Bools
from monitor.core.summaries import NO_BAND, lowest_score_of
from monitor.labels.propensity import ClassFit, Propensities, SecondWave
from monitor.labels.tree import Subset
from monitor.labels.weights import Weighting

_NEARLY_ALL = 0.95
_MOST_NAMED = 4
_SILENCE = {
    "negative": "A row that never gets a label counts as a negative.",
    "negative_if_unflagged": "An unflagged row that never gets a label counts as a negative.",
}


@dataclass(frozen=True)
class ClassLabelling:
    """How the rows that the live version predicted as one class were labelled."""

    predicted: int
    labelled_share: float
    """The share that got a review or an audit, short gaps apart."""
    second_wave: SecondWave | None
    rarer: list[tuple[Subset, tuple[float, float]]]
    """Where labelling is uneven: the rows that differ most, their labelled share and the rest's."""
    has_short_gaps: bool
    never_share: float
    """The share of rows that have no label, and none that can stand for them."""
    never: Subset | None
    """The subset that has most of those rows."""
    never_is_exact: bool
    """Whether nearly all of that share is in `never`."""


@dataclass(frozen=True)
class WhoIsLabelled:
    model: Model
    classes: list[ClassLabelling]
    """The predicted classes in which some rows stay without a label, and are of unknown class."""
    unmatched_shadows: list[str]
    """The shadows that score many ids on another day than the live version does."""
    overturned_share: float
    """The share of first labels that a later one overturns."""
    is_weighted: bool
    """Whether rows of one predicted class differ in their weight."""


def describe(model: Model, weighting: Weighting, days: Collection[date]) -> WhoIsLabelled:
    """Describes the labelling of those of `days` that are final."""
    classes, unmatched = [], []
    if propensities := weighting.propensities:
        ordinals = [day.toordinal() for day in days]
        for k, fit in reversed(propensities.classes.items()):
            used = np.isin(fit.grid.day, ordinals)
            if (fit.grid.labelled < fit.grid.n)[used].any():
                classes.append(_of_a_class(k, fit, used))
        unmatched = _unmatched_shadows(propensities)
    overturned = weighting.corrections.share_of_labels if weighting.corrections else 0
    return WhoIsLabelled(model, classes, unmatched, overturned, weighting.is_weighted)


def _unmatched_shadows(propensities: Propensities) -> list[str]:
    rows = propensities.training_rows
    unmatched = (rows["n"] * rows["unmatched"]).groupby(rows["version"]).sum()
    shares = unmatched / rows.groupby("version")["n"].sum()
    return [str(version) for version in shares.index[shares > 1 - _NEARLY_ALL]]


def _of_a_class(k: int, fit: ClassFit, used: Bools) -> ClassLabelling:
    """Describes the `used` cells of one predicted class's grid."""
    grid, cells, finer = fit.grid, fit.cells, fit.within_days
    n, labelled = grid.n * used, grid.labelled * used
    weighted = used & ~cells.unknown & ~cells.in_gap
    rarer = []
    subset, side = grid.subset(n * weighted, labelled * weighted)
    if subset and np.ptp(cells.propensity[weighted]):
        low, high = (float(labelled[x].sum() / n[x].sum()) for x in (side, weighted & ~side))
        rarer.append((subset, (low, high)))
    if finer and finer.rarer:
        rarer.append((finer.rarer, finer.shares))
    unknown = (n - labelled) * cells.unknown
    never, side = grid.subset(n, n - unknown)
    return ClassLabelling(
        predicted=k,
        labelled_share=float(labelled.sum() / max(n[~cells.in_gap].sum(), 1)),
        second_wave=fit.second_wave,
        rarer=rarer,
        has_short_gaps=bool((cells.in_gap & used).any()),
        never_share=float(unknown.sum() / n.sum()),
        never=never,
        never_is_exact=bool(unknown[side].sum() >= _NEARLY_ALL * unknown.sum()),
    )


def who_is_labelled(found: WhoIsLabelled) -> Iterator[str]:
    """Words what the labels stand for, a sentence or two at a time."""
    if weight := found.model.predictions.weight:
        yield f"Each logged row stands for as many predictions as its “{weight}” says."
    if silence := _SILENCE.get(found.model.labels.unlabelled):
        yield silence
    if not found.classes and found.model.labels.unlabelled != "negative":
        rows = "row" if found.model.labels.unlabelled == "sampled" else "flag"
        yield f"No {rows} on a final day is without a label, so no label stands for another."
    yield from never_labelled(found)
    for one in found.classes[:_MOST_NAMED]:
        yield from _how_labels_are_weighted(found.model, one)
    if len(found.classes) > _MOST_NAMED:
        yield f"The other {len(found.classes) - _MOST_NAMED} classes are weighted in the same way."
    if found.overturned_share:
        yield (
            f"{_share(found.overturned_share)} of first labels are overturned later, so a young "
            "window waits while such corrections could still move it."
        )


def never_labelled(found: WhoIsLabelled) -> Iterator[str]:
    """Names the groups of rows that no label can stand for."""
    model = found.model
    for shadow in found.unmatched_shadows:
        yield (
            f"The shadow “{shadow}” scores many ids on another day than the live version, so their "
            "chance of a label is not known. Log its rows with the time of the live prediction."
        )
    for one in [one for one in found.classes if one.never_share][:_MOST_NAMED]:
        group = ""
        if one.never:
            mostly = "" if one.never_is_exact else "mostly "
            group = f", {mostly}{_those(model, one.never)},"
        verb = "reviewed" if model.binary and one.predicted else "labelled"
        yield (
            f"{_share(one.never_share)} of {_rows(model, one)}{group} are never {verb}, so figures "
            "that depend on them have only bounds."
        )


def _how_labels_are_weighted(model: Model, one: ClassLabelling) -> Iterator[str]:
    rows = _rows(model, one)
    for subset, (low, high) in one.rarer:
        those = _those(model, subset)
        if subset.by == "hour" and not low:
            yield f"Of {rows}, {those} get no label. Other hours stand for them."
        else:
            which = f"the other {rows}" if one.never_share else rows
            yield (
                f"Labelling of {which} is uneven: "
                f"{_share(low)} of {those} get a label, against {_share(high)} of the rest. "
                "Each label is weighted by its chance."
            )
    if not (one.rarer or one.never_share):
        share = _share(one.labelled_share)
        yield f"{share} of {rows} get a label, evenly, and these stand for the others."
    if one.has_short_gaps:
        yield f"Where {rows} get no label for a few days, the days beside the gap stand for them."
    if wave := one.second_wave:
        remedy = "They are counted, but stand for no other row."
        if wave.overlaps:
            remedy = "Many come as early as reviews do, so no label stands for another row."
        if wave.decisions:
            samples = _listed([f"“{name}”" for name in wave.decisions])
            remedy += f" Those of the decision {samples} have both classes, and are a sample."
        yield (
            f"Labels of {rows} that take over {wave.after_hours} hours are positives only, "
            f"as chargebacks are. {remedy}"
        )


def _rows(model: Model, one: ClassLabelling) -> str:
    if model.binary:
        return "flags" if one.predicted else "unflagged rows"
    return f"rows predicted as “{model.classes[one.predicted]}”"


def _those(model: Model, subset: Subset) -> str:
    """Words a subset of rows, as in "those with a score under 0.4"."""
    values = subset.values
    match subset.by:
        case "score":
            return _by_score(model, values, subset.is_lower_end)
        case "amount" if subset.is_lower_end and values[-1] <= 0:
            return "those with no amount"
        case "amount" if subset.is_lower_end:
            return f"those with an amount under {values[-1]:,.10g}"
        case "amount":
            return f"those with an amount of {values[0]:,.10g} or more"
        case "day":
            return f"those from {values[0]} to {values[-1]}"
        case "weekday":
            return "those on " + _listed([f"{calendar.day_name[d]}s" for d in values])
        case "hour":
            runs = groupby(enumerate(values), lambda x: x[1] - x[0])
            spans = ([hour for _, hour in run] for _, run in runs)
            return "those at " + _listed([f"{s[0]:02}:00-{s[-1] + 1:02}:00" for s in spans])
    return f"those with {subset.column or 'version'} {_listed([f'“{x}”' for x in values])}"


def _by_score(model: Model, bands: list[int], is_lower_end: bool) -> str:
    if bands == [NO_BAND]:
        return "those with no score"
    edge = lowest_score_of(bands[-1] + 1 if is_lower_end else bands[0], model.predictions.top_score)
    digits = 2 if edge < 0.95 * (model.predictions.top_score or 0) else 4
    return f"those with a score {'under' if is_lower_end else 'over'} {edge:.{digits}g}"


def _listed(names: list[str]) -> str:
    """Joins names with a last "or".

    >>> _listed(["a", "b", "c"]), _listed(["a", "b", "c", "d", "e"])
    ('a, b or c', 'a, b, c or 2 more')
    """
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _share(share: float) -> str:
    return f"{share:.0%}" if 0.02 <= share <= 0.99 or share in (0, 1) else f"{100 * share:.3g}%"
