"""Records as JSON or CSV, on standard output."""

import csv
import json
import math
import re
import sys
from itertools import product

from monitor.analysis.scores import RANKING
from monitor.analysis.windows import BINARY_CELLS, ESTIMATED, FIGURES, MARKS, STATES, Record
from monitor.config import Model
from monitor.metrics.matrix import AVERAGED

_HEAD = ("start", "end", "segment", "state", "predictions")
_NUMBERS = (*FIGURES, *(f"{name}_estimate" for name in ESTIMATED))


def finite(value: object) -> object:
    """Returns the value with None for each NaN or infinity in it, as JSON has no such numbers."""
    match value:
        case dict():
            return {key: finite(item) for key, item in value.items()}
        case list() | tuple():
            return [finite(item) for item in value]
        case float() if not math.isfinite(value):
            return None
    return value


def write_object(record: Record) -> None:
    print(json.dumps(finite(record), indent=1))


def write_json(found: list[Record]) -> None:
    """A window to a line, so that grep and diff work too."""
    lines = ",\n".join(json.dumps(finite(record)) for record in found)
    sys.stdout.write(f"[\n{lines}\n]\n" if found else "[]\n")


def write_flat(found: list[Record], output: str) -> None:
    """As JSON or CSV."""
    if output == "json":
        write_json(found)
    elif found:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(found[0])
        for record in found:
            writer.writerow(
                json.dumps(v) if isinstance(v, dict) else as_text(v)
                for v in map(finite, record.values())
            )


def write_windows_csv(found: list[Record], model: Model) -> None:
    classes = model.classes
    cells = [f"actual_{a}_predicted_{p}" for a, p in product(classes, classes)]
    by_class = [] if model.binary else list(product((*AVERAGED, "support", *RANKING), classes))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(
        [
            *_HEAD,
            *STATES,
            *(BINARY_CELLS if model.binary else cells),
            *_NUMBERS,
            *(f"{name}_{of_class}" for name, of_class in by_class),
            "waiting",
            *MARKS,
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
                *(record[mark] for mark in MARKS),
            ]
        )


def as_text(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running a segment value as a formula."""
    if isinstance(value, str) and re.match(r"\s*(?!-\d+(\.\d+)?\Z)[=+\-@]", value):
        return f"'{value}"
    return value
