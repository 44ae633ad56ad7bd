"""The YAML config, read into frozen objects."""

from monitor.config.load import EVERYTHING, load
from monitor.config.model import Model
from monitor.config.schema import Config, Links
from monitor.config.tables import Labels, Table
from monitor.config.values import Address

__all__ = ["EVERYTHING", "Address", "Config", "Labels", "Links", "Model", "Table", "load"]
