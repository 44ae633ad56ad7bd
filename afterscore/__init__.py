"""Monitoring for classifiers whose ground truth arrives late.

`evaluate` scores two DataFrames. `open` gives the models of a config file, as the commands do.
"""

from monitor.api import Project, evaluate, open
from monitor.errors import AfterscoreError, UsageError

__all__ = ["AfterscoreError", "Project", "UsageError", "evaluate", "open"]
