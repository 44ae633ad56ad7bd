"""Following a source whose rows must be copied."""

from monitor.source.volume import volumes as volumes
