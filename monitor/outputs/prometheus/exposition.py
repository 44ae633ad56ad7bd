"""What Prometheus is given: a scrape's body, or a file for node-exporter's textfile collector.

Besides the models' snapshots, both have samples on how the process's own passes have gone.
"""

import gzip
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from prometheus_client import REGISTRY, Metric, generate_latest
from prometheus_client.exposition import choose_encoder, gzip_accepted
from propcache import cached_property

from monitor.config import Config
from monitor.errors import AfterscoreError
from monitor.outputs.prometheus.names import HELP, PREFIX
from monitor.store import Sample

Rendered = dict[str, tuple[bytes, bytes]]
"""The text of each metric, by name: its HELP and TYPE lines, and its samples' lines."""


class Scraped(NamedTuple):
    pieces: list[bytes]
    headers: dict[str, str]


@dataclass(frozen=True)
class Exposition:
    """What a scrape gets: the models' gauges, the job's samples and the process's own metrics.

    The models' gauges are many, and read the same in both formats. So they are rendered once,
    and only the rest is encoded for each scrape.
    """

    gauges: Sequence[Rendered]
    of_the_job: Sequence[Sample]

    def scrape(self, accept: str = "", accept_encoding: str = "") -> Scraped:
        encode, content_type = choose_encoder(accept)
        rest = encode(_Collector([*_families(self.of_the_job).values(), *REGISTRY.collect()]))
        headers = {"Content-Type": content_type, "Vary": "Accept, Accept-Encoding"}
        if not gzip_accepted(accept_encoding):
            return Scraped([self._of_the_models, rest], headers)
        body = gzip.compress(self._of_the_models + rest, compresslevel=1)
        return Scraped([body], headers | {"Content-Encoding": "gzip"})

    @cached_property
    def _of_the_models(self) -> bytes:
        return _merged(self.gauges)


@dataclass(frozen=True)
class _Collector:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def render(samples: Iterable[Sample]) -> Rendered:
    """Renders samples in the text format, metric by metric.

    The text is built anew from each snapshot, so that a series which no longer applies is absent.
    """
    texts = {name: generate_latest(_Collector([f])) for name, f in _families(samples).items()}
    lines = {name: text.split(b"\n", 2) for name, text in texts.items()}
    return {
        name: (b"%s\n%s\n" % (help_, kind), body) for name, (help_, kind, body) in lines.items()
    }


def _families(samples: Iterable[Sample]) -> dict[str, Metric]:
    families: dict[str, Metric] = {}
    for name, labels, value in samples:
        if name not in families:
            kind = "counter" if name.endswith("_total") else "gauge"
            families[name] = Metric(PREFIX + name.removesuffix("_total"), HELP[name], kind)
        families[name].add_sample(PREFIX + name, labels, value)
    return families


def _merged(parts: Iterable[Rendered]) -> bytes:
    """Merges rendered parts into the body of one scrape.

    The format wants each metric's samples together, so one model's part cannot just be appended.
    """
    families: dict[str, list[bytes]] = {}
    for part in parts:
        for name, (head, body) in part.items():
            families.setdefault(name, [head]).append(body)
    return b"".join(piece for family in families.values() for piece in family)


def gauges_of_a_model(model: str, snapshot: list[Sample]) -> list[Sample]:
    """Gives a model's snapshot, or if it has none, a sample that says no pass has succeeded."""
    known = [sample for sample in snapshot if sample.name in HELP]  # a newer release has more
    return known or [Sample("last_success_timestamp_seconds", {"model": model}, 0)]


def of_a_pass(model: str, *, failed: bool, seconds: float | None) -> Iterator[Sample]:
    yield Sample("last_pass_failed", {"model": model}, failed)
    if seconds is not None:
        yield Sample("last_pass_duration_seconds", {"model": model}, seconds)


def of_the_config(config: Config) -> Iterator[Sample]:
    for name, model in config.models.items():
        own = {"model": name}
        yield Sample("pass_interval_seconds", own, config.every)
        for alert, severity in model.alert_severity.items():
            yield Sample("alert_severity_info", own | {"name": alert, "severity": severity}, 1)
        for label, value in model.alert_labels.items():
            yield Sample("alert_label_info", own | {"name": label, "value": value}, 1)
    yield from (Sample("config_file_broken", {"file": name}, 1) for name in config.origins.broken)
    yield Sample("build_info", {"version": version("afterscore")}, 1)


def write_textfile(path: Path, samples: Iterable[Sample]) -> None:
    _replace(path, _merged([render(samples)]))


def mark_as_failed(path: Path) -> None:
    """Sets `last_pass_failed` to 1 in an existing file, and leaves its other samples as they are.

    This is for when the config or the store cannot be read, so the last values are only here.
    """
    with suppress(OSError, AfterscoreError):
        failed = rf"(?m)^({PREFIX}last_pass_failed\{{.*\}}) 0\.0$".encode()
        _replace(path, re.sub(failed, rb"\1 1.0", path.read_bytes()))


def _replace(path: Path, text: bytes) -> None:
    """Replaces a file by way of a temporary one, so that no scrape reads half of it."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(text)
        draft.replace(path)
    except OSError as error:
        raise AfterscoreError(f"cannot write {path}: {error.strerror}") from None
