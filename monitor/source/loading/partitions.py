"""Leaves out the files whose `name=value` folders show that no row passes the table's `where`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from duckdb import DuckDBPyConnection

from monitor.source.dialects.duck_driver import identifier, literal
from monitor.source.loading.file_listing import Listing, partitions_of
from monitor.source.loading.nested import fields_of
from monitor.source.user_sql import embeddable, may_use_column

_DELTA_TYPES = {"string": "TEXT", "date": "DATE", "integer": "INTEGER", "long": "BIGINT"}


def partitions_in(where: str | None, listing: Listing) -> set[str]:
    """Names the partitions that a `where` may use."""
    if listing.delta:
        types = {column.name: str(column.type.type) for column in listing.delta.schema().fields}
        names = {n for n in listing.delta.metadata().partition_columns if types[n] in _DELTA_TYPES}
    else:
        names = {name for file in listing.files for name in partitions_of(file)}
    return {name for name in names if may_use_column(where, name)}


def without_other_partitions(
    database: DuckDBPyConnection,
    where: str,
    listing: Listing,
    columns_from_folders: Callable[[str], Collection[str] | None],
) -> Listing:
    """Narrows a listing to the files that may have a row for `where`, and at least one.

    If a file has a column that is named like its folder, its own values count. So one file is
    opened, by `columns_from_folders`, which gives None if that file does not name its columns.
    """
    if listing.delta:
        return _of_delta(database, where, listing)
    folders = list(map(partitions_of, listing.files))

    def chosen(names: Collection[str]) -> list[str]:
        passes = _may_pass(database, where, dict.fromkeys(names, "TEXT"), folders)
        return [file for file, may in zip(listing.files, passes, strict=True) if may]

    names = partitions_in(where, listing)
    kept = chosen(names)
    if len(kept) == len(listing.files):
        return listing
    for file in [*kept, *listing.files]:
        if (from_folders := columns_from_folders(file)) is not None:
            kept = chosen(names.intersection(from_folders))
            return listing.only({file, *kept})
    return listing


def _of_delta(database: DuckDBPyConnection, where: str, listing: Listing) -> Listing:
    assert listing.delta is not None
    names = partitions_in(where, listing)
    columns = (column for column in listing.delta.schema().fields if column.name in names)
    types = {column.name: _DELTA_TYPES[str(column.type.type)] for column in columns}
    found = listing.delta.partitions()
    passes = _may_pass(database, where, types, found)
    kept = [values for values, may in zip(found, passes, strict=True) if may]

    def condition(name: str) -> str:
        texts = sorted({literal(values[name]) for values in kept if values[name] is not None})
        is_null = f"{identifier(name)} IS NULL"
        return f"({identifier(name)} IN ({', '.join(texts)}) OR {is_null})" if texts else is_null

    return replace(listing, delta_filter=" AND ".join(map(condition, sorted(names))))


def _may_pass(
    database: DuckDBPyConnection,
    where: str,
    types: Mapping[str, str],
    partitions: Sequence[Mapping[str, str | None]],
) -> list[bool]:
    """Says of each partition whether its values, of the columns in `types`, may pass `where`."""
    from monitor.source.loading import rewriting

    if not (types and partitions):
        return [True] * len(partitions)
    columns = (
        f"unnest([{', '.join(literal(values.get(name)) for values in partitions)}])::{type_} "
        f"AS {identifier(name)}"
        for name, type_ in types.items()
    )
    rows = f"SELECT {', '.join(columns)}"
    condition = rewriting.part_about(embeddable(where), types)
    condition = rewriting.with_casts(database, condition, fields_of(database, rows))
    # A value that the condition cannot read is left for the pass to fail on.
    select = f"SELECT coalesce(TRY(({condition}) IS TRUE), true) FROM ({rows})"
    passes = zip(database.sql(select).fetchall(), partitions, strict=True)
    return [may or not types.keys() <= values.keys() for (may,), values in passes]
