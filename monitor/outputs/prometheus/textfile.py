"""Gauges in a file, for node-exporter's textfile collector."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from monitor.errors import AfterscoreError
from monitor.outputs.prometheus.exposition import page, render
from monitor.outputs.prometheus.names import PREFIX
from monitor.store import Sample


def write_textfile(path: Path, samples: Iterable[Sample]) -> None:
    _replace(path, page([render(samples)]))


def mark_as_failed(path: Path) -> None:
    """Sets `last_pass_failed` to 1 in an existing file, and leaves its other samples as they are.

    This is for when the config or the store cannot be read, so the last values are only here.
    """
    with suppress(OSError, AfterscoreError):
        failed = rf"(?m)^({PREFIX}last_pass_failed\{{.*\}}) 0\.0$".encode()
        _replace(path, re.sub(failed, rb"\1 1.0", path.read_bytes()))


def _replace(path: Path, text: bytes) -> None:
    """Replaces a file by way of a temporary one, so that no scrape reads half of it."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(text)
        draft.replace(path)
    except OSError as error:
        raise AfterscoreError(f"cannot write {path}: {error.strerror}") from None
