from monitor.drift.features import compare as compare  # FORWARD
