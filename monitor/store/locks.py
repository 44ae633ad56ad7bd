"""These are named locks across processes. They die with their holder, so a crash leaves none."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import sqlalchemy as sa

from monitor.errors import AfterscoreError

log = logging.getLogger(__name__)


class Busy(AfterscoreError):
    """Another process holds the lock."""


class LockFileError(Exception):
    """The folder of lock files cannot be written."""


@contextmanager
def locked(connection: sa.Connection, name: str, wait: float) -> Iterator[None]:
    """Holds the lock `name`. Raises Busy if another process still has it after `wait` seconds."""
    lock = _file_lock if connection.dialect.name == "sqlite" else _advisory_lock
    acquire, release = lock(connection, name)
    deadline = time.monotonic() + wait
    if not (acquired := acquire()) and wait:
        log.info("waiting for another process that is writing %s", name)
    while not acquired:
        if time.monotonic() >= deadline:
            raise Busy(f"another process is writing {name}")
        time.sleep(0.1)
        acquired = acquire()
    try:
        yield
    finally:
        release()


_Lock = tuple[Callable[[], bool], Callable[[], object]]


def _file_lock(connection: sa.Connection, name: str) -> _Lock:
    folder = Path(f"{Path(str(connection.engine.url.database)).resolve()}-locks")
    lock = filelock.FileLock(folder / hashlib.sha256(name.encode()).hexdigest()[:16])

    def acquire() -> bool:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            return False
        except OSError as error:
            raise LockFileError(f"{folder}: {error.strerror}") from None
        return True

    return acquire, lock.release


def _advisory_lock(connection: sa.Connection, name: str) -> _Lock:
    """Gives functions that take and release a PostgreSQL advisory lock.

    The connection that writes holds it, so a writer that has lost its lock cannot write.
    """
    key = sa.func.hashtextextended(sa.func.concat(sa.func.current_schema(), f" {name}"), 0)

    def call(function: str) -> bool:
        if connection.invalidated:
            return False
        with connection.begin():
            return bool(connection.scalar(sa.select(getattr(sa.func, function)(key))))

    return lambda: call("pg_try_advisory_lock"), lambda: call("pg_advisory_unlock")
