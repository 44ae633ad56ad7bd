from monitor.outputs.terminal.advice import tabulate_advice as tabulate_advice  # FORWARD
from monitor.outputs.terminal.advice import tabulate_calibration as tabulate_calibration  # FORWARD
from monitor.outputs.terminal.advice import (
    tabulate_calibrations as tabulate_calibrations,  # FORWARD
)
from monitor.outputs.terminal.advice import (
    tabulate_segment_advice as tabulate_segment_advice,  # FORWARD
)
