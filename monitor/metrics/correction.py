from monitor.metrics.calibration import Correction as Correction  # FORWARD
from monitor.metrics.calibration import Method as Method  # FORWARD
from monitor.metrics.calibration import as_logged as as_logged  # FORWARD
from monitor.metrics.calibration import fit as fit  # FORWARD
