from monitor.drift.reference import ControlLimits as ControlLimits  # FORWARD
from monitor.drift.reference import control_limits as control_limits  # FORWARD
