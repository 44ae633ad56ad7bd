"""This module serves the HTTP pages. Only those under /reports/ touch the store."""

import logging
import threading
from collections.abc import Iterable
from http import HTTPStatus
from typing import NamedTuple
from wsgiref.types import StartResponse, WSGIEnvironment

from monitor.errors import AfterscoreError
from monitor.outputs.prometheus.exposition import CONTENT_TYPE
from monitor.outputs.report.page import CONTENT_POLICY, index
from monitor.server.jobs import Jobs

log = logging.getLogger(__name__)

_HTML = "text/html; charset=utf-8"
_READERS_AT_ONCE = 2  # of the server's four threads, so that a hung store cannot stop scrapes


class _Answer(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: tuple[tuple[str, str], ...] = ()


_OK = _Answer(200, b"ok\n")
_NOT_FOUND = _Answer(404, b"not found\n")


class Web:
    """This is the WSGI application for /metrics, /reports/ and the health checks."""

    def __init__(self, jobs: Jobs) -> None:
        self.jobs = jobs
        self._readers = threading.Semaphore(_READERS_AT_ONCE)

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        method = request["REQUEST_METHOD"]
        answer = _Answer(405, b"this server only reads\n", headers=(("Allow", "GET, HEAD"),))
        if method in ("GET", "HEAD"):
            answer = self._answer(request["PATH_INFO"])
        headers = [
            *answer.headers,
            ("Content-Type", answer.content_type),
            ("Content-Length", str(len(answer.body))),
            ("Content-Security-Policy", CONTENT_POLICY),
            ("X-Content-Type-Options", "nosniff"),
        ]
        respond(f"{answer.status} {HTTPStatus(answer.status).phrase}", headers)
        return [] if method == "HEAD" else [answer.body]

    def _answer(self, path: str) -> _Answer:
        match path.split("/")[1:]:
            case [""]:
                return _Answer(200, b"Afterscore\n\n/metrics\n/reports/\n/-/healthy\n/-/ready\n")
            case ["metrics"]:
                return _Answer(200, self.jobs.metrics, CONTENT_TYPE)
            case ["-", "healthy"]:
                return _OK if self.jobs.running else _Answer(503, b"the scheduler is not running\n")
            case ["-", "ready"]:
                return _OK if self.jobs.ready else _Answer(503, b"there are no figures yet\n")
            case ["reports"]:
                return _Answer(308, b"", headers=(("Location", "reports/"),))
            case ["reports", name]:
                return self._guarded_report(name)
        return _NOT_FOUND

    def _guarded_report(self, name: str) -> _Answer:
        if not self._readers.acquire(timeout=1):
            return _Answer(503, b"the store is busy\n")
        try:
            return self._report(name)
        except AfterscoreError as error:
            log.error("%s", error)
            return _Answer(503, b"the store cannot be read\n")
        finally:
            self._readers.release()

    def _report(self, name: str) -> _Answer:
        with self.jobs.store.archive(self.jobs.config.models) as archive:
            # Of a week's editions: the one that was sent, or else the newest of the widest.
            editions = sorted(archive.editions(), key=lambda e: (e.scheduled, len(e.as_of)))
            by_name = {f"{edition.week}.html": edition for edition in editions}
            if name in by_name:
                return _Answer(200, archive.contents(by_name[name]).page.encode(), _HTML)
        weeks = sorted({edition.week for edition in editions}, reverse=True)
        return _NOT_FOUND if name else _Answer(200, index(weeks).encode(), _HTML)
