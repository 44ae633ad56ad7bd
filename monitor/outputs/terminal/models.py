from monitor.outputs.terminal.monitoring import tabulate_models as tabulate_models  # FORWARD
