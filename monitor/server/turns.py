"""The limit on how many passes run at once, under which a slow source holds up no other."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from monitor.config import Model
from monitor.source import loader_of, waiting_for_over
from monitor.source.dialects.duck_driver import memory_for_all

_WORKING_AT_ONCE = 4
_AT_ONCE_ON_A_SERVER = 12
_STUCK_AFTER = 2  # seconds


class _Needs(NamedTuple):
    """What a pass will use."""

    servers: set[object]
    tables: object
    memory: int
    may_wait: bool


class Turns:
    """Passes start in the order in which they ask, a few at a time.

    One that is stuck waiting for its source uses no processor here, so it does not count. It does
    keep its memory: the limits of all passes in DuckDB must fit into the process together. Passes
    that read the same tables go one by one, so that a lock on those holds only one connection.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[str, _Needs] = {}
        self._running: dict[str, _Needs] = {}

    @contextmanager
    def taken_by(self, model: Model) -> Iterator[None]:
        loader = loader_of(model)
        needs = _Needs(_servers(model), _tables(model), loader.memory, loader.may_wait)
        with self._changed:
            self._waiting[model.name] = needs
            while self._next() != model.name:
                self._changed.wait(_STUCK_AFTER / 4)
            self._running[model.name] = self._waiting.pop(model.name)
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                del self._running[model.name]
                self._changed.notify_all()

    def _next(self) -> str | None:
        """Names the model whose pass may start now, if there is one."""
        running = self._running
        slow = waiting_for_over(_STUCK_AFTER)
        stuck = [name for name in running if name in slow and running[name].may_wait]
        if len(running) - len(stuck) >= _WORKING_AT_ONCE:
            return None
        servers = [server for one in running.values() for server in one.servers]
        in_use = [one.tables for one in running.values()]
        taken = sum(one.memory for one in running.values())
        is_full = False
        for name, one in self._waiting.items():
            if max(map(servers.count, one.servers)) >= _AT_ONCE_ON_A_SERVER or one.tables in in_use:
                continue
            if one.memory and taken:
                # No smaller pass goes ahead of one that waits for memory, or that might never run.
                is_full = is_full or taken + one.memory > memory_for_all()
                if is_full:
                    continue
            return name
        return None


def _servers(model: Model) -> set[object]:
    """Identifies each database server or database file. All other files count as one."""
    return {(url.host or url.database, url.port) if url else None for url in model.sources}


def _tables(model: Model) -> object:
    return model.sources, model.predictions.origin, *(feed.origin for feed in model.feeds)
