"""Turns a `file` into a list of files, on this machine's disk or in an object store.

It may name one file, a folder of parts, a glob or a Delta table.
"""

import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from monitor.config import Table
from monitor.config.tables import Format
from monitor.config.values import is_remote
from monitor.errors import AfterscoreError, MissingPackage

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
_DELTA_LOG = "_delta_log"

FileSystem = Any
"""One of fsspec's, which has no type annotations."""
_Found = dict[str, dict[str, Any]]
"""Maps the path or URL of each file to what its file system says of it."""


@dataclass(frozen=True)
class Listing:
    """The files of one table, as they were at one moment."""

    format: Format
    filesystem: FileSystem
    files: list[str]
    """The paths or URLs of the files, except those of zero bytes."""
    state: object
    """A value that changes whenever any row does."""
    delta: "DeltaTable | None" = None


def list_files(table: Table) -> Listing:
    place = table.place
    with reading(place):
        filesystem = filesystem_of(place)
        if table.format == "delta" or filesystem.isdir(f"{place}/{_DELTA_LOG}"):
            delta = _open_delta(place)
            return Listing("delta", filesystem, [], (delta.metadata().id, delta.version()), delta)
        found, root = _find(filesystem, place)
        if not found:
            problem = f"there is no file at {place}"
            raise AfterscoreError(problem, public=problem)
        if table.format == "parquet" or any(_format_of(path) == "parquet" for path in found):
            found = _without_removed(filesystem, found, root)
    files = [path for path, facts in found.items() if facts["size"]]
    format_ = table.format or _shared_format(files or list(found) or [place], place)
    state = [(path, sorted(facts.items())) for path, facts in found.items()]
    return Listing(format_, filesystem, files, state)


def filesystem_of(path: str) -> FileSystem:
    """Opens the place where a file is."""
    if not is_remote(path):
        return fsspec.filesystem("file")
    try:
        # A new one for each pass, as a store remembers its credentials and its listings.
        return fsspec.url_to_fs(path, skip_instance_cache=True)[0]
    except ImportError as error:
        if _is_on_s3(path):
            raise MissingPackage("the driver for S3", "s3") from None
        raise AfterscoreError(f"the driver for {path} is missing: {error}") from None


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Names the path in any failure. Each store's library raises its own kinds of exception."""
    try:
        yield
    except AfterscoreError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise AfterscoreError(f"cannot read {path}: {cause}") from None


def _find(filesystem: FileSystem, place: str) -> tuple[_Found, str]:
    """Gives the files in order, and the folder in which the search began."""
    if filesystem.isfile(place):
        root = place.rpartition("/")[0]
    elif filesystem.isdir(place):
        root = place
    else:
        root = re.sub(_FROM_THE_FIRST_WILDCARD, "", place)
    scheme = place[: place.index("://") + 3] if is_remote(place) else ""
    if isinstance(filesystem, LocalFileSystem):
        found = _on_disk(place.removeprefix(scheme), root.removeprefix(scheme))
    else:
        found = _in_object_store(filesystem, place, root.removeprefix(scheme))
    return {scheme + path: facts for path, facts in sorted(found.items())}, root


def _on_disk(place: str, root: str) -> _Found:
    """Searches this machine's disk. It follows links, and fails on what it needs and cannot read.

    fsspec and Python's own `glob` pass over a folder that cannot be read, and fsspec over symbolic
    links too. Rows would then be missing with no sign of it.
    """
    if Path(place).is_file():
        return {place: _facts_of(Path(place))}
    start = Path(root or "/")
    if not _mode(start):
        return {}
    pattern = place[len(root) :].strip("/")
    parts = (pattern or "**").split("/")
    files = list(_glob(place, start, parts, [start.resolve()]))
    if pattern and not files:
        # Spark writes a folder, even where it is given a name such as day.parquet.
        files = list(_glob(place, start, [*parts, "**"], [start.resolve()]))
    by_target: dict[Path, Path] = {}
    for file in sorted(files, key=_preference):
        by_target.setdefault(file.resolve(), file)
    return {str(file): _facts_of(file) for file in by_target.values()}


def _glob(place: str, folder: Path, parts: list[str], trail: list[Path]) -> Iterator[Path]:
    """Yields the data files that match a glob's `parts`, given the real folders that led here."""
    part, *rest = parts
    if part == "**":
        yield from _glob(place, folder, rest or ["*"], trail)
        part = "*"
        rest = parts
    with reading(str(folder)):
        paths = [path for path in folder.iterdir() if fnmatchcase(path.name, part)]
    for path in paths:
        if not rest:
            if _is_data(path.name) and stat.S_ISREG(_mode(path)):
                yield path
            continue
        _refuse_hudi(place, path.name)
        if _may_hold_data(path.name) and stat.S_ISDIR(_mode(path)):
            target = path.resolve()
            is_a_loop = any(earlier.is_relative_to(target) for earlier in trail)
            if not is_a_loop:
                yield from _glob(place, path, rest, [*trail, target])


def _mode(path: Path) -> int:
    """Gives the mode of a file or folder, or of a link's target. It is 0 if there is neither."""
    with reading(str(path)):
        try:
            return path.stat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            if path.is_symlink():
                problem = f"{path} is a link to {path.readlink()}, which does not exist"
                raise AfterscoreError(problem) from None
            return 0


def _preference(file: Path) -> tuple[int, bool, Path]:
    """Of a file's names, `day=1/a` is better than `latest/a`, as its folder gives a column."""
    return -str(file.parent).count("="), file.is_symlink(), file


def _facts_of(file: Path) -> dict[str, Any]:
    """Gives what changes when a file does, or when a link is pointed at another."""
    found = file.stat()
    times = {"modified": found.st_mtime_ns, "changed": found.st_ctime_ns}
    return {"size": found.st_size, "target": str(file.resolve()), **times}


def _in_object_store(filesystem: FileSystem, place: str, root: str) -> _Found:
    def files_in(found: _Found) -> _Found:
        return {path: facts for path, facts in found.items() if facts["type"] == "file"}

    if filesystem.isfile(place):
        return {place.partition("://")[2]: filesystem.info(place)}
    if filesystem.isdir(place):
        matches = {place: {"type": "directory"}}
    else:
        matches = filesystem.glob(place, detail=True)
    found = files_in(matches)
    if not found:
        for folder in matches:
            found |= files_in(filesystem.find(folder, detail=True))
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
    """Tells a folder of data from bookkeeping, such as _temporary or Kubernetes' ..data."""
    return folder != "lost+found" and (folder[0] not in "._" or "=" in folder)


def _is_data(file: str) -> bool:
    """Tells a file of data from a writer's bookkeeping, such as _SUCCESS or a .crc."""
    if file.endswith(("manifest", "README.md")):
        return False
    return file[0] != "." and (file[0] != "_" or bool(DATA_SUFFIX.search(file)))


def _without_removed(filesystem: FileSystem, found: _Found, root: str) -> _Found:
    """Leaves out the files that a Delta table has removed, but not yet deleted."""
    for folder in {root, *(re.sub(_PARTITIONS_AND_NAME, "", path) for path in found)}:
        if not filesystem.isdir(f"{folder}/{_DELTA_LOG}"):
            continue
        delta = _open_delta(folder)
        if not _files_stand_alone(delta):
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


def _open_delta(path: str) -> "DeltaTable":
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise MissingPackage(f"{path} is a Delta table, and their driver", "delta") from None
    return DeltaTable(path, storage_options=_s3_options() if _is_on_s3(path) else None)


def _files_stand_alone(table: "DeltaTable") -> bool:
    """Says whether a file's rows and the names of its columns can be known without the log."""
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")
    return mapping == "none" and "deletionVectors" not in (table.protocol().reader_features or ())


def _s3_options() -> dict[str, str]:
    """Gives deltalake the login and the endpoint that all other S3 paths are read with."""
    from botocore.session import get_session

    session = get_session()
    server = session.create_client("s3").meta
    options = {"aws_region": session.get_config_variable("region")}
    if not server.endpoint_url.endswith(".amazonaws.com"):
        options |= {"aws_endpoint_url": server.endpoint_url, "aws_allow_http": "true"}
    if credentials := session.get_credentials():
        names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
        options |= dict(zip(names, credentials.get_frozen_credentials(), strict=False))
    return {name: value for name, value in options.items() if value}


def _is_on_s3(path: str) -> bool:
    return path.startswith(("s3://", "s3a://"))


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
