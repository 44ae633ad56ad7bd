"""Packing a day's summary into one value, as a pass reads hundreds of thousands of rows.

Each stored value says which version of the layout it has. Days that the source has purged cannot be
counted again, so whoever changes a layout must raise `LAYOUT` and keep the earlier ones readable.

1. Rows of fixed width, little-endian. A text column holds indexes into a JSON list of names.
2. The same, but a value lists which of the columns with a default it has. So a model stores only
   the sums that it uses, and a new column needs no new layout.
3. The same columns, compressed by their planes as in planes.py. Scores have the short form of
   score_sums.py, whose planes follow the others.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.arrays import Ints, combination_codes, one_row_of_each
from monitor.core.counts import Coded
from monitor.core.summaries import NOTHING, NUMBER, SUMMARIES, TEXT, SummaryColumn, SummarySpec
from monitor.core.table import Table
from monitor.store import score_sums
from monitor.store.codecs import check_version
from monitor.store.columns import Columns, joined, own_columns, with_defaults
from monitor.store.planes import Types, columns_from, compressor, decompressed, planes_of, width_of

LAYOUT = 3
_IS_UNEQUAL = "is_unequal"
"""A column that marks the groups whose scores are not all equal."""


class Packed(NamedTuple):
    """One day of one summary, as it is stored."""

    day: date
    layout: int
    names: str
    """JSON with the number of `rows`, their optional columns, and the names that texts index."""
    rows: bytes


def pack(summary: str, table: Table) -> Iterator[Packed]:
    """Packs a table of the named summary, and yields one value for each day in it.

    >>> names = ["day", "version", "predicted", "actual", "invalid", "delay_hours", "n"]
    >>> table = Table.from_rows([(date(2025, 3, 3), "v1", "a", "b", "", 24, 7)], names)
    >>> unpack("delays", list(pack("delays", table))).to_frame(["first", "n", "weight"])
      first  n  weight
    0     b  7     7.0
    """
    if not table:
        return
    spec = SUMMARIES[summary]
    columns = own_columns(spec, table)
    stored = [column for column in spec.columns.values() if _is_worth_storing(columns, column)]
    optional = [column.name for column in stored if column.default is not None]
    texts = [column.name for column in stored if column.dtype == TEXT]
    # Rows with the same day and texts make a run. There are far fewer runs than rows.
    run = combination_codes(columns[name] for name in ("day", *reversed(texts)))
    example, run_sizes = one_row_of_each(run), np.bincount(run)
    day: Coded[date] = columns["day"][example]
    edges = np.append(0, np.bincount(day.codes, run_sizes).cumsum()).astype(np.int64)
    indexes, names = _indexes_by_day(day, [columns[name][example] for name in texts])

    # Databases give rows in any order, and sums of weights would differ with it in the last digit.
    numbers = [columns[c.name] for c in stored if c.role == "key" and c.dtype != TEXT]
    order = _order_by([*numbers, run])
    columns = {c.name: columns[c.name].take(order) for c in stored if c.dtype != TEXT}
    columns |= dict(zip(texts, indexes.repeat(run_sizes, axis=1), strict=True))

    short, short_edges = np.empty((0, 0), np.uint8), 0 * edges
    if spec.has_scores:
        columns[_IS_UNEQUAL] = columns["minimum"] != columns["maximum"]
        unequal = np.flatnonzero(columns[_IS_UNEQUAL])
        needed = ("minimum", *score_sums.REPLACED, "weight" if "weight" in columns else "n")
        short_form = score_sums.shortened(*(columns[name][unequal] for name in needed))
        short = planes_of(short_form, score_sums.TYPES)
        short_edges = unequal.searchsorted(edges)
    types = _plane_types(spec, optional)
    planes = planes_of(columns, types)
    whole_numbers = width_of({name: dtype for name, dtype in types.items() if dtype != NUMBER})

    compress = compressor()
    for i in np.flatnonzero(np.diff(edges)).tolist():
        of_day = planes[:, edges[i] : edges[i + 1]]
        blocks = [of_day[:whole_numbers], of_day[whole_numbers:]]
        blocks.append(short[:, short_edges[i] : short_edges[i + 1]])
        header = {"rows": of_day.shape[1], "optional": optional, "names": names[i]}
        text = json.dumps(header, separators=(",", ":"))
        yield Packed(day.names[i], LAYOUT, text, compress(blocks))


def unpack(summary: str, days: Sequence[Packed]) -> Table:
    """Gives every column of the named summary from its packed `days`, which must be in order."""
    spec = SUMMARIES[summary]
    headers = _headers(spec, [(day.layout, day.names, len(day.rows)) for day in days])
    name_lists = [[NOTHING], *(header["names"] for header in headers)]
    every = Coded.of(chain(*name_lists))
    first_name = np.cumsum([len(own) for own in name_lists])  # of each day, as an index into every
    dates = [day.day for day in days]

    def read(run: list[int], layout: int, optional: list[str]) -> Columns:
        sizes = [headers[i]["rows"] for i in run]
        packed = [days[i].rows for i in run]
        if layout < 3:
            columns = _from_rows(spec, optional, packed)
        else:
            columns = _from_planes(spec, optional, packed, sizes)
        offsets = first_name[run].repeat(sizes)
        for name in (name for name in columns if spec.columns[name].dtype == TEXT):
            columns[name] = Coded(every.codes.take(columns[name] + offsets), every.names)
        day = Coded(np.array(run, np.min_scalar_type(-len(days) - 2)).repeat(sizes), dates)
        return with_defaults(spec, columns | {"day": day})

    # A run of days that have the same layout and optional columns is read at once.
    runs = groupby(range(len(days)), key=lambda i: (days[i].layout, headers[i]["optional"]))
    parts = [read(list(run), *kind) for kind, run in runs]
    return Table.of(joined(parts or [read([], 1, [])]))


def numbers_of_rows(summary: str, days: Sequence[tuple[int, str, int]]) -> list[int]:
    """Counts the rows of packed days, each given as its layout, its names and its length."""
    return [header["rows"] for header in _headers(SUMMARIES[summary], days)]


def _headers(spec: SummarySpec, days: Sequence[tuple[int, str, int]]) -> list[dict[str, Any]]:
    """Reads the `names` of days, with what earlier layouts leave to be worked out."""
    check_version("counts", max((layout for layout, *_ in days), default=LAYOUT), LAYOUT)
    headers = json.loads(f"[{','.join(names for _, names, _ in days)}]")  # quicker in one call
    for i, (layout, _, length) in enumerate(days):
        if layout < 2:
            headers[i] = {"optional": [], "names": headers[i]}
        if layout < 3:
            headers[i]["rows"] = length // width_of(_types(spec, headers[i]["optional"]))
    return list(headers)


def _from_rows(spec: SummarySpec, optional: list[str], days: list[bytes]) -> Columns:
    types = _types(spec, optional)
    rows = np.frombuffer(b"".join(days), np.dtype(list(types.items())))
    return {name: rows[name].copy() for name in types}


def _from_planes(
    spec: SummarySpec, optional: list[str], days: list[bytes], sizes: list[int]
) -> Columns:
    types = _plane_types(spec, optional)
    width, short_width = width_of(types), width_of(score_sums.TYPES)
    planes = np.empty((width, sum(sizes)), np.uint8)
    short, start = [], 0
    for of_day, size in zip(decompressed(days), sizes, strict=True):
        planes[:, start : start + size] = of_day[: width * size].reshape(width, size)
        short.append(of_day[width * size :].reshape(short_width, -1).copy())
        start += size
    columns = columns_from(planes, types)
    if spec.has_scores:
        unequal = np.flatnonzero(columns.pop(_IS_UNEQUAL))
        weight = columns.get("weight", columns["n"])
        short_form = columns_from(np.concatenate(short, axis=1), score_sums.TYPES)
        columns |= score_sums.restored(columns["minimum"], weight, unequal, short_form)
    return columns


def _types(spec: SummarySpec, optional: list[str]) -> Types:
    """Gives the stored columns: those that have no default, then the `optional`."""
    required = [name for name, column in spec.columns.items() if column.default is None]
    return {name: spec.columns[name].dtype for name in (*required, *optional)}


def _plane_types(spec: SummarySpec, optional: list[str]) -> Types:
    """Gives the columns that have a value for every row in layout 3, the whole numbers first."""
    types = dict(_types(spec, optional))
    if spec.has_scores:
        types = {name: dtype for name, dtype in types.items() if name not in score_sums.REPLACED}
        types[_IS_UNEQUAL] = "?"
    return dict(sorted(types.items(), key=lambda item: item[1] == NUMBER))


def _is_worth_storing(columns: Columns, column: SummaryColumn) -> bool:
    """Says whether a column must be stored. A sum need not be if it equals its default."""
    default = column.default
    if default is None or column.name not in columns:
        return column.name in columns
    if column.dtype == TEXT:
        return isinstance(default, str) or not columns[column.name].isin([NOTHING]).all()
    usual = columns[default] if isinstance(default, str) else default
    return bool((columns[column.name] != usual).any())


def _order_by(keys: list[NDArray[Any]]) -> Ints:
    """Sorts by whole numbers, the last key first. NumPy is quickest on keys of 16 bits or fewer."""
    ranges = [(key, key.min(), int(key.max()) - int(key.min())) for key in keys]
    narrow = [(key - low).astype(np.min_scalar_type(size)) for key, low, size in ranges if size]
    return np.lexsort(narrow) if narrow else np.arange(len(keys[0]))


def _indexes_by_day(
    day: Coded[date], texts: list[Coded[str]]
) -> tuple[NDArray[Any], list[list[str]]]:
    """Gives texts as [column, row] of indexes into their day's names, and each day's names."""
    # A NUL would be refused wherever the name is stored as text, on PostgreSQL.
    every = Coded.joined(texts).renamed(
        lambda name: name.replace("\0", "\N{REPLACEMENT CHARACTER}")
    )
    days = np.tile(day.codes, len(texts))
    pair = combination_codes([days, every])
    example = one_row_of_each(pair)
    starts = days[example].searchsorted(np.arange(len(day.names) + 1))
    used = [every.names[code] for code in every.codes[example].tolist()]
    indexes = (pair - starts[days]).astype(TEXT).reshape(len(texts), -1)
    return indexes, [used[start:end] for start, end in pairwise(starts.tolist())]
