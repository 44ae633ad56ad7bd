from monitor.drift.replay import Changes as Changes  # FORWARD
from monitor.drift.replay import Timeline as Timeline  # FORWARD
