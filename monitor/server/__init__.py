"""This is the long-running process: it runs passes and reports on a schedule, and serves HTTP."""

import logging
import signal
import socket
import sys
import threading
from pathlib import Path

from waitress.server import create_server

from monitor.config import Address, load
from monitor.errors import AfterscoreError
from monitor.server.jobs import Jobs
from monitor.server.web import Web
from monitor.store import open_store

log = logging.getLogger(__name__)

_SERVER = {
    "ident": "afterscore",
    "max_request_body_size": 1024,
    "max_request_header_size": 16_384,
    # Clients that are slow or idle each hold a connection, but never a thread.
    "connection_limit": 900,
    "asyncore_use_poll": True,
    "channel_timeout": 30,
    "cleanup_interval": 5,
    "outbuf_high_watermark": 2**30,
}


def serve(path: Path, listen: Address | None) -> None:
    """Runs the scheduled jobs and the HTTP server until SIGINT or SIGTERM.

    It ends once running passes reach a commit. SIGHUP reloads the config.
    """
    asked, changing = threading.Event(), threading.Lock()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: asked.set())
    web = Web(_jobs(path))
    address = listen or web.jobs.config.listen

    def reload_when_asked() -> None:
        while asked.wait():
            asked.clear()
            with changing:
                _reload(path, web)

    with _listener(address) as listener:
        server = create_server(web, sockets=[listener], **_SERVER)  # type: ignore[arg-type]
        web.jobs.start()
        threading.Thread(target=reload_when_asked, daemon=True).start()
        try:
            log.info("serving http://%s/metrics", Address(address.host, listener.getsockname()[1]))
            server.run()
        finally:
            changing.acquire()
            web.jobs.stop()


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


def _listener(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise AfterscoreError(f"cannot listen on {address}: {cause}") from None
