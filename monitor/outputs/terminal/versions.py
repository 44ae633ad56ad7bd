"""A comparison of two versions as text."""

from monitor.analysis.version_comparison import VersionComparison
from monitor.metrics.catalogue import METRICS
from monitor.outputs.terminal.columns import align
from monitor.outputs.wording.advice import verdict_in_words
from monitor.outputs.wording.plain import printable


def tabulate_comparison(found: VersionComparison) -> str:
    days, (of_a, of_b) = found.days, found.predictions
    rows = f"the same {of_a:,} predictions"
    if not found.paired:
        rows = f"{of_a:,} predictions of {found.a}, and {of_b:,} others of {found.b}"
    heading = f"{found.model.name}, {days[0]}..{days[-1]}: {rows}"
    if found.unsettled_days:
        heading += f"; days left out, as labels are still coming: {len(found.unsettled_days):,}"
    table = [["", f"{found.b} less {found.a}", "95% interval"]]
    for name, (value, low, high) in found.differences.items():
        style = f"+,.{METRICS[name].decimals}f"
        shown = "undefined" if low is None else "waiting" if value is None else format(value, style)
        table.append(
            [METRICS[name].title, shown, "" if low is None else f"{low:{style}}..{high:{style}}"]
        )
    return "\n\n".join([printable(heading), align(table), printable(verdict_in_words(found))])
