"""The life of `afterscore serve`: starting, reloading the config, and stopping."""

import asyncio
import ctypes
import logging
import platform
import queue
import signal
import threading
from contextlib import suppress
from pathlib import Path

from monitor.config import EVERYTHING, Address, load
from monitor.drift.detectors import ALERTS
from monitor.errors import AfterscoreError
from monitor.server.guard import Guard
from monitor.server.jobs import Jobs
from monitor.server.listener import Listener
from monitor.server.web import Web
from monitor.store import open_store

log = logging.getLogger(__name__)

_M_ARENA_MAX = -8
_ENDING = (signal.SIGINT, signal.SIGTERM)


def serve(path: Path, listen: Address | None, web_config: Path | None) -> None:
    """Runs the scheduled jobs and the HTTP server until SIGINT or SIGTERM.

    Running passes are then cancelled, and HTTP is served until they have ended. SIGHUP reloads the
    config.
    """
    _share_freed_memory()
    signals = queue.SimpleQueue[int]()

    def note(number: int, _: object) -> None:
        signals.put(number)

    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, note)
    guard = Guard(web_config)
    web = Web(_load_jobs(path), guard)
    for number in _ENDING:
        signal.signal(number, note)
    listener = Listener(listen or web.jobs.config.listen, guard)
    web.start()
    try:
        running = listener.run(web.application())
        threading.Thread(target=asyncio.run, args=[running], daemon=True).start()
        url = listener.address.url.replace("http", "https" if guard.tls else "http", 1)
        log.info("serving %s/ and %s/metrics", url, url)
        while _next_signal(signals, guard) not in _ENDING:
            _reload(path, web)
    finally:
        web.stop()


def _share_freed_memory() -> None:
    """Has glibc keep two heaps for all threads, as `MALLOC_ARENA_MAX=2` would.

    By default a thread gets a heap of its own, which keeps the memory of a whole pass. With 50
    models, the process would take over four times as much.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)


def _next_signal(signals: queue.SimpleQueue[int], guard: Guard) -> int:
    """Waits in short steps, because a signal that comes just before a wait does not end it."""
    while True:
        guard.refresh()
        with suppress(queue.Empty):
            return signals.get(timeout=0.5)


def _load_jobs(path: Path, old: Jobs | None = None) -> Jobs:
    config = load(path, EVERYTHING, ALERTS)
    if old:
        config = config.keeping_broken_files_of(old.config)
    for fault in config.faults:
        log.error("%s", fault)
    return Jobs(config, open_store(config.store), old.describe().failures if old else None)


def _reload(path: Path, web: Web) -> None:
    old = web.jobs
    try:
        new = _load_jobs(path, old)
    except Exception as error:
        known = isinstance(error, AfterscoreError)
        log.error("keeping the old config: %s", error, exc_info=not known)
        old.reload_failed = True
        old.publish()
        return
    if new.config.listen != old.config.listen:
        log.warning("a change to listen needs a restart")
    old.stop()
    new.start()
    web.jobs = new
    log.info("reloaded %s", path)
