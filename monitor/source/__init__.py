"""Read-only SQL on the user's tables. No other package knows their dialects."""

from monitor.source.connection import Source, loader_of, open_source
from monitor.source.running import cancel_all, waiting_for_over

__all__ = ["Source", "cancel_all", "loader_of", "open_source", "waiting_for_over"]
