"""Metrics computed from confusion counts and scores, by pure functions: no I/O and no clock.

Arrays may carry leading axes, so one call scores any number of windows.
"""
