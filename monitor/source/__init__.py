"""Read-only SQL on the user's tables. The only place that knows their dialects."""

from monitor.source.arrivals import arrivals
from monitor.source.census import take_census
from monitor.source.connection import Source, open_source
from monitor.source.counting import oldest
from monitor.source.recount import recounts

__all__ = ["Source", "arrivals", "oldest", "open_source", "recounts", "take_census"]
