from monitor.labels.reviews import Flags as Flags  # FORWARD
