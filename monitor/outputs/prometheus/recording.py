from monitor.outputs.prometheus.names import PLACE as PLACE  # FORWARD
