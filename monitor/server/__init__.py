"""This is the long-running process: it runs passes and reports on a schedule, and serves HTTP."""

import logging
import queue
import signal
import threading
from contextlib import suppress
from pathlib import Path

from monitor.config import Address, load
from monitor.errors import AfterscoreError
from monitor.server.jobs import Jobs
from monitor.server.listener import Listener
from monitor.server.web import Web
from monitor.store import open_store

log = logging.getLogger(__name__)

_ENDING = (signal.SIGINT, signal.SIGTERM)


def serve(path: Path, listen: Address | None) -> None:
    """Runs the scheduled jobs and the HTTP server until SIGINT or SIGTERM.

    Running passes are then cancelled, and HTTP is served until they have ended. SIGHUP reloads the
    config.
    """
    signals = queue.SimpleQueue[int]()

    def note(number: int, _: object) -> None:
        signals.put(number)

    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, note)
    web = Web(_jobs(path))
    for number in _ENDING:
        signal.signal(number, note)
    listener = Listener(web, listen or web.jobs.config.listen)
    web.jobs.start()
    try:
        threading.Thread(target=listener.run, daemon=True).start()
        log.info("serving http://%s/metrics", listener.address)
        while _next(signals) not in _ENDING:
            _reload(path, web)
    finally:
        web.jobs.stop()


def _next(signals: queue.SimpleQueue[int]) -> int:
    """Waits in short steps, because a signal that comes just before a wait does not end it."""
    while True:
        with suppress(queue.Empty):
            return signals.get(timeout=0.5)


def _jobs(path: Path) -> Jobs:
    config = load(path)
    return Jobs(config, open_store(config.store))


def _reload(path: Path, web: Web) -> None:
    old = web.jobs
    try:
        new = _jobs(path)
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
