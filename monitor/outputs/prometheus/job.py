from monitor.outputs.prometheus.exposition import of_a_pass as of_a_pass  # FORWARD
from monitor.outputs.prometheus.exposition import of_the_config as of_the_config  # FORWARD
from monitor.outputs.prometheus.exposition import or_never as or_never  # FORWARD
