from monitor.core.labels import Feed as Feed  # FORWARD
