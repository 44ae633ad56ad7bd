"""Turns a `file` into a list of files, on this machine's disk or in an object store.

It may name one file, a folder of parts, a glob or a Delta table.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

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
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

FileSystem = Any
"""One of fsspec's, which has no type annotations."""
_Found = dict[str, dict[str, Any]]
"""Maps the path or URL of each file to what its file system says of it."""


@dataclass(frozen=True)
class Listing:
    """The files of one table, as they were at one moment."""

    format: Format
    filesystem: FileSystem
    found: _Found
    is_one_file: bool = False
    """Whether the config names a file, and not a folder or a glob."""
    delta: "DeltaTable | None" = None
    delta_filter: str | None = None
    """A condition that picks the Delta table's partitions, if not all are needed."""

    @property
    def files(self) -> list[str]:
        """Lists the paths or URLs of the files, except those of zero bytes."""
        return [path for path, facts in self.found.items() if facts["size"]]

    @property
    def state(self) -> object:
        """Gives a value that changes whenever any row does."""
        if not self.delta:
            return [(path, sorted(facts.items())) for path, facts in self.found.items()]
        if self.delta_filter and _files_stand_alone(self.delta):
            return sorted(self.delta.file_uris(file_pruning_predicate=self.delta_filter))
        return self.delta.metadata().id, self.delta.version()

    def only(self, files: Collection[str]) -> "Listing":
        return replace(self, found={path: self.found[path] for path in sorted(files)})


class _OnDisk(NamedTuple):
    path: str
    target: str
    """Its path with every link followed."""
    is_link: bool


def list_files(table: Table) -> Listing:
    place = table.place
    with reading(place):
        filesystem = filesystem_of(place)
        if table.format == "delta" or filesystem.isdir(f"{place}/{_DELTA_LOG}"):
            return Listing("delta", filesystem, {}, delta=_open_delta(place))
        found, root = _find(filesystem, place)
        if not found:
            problem = f"there is no file at {place}"
            raise AfterscoreError(problem, public=problem)
        if table.format == "parquet" or any(_format_of(path) == "parquet" for path in found):
            found = _without_removed(filesystem, found, root)
    files = [path for path, facts in found.items() if facts["size"]]
    format_ = table.format or _shared_format(files or list(found) or [place], place)
    return Listing(format_, filesystem, found, is_one_file=list(found) == [place])


def short_hash(value: object) -> int:
    """Hashes a path or a file's facts to 44 bits: enough to tell them apart, and short to store."""
    return int(hashlib.sha256(repr(value).encode()).hexdigest()[:11], 16)


def partitions_of(file: str) -> dict[str, str | None]:
    """Reads the Hive partitions in a file's path.

    >>> partitions_of("/log/shop=a%2Fb/day=NULL/part=1.csv")
    {'shop': 'a/b', 'day': None}
    """
    pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", file)
    return {unquote(k): None if v in (_NULL_PARTITION, "NULL") else unquote(v) for k, v in pairs}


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
        return {place: _facts_of(str(Path(place).resolve()))}
    start = Path(root or "/")
    if not _exists(start):
        return {}
    pattern = place[len(root) :].strip("/")
    parts = (pattern or "**").split("/")
    files = list(_glob(place, start, parts, [start.resolve()]))
    if pattern and not files:
        # Spark writes a folder, even where it is given a name such as day.parquet.
        files = list(_glob(place, start, [*parts, "**"], [start.resolve()]))
    by_target: dict[str, str] = {}
    for file in sorted(files, key=_preference):
        by_target.setdefault(file.target, file.path)
    return {path: _facts_of(target) for target, path in by_target.items()}


def _glob(place: str, folder: Path, parts: list[str], trail: list[Path]) -> Iterator[_OnDisk]:
    """Yields the data files that match a glob's `parts`, given the real folders that led here."""
    part, *rest = parts
    if part == "**":
        yield from _glob(place, folder, rest or ["*"], trail)
        part = "*"
        rest = parts
    with reading(str(folder)):
        entries = [entry for entry in os.scandir(folder) if fnmatchcase(entry.name, part)]
    for entry in entries:
        is_link = entry.is_symlink()
        if not rest:
            if _is_data(entry.name) and _reachable(entry).is_file():
                target = os.path.realpath(entry) if is_link else f"{trail[-1]}/{entry.name}"
                yield _OnDisk(entry.path, target, is_link)
            continue
        _refuse_hudi(place, entry.name)
        if _may_hold_data(entry.name) and _reachable(entry).is_dir():
            real = Path(entry).resolve() if is_link else trail[-1] / entry.name
            is_a_loop = any(earlier.is_relative_to(real) for earlier in trail)
            if not is_a_loop:
                yield from _glob(place, Path(entry), rest, [*trail, real])


def _reachable(entry: os.DirEntry[str]) -> os.DirEntry[str]:
    if entry.is_symlink():
        _exists(Path(entry))
    return entry


def _exists(path: Path) -> bool:
    """Says whether a file or folder is there. It fails on a link whose target is not."""
    with reading(str(path)):
        try:
            return bool(path.stat())
        except (FileNotFoundError, NotADirectoryError):
            if path.is_symlink():
                problem = f"{path} is a link to {path.readlink()}, which does not exist"
                raise AfterscoreError(problem) from None
            return False


def _preference(file: _OnDisk) -> tuple[int, bool, list[str]]:
    """Of a file's names, `day=1/a` is better than `latest/a`, as its folder gives a column."""
    return -file.path.rpartition("/")[0].count("="), file.is_link, file.path.split("/")


def _facts_of(target: str) -> dict[str, Any]:
    """Gives what changes when a file does, or when a link is pointed at another."""
    with reading(target):
        found = Path(target).stat()
    times = {"modified": found.st_mtime_ns, "changed": found.st_ctime_ns}
    return {"size": found.st_size, "target": target, **times}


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
