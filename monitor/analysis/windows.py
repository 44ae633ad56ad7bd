"""Windows as plain data, for commands and reports."""

import math
from dataclasses import replace
from datetime import date
from typing import Any

import pandas as pd

from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.analysis.query import Window, WindowQuery
from monitor.analysis.scores import CALIBRATION, RANKING, Scores
from monitor.config import Model
from monitor.core.calendar import day_of, days_between, iso
from monitor.core.counts import ConfusionCounts
from monitor.drift.estimate import Estimate
from monitor.metrics.compute import MetricValues, compute_metrics, over_tags
from monitor.metrics.intervals import Interval, intervals
from monitor.metrics.matrix import AVERAGED, RATIOS, MetricKey

Record = dict[str, Any]

BINARY_CELLS = ("tn", "fp", "fn", "tp")
CLASS_FIGURES = (*RATIOS, "flag_rate", *RANKING, *CALIBRATION)
FIGURES = (
    *CLASS_FIGURES,
    "accuracy",
    "baseline_accuracy",
    *(f"{kind}_{name}" for kind in ("macro", "micro", "weighted") for name in AVERAGED),
    "cost",
)
ESTIMATED = ("precision", "recall", "base_rate")
STATES = ("labelled", "pending", "unlabelled", "invalid")
MARKS = ("held_days", "days_under_other_settings")


def records(
    drift_input: DriftInput, query: WindowQuery, scores: Scores | None = None
) -> list[Record]:
    """The figures that come from scores are filled in only if `scores` are given."""
    history, model = drift_input.history, drift_input.history.model
    windows, rows = query.windows(history)
    tally, policy = history.cells(rows).per_slot(len(windows)), model.policy_for(query.version)
    whole_model = not (query.segment or query.version)
    estimates = drift_input.estimates(rows, len(windows)) if whole_model else {}
    figures, limits = compute_metrics(tally, policy), intervals(tally, policy)
    if windows and query.by != "hour" and not query.segment:
        if scores:
            figures |= scores.figures([_days(w, model) for w in windows], figures)
        if model.predictions.tag:
            figures |= over_tags(_by_tag(history, query, len(windows)), policy)
    counted = history.cells(rows, "counted").per_slot(len(windows))
    matrices, predictions = counted.matrix(policy), counted.predictions
    states, invalid = counted.states, counted.invalid
    doubts = _doubts(history, rows, query)

    def record(i: int, window: Window) -> Record:
        matrix = matrices[i]
        cells: Record = {"classes": list(model.classes), "matrix": matrix.tolist()}
        if model.binary:
            cells = dict(zip(BINARY_CELLS, matrix.ravel().tolist(), strict=True)) | cells
        return {
            "start": iso(window.start, model.timezone),
            "end": iso(window.end, model.timezone),
            "segment": window.segment,
            "state": "final" if window.final else "provisional",
            "predictions": int(predictions[i]),
            **{state: int(rows[i]) for state, rows in states.items()},
            "invalid_reasons": {reason: int(rows[i]) for reason, rows in invalid.items()},
            **cells,
            **_figures([MetricKey(name) for name in FIGURES], figures, limits, i),
            **_estimates(estimates, figures, i),
            "per_class": {
                of_class: {
                    "support": int(matrix[k].sum()),
                    **_figures(
                        [MetricKey(name, of_class) for name in CLASS_FIGURES], figures, limits, i
                    ),
                }
                for k, of_class in enumerate(model.classes)
            },
            **{mark: getattr(window, mark) for mark in MARKS},
            "contradictions": [kind for kind, slots in doubts.items() if i in slots],
        }

    return [record(i, window) for i, window in enumerate(windows)]


def _doubts(history: History, rows: pd.DataFrame, query: WindowQuery) -> dict[str, set[int]]:
    """The windows that have rows which each contradiction leaves open."""
    found = {}
    for one in history.contradictions:
        blended = rows["day"].isin(() if query.version else one.blended)
        found[str(one.kind)] = set(rows["slot"][one.doubts(rows) | blended].tolist())
    return found


def _days(window: Window, model: Model) -> list[date]:
    return list(days_between(*(day_of(t, model.timezone) for t in (window.start, window.end))))


def _by_tag(history: History, query: WindowQuery, windows: int) -> ConfusionCounts:
    """[window, tag]"""
    each, rows = replace(query, segment=history.model.predictions.tag).windows(history)
    if len({window.start for window in each}) != windows:
        return ConfusionCounts(
            ConfusionCounts.zeros(windows, 2).counts[:, None]
        )  # held from before there were tags
    counts = history.cells(rows).per_slot(len(each)).counts
    return ConfusionCounts(counts.reshape(windows, -1, *counts.shape[1:]))


def _figures(
    keys: list[MetricKey],
    figures: dict[MetricKey, MetricValues],
    limits: dict[MetricKey, Interval],
    i: int,
) -> Record:
    """Each figure or None, with the intervals of the numbers and the bounds of those that wait."""
    values: Record = dict.fromkeys(key.name for key in keys)
    known, waiting = {}, {}
    for key in keys:
        figure = figures.get(key)
        if figure and figure.waiting[i]:
            waiting[key.name] = [float(figure.low[i]), float(figure.high[i])]
        elif figure and not math.isnan(figure.value[i]):
            values[key.name] = float(figure.value[i])
            if key in limits:
                known[key.name] = [float(limit[i]) for limit in limits[key]]
    return values | {"intervals": known, "waiting": waiting}


def _estimates(
    estimates: dict[str, Estimate], figures: dict[MetricKey, MetricValues], i: int
) -> Record:
    """Only for the figures that wait: beside a settled figure, a guess would be noise."""
    given = {
        name: [float(part[i]) for part in estimate]
        for name, estimate in estimates.items()
        if figures[MetricKey(name)].waiting[i] and not math.isnan(estimate.value[i])
    }
    return {
        **{f"{name}_estimate": given[name][0] if name in given else None for name in ESTIMATED},
        "estimate_intervals": {name: limits for name, (_, *limits) in given.items()},
    }
