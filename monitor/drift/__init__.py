"""The detection and explanation of change in counts, by pure functions: no I/O and no clock."""
