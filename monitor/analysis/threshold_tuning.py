from monitor.analysis.advice import Advice as Advice  # FORWARD
from monitor.analysis.advice import SegmentAdvice as SegmentAdvice  # FORWARD
from monitor.analysis.advice import Unsupported as Unsupported  # FORWARD
from monitor.analysis.advice import ValueAdvice as ValueAdvice  # FORWARD
from monitor.analysis.advice import usable_days as usable_days  # FORWARD
