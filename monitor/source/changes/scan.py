from monitor.source.census import count_rows as count_rows  # FORWARD
