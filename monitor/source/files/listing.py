"""This module turns a `file` into a list of files: it may name one, a folder of parts or a glob."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from fsspec.implementations.local import LocalFileSystem

from monitor.config import Table
from monitor.config.tables import Format
from monitor.config.values import is_remote
from monitor.errors import AfterscoreError
from monitor.source.files.delta import LOG, files_stand_alone, open_delta
from monitor.source.files.disk import Search, facts_of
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
    if store.isfile(place):
        root = place.rpartition("/")[0]
    elif store.isdir(place):
        root = place
    else:
        root = re.sub(_FROM_THE_FIRST_WILDCARD, "", place)
    scheme = place[: place.index("://") + 3] if is_remote(place) else ""
    if isinstance(store, LocalFileSystem):
        found = _on_disk(place.removeprefix(scheme), root.removeprefix(scheme))
    else:
        found = _in_store(store, place, root.removeprefix(scheme))
    return {scheme + path: facts for path, facts in sorted(found.items())}, root


def _on_disk(place: str, root: str) -> _Found:
    def is_searched(folder: Path) -> bool:
        _refuse_hudi(place, folder.name)
        return _may_hold_data(folder.name)

    if Path(place).is_file():
        return {place: facts_of(Path(place))}
    search = Search(is_searched, lambda file: _is_data(file.name))
    start, pattern = Path(root or "/"), place[len(root) :].strip("/")
    files = search.files(start, pattern or "**")
    if pattern and not files:
        # Spark writes a folder, even where it is given a name such as day.parquet.
        files = search.files(start, f"{pattern}/**")
    return {str(file): facts_of(file) for file in files}


def _in_store(store: Store, place: str, root: str) -> _Found:
    def files_in(found: _Found) -> _Found:
        return {path: facts for path, facts in found.items() if facts["type"] == "file"}

    if store.isfile(place):
        return {place.partition("://")[2]: store.info(place)}
    matches = (
        {place: {"type": "directory"}} if store.isdir(place) else store.glob(place, detail=True)
    )
    found = files_in(matches) or files_in(
        {path: x for folder in matches for path, x in store.find(folder, detail=True).items()}
    )
    kept = {}
    for path, facts in found.items():
        *folders, name = PurePosixPath(path[len(root) :]).parts
        _refuse_hudi(place, *folders)
        if all(map(_may_hold_data, folders)) and _is_data(name):
            kept[path] = facts
    return kept


def _refuse_hudi(place: str, *folders: str) -> None:
    if ".hoodie" in folders:
        raise AfterscoreError(f"{place} is a Hudi table; read it through Trino or a warehouse")


def _may_hold_data(folder: str) -> bool:
    """A folder does not if it is bookkeeping, such as _temporary or Kubernetes' ..data."""
    return folder != "lost+found" and (folder[0] not in "._" or "=" in folder)


def _is_data(file: str) -> bool:
    """A file is not if it is a writer's bookkeeping, such as _SUCCESS or a .crc."""
    if file.endswith(("manifest", "README.md")):
        return False
    return file[0] != "." and (file[0] != "_" or bool(DATA_SUFFIX.search(file)))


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
