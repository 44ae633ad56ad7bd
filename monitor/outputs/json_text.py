from monitor.outputs.formats import json_array as json_array  # FORWARD
from monitor.outputs.formats import json_array_in_pieces as json_array_in_pieces  # FORWARD
