"""Numbers and dates as a manager reads them."""

import math
from datetime import date, timedelta

from monitor.analysis.windows import Window
from monitor.core.calendar import DAY, HOUR
from monitor.metrics.compute import MetricValue
from monitor.outputs.wording.plain import outward

CAUSES = {
    "base_rate": "How common positives are",
    "recall": "How many of them it catches",
    "false_positive_rate": "How often it flags a negative",
    "true_positives": "True positives per prediction",
    "false_positives": "False positives per prediction",
}
# Each cause where it lowers precision, and where it raises it.
_MOVES = {
    "base_rate": ("A lower base rate", "A higher base rate"),
    "recall": ("A lower recall", "A higher recall"),
    "false_positive_rate": ("More false positives", "Fewer false positives"),
    "true_positives": ("Fewer true positives", "More true positives"),
    "false_positives": ("More false positives", "Fewer false positives"),
}


def percent(share: float) -> str:
    """Formats a share as a percentage.

    It has the digits that it takes not to show a rare thing as 0%, or a near miss as 100%.

    >>> percent(0.5), percent(0.00042), percent(0.9997)
    ('50.0%', '0.042%', '99.97%')
    """
    return f"{share:.{_decimals(share)}%}"


def bounds(low: float, high: float) -> str:
    """Words the bounds of a share, rounded outward so that they still hold."""
    least, _ = outward(low, 1, _decimals(low) + 2)
    _, most = outward(0, high, _decimals(high) + 2)
    return f"{percent(least)} to {percent(most)}"


def level(low: float, high: float) -> str:
    """Words a share that lies within these bounds, as one number if they are close enough.

    >>> level(0.5, 0.504), level(0.5, 0.6)
    ('about 50.2%', 'between 50.0% and 60.0%')
    """
    if percent(low) == percent(high):
        return percent(low)
    if high - low <= min(0.01, 0.05 * high):
        return f"about {percent((low + high) / 2)}"
    return "between " + bounds(low, high).replace(" to ", " and ")


def figure(metric: MetricValue) -> str:
    """Words a metric's value as a percentage, or says that it is not known or is undefined."""
    if metric.waiting:
        return "not known"
    return "undefined" if metric.value is None else percent(metric.value)


def margin(metric: MetricValue) -> str:
    """Words a number's interval, or the bounds of a metric that waits."""
    if metric.interval:
        return "\N{EN DASH}".join(map(percent, metric.interval)).replace("%", "", 1)
    return bounds(*metric.waiting) if metric.waiting and metric.waiting != (0, 1) else ""


def by_cause(parts: dict[str, float]) -> str:
    """Words how many points of a change in precision are due to each cause."""
    ranked = sorted(parts.items(), key=lambda part: -abs(part[1]))
    return " ".join(
        f"{_MOVES[cause][x > 0]} {'raised' if x > 0 else 'lowered'} precision by "
        f"{abs(100 * x):.1f} points."
        for cause, x in ranked
    )


def short(number: float) -> str:
    """Words a number in three digits and a letter, where there is little room."""
    for size, letter in ((1e9, "bn"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{letter}"
    return f"{number:.3g}"


def ago(seconds: float) -> str:
    for size, unit in ((DAY, "days"), (HOUR, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds // size:,.0f} {unit} ago"
    return "just now"


def span(first: date, last: date) -> str:
    start = f"{first.day} {first:%b %Y}" if first.year != last.year else f"{first.day} {first:%b}"
    return ("" if first == last else f"{start} to ") + f"{last.day} {last:%b %Y}"


def span_of(window: Window) -> str:
    return span(window.first_day, window.last_day)


def week_span(monday: date) -> str:
    return span(monday, monday + timedelta(days=6))


def _decimals(share: float) -> int:
    nearest_end = min(abs(share), abs(1 - share))
    if nearest_end < 1e-12:
        return 0
    return max(1, math.ceil(-math.log10(nearest_end)) - (1 if share < 0.5 else 2))
