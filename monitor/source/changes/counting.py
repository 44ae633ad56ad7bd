from monitor.source.census import oldest as oldest  # FORWARD
