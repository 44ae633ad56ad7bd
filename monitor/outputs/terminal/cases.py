from monitor.outputs.terminal.monitoring import tabulate_cases as tabulate_cases  # FORWARD
