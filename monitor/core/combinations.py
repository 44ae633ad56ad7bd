from monitor.core.arrays import numbered as numbered  # FORWARD
from monitor.core.arrays import one_row_of_each as one_row_of_each  # FORWARD
