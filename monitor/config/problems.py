from monitor.config.document import describe_errors as describe_errors  # FORWARD
