"""Results as plain data: the fields of the commands' JSON, and the columns of their CSV.

These names are public, and docs/commands.md lists them. The Python API's DataFrames have them too.
"""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np

from monitor.analysis.windows import BINARY_CELLS, Window, WindowTable
from monitor.core.calendar import iso
from monitor.core.counts import INVALID_REASONS, LABEL_STATES
from monitor.drift.estimate import ESTIMATED
from monitor.metrics.catalogue import AVERAGED, METRICS
from monitor.metrics.compute import MetricKey

Record = dict[str, Any]

_OF_A_CLASS = [name for name, spec in METRICS.items() if spec.has_class_values]
_CLASS_COLUMNS = (*AVERAGED, "support", "roc_auc", "average_precision")
# Programs may count CSV columns, so the metrics after this one go behind all other columns.
_LAST_INNER_METRIC = "cost"


def window_record(window: Window) -> Record:
    model = window.table.model
    estimates = {name: window.estimate(name) for name in ESTIMATED}
    return {
        "start": iso(window.start, model.timezone),
        "end": iso(window.end, model.timezone),
        "segment": window.value,
        "state": window.state,
        **{kind: window.rows(kind) for kind in ("predictions", *LABEL_STATES)},
        "invalid_reasons": {reason: window.rows(reason) for reason in INVALID_REASONS},
        **(window.cells if model.binary else {}),
        "classes": list(model.classes),
        "matrix": window.matrix.tolist(),
        **_metrics(window, METRICS, None),
        **{f"{name}_estimate": estimate.value for name, estimate in estimates.items()},
        "estimate_intervals": {name: x.interval for name, x in estimates.items() if x.interval},
        "per_class": {
            of_class: {
                "support": window.support(of_class),
                **_metrics(window, _OF_A_CLASS, of_class),
            }
            for of_class in model.classes
        },
        "held_days": window.held_days,
        "days_under_other_settings": window.days_under_other_settings,
        "contradictions": window.contradictions,
    }


def _metrics(window: Window, names: Iterable[str], of_class: str | None) -> Record:
    found = {name: window[name, of_class] for name in names}
    return {
        **{name: metric.value for name, metric in found.items()},
        "intervals": {name: metric.interval for name, metric in found.items() if metric.interval},
        "waiting": {name: metric.waiting for name, metric in found.items() if metric.waiting},
    }


def window_columns(table: WindowTable) -> dict[str, Any]:
    """Lays windows out flat, as a list or an array for each column. A missing number is NaN."""
    model, classes, none = table.model, table.model.classes, np.full(len(table), np.nan)
    names, inner = list(METRICS), list(METRICS).index(_LAST_INNER_METRIC) + 1

    def values(name: str, of_class: str | None = None) -> object:
        if name == "support":
            return table.matrices[:, classes.index(str(of_class))].sum(-1)
        column = table.metrics.get(MetricKey(name, of_class))
        return column.value if column else none

    cells = [f"actual_{a}_predicted_{p}" for a, p in product(classes, classes)]
    flat = table.matrices.reshape(len(table), len(cells)).T
    waiting = {
        n: table.metrics[key].waiting for n in names if (key := MetricKey(n)) in table.metrics
    }
    by_class = () if model.binary else product(_CLASS_COLUMNS, classes)
    return {
        "start": [iso(start, model.timezone) for start in table.starts.tolist()],
        "end": [iso(end, model.timezone) for end in table.ends.tolist()],
        "segment": table.values,
        "state": [window.state for window in table],
        **{kind: table.row_counts[kind] for kind in ("predictions", *LABEL_STATES)},
        **dict(zip(BINARY_CELLS if model.binary else cells, flat, strict=True)),
        **{name: values(name) for name in names[:inner]},
        **{f"{n}_estimate": table.estimates.get(n, [none])[0] for n in ESTIMATED},
        **{f"{name}_{of_class}": values(name, of_class) for name, of_class in by_class},
        "waiting": [" ".join(n for n in waiting if waiting[n][i]) for i in range(len(table))],
        "held_days": table.held_days,
        "days_under_other_settings": table.days_under_other_settings,
        **{name: values(name) for name in names[inner:]},
    }
