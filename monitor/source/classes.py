from monitor.source.rows import NO as NO  # FORWARD
from monitor.source.rows import YES as YES  # FORWARD
from monitor.source.rows import logged_decision as logged_decision  # FORWARD
from monitor.source.rows import true_class as true_class  # FORWARD
