"""The long-running process: passes and reports on a schedule, and an HTTP server."""

import logging
import socket

from waitress.server import create_server

from monitor.config import Address, Config
from monitor.errors import AfterscoreError
from monitor.service.jobs import Jobs
from monitor.service.web import Web
from monitor.store import open_store

log = logging.getLogger(__name__)


def serve(config: Config, address: Address) -> None:
    """Returns after KeyboardInterrupt or SystemExit, once running passes reach a commit."""
    web = Web(Jobs(config, open_store(config.store)))
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise AfterscoreError(f"cannot listen on {address}: {cause}") from None
    server = create_server(web, sockets=[listener], ident="afterscore", max_request_body_size=1024)
    with listener, web.jobs.scheduled():
        log.info("serving http://%s/metrics", Address(address.host, listener.getsockname()[1]))
        server.run()
