"""From counts to figures. Pure functions: no I/O and no clock.

Arrays may carry leading axes, so one call scores any number of windows.
"""
