"""This module limits how many passes run at once, without letting a slow source hold up others."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from monitor.config import Model
from monitor.source import waiting_for_over

_WORKING_AT_ONCE = 4
_AT_ONCE_ON_A_SERVER = 12
_STUCK_AFTER = 2  # seconds


class Turns:
    """Passes start in the order in which they ask, a few at a time.

    One that is stuck waiting for its source uses no processor here, so it does not count. Passes
    that read the same tables go one by one, so that a lock on those holds only one connection.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._asking: dict[str, Model] = {}
        self._running: dict[str, Model] = {}

    @contextmanager
    def taken_by(self, model: Model) -> Iterator[None]:
        with self._changed:
            self._asking[model.name] = model
            while self._next() != model.name:
                self._changed.wait(_STUCK_AFTER / 4)
            self._running[model.name] = self._asking.pop(model.name)
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                del self._running[model.name]
                self._changed.notify_all()

    def _next(self) -> str | None:
        stuck = waiting_for_over(_STUCK_AFTER) & self._running.keys()
        if len(self._running) - len(stuck) >= _WORKING_AT_ONCE:
            return None
        servers = [_server(model) for model in self._running.values()]
        in_use = [_tables(model) for model in self._running.values()]
        for name, model in self._asking.items():
            if (
                servers.count(_server(model)) < _AT_ONCE_ON_A_SERVER
                and _tables(model) not in in_use
            ):
                return name
        return None


def _server(model: Model) -> object:
    """Identifies a database server or a database file. All other files count as one."""
    url = model.source
    return url and (url.host or url.database, url.port)


def _tables(model: Model) -> object:
    return model.source, model.predictions.origin, model.labels.origin
