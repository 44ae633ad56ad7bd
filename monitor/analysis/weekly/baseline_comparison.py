from monitor.analysis.weekly.comparisons import BaselineComparison as BaselineComparison  # FORWARD
