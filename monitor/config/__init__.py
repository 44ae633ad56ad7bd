"""This package reads the YAML config into frozen objects."""

from monitor.config.load import EVERYTHING, load
from monitor.config.model import Labels, Model, Predictions, Table
from monitor.config.schema import Config, Links
from monitor.config.values import Address

__all__ = [
    "EVERYTHING",
    "Address",
    "Config",
    "Labels",
    "Links",
    "Model",
    "Predictions",
    "Table",
    "load",
]
