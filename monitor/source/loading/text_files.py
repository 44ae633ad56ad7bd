"""Turns CSV and JSON Lines files into text that DuckDB can parse.

DuckDB reads UTF-8 on this machine's disk where it is, if the lines are regular. Any other file gets
a tidy copy in a scratch folder.
"""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from fsspec.utils import infer_compression

from monitor.config import Table
from monitor.config.values import ENCODING, is_remote
from monitor.errors import AfterscoreError
from monitor.source.dialects.duck_driver import scratch_folder
from monitor.source.loading.file_listing import FileSystem, Listing, reading

_DOWNLOADS_AT_ONCE = 8
_CHARACTERS_AT_ONCE = 2**20
_LINE_OF_SPACES = re.compile(r"\n[^\S\n]+(?=\n|\Z)")


class EncodingError(AfterscoreError):
    """A file's bytes are no text in the encoding that its table has."""

    def __init__(self, file: str, encoding: str | None) -> None:
        self.problem = f"{file} is not {encoding or 'UTF-8'} text"
        super().__init__(
            f"{self.problem}. Set its table's encoding to the one that it was saved in: from "
            "Excel, often windows-1252 or utf-16. If it is compressed, end its name in .gz; if it "
            "is Parquet, set format"
        )


@dataclass(frozen=True)
class TextFile:
    """A file that is not blank."""

    name: str
    """The path or URL that the user knows it by."""
    path: str
    """Where DuckDB can read it."""
    top: tuple[str, ...]
    """Its lines up to the first that is not blank."""


def text_files(
    listing: Listing, table: Table, copies: ExitStack, *, tidy: bool, start_only: bool
) -> list[TextFile]:
    """Makes the files readable until `copies` is closed.

    With `tidy`, every one is copied. With `start_only`, a copy has only the first lines.
    """
    if tidy or table.skip_lines or table.encoding or is_remote(table.place):
        to_copy = listing.files
    else:
        to_copy = list(filter(infer_compression, listing.files))
    paths = {file: file for file in listing.files}
    if to_copy:
        folder = copies.enter_context(scratch_folder())
        paths |= {file: str(folder / f"{i}.txt") for i, file in enumerate(to_copy)}

    def copy(file: str) -> list[str]:
        with (
            _opened(listing.filesystem, file, table.encoding) as text,
            Path(paths[file]).open("w", encoding="utf-8") as out,
        ):
            # Lines are emptied and not dropped, so that an error's line number is right.
            top = ["\n" for _ in islice(text, table.skip_lines)] + _top(text)
            out.writelines(top)
            while lines := text.read(_CHARACTERS_AT_ONCE) + text.readline():
                out.write(_LINE_OF_SPACES.sub("\n", "\n" + lines)[1:])
                if start_only:
                    break
        return top

    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        tops = dict(zip(to_copy, pool.map(copy, to_copy), strict=True))
    for file in paths.keys() - tops.keys():
        with _opened(listing.filesystem, file, table.encoding) as text:
            tops[file] = _top(text)
    found = (TextFile(file, path, tuple(tops[file])) for file, path in paths.items())
    return [file for file in found if "".join(file.top).strip()]


@contextmanager
def _opened(filesystem: FileSystem, file: str, encoding: str | None) -> Iterator[TextIO]:
    """Opens a file as text with one kind of line end. This is where bytes become text."""
    codec = encoding or ENCODING
    with reading(file), filesystem.open(file, "rt", compression="infer", encoding=codec) as text:
        try:
            yield text
        except UnicodeError:
            raise EncodingError(file, encoding) from None


def _top(text: TextIO) -> list[str]:
    lines = []
    while (line := text.readline()).isspace():
        lines.append("\n")
    return [*lines, line]
