from monitor.outputs.terminal.advice import tabulate_comparison as tabulate_comparison  # FORWARD
