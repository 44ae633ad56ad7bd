"""Samples as Prometheus's text format."""

from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest

from monitor.outputs.prometheus.names import HELP, PREFIX
from monitor.store import Sample

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4

Rendered = dict[str, tuple[bytes, bytes]]
"""The text of each metric, by name: its HELP and TYPE lines, and its samples' lines."""


@dataclass(frozen=True)
class _Collector:
    family: Metric

    def collect(self) -> Iterable[Metric]:
        return [self.family]


def render(samples: Iterable[Sample]) -> Rendered:
    """Renders samples in the text format, metric by metric.

    The text is built anew from each snapshot, so that a series which no longer applies is absent.
    """
    families: dict[str, Metric] = {}
    for name, labels, value in samples:
        if name not in families:
            kind = "counter" if name.endswith("_total") else "gauge"
            families[name] = Metric(PREFIX + name.removesuffix("_total"), HELP[name], kind)
        families[name].add_sample(PREFIX + name, labels, value)
    lines = {name: generate_latest(_Collector(f)).split(b"\n", 2) for name, f in families.items()}
    return {
        name: (b"%s\n%s\n" % (help_, kind), body) for name, (help_, kind, body) in lines.items()
    }


def page(parts: Iterable[Rendered]) -> bytes:
    """Merges rendered parts into the body of one scrape.

    The format wants each metric's samples together, so one model's part cannot just be appended.
    """
    families: dict[str, list[bytes]] = {}
    for part in parts:
        for name, (head, body) in part.items():
            families.setdefault(name, [head]).append(body)
    return b"".join(piece for family in families.values() for piece in family)
