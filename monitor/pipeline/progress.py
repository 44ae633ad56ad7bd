from monitor.counting.update import Progress as Progress  # FORWARD
from monitor.counting.update import ShowProgress as ShowProgress  # FORWARD
from monitor.counting.update import log_progress as log_progress  # FORWARD
from monitor.counting.update import no_progress as no_progress  # FORWARD
