"""Segment values that look like one."""

from collections.abc import Iterable

from monitor.analysis import findings
from monitor.analysis.history import History


# REMOVE: analysis.findings.lookalikes
def lookalikes(history: History, columns: Iterable[str]) -> dict[str, str]:
    return {found.topic: str(found) for found in findings.lookalikes(history, columns)}
