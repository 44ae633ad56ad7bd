"""What is remembered of the feed of predictions, and of each feed of labels."""

from dataclasses import dataclass, field

from monitor.core.labels import Shortfall


@dataclass(frozen=True)
class Feed:
    """A feed's newest row, and for how many seconds the feed may then stay quiet."""

    last_seen: float
    patience: float
    lags: list[tuple[float, float]] = field(default_factory=list)
    """The ten longest lags, each as (when a pass saw the feed move, how far behind it was)."""
    shortfall: Shortfall | None = None
    """The stretch in which too few of its rows came, if that is why it counts as stalled."""

    def is_stalled(self, now: float) -> bool:
        return now - self.last_seen > self.patience
