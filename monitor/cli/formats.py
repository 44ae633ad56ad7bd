from monitor.outputs.formats import write_columns as write_columns  # FORWARD
from monitor.outputs.formats import write_flat as write_flat  # FORWARD
from monitor.outputs.formats import write_json as write_json  # FORWARD
from monitor.outputs.formats import write_object as write_object  # FORWARD
