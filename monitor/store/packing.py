"""This module packs a day's summary into one value, as a pass reads hundreds of thousands of rows.

The rows are fixed-width and little-endian. A text column holds indexes into a JSON list of names.
Each stored value says which version of the layout it has. Days that the source has purged cannot be
counted again, so whoever changes a layout must raise `LAYOUT` and keep the earlier ones readable.
"""

import json
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.store.codecs import check_version

LAYOUT = 1
_TEXT, _COUNT, _NUMBER = "<u2", "<i8", "<f8"
_SHARED = [
    *((name, _TEXT) for name in ("version", "predicted", "actual", "invalid")),
    ("n", _COUNT),
]
_OWN = {
    "cells": [("hour", _COUNT), ("first_label", _NUMBER), ("last_label", _NUMBER)],
    "segment_cells": [("segment", _TEXT), ("value", _TEXT)],
    "scores": [
        ("scored_class", _TEXT),
        ("bin", "<i4"),
        *((name, _NUMBER) for name in ("minimum", "maximum", "total", "squares")),
    ],
    "delays": [("delay_hours", "<i4")],
}


class Packed(NamedTuple):
    day: date
    layout: int
    names: str
    rows: bytes


def pack(summary: str, frame: pd.DataFrame) -> Iterator[Packed]:
    """Packs a frame of the named summary, and yields one value for each day in it."""
    layout = _SHARED + _OWN[summary]
    rows, texts = np.zeros(len(frame), layout), [name for name, kind in layout if kind == _TEXT]
    for name, kind in layout:
        if kind != _TEXT:
            rows[name] = frame[name].to_numpy(kind)
    codes, names = [], list[str]()
    for name in texts:
        own, values = pd.factorize(frame[name])
        codes.append(own + len(names))
        # A NUL would be refused wherever the name is stored as text, on PostgreSQL.
        names += (value.replace("\0", "\N{REPLACEMENT CHARACTER}") for value in values)

    coded, (day_codes, days) = np.array(codes), pd.factorize(frame["day"])
    for i, day in enumerate(days):
        own = np.flatnonzero(day_codes == i)
        used, local = np.unique(coded[:, own], return_inverse=True)
        part = rows[own]
        for name, indexes in zip(texts, local.reshape(len(texts), -1), strict=True):
            part[name] = indexes
        yield Packed(day, LAYOUT, json.dumps([names[i] for i in used]), part.tobytes())


def unpack(summary: str, days: Sequence[Packed]) -> pd.DataFrame:
    """Turns the packed days of the named summary into one frame. `days` must be in order."""
    check_version("counts", max((day.layout for day in days), default=LAYOUT), LAYOUT)
    layout = np.dtype(_SHARED + _OWN[summary])
    rows = np.frombuffer(b"".join(day.rows for day in days), layout)
    sizes = np.array([len(day.rows) // layout.itemsize for day in days], dtype=np.int64)
    lists = json.loads(f"[{','.join(day.names for day in days)}]")
    codes, names = pd.factorize(np.array(list(chain(*lists)), dtype=object), sort=True)
    first_name = np.cumsum([0, *map(len, lists)])[:-1].repeat(sizes)

    dates = pd.Index([day.day for day in days], dtype=object)
    day = pd.Categorical.from_codes(np.arange(len(days)).repeat(sizes), dates, ordered=True)
    columns: dict[str, object] = {"day": day}
    text = pd.CategoricalDtype(pd.Index(names, dtype=object))
    for name, kind in _SHARED + _OWN[summary]:
        if kind == _TEXT:
            columns[name] = pd.Categorical.from_codes(codes[first_name + rows[name]], dtype=text)
        else:
            columns[name] = rows[name].copy()
    return pd.DataFrame(columns, copy=False)
