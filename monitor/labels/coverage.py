from monitor.labels.reviews import Coverage as Coverage  # FORWARD
