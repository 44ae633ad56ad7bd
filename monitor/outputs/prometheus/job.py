"""How a process's own passes have gone, as gauge samples."""

from collections.abc import Iterator
from importlib.metadata import version

from monitor.config import Config
from monitor.outputs.prometheus.names import HELP
from monitor.store import Sample


def or_never(model: str, snapshot: list[Sample]) -> list[Sample]:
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
