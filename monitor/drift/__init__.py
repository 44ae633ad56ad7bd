"""Detecting and explaining change in stored counts. Pure functions: no I/O and no clock."""
