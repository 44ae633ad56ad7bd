from monitor.outputs.report.formats import Chapter as Chapter  # FORWARD
from monitor.outputs.report.formats import details as details  # FORWARD
from monitor.outputs.report.formats import page as page  # FORWARD
