"""Read-only SQL on the user's tables. No other package knows their dialects."""

from monitor.source.arrivals import arrivals as arrivals  # FORWARD
from monitor.source.census import count_rows as count_rows  # FORWARD
from monitor.source.census import oldest as oldest  # FORWARD
from monitor.source.connection import Source, loader_of, open_source
from monitor.source.features import count_features as count_features  # FORWARD
from monitor.source.recount import difference as difference  # FORWARD
from monitor.source.recount import recount as recount  # FORWARD
from monitor.source.running import cancel_all, waiting_for_over

dialect_of = loader_of  # FORWARD

__all__ = ["Source", "cancel_all", "loader_of", "open_source", "waiting_for_over"]
