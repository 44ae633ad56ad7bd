"""This package runs read-only SQL on the user's tables. Only it knows their dialects."""

from monitor.source.arrivals import arrivals
from monitor.source.changes.counting import oldest
from monitor.source.changes.scan import in_doubt, labels_by_day, scan_changes
from monitor.source.connection import Source, open_source
from monitor.source.recount import recounts

__all__ = [
    "Source",
    "arrivals",
    "in_doubt",
    "labels_by_day",
    "oldest",
    "open_source",
    "recounts",
    "scan_changes",
]
