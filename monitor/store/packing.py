"""This module packs a day's summary into one value, as a pass reads hundreds of thousands of rows.

The rows are fixed-width and little-endian. A text column holds indexes into a JSON list of names.
Each stored value says which version of the layout it has. Days that the source has purged cannot be
counted again, so whoever changes a layout must raise `LAYOUT` and keep the earlier ones readable.

From layout 2 on, a value lists its own columns. So a model stores only the sums that it uses, and a
new column needs no new layout, only a default in `_OPTIONAL`.
"""

import json
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.core.summaries import NOTHING
from monitor.store.codecs import check_version

LAYOUT = 2
_TEXT, _COUNT, _NUMBER = "<u2", "<i8", "<f8"
_SHARED = {**dict.fromkeys(("version", "predicted", "actual", "invalid"), _TEXT), "n": _COUNT}
_SCORES = {
    "scored_class": _TEXT,
    "bin": "<i4",
    **dict.fromkeys(("minimum", "maximum", "total", "squares"), _NUMBER),
}
_OWN = {
    "cells": {"hour": _COUNT, "first_label": _NUMBER, "last_label": _NUMBER},
    "segment_cells": {"segment": _TEXT, "value": _TEXT},
    "scores": _SCORES,
    "segment_scores": {"segment": _TEXT, "value": _TEXT, **_SCORES},
    "delays": {"delay_hours": "<i4"},
    "labelling": {
        **dict.fromkeys(("band", "own_band"), "<i4"),
        "first_label_hours": "<i2",
        **dict.fromkeys(("segments", "strata", "peers"), _TEXT),
    },
    "features": {"feature": _TEXT, "value": _TEXT, "mean": _NUMBER, "spread": _NUMBER},
    "oddities": {"kind": _TEXT, "scored_class": _TEXT},
}
# Layout 1 has none of these. Each has its type, and what stands for it in a value that lacks it:
# another column, or 0, which for a text is the empty one.
_OPTIONAL: dict[str, tuple[str, str | int]] = {
    "first": (_TEXT, "actual"),
    "live": (_TEXT, 0),
    "retries": (_COUNT, 0),
    "weight": (_NUMBER, "n"),
    "squared_weight": (_NUMBER, "n"),
    "without_weight": (_COUNT, 0),
    "amount": (_NUMBER, 0),
    "squared_amount": (_NUMBER, 0),
    "without_amount": (_COUNT, "n"),
}


class Packed(NamedTuple):
    day: date
    layout: int
    names: str
    rows: bytes


def columns_of(summary: str, frame: pd.DataFrame) -> dict[str, NDArray[Any]]:
    """Gives `day` and every column that the named summary can have, with defaults where absent."""
    found = {"day": frame["day"].to_numpy(object)}
    for name, kind in _kinds(summary).items():
        if name in frame:
            found[name] = _typed(frame, name, kind)
        elif isinstance(default := _OPTIONAL[name][1], str):
            found[name] = found[default].astype(object if kind == _TEXT else kind)
        else:
            found[name] = np.full(len(frame), NOTHING, object) if kind == _TEXT else 0 * found["n"]
    return found


def keys_of(summary: str) -> list[str]:
    """Names the columns by which the named summary's rows are counted, `day` among them."""
    own = (name for name, kind in _OWN[summary].items() if kind != _NUMBER)
    return ["day", "version", "predicted", "actual", "invalid", "first", "live", *own]


def _kinds(summary: str) -> dict[str, str]:
    return _SHARED | _OWN[summary] | {name: kind for name, (kind, _) in _OPTIONAL.items()}


def _typed(frame: pd.DataFrame, name: str, kind: str) -> NDArray[Any]:
    if kind == _TEXT:
        return frame[name].to_numpy(object)
    numbers = frame[name].to_numpy(float)
    # A sum over rows that all lack their weight or amount is NULL.
    is_a_sum = name in _OPTIONAL or name in ("total", "squares")
    return (np.nan_to_num(numbers) if is_a_sum else numbers).astype(kind)


def _is_worth_storing(frame: pd.DataFrame, name: str) -> bool:
    kind, default = _OPTIONAL[name]
    if name not in frame or kind == _TEXT:
        return name in frame
    usual = frame[default].to_numpy(float) if isinstance(default, str) else default
    return bool((frame[name].to_numpy(float) != usual).any())


def pack(summary: str, frame: pd.DataFrame) -> Iterator[Packed]:
    """Packs a frame of the named summary, and yields one value for each day in it."""
    optional = {
        name: kind for name, (kind, _) in _OPTIONAL.items() if _is_worth_storing(frame, name)
    }
    kinds = _SHARED | _OWN[summary] | optional
    rows, texts = np.zeros(len(frame), list(kinds.items())), [n for n in kinds if kinds[n] == _TEXT]
    for name, kind in kinds.items():
        if kind != _TEXT:
            rows[name] = _typed(frame, name, kind)
    codes, names = [], list[str]()
    for name in texts:
        own, values = pd.factorize(frame[name], sort=True)
        codes.append(own + len(names))
        # A NUL would be refused wherever the name is stored as text, on PostgreSQL.
        names += (value.replace("\0", "\N{REPLACEMENT CHARACTER}") for value in values)

    coded, (day_codes, days) = np.array(codes), pd.factorize(frame["day"])
    # Databases give rows in any order, and sums of weights would differ with it in the last digit.
    keys = [*(rows[n] for n, kind in _OWN[summary].items() if "i" in kind), *coded, day_codes]
    order = np.lexsort([_narrow(key) for key in keys])
    for day, own in zip(days, np.split(order, np.bincount(day_codes).cumsum()), strict=False):
        is_used = np.bincount(coded[:, own].ravel()) > 0
        part, used = rows[own], np.flatnonzero(is_used)
        for name, indexes in zip(texts, (is_used.cumsum() - 1)[coded[:, own]], strict=True):
            part[name] = indexes
        header = {"optional": list(optional), "names": [names[i] for i in used]}
        yield Packed(day, LAYOUT, json.dumps(header), part.tobytes())


def _narrow(key: NDArray[Any]) -> NDArray[Any]:
    """Gives a sort key in 16 bits if it fits, as NumPy sorts those several times as fast."""
    return key.astype(np.int16) if (key == key.astype(np.int16)).all() else key


def unpack(summary: str, days: Sequence[Packed]) -> pd.DataFrame:
    """Turns the packed days of the named summary into one frame. `days` must be in order."""
    check_version("counts", max((day.layout for day in days), default=LAYOUT), LAYOUT)
    headers = [
        header if day.layout > 1 else {"optional": [], "names": header}
        for day, header in zip(
            days, json.loads(f"[{','.join(d.names for d in days)}]"), strict=True
        )
    ]
    lists = [[NOTHING], *(header["names"] for header in headers)]
    codes, names = pd.factorize(np.array(list(chain(*lists)), dtype=object), sort=True)
    codes, first_name = codes.astype(np.int32), np.cumsum([len(own) for own in lists])

    kinds, runs, sizes = _kinds(summary), list[dict[str, NDArray[Any]]](), list[int]()
    for optional, run in groupby(range(len(days)), key=lambda i: headers[i]["optional"]):
        indexes, stored = list(run), [*_SHARED, *_OWN[summary], *optional]
        layout = np.dtype([(name, kinds[name]) for name in stored])
        rows = np.frombuffer(b"".join(days[i].rows for i in indexes), layout)
        sizes += (len(days[i].rows) // layout.itemsize for i in indexes)
        offsets = first_name[indexes].repeat(sizes[-len(indexes) :])
        runs.append({n: codes[rows[n] + offsets] if kinds[n] == _TEXT else rows[n] for n in stored})

    dates = pd.Index([day.day for day in days], dtype=object)
    day = pd.Categorical.from_codes(np.arange(len(days)).repeat(sizes), dates, ordered=True)
    columns: dict[str, Any] = {"day": day}
    text, defaults = pd.CategoricalDtype(pd.Index(names, dtype=object)), dict[object, Any]()
    for name, kind in kinds.items():
        if name in _OPTIONAL and not any(name in run for run in runs):
            # Most models have none of these, so columns with the same default share their memory.
            if _OPTIONAL[name] not in defaults:
                defaults[_OPTIONAL[name]] = _joined(runs, name, kind, text)
            columns[name] = defaults[_OPTIONAL[name]]
        else:
            columns[name] = _joined(runs, name, kind, text)
    return pd.DataFrame(columns, copy=False)


def _joined(
    runs: list[dict[str, NDArray[Any]]], name: str, kind: str, text: pd.CategoricalDtype
) -> Any:
    """Joins one column of several runs of days, with its default where a run lacks it."""

    def of(run: dict[str, NDArray[Any]]) -> NDArray[Any]:
        default = name if name in run else _OPTIONAL[name][1]
        return run[default] if isinstance(default, str) else np.zeros(len(run["n"]), np.int8)

    column = np.concatenate([np.zeros(0, np.int8), *map(of, runs)])
    if kind == _TEXT:
        return pd.Categorical.from_codes(column, dtype=text, validate=False)
    return column.astype(kind, copy=False)
