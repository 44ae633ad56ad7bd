"""Samples as Prometheus's text format."""

from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest

from monitor.export.names import HELP, PREFIX
from monitor.store import Sample

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4


@dataclass(frozen=True)
class _Collector:
    """Built anew from each snapshot, so that a series which no longer applies is simply absent."""

    samples: Iterable[Sample]

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in self.samples:
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[name] = Metric(PREFIX + name.removesuffix("_total"), HELP[name], kind)
            families[name].add_sample(PREFIX + name, labels, value)
        return families.values()


def render(samples: Iterable[Sample]) -> bytes:
    return generate_latest(_Collector(samples))
