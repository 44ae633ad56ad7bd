# REMOVE: difference.rate_difference and difference.rate_ratio
from monitor.metrics.difference import rate_difference, rate_ratio

difference, ratio = rate_difference, rate_ratio
