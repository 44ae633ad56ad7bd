from monitor.outputs.prometheus.snapshot import Glance as Glance  # FORWARD
from monitor.outputs.prometheus.snapshot import glance as glance  # FORWARD
