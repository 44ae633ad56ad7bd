"""The commands that lead from an alert to its cause."""

from datetime import datetime
from typing import Annotated

from monitor.cli.options import DEFAULT_CONFIG, FROM, TO, ConfigFile, Format, ModelName, dates


def features(
    model: ModelName,
    config: ConfigFile = DEFAULT_CONFIG,
    start: Annotated[datetime | None, FROM] = None,
    end: Annotated[datetime | None, TO] = None,
    output: Format = "table",
) -> None:
    """Rank the features by how unusually they have changed, by default on the last day."""
    from monitor.cli.results import print_features
    from monitor.config import load

    print_features(load(config), model, dates(start, end), output)
