"""This module opens the place where files are: this machine's disk, or an object store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fsspec

from monitor.config.values import is_remote
from monitor.errors import AfterscoreError, MissingPackage

Store = Any
"""This is a file system of fsspec's, which has no type annotations."""


def store_of(path: str) -> Store:
    if not is_remote(path):
        return fsspec.filesystem("file")
    try:
        # A new one for each pass, as a store remembers its credentials and its listings.
        return fsspec.url_to_fs(path, skip_instance_cache=True)[0]
    except ImportError as error:
        if is_on_s3(path):
            raise MissingPackage("the driver for S3", "s3") from None
        raise AfterscoreError(f"the driver for {path} is missing: {error}") from None


def is_on_s3(path: str) -> bool:
    return path.startswith(("s3://", "s3a://"))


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
