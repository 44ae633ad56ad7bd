from monitor.analysis.advice import Gain as Gain  # FORWARD
from monitor.analysis.advice import Recalibration as Recalibration  # FORWARD
