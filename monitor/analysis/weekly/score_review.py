from monitor.analysis.weekly.review import ClassScores as ClassScores  # FORWARD
