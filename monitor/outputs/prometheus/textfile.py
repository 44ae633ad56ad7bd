from monitor.outputs.prometheus.exposition import mark_as_failed as mark_as_failed  # FORWARD
from monitor.outputs.prometheus.exposition import write_textfile as write_textfile  # FORWARD
