"""Figures with hard bounds. A figure is a number only when it is defined and settled."""

from dataclasses import dataclass

import numpy as np

from monitor.core.arrays import Bools, Floats, Ints, divide
from monitor.core.counts import ConfusionCounts
from monitor.core.labels import Costs, LabelPolicy
from monitor.metrics.matrix import AVERAGED, RATIOS, MetricKey, Quadrants, add_up, average, ratio

TOLERANCE = 0.02
RELATIVE_TOLERANCE = 0.05
_ROUNDING = 1e-12


@dataclass(frozen=True)
class MetricValues:
    value: Floats
    """NaN when the figure is undefined or waiting."""
    waiting: Bools
    low: Floats
    """With `high`, where the figure must end up however the open rows turn out."""
    high: Floats
    support: Floats
    """The rows of the matrix that the figure rests on."""

    def of_class(self, index: int) -> "MetricValues":
        return MetricValues(**{name: array[..., index] for name, array in vars(self).items()})


@dataclass(frozen=True)
class _Range:
    """A figure before the test of whether it may be shown."""

    so_far: Floats
    low: Floats
    high: Floats
    support: Floats

    def settle(self, *, relative: bool = False) -> MetricValues:
        allowed = RELATIVE_TOLERANCE * self.so_far if relative else TOLERANCE
        reach = np.maximum(self.high - self.so_far, self.so_far - self.low)
        never_defined = np.isnan(self.low)
        settled = never_defined | (reach <= allowed + _ROUNDING)
        value = np.where(settled, self.so_far, np.nan)
        return MetricValues(value, ~settled, self.low, self.high, self.support)


@dataclass(frozen=True)
class _Evidence:
    counted: Ints
    """The matrix."""
    weighted: Floats
    """The matrix, with each sampled row weighted by the rows it stands for."""
    certain: Floats
    """The part of the final weighted matrix that no open row can change."""
    open: Floats
    """The rest of it, by predicted class."""

    @classmethod
    def of(cls, tally: ConfusionCounts, policy: LabelPolicy) -> "_Evidence":
        counted = tally.matrix(policy)
        # Once an open row in a sampled class gets its label, it stands for silent rows too.
        vocal = counted.sum(-2) + tally.pending + tally.mislabelled
        final_weights = np.nan_to_num(divide(tally.decided, vocal))
        open_rows = (tally.pending + tally.mislabelled) * final_weights
        return cls(
            counted=counted,
            weighted=counted * tally.weights(policy)[..., None, :],
            certain=counted * final_weights[..., None, :],
            open=np.where(vocal == 0, tally.decided, open_rows),
        )

    def if_open_rows(self, *, flagged_are_hits: bool, others_are_misses: bool) -> Quadrants:
        """Each class against the rest, with all open rows turning out one way."""
        known = Quadrants.of(self.certain)
        flagged, others = self.open, self.open @ (1 - np.eye(self.open.shape[-1]))
        return Quadrants(
            tp=known.tp + flagged * flagged_are_hits,
            fp=known.fp + flagged * (not flagged_are_hits),
            fn=known.fn + others * others_are_misses,
            tn=known.tn + others * (not others_are_misses),
        )


def compute_metrics(tally: ConfusionCounts, policy: LabelPolicy) -> dict[MetricKey, MetricValues]:
    """Every figure, for each class and for the model. Of two classes, the positive one leads."""
    evidence = _Evidence.of(tally, policy)
    ranges = _class_ranges(evidence)
    by_class = {name: r.settle(relative=name == "base_rate") for name, r in ranges.items()}
    by_class["flag_rate"] = _flag_rate(tally).settle()

    overall = {
        "accuracy": _accuracy(evidence).settle(),
        "baseline_accuracy": _baseline_accuracy(evidence).settle(),
    }
    if policy.multilabel:
        overall |= {f"micro_{name}": by_class[name].of_class(1) for name in AVERAGED}
    else:
        sizes = evidence.weighted.sum(-1), evidence.certain.sum(-1), evidence.open.sum(-1)
        overall |= _averages(ranges, *sizes, support=evidence.counted.sum((-2, -1)))
        overall |= {f"micro_{name}": overall["accuracy"] for name in AVERAGED}
        overall["weighted_recall"] = overall["accuracy"]  # the same, and its bounds are tighter
    if len(policy.classes) == 2:
        overall |= {name: figure.of_class(1) for name, figure in by_class.items()}
    if policy.costs:
        overall["cost"] = _cost(evidence, policy.costs).settle(relative=True).of_class(1)

    return {MetricKey(name): figure for name, figure in overall.items()} | {
        MetricKey(name, of_class): figure.of_class(index)
        for index, of_class in enumerate(policy.classes)
        for name, figure in by_class.items()
    }


def over_tags(tally: ConfusionCounts, policy: LabelPolicy) -> dict[MetricKey, MetricValues]:
    """A multilabel model's macro and weighted averages. The tally is [..., tag]."""
    evidence = _Evidence.of(tally, policy)
    ranges = {
        name: _Range(*(array[..., 1] for array in vars(both).values()))
        for name, both in _class_ranges(evidence).items()
    }
    weights, certain = (m[..., 1, :].sum(-1) for m in (evidence.weighted, evidence.certain))
    support = evidence.counted.sum((-3, -2, -1))
    averages = _averages(ranges, weights, certain, evidence.open.sum((-2, -1)), support)
    return {MetricKey(name): figure for name, figure in averages.items()}


def _class_ranges(evidence: _Evidence) -> dict[str, _Range]:
    # Every ratio is monotone in each kind of open row, so its extremes lie at these corners.
    corners = [
        evidence.if_open_rows(flagged_are_hits=hits, others_are_misses=misses)
        for hits in (False, True)
        for misses in (False, True)
    ]
    weighted, counted = Quadrants.of(evidence.weighted), Quadrants.of(evidence.counted)
    ranges = {}
    for name, (hits, misses) in RATIOS.items():
        outcomes = [ratio(name, corner) for corner in corners]
        ranges[name] = _Range(
            so_far=ratio(name, weighted),
            low=np.fmin.reduce(outcomes),
            high=np.fmax.reduce(outcomes),
            support=add_up(counted, tuple({*hits, *misses})),
        )
    return ranges


def _flag_rate(tally: ConfusionCounts) -> _Range:
    decided = np.broadcast_to(tally.decided.sum(-1, keepdims=True), tally.decided.shape)
    rate = divide(tally.decided, decided)
    return _Range(rate, rate, rate, decided.astype(float))


def _share(evidence: _Evidence, so_far: Floats, certain: Floats) -> _Range:
    """A share of all rows, which each open row may or may not join."""
    open_rows = evidence.open.sum(-1)
    total = evidence.certain.sum((-2, -1)) + open_rows
    return _Range(
        so_far=divide(so_far, evidence.weighted.sum((-2, -1))),
        low=divide(certain, total),
        high=divide(certain + open_rows, total),
        support=evidence.counted.sum((-2, -1)).astype(float),
    )


def _accuracy(evidence: _Evidence) -> _Range:
    right = (np.trace(m, axis1=-2, axis2=-1) for m in (evidence.weighted, evidence.certain))
    return _share(evidence, *right)


def _baseline_accuracy(evidence: _Evidence) -> _Range:
    """The accuracy of always predicting the commonest class."""
    commonest = (m.sum(-1).max(-1) for m in (evidence.weighted, evidence.certain))
    return _share(evidence, *commonest)


def _cost(evidence: _Evidence, costs: Costs) -> _Range:
    def cost(errors: Quadrants) -> Floats:
        return errors.fp * costs.false_positive + errors.fn * costs.false_negative

    counted = Quadrants.of(evidence.counted)
    return _Range(
        so_far=cost(Quadrants.of(evidence.weighted)),
        low=cost(evidence.if_open_rows(flagged_are_hits=True, others_are_misses=False)),
        high=cost(evidence.if_open_rows(flagged_are_hits=False, others_are_misses=True)),
        support=counted.fp + counted.fn,
    )


def _averages(
    ranges: dict[str, _Range], weights: Floats, certain: Floats, unplaced: Floats, support: Ints
) -> dict[str, MetricValues]:
    equal = np.ones_like(weights)
    kinds = {"macro": (equal, equal, 0 * unplaced), "weighted": (weights, certain, unplaced)}
    return {
        f"{kind}_{name}": _average(ranges[name], support, *weighting).settle()
        for kind, weighting in kinds.items()
        for name in AVERAGED
    }


def _average(
    classes: _Range, support: Ints, weights: Floats, certain: Floats, unplaced: Floats
) -> _Range:
    """An average over classes. Its bounds always hold, but may not be reachable.

    `certain` is the weight that each class keeps for sure, and `unplaced` the weight that could go
    to any. That weight, and that of classes that may yet become defined, counts as 0 and as 1.
    """
    defined = ~np.isnan(classes.so_far)
    possible = ~np.isnan(classes.low)
    loose = unplaced * possible.any(-1) + (certain * (possible & ~defined)).sum(-1)
    firm = certain * defined
    total = firm.sum(-1) + loose
    return _Range(
        so_far=average(classes.so_far, weights),
        low=divide(np.nansum(firm * classes.low, -1), total),
        high=divide(np.nansum(firm * classes.high, -1) + loose, total),
        support=support.astype(float),
    )
