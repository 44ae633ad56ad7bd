"""Samples as Prometheus's text format, or as OpenMetrics."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from prometheus_client import REGISTRY, Metric, generate_latest
from prometheus_client.exposition import choose_encoder, gzip_accepted

from monitor.outputs.prometheus.names import HELP, PREFIX
from monitor.store import Sample

Rendered = dict[str, tuple[bytes, bytes]]
"""The text of each metric, by name: its HELP and TYPE lines, and its samples' lines."""

_GZIP = 16 + zlib.MAX_WBITS


class Scraped(NamedTuple):
    pieces: list[bytes]
    headers: dict[str, str]


@dataclass(frozen=True)
class Exposition:
    """What a scrape gets: the models' gauges, the job's samples and the process's own metrics.

    The models' gauges are many, and read the same in both formats. So they are rendered and
    compressed once, and only the rest is encoded for each scrape.
    """

    gauges: Sequence[Rendered]
    of_the_job: Sequence[Sample]

    def scrape(self, accept: str = "", accept_encoding: str = "") -> Scraped:
        encode, content_type = choose_encoder(accept)
        rest = encode(_Collector([*_families(self.of_the_job).values(), *REGISTRY.collect()]))
        headers = {"Content-Type": content_type, "Vary": "Accept, Accept-Encoding"}
        if not gzip_accepted(accept_encoding):
            return Scraped([self._plain, rest], headers)
        start, compressor = self._compressed[0], self._compressed[1].copy()
        end = compressor.compress(rest) + compressor.flush()
        return Scraped([start, end], headers | {"Content-Encoding": "gzip"})

    @cached_property
    def _plain(self) -> bytes:
        return page(self.gauges)

    @cached_property
    def _compressed(self) -> tuple[bytes, "zlib._Compress"]:
        compressor = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=_GZIP)
        return compressor.compress(page(self.gauges)), compressor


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


def page(parts: Iterable[Rendered]) -> bytes:
    """Merges rendered parts into the body of one scrape.

    The format wants each metric's samples together, so one model's part cannot just be appended.
    """
    families: dict[str, list[bytes]] = {}
    for part in parts:
        for name, (head, body) in part.items():
            families.setdefault(name, [head]).append(body)
    return b"".join(piece for family in families.values() for piece in family)
