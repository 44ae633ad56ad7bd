from monitor.source.census import reach_from_midnight as reach_from_midnight  # FORWARD

from_midnight = reach_from_midnight  # FORWARD
