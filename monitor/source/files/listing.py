"""This module turns a `file` into a list of files: it may name one, a folder of parts or a glob."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from monitor.config import Table
from monitor.config.tables import Format
from monitor.config.values import is_remote
from monitor.errors import AfterscoreError
from monitor.source.files.delta import LOG, files_stand_alone, open_delta
from monitor.source.files.stores import Store, reading, store_of

if TYPE_CHECKING:
    from deltalake import DeltaTable

_FORMAT_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys(("parquet", "pq"), "parquet"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("csv", "tsv"), "csv"),
}
DATA_SUFFIX = re.compile(
    rf"\.({'|'.join(_FORMAT_BY_SUFFIX)})(\.(gz|gzip|bz2|xz|zst|snappy))?$", re.I
)
_FROM_THE_FIRST_WILDCARD = r"/[^/]*[*?[].*"
_PARTITIONS_AND_NAME = r"(/[^/]+=[^/]*)*/[^/]+$"

_Found = dict[str, dict[str, Any]]
"""This maps the path or URL of each file to what its store says of it."""


@dataclass(frozen=True)
class Listing:
    format: Format
    store: Store
    files: list[str]
    """These are the paths or URLs of the files, except those of zero bytes."""
    state: object
    """This changes whenever any row does."""
    delta: "DeltaTable | None" = None


def list_files(table: Table) -> Listing:
    place = table.place
    with reading(place):
        store = store_of(place)
        if table.format == "delta" or store.isdir(f"{place}/{LOG}"):
            delta = open_delta(place)
            return Listing("delta", store, [], (delta.metadata().id, delta.version()), delta)
        found, root = _find(store, place)
        if not found:
            problem = f"there is no file at {place}"
            raise AfterscoreError(problem, public=problem)
        if table.format == "parquet" or any(_format_of(path) == "parquet" for path in found):
            found = _without_removed(store, found, root)
    files = [path for path, facts in found.items() if facts["size"]]
    format_ = table.format or _shared_format(files or list(found) or [place], place)
    return Listing(format_, store, files, [(p, sorted(x.items())) for p, x in found.items()])


def _find(store: Store, place: str) -> tuple[_Found, str]:
    """Gives the files in order, and the folder in which the search began."""

    def as_named(found: _Found) -> _Found:
        scheme = place[: place.index("://") + 3] if is_remote(place) else ""
        return {scheme + path: x for path, x in sorted(found.items()) if x["type"] == "file"}

    if store.isfile(place):
        return {place: store.info(place)}, place.rpartition("/")[0]
    if store.isdir(place):
        root, found = place, as_named(store.find(place, detail=True))
    else:
        root, matches = re.sub(_FROM_THE_FIRST_WILDCARD, "", place), store.glob(place, detail=True)
        # Spark writes a folder, even where it is given a name such as day.parquet.
        found = as_named(matches) or as_named(
            {path: x for folder in matches for path, x in store.find(folder, detail=True).items()}
        )
    if any("/.hoodie/" in path for path in found):
        raise AfterscoreError(f"{place} is a Hudi table; read it through Trino or a warehouse")
    return {path: x for path, x in found.items() if _holds_rows(path[len(root) :])}, root


def _holds_rows(path: str) -> bool:
    """It does not if it is a writer's bookkeeping, such as _SUCCESS, .crc or _temporary/."""
    *folders, name = PurePosixPath(path).parts
    if any(folder[0] in "._" and "=" not in folder for folder in folders):
        return False
    if name.endswith(("manifest", "README.md")):
        return False
    return name[0] != "." and (name[0] != "_" or bool(DATA_SUFFIX.search(name)))


def _without_removed(store: Store, found: _Found, root: str) -> _Found:
    """Leaves out the files that a Delta table has removed, but not yet deleted."""
    for folder in {root, *(re.sub(_PARTITIONS_AND_NAME, "", path) for path in found)}:
        if not store.isdir(f"{folder}/{LOG}"):
            continue
        if not files_stand_alone(delta := open_delta(folder)):
            raise AfterscoreError(
                f"the files in {folder} are a Delta table's, and mean nothing without its log; "
                "set file to that folder, and choose rows with where"
            )
        # A file's own name is unique, and unlike its folders is never escaped.
        live = {PurePosixPath(uri).name for uri in delta.file_uris()}
        found = {
            path: facts
            for path, facts in found.items()
            if PurePosixPath(path).name in live or not path.startswith(f"{folder}/")
        }
    return found


def _format_of(path: str) -> Format:
    suffix = DATA_SUFFIX.search(path)
    return _FORMAT_BY_SUFFIX[suffix[1].lower()] if suffix else "csv"


def _shared_format(files: list[str], place: str) -> Format:
    examples = {_format_of(path): PurePosixPath(path).name for path in files}
    if len(examples) > 1:
        raise AfterscoreError(
            f"{place} has files of several formats, such as {' and '.join(examples.values())}; "
            "choose one kind with a glob, or set format"
        )
    return next(iter(examples))
