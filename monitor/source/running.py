"""The calls to a source that this process is waiting for, so that they can be cancelled."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class _Call:
    model: str
    started: float
    cancel: Callable[[], object] | None


_calls: set[_Call] = set()


@contextmanager
def waiting(model: str, cancel: Callable[[], object] | None = None) -> Iterator[None]:
    """Notes that a model waits for its source, for as long as the context lasts."""
    call = _Call(model, time.monotonic(), cancel)
    _calls.add(call)
    try:
        yield
    finally:
        _calls.remove(call)


def waiting_for_over(seconds: float) -> set[str]:
    """Names the models that have been waiting so long for one answer."""
    return {call.model for call in _calls.copy() if time.monotonic() - call.started > seconds}


def cancel_all() -> None:
    """Asks each source to stop its running statements, which then fail in their own threads."""
    for call in _calls.copy():
        if call.cancel:
            with suppress(Exception):  # the statement's own time limit still holds
                call.cancel()
