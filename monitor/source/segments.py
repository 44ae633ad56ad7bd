from monitor.source.group_keys import joined_text as joined_text  # FORWARD
from monitor.source.group_keys import segment_columns as segment_columns  # FORWARD
from monitor.source.group_keys import segment_values as segment_values  # FORWARD
from monitor.source.group_keys import tidy as tidy  # FORWARD
