"""Passes on a schedule, and an HTTP server that answers from memory."""

import logging
import socket
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from wsgiref.types import StartResponse, WSGIEnvironment

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from waitress.server import create_server

from monitor.config import Address, Config, Model
from monitor.errors import AfterscoreError
from monitor.export.exposition import CONTENT_TYPE, render
from monitor.pipeline import log_progress, run_pass
from monitor.store import Busy, Sample, Store

log = logging.getLogger(__name__)

_PASSES_AT_ONCE = 4


@dataclass
class _Watch:
    """What this process knows of one model."""

    snapshot: list[Sample]
    results: Counter[str] = field(default_factory=Counter)
    failed: bool = False
    seconds: float | None = None
    topics: set[str] = field(default_factory=set)

    def samples(self, model: str) -> Iterator[Sample]:
        labels = {"model": model}
        yield from self.snapshot or [Sample("last_success_timestamp_seconds", labels, 0)]
        yield Sample("last_pass_failed", labels, self.failed)
        if self.seconds is not None:
            yield Sample("last_pass_duration_seconds", labels, self.seconds)
        for result in ("success", "failure", "busy"):
            yield Sample("passes_total", labels | {"result": result}, self.results[result])


class _Stopping(Exception):
    """Ends a pass between two batches. The next one resumes there."""


class Service:
    def __init__(self, config: Config, store: Store) -> None:
        self._config, self._store = config, store
        self._watches = {name: _Watch(self._stored_snapshot(name)) for name in config.models}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(_PASSES_AT_ONCE)},
            job_defaults={"coalesce": True, "max_instances": 1, "misfire_grace_time": None},
        )
        self._about = [
            *(Sample("pass_interval_seconds", {"model": m}, config.every) for m in config.models),
            Sample("build_info", {"version": version("afterscore")}, 1),
        ]
        self._publish()

    @contextmanager
    def scheduled(self) -> Iterator[None]:
        for model in self._config.models.values():
            self._scheduler.add_job(
                self.tick,
                "interval",
                args=[model],
                seconds=self._config.every,
                next_run_time=datetime.now(UTC),
            )
        self._scheduler.start()
        try:
            yield
        finally:
            self._stopping.set()
            self._scheduler.shutdown()

    def tick(self, model: Model) -> None:
        """One pass. Whatever goes wrong, the last good figures stay, and other models go on."""
        watch, started, result = self._watches[model.name], time.monotonic(), "failure"
        try:
            result = self._pass(model, watch)
        except _Stopping:
            return
        except AfterscoreError as error:
            log.error("%s: %s", model.name, error)
        except Exception:
            log.exception("%s: the pass failed unexpectedly", model.name)
        if result != "success":
            # Another replica may be doing better. If the store is down, the pass has said so.
            with suppress(AfterscoreError):
                watch.snapshot = self._stored_snapshot(model.name)
        with self._lock:
            watch.results[result] += 1
            watch.failed, watch.seconds = result == "failure", time.monotonic() - started
            self._publish()

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        status, content_type, body = "200 OK", "text/plain; charset=utf-8", b"ok\n"
        headers = []
        match request["PATH_INFO"]:
            case _ if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
                status, body = "405 Method Not Allowed", b"this server only reads\n"
                headers.append(("Allow", "GET, HEAD"))
            case "/metrics":
                content_type, body = CONTENT_TYPE, self._metrics
            case "/-/healthy":
                if not self._scheduler.running:
                    status, body = "503 Service Unavailable", b"the scheduler is not running\n"
            case "/-/ready":
                if not self._ready:
                    status, body = "503 Service Unavailable", b"there are no figures yet\n"
            case "/":
                body = b"Afterscore\n\n/metrics\n/-/healthy\n/-/ready\n"
            case _:
                status, body = "404 Not Found", b"not found\n"
        headers += [("Content-Type", content_type), ("Content-Length", str(len(body)))]
        respond(status, headers)
        return [] if request["REQUEST_METHOD"] == "HEAD" else [body]

    def _pass(self, model: Model, watch: _Watch) -> str:
        report = log_progress(model)

        def progress(done: int, due: int) -> None:
            if self._stopping.is_set():
                raise _Stopping
            report(done, due)

        progress(0, 0)
        try:
            with self._store.writing(model.name) as writer:
                outcome = run_pass(model, writer, time.time(), progress=progress)
        except Busy:
            return "busy"
        watch.snapshot = outcome.findings.snapshot
        log.info("%s: %s", model.name, outcome)
        # A note is logged when it first applies. Its gauge tells the rest.
        for topic in outcome.notes.keys() - watch.topics:
            log.warning("%s: %s", model.name, outcome.notes[topic])
        watch.topics = set(outcome.notes)
        return "success"

    def _stored_snapshot(self, model: str) -> list[Sample]:
        with self._store.reading(model) as reader:
            return reader.snapshot()

    def _publish(self) -> None:
        watches = self._watches
        samples = (sample for name, watch in watches.items() for sample in watch.samples(name))
        self._metrics = render([*samples, *self._about])
        answered = all(watch.snapshot or watch.failed for watch in watches.values())
        self._ready = answered and any(watch.snapshot for watch in watches.values())


def serve(config: Config, store: Store, address: Address) -> None:
    """Returns after KeyboardInterrupt or SystemExit, once running passes reach a commit."""
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise AfterscoreError(f"cannot listen on {address}: {cause}") from None
    service = Service(config, store)
    server = create_server(
        service, sockets=[listener], ident="afterscore", max_request_body_size=1024
    )
    with listener, service.scheduled():
        log.info("serving http://%s/metrics", Address(address.host, listener.getsockname()[1]))
        server.run()
