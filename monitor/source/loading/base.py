"""What all loaders share."""

from monitor.source.dialects.base import Reach
from monitor.source.dialects.time_bounds import can_be_bounded

__all__ = ["Reach", "can_be_bounded"]
