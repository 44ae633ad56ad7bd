"""Records as JSON or CSV, on standard output."""

import csv
import json
import math
import re
import sys
from typing import Any

import numpy as np

from monitor.outputs.records import Record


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
    """Prints records as a JSON array with one on each line, so that grep and diff work too."""
    lines = ",\n".join(json.dumps(finite(record)) for record in found)
    sys.stdout.write(f"[\n{lines}\n]\n" if found else "[]\n")


def write_flat(found: list[Record], output: str) -> None:
    """Prints records as JSON, or as CSV with a row for each."""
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


def write_columns(columns: dict[str, Any]) -> None:
    """Writes CSV from a list or an array for each column."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    lists = (x.tolist() if isinstance(x, np.ndarray) else x for x in columns.values())
    writer.writerows((as_text(finite(cell)) for cell in row) for row in zip(*lists, strict=True))


def as_text(value: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run as a formula.

    A segment value could be such text.
    """
    if isinstance(value, str) and re.match(r"\s*(?!-\d+(\.\d+)?\Z)[=+\-@]", value):
        return f"'{value}"
    return value
