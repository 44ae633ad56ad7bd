from monitor.outputs.live.pages import runbook_names

names = runbook_names  # FORWARD
