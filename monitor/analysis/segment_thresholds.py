from monitor.analysis.threshold_tuning import SegmentAdvice as SegmentAdvice  # FORWARD
from monitor.analysis.threshold_tuning import ValueAdvice as ValueAdvice  # FORWARD
