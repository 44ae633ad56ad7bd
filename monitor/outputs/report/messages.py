from monitor.outputs.report.formats import chat as chat  # FORWARD
from monitor.outputs.report.formats import file_name as file_name  # FORWARD
from monitor.outputs.report.formats import mail as mail  # FORWARD
