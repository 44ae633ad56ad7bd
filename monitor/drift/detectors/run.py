from monitor.drift.detectors import run_detectors as run_detectors  # FORWARD
