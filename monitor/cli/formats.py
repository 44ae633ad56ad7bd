"""Records as JSON or CSV, on standard output."""

import csv
import json
import re
import sys
from collections.abc import Iterable
from itertools import chain
from types import SimpleNamespace
from typing import Any

import numpy as np

from monitor.outputs.json_text import finite, json_array_in_pieces
from monitor.outputs.records import Record


def write_object(record: Record) -> None:
    print(json.dumps(finite(record), indent=1))


def write_json(found: Iterable[Record]) -> None:
    sys.stdout.writelines(json_array_in_pieces(found))


def write_flat(found: list[Record], output: str) -> None:
    """Prints records as JSON, or as CSV with a row for each."""
    if output == "json":
        write_json(found)
    elif found:
        _write_csv([found[0], *(record.values() for record in found)])


def write_columns(columns: dict[str, Any]) -> None:
    """Writes CSV from a list or an array for each column."""
    lists = (x.tolist() if isinstance(x, np.ndarray) else x for x in columns.values())
    _write_csv(chain([columns], zip(*lists, strict=True)))


def _write_csv(rows: Iterable[Iterable[object]]) -> None:
    # Told to end lines with a line feed alone, the writer would leave a carriage return unquoted.
    lines = SimpleNamespace(write=lambda line: print(line.removesuffix("\r\n")))
    csv.writer(lines).writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    value = finite(value)
    return json.dumps(value) if isinstance(value, dict | list) else as_text(value)


def as_text(value: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run as a formula.

    A segment value, an id or a feature could be such text.
    """
    if isinstance(value, str) and re.match(r"\s*(?!-\d+(\.\d+)?\Z)[=+\-@]", value):
        return f"'{value}"
    return value
