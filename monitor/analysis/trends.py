from monitor.analysis.normal import Trend as Trend  # FORWARD
