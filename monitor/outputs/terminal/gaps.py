from monitor.outputs.terminal.advice import tabulate_gaps as tabulate_gaps  # FORWARD
