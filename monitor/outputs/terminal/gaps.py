"""Gaps between groups as text."""

import math

from monitor.analysis.gaps import FEWEST_ROWS, FIGURES, Gap, Gaps
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricValue
from monitor.outputs.terminal.columns import align
from monitor.outputs.wording.plain import outward, printable

_ABOUT = (
    "(a..b): 95% interval. Among many groups, one in twenty leaves out the truth by luck alone.\n"
    "These figures describe. Groups whose base rates differ cannot be equal in all four, and\n"
    "whether a gap is unfair is not something that they can say."
)


def tabulate_gaps(model: str, found: Gaps) -> str:
    days = f"{found.days[0]}..{found.days[-1]}"
    heading = f"{model}, class {found.of_class}, {days}: each {found.segment} beside the rest"
    if found.later_days:
        heading += f"; later days left out, as labels are still coming: {found.later_days:,}"
    legend = [_ABOUT]
    if any(gap.is_small for gap in found.gaps):
        legend.insert(0, f"small: it or the rest has under {FEWEST_ROWS} rows for this figure.")
    if any(gap.difference.waiting for gap in found.gaps):
        legend.insert(
            0, "waiting a..b: labels that are still missing could put it anywhere in a..b."
        )
    tables = (_table(found, figure) for figure in FIGURES)
    return "\n\n".join([printable(heading), *tables, "\n".join(legend)])


def _table(found: Gaps, figure: str) -> str:
    spec = METRICS[figure]

    def row(gap: Gap) -> list[str]:
        rates = (_shown(x, spec.decimals, interval=False) for x in (gap.own, gap.rest))
        compared = _shown(gap.difference, spec.decimals, "+"), _shown(gap.ratio, 2)
        return [gap.group, "small" * gap.is_small, f"{gap.rows:,}", *rates, *compared]

    rows = [[found.segment, "", "rows", spec.title, "the rest", "difference", "ratio"]]
    rows += (row(gap) for gap in found.gaps if gap.figure == figure)
    widest = found.widest(figure) if len(rows) > 3 else None
    return align(rows, 2) + (f"\n{printable(f'The widest gap: {widest.group}.')}" if widest else "")


def _shown(metric: MetricValue, decimals: int, sign: str = "", *, interval: bool = True) -> str:
    def span(low: float, high: float) -> str:
        return f"{low:{sign}.{decimals}f}..{high:{sign}.{decimals}f}"

    if bounds := metric.waiting:
        return (
            "waiting" if math.isinf(bounds[1]) else f"waiting {span(*outward(*bounds, decimals))}"
        )
    if metric.value is None:
        return "undefined"
    ends = f" ({span(*metric.interval)})" if interval and metric.interval else ""
    return f"{metric.value:{sign}.{decimals}f}{ends}"
