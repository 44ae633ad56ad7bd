from monitor.analysis.weekly.week import Restatement as Restatement  # FORWARD
