"""How a long pass says how far it has come."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PROGRESS = 2

Progress = Callable[[int, int], None]
"""A callback that takes the number of days done and the number due.

It is called before the first batch, and after each one commits.
"""
ShowProgress = Callable[[str], AbstractContextManager[Progress]]
"""A function that shows the progress of the named model for as long as its context lasts."""


def no_progress(done: int, due: int) -> None:
    pass


def log_progress(model: str) -> Progress:
    """Makes a callback that logs progress, but says nothing about a pass that is over quickly."""
    last_word = time.monotonic()

    def report(done: int, due: int) -> None:
        nonlocal last_word
        if done < due and time.monotonic() - last_word >= _SECONDS_BETWEEN_PROGRESS:
            log.info("%s: counted %d of %d days", model, done, due, extra={"model": model})
            last_word = time.monotonic()

    return report
