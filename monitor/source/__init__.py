"""This package runs read-only SQL on the user's tables. Only it knows their dialects."""

from monitor.source.arrivals import arrivals
from monitor.source.changes.counting import has_labels_before, oldest, rows_by_day, rows_without_id
from monitor.source.changes.scan import count_rows, in_doubt, labels_by_day, scan_changes
from monitor.source.connection import Source, dialect_of, loader_of, open_source
from monitor.source.features import count_features
from monitor.source.recount import difference, recount
from monitor.source.running import cancel_all, waiting_for_over

__all__ = [
    "Source",
    "arrivals",
    "cancel_all",
    "count_features",
    "count_rows",
    "dialect_of",
    "difference",
    "has_labels_before",
    "in_doubt",
    "labels_by_day",
    "loader_of",
    "oldest",
    "open_source",
    "recount",
    "rows_by_day",
    "rows_without_id",
    "scan_changes",
    "waiting_for_over",
]
