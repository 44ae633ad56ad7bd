from monitor.drift.detectors.precision import detection_delay as detection_delay  # FORWARD
