"""What the store holds, as text."""

from collections.abc import Sequence

from monitor.analysis.questions import StoredModel
from monitor.core.calendar import iso
from monitor.outputs.terminal.columns import align


def tabulate_models(found: Sequence[StoredModel]) -> str:
    headings = ["model", "in config", "stored", "last pass", "days", "held", "predictions"]
    return align([[*headings, "open alerts"], *map(_row, found)], left=4)


def _row(found: StoredModel) -> list[str]:
    extent = found.extent
    counts = extent.days, extent.held_days, extent.predictions, len(found.open_alerts)
    return [
        found.name,
        {True: "yes", False: "no", None: "not known"}[found.is_configured],
        f"{extent.first_day}..{extent.last_day}" if extent.days else "nothing",
        iso(found.last_pass.as_of) if found.last_pass else "never",
        *(f"{count:,}" for count in counts),
    ]
