"""Loads pandas DataFrames, for the Python API."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from monitor.config import Model
from monitor.errors import UsageError, suggest
from monitor.source.dialects.duck_driver import identifier
from monitor.source.loading import nested
from monitor.source.loading.duck import DuckDBLoader, Loaded, Wanted, bytes_as_text
from monitor.source.loading.typed import with_typed_copies
from monitor.source.paths import NESTED_TYPES, as_json, split
from monitor.source.user_sql import may_use_column

LabelFrames = pd.DataFrame | Mapping[str, pd.DataFrame]
"""The labels of a model's only feed, or those of each feed by its name."""


class FrameLoader(DuckDBLoader):
    def __init__(self, model: Model, predictions: pd.DataFrame, labels: LabelFrames) -> None:
        super().__init__(model)
        frames = [predictions, *_in_order_of_feeds(model, labels)]
        self._frames = dict(zip(self._tables, frames, strict=True))

    def _load(self, database: DuckDBPyConnection, name: str, wanted: Wanted) -> Loaded:
        database.register("frame", _readable(wanted.first.key, self._frames[wanted.first], wanted))
        fields = nested.fields_of(database, "FROM frame")
        found = zip(wanted.columns, nested.find_all(fields, wanted.columns), strict=True)
        paths = {path: field.sql for path, field in found if field and field.json}
        added = "".join(f", {sql} AS {identifier(path)}" for path, sql in paths.items())
        # Copied once, because a pass reads the table several times and Python's strings are slow.
        select = with_typed_copies(
            database, self.model, wanted.table, f"SELECT *{added} FROM frame"
        )
        database.execute(f"CREATE OR REPLACE TABLE {name} AS {select}")
        return Loaded(where=wanted.table.where, paths=list(paths))


def _in_order_of_feeds(model: Model, labels: LabelFrames) -> list[pd.DataFrame]:
    names = [feed.name for feed in model.feeds]
    if not isinstance(labels, Mapping):
        if names[1:]:
            raise UsageError(
                f"the model has {len(names)} feeds, so labels must be a dict with a DataFrame for "
                f"each of: {', '.join(names)}"
            )
        return [labels]
    for name in labels:
        if name not in names:
            raise UsageError(
                f"labels has {name!r}, and no feed has that name; {suggest(str(name), names)}"
            )
    if missing := [name for name in names if name not in labels]:
        raise UsageError(f"labels has no DataFrame for the feed {missing[0]!r}")
    return [labels[name] for name in names]


def _readable(name: str, frame: object, wanted: Wanted) -> pd.DataFrame:
    """Gives the columns that the config names, in types that DuckDB reads without guessing.

    A named index counts as a column. The other columns keep only their names, for error messages.
    """
    if not isinstance(frame, pd.DataFrame):
        raise UsageError(f"{name} must be a pandas DataFrame, not {type(frame).__name__}")
    if not len(frame.columns):
        raise UsageError(f"{name} has no columns")
    levels = [n for n in frame.index.names if isinstance(n, str) and n not in frame.columns]
    columns = [(level, frame.index.get_level_values(level).to_series()) for level in levels]
    columns += ((str(label), values) for label, values in frame.items())
    labels = [label for label, _ in columns]
    configured = {found[0] for _, path in wanted.keyed_columns if (found := split(path, labels))}
    kept: dict[str, tuple[str, Any]] = {}
    # DuckDB ignores letter case, so of two names that differ only in that, the config's own wins.
    for label, values in sorted(columns, key=lambda column: column[0] in configured):
        if label in configured and labels.count(label) > 1:
            raise UsageError(f"{name} has more than one column named {label!r}")
        is_used = label in configured or may_use_column(wanted.table.where, label)
        kept[label.casefold()] = (label, _with_a_plain_type(values).array if is_used else False)
    return pd.DataFrame(dict(kept.values()), index=pd.RangeIndex(len(frame)))


def _with_a_plain_type(values: pd.Series) -> pd.Series:
    """Leaves numbers, booleans and times as they are, and turns anything else into text."""
    if values.dtype.kind in "OV" and pd.api.types.infer_dtype(values) != "string":
        cells = (as_json(cell) if isinstance(cell, NESTED_TYPES) else cell for cell in values)
        values = pd.Series(cells, dtype=object)
    dtype = values.dtype
    hides_type = isinstance(dtype, pd.CategoricalDtype | pd.SparseDtype) or dtype == np.dtype("O")
    if hides_type or (isinstance(dtype, np.dtype) and not dtype.isnative):
        values = pd.Series(pd.array(values.to_numpy(object)))
    if pd.api.types.infer_dtype(values) == "bytes":
        values = values.map(bytes_as_text, na_action="ignore")
    return values if values.dtype.kind in "biufM" else values.astype("string")
