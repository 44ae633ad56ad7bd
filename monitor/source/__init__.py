"""Read-only SQL on the user's tables. The only place that knows their dialects."""

from monitor.source.arrivals import arrivals
from monitor.source.census import take_census
from monitor.source.connection import Source, open_source
from monitor.source.recount import recount

__all__ = ["Source", "arrivals", "open_source", "recount", "take_census"]
