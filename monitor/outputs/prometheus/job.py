"""How a process's own passes have gone, as gauge samples."""

from collections.abc import Iterator
from importlib.metadata import version

from monitor.config import Config
from monitor.store import Sample


def or_never(model: str, snapshot: list[Sample]) -> list[Sample]:
    """Gives a model's snapshot, or if it has none, a sample that says no pass has succeeded."""
    return snapshot or [Sample("last_success_timestamp_seconds", {"model": model}, 0)]


def of_a_pass(model: str, *, failed: bool, seconds: float | None) -> Iterator[Sample]:
    yield Sample("last_pass_failed", {"model": model}, failed)
    if seconds is not None:
        yield Sample("last_pass_duration_seconds", {"model": model}, seconds)


def of_the_config(config: Config) -> Iterator[Sample]:
    for model in config.models:
        yield Sample("pass_interval_seconds", {"model": model}, config.every)
    yield Sample("build_info", {"version": version("afterscore")}, 1)
