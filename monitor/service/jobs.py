"""Passes and reports on a schedule, and the gauges that they leave in memory."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from monitor.config import Config, Model
from monitor.errors import AfterscoreError
from monitor.export.exposition import render
from monitor.pipeline import log_progress, run_pass
from monitor.report.schedule import Schedule
from monitor.store import Busy, Sample, Store

log = logging.getLogger(__name__)

_PASSES_AT_ONCE = 4
_SECONDS_BETWEEN_LOOKS_FOR_REPORTS = 15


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


class Jobs:
    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store = config, store
        self._watches = {name: _Watch(self._stored_snapshot(name)) for name in config.models}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={
                "default": ThreadPoolExecutor(_PASSES_AT_ONCE),
                "reports": ThreadPoolExecutor(1),
            },
            job_defaults={"coalesce": True, "max_instances": 1, "misfire_grace_time": None},
        )
        self._about = [
            *(Sample("pass_interval_seconds", {"model": m}, config.every) for m in config.models),
            Sample("build_info", {"version": version("afterscore")}, 1),
        ]
        self._schedule = Schedule(config, store)
        self._of_reports: list[Sample] = []
        self._publish()

    @property
    def running(self) -> bool:
        return bool(self._scheduler.running)

    @contextmanager
    def scheduled(self) -> Iterator[None]:
        for model in self.config.models.values():
            self._scheduler.add_job(
                self.tick,
                "interval",
                args=[model],
                seconds=self.config.every,
                next_run_time=datetime.now(UTC),
            )
        every = min(self.config.every, _SECONDS_BETWEEN_LOOKS_FOR_REPORTS)
        self._scheduler.add_job(self.report, "interval", seconds=every, executor="reports")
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

    def report(self) -> None:
        failing = [name for name, watch in self._watches.items() if watch.failed]
        try:
            with suppress(Busy):
                self._schedule.tick(time.time(), failing)
        except AfterscoreError as error:
            log.error("reports: %s", error)
        except Exception:
            log.exception("the report failed unexpectedly")
        with suppress(AfterscoreError), self.store.archive(self.config.models) as archive:
            self._of_reports = list(self._schedule.samples(archive.editions(), time.time()))
        with self._lock:
            self._publish()

    def _pass(self, model: Model, watch: _Watch) -> str:
        report = log_progress(model)

        def progress(done: int, due: int) -> None:
            if self._stopping.is_set():
                raise _Stopping
            report(done, due)

        progress(0, 0)
        try:
            with self.store.writing(model.name) as writer:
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
        with self.store.reading(model) as reader:
            return reader.snapshot()

    def _publish(self) -> None:
        watches = self._watches
        samples = (sample for name, watch in watches.items() for sample in watch.samples(name))
        self.metrics = render([*samples, *self._of_reports, *self._about])
        answered = all(watch.snapshot or watch.failed for watch in watches.values())
        self.ready = answered and any(watch.snapshot for watch in watches.values())
