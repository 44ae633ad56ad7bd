"""This module finds files on this machine's disk.

fsspec and Python's own `glob` pass over a folder that cannot be read, and fsspec over symbolic
links too. Rows would then be missing with no sign of it.
"""

import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from monitor.errors import AfterscoreError
from monitor.source.files.stores import reading


def facts_of(file: Path) -> dict[str, Any]:
    """Gives what changes when a file does, or when a link is pointed at another."""
    found = file.stat()
    times = {"modified": found.st_mtime_ns, "changed": found.st_ctime_ns}
    return {"size": found.st_size, "target": str(file.resolve()), **times}


@dataclass(frozen=True)
class Search:
    """A search follows links, and fails on anything that it would need and cannot read."""

    wants_folder: Callable[[Path], bool]
    wants_file: Callable[[Path], bool]

    def files(self, root: Path, pattern: str) -> list[Path]:
        """Lists the files below `root` that match a glob, each under only one of its names."""
        if not _mode(root):
            return []
        by_target: dict[Path, Path] = {}
        found = self._matches(root, pattern.split("/"), [root.resolve()])
        for file in sorted(found, key=_preference):
            by_target.setdefault(file.resolve(), file)
        return list(by_target.values())

    def _matches(self, folder: Path, parts: list[str], trail: list[Path]) -> Iterator[Path]:
        """`trail` has the real paths of the folders that have led here."""
        part, *rest = parts
        is_deep = part == "**"
        if is_deep:
            yield from self._matches(folder, rest or ["*"], trail)
            part, rest = "*", parts
        with reading(str(folder)):
            paths = [path for path in folder.iterdir() if fnmatchcase(path.name, part)]
        for path in paths:
            if not rest:
                if self.wants_file(path) and stat.S_ISREG(_mode(path)):
                    yield path
            elif self.wants_folder(path) and stat.S_ISDIR(_mode(path)):
                target = path.resolve()
                is_a_loop = any(earlier.is_relative_to(target) for earlier in trail)
                if not is_a_loop:
                    yield from self._matches(path, rest, [*trail, target])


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
