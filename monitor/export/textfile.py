"""Gauges in a file, for node-exporter's textfile collector."""

import os
from collections.abc import Iterable
from pathlib import Path

from monitor.errors import AfterscoreError
from monitor.export.exposition import page, render
from monitor.store import Sample


def write_textfile(path: Path, samples: Iterable[Sample]) -> None:
    """By way of another name, so that no scrape reads half of it."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(page([render(samples)]))
        draft.replace(path)
    except OSError as error:
        raise AfterscoreError(f"cannot write {path}: {error.strerror}") from None
