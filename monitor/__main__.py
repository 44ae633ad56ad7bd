"""The `afterscore` program: the commands, in a process that is quick to start and to end."""

import atexit
import gc
import os
import sys
from contextlib import suppress

_OBJECTS_AT_START = 400_000  # a little more than loading all our libraries makes
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main() -> None:
    # Our matrices are small. OpenBLAS's threads would only spin, on cores that DuckDB needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # it would search every package
    _collect_no_garbage_while_loading()
    status: list[int] = []
    atexit.register(_end_at_once, status)  # registered first, so it runs last
    from monitor.cli import app

    try:
        app(prog_name="afterscore")
    except SystemExit as end:
        if isinstance(end.code, int):
            status.append(end.code)
        raise


def _collect_no_garbage_while_loading() -> None:
    """Loading libraries makes many objects and little garbage, so looking for it wastes time."""

    def as_usual(*_: object) -> None:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.callbacks.remove(as_usual)

    gc.set_threshold(_OBJECTS_AT_START)
    gc.callbacks.append(as_usual)


def _end_at_once(status: list[int]) -> None:
    """Skips the freeing of every object. By now threads have ended, and exit handlers have run.

    After a crash, or if the output cannot be written, Python ends as usual and reports that.
    """
    with suppress(OSError, ValueError):
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        if status:
            os._exit(status[0])


if __name__ == "__main__":
    main()
