"""Windows as plain data, and that data as JSON or CSV."""

import csv
import json
import math
import re
from itertools import product
from typing import Any, TextIO

from monitor.config import Model
from monitor.drift.estimate import Estimate
from monitor.history import Window
from monitor.scoring.figures import Figure, score
from monitor.scoring.intervals import Interval, intervals
from monitor.scoring.matrix import AVERAGED, RATIOS, Key
from monitor.scoring.tally import Rules, Tally
from monitor.windows import iso

Record = dict[str, Any]

BINARY_CELLS = ("tn", "fp", "fn", "tp")
CLASS_FIGURES = (*RATIOS, "flag_rate")
FIGURES = (
    *CLASS_FIGURES,
    "accuracy",
    "baseline_accuracy",
    *(f"{kind}_{name}" for kind in ("macro", "micro", "weighted") for name in AVERAGED),
    "cost",
)
ESTIMATED = ("precision", "recall", "base_rate")
_NUMBERS = (*FIGURES, *(f"{name}_estimate" for name in ESTIMATED))
_HEAD = ("start", "end", "segment", "state", "predictions")
STATES = ("labelled", "pending", "unlabelled", "invalid")
_MARKS = ("held_days", "days_under_other_settings")


def records(
    model: Model, rules: Rules, windows: list[Window], tally: Tally, estimates: dict[str, Estimate]
) -> list[Record]:
    figures, limits = score(tally, rules), intervals(tally, rules)
    matrices, predictions = tally.matrix(rules), tally.predictions
    states, invalid = tally.states, tally.invalid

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
            **_figures([Key(name) for name in FIGURES], figures, limits, i),
            **_estimates(estimates, figures, i),
            "per_class": {
                of_class: {
                    "support": int(matrix[k].sum()),
                    **_figures([Key(name, of_class) for name in CLASS_FIGURES], figures, limits, i),
                }
                for k, of_class in enumerate(model.classes)
            },
            **{mark: getattr(window, mark) for mark in _MARKS},
        }

    return [record(i, window) for i, window in enumerate(windows)]


def _figures(
    keys: list[Key], figures: dict[Key, Figure], limits: dict[Key, Interval], i: int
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


def _estimates(estimates: dict[str, Estimate], figures: dict[Key, Figure], i: int) -> Record:
    """Only for the figures that wait: beside a settled figure, a guess would be noise."""
    given = {
        name: [float(part[i]) for part in estimate]
        for name, estimate in estimates.items()
        if figures[Key(name)].waiting[i] and not math.isnan(estimate.value[i])
    }
    return {
        **{f"{name}_estimate": given[name][0] if name in given else None for name in ESTIMATED},
        "estimate_intervals": {name: limits for name, (_, *limits) in given.items()},
    }


def write_json(found: list[Record], out: TextIO) -> None:
    """A window to a line, so that grep and diff work too."""
    lines = ",\n".join(json.dumps(record, allow_nan=False) for record in found)
    out.write(f"[\n{lines}\n]\n" if found else "[]\n")


def write_csv(found: list[Record], model: Model, out: TextIO) -> None:
    classes = model.classes
    cells = [f"actual_{a}_predicted_{p}" for a, p in product(classes, classes)]
    by_class = [] if model.binary else list(product((*AVERAGED, "support"), classes))
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(
        [
            *_HEAD,
            *STATES,
            *(BINARY_CELLS if model.binary else cells),
            *_NUMBERS,
            *(f"{name}_{of_class}" for name, of_class in by_class),
            "waiting",
            *_MARKS,
        ]
    )
    for record in found:
        writer.writerow(
            [
                *(as_text(record[name]) for name in (*_HEAD, *STATES)),
                *(n for row in record["matrix"] for n in row),
                *(record[name] for name in _NUMBERS),
                *(record["per_class"][of_class][name] for name, of_class in by_class),
                " ".join(record["waiting"]),
                *(record[mark] for mark in _MARKS),
            ]
        )


def as_text(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running a segment value as a formula."""
    if isinstance(value, str) and re.match(r"\s*(?!-\d+(\.\d+)?\Z)[=+\-@]", value):
        return f"'{value}"
    return value
