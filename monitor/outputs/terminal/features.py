from monitor.outputs.terminal.monitoring import tabulate_features as tabulate_features  # FORWARD
