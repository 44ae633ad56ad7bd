from monitor.outputs.terminal.monitoring import tabulate_alerts as tabulate_alerts  # FORWARD
from monitor.outputs.terminal.monitoring import tabulate_detectors as tabulate_detectors  # FORWARD
