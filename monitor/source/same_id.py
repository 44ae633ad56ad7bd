from monitor.source.group_keys import SEPARATOR as SEPARATOR  # FORWARD
