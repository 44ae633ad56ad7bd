from monitor.outputs.records import case_columns as case_columns  # FORWARD
