"""The charts of the report and of the live pages."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime

import numpy as np

from monitor.analysis.advice import Advice
from monitor.analysis.normal import Trend
from monitor.analysis.weekly.review import ClassScores
from monitor.analysis.windows import Window
from monitor.core.arrays import Floats
from monitor.core.calendar import DAY, HOUR
from monitor.drift.psi import ScoreShift
from monitor.metrics.calibration import Reliability
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricValue
from monitor.metrics.thresholds import OperatingPoint
from monitor.outputs.html.display import percent, short
from monitor.outputs.html.plot import Axis, Plot

_POINTS = 120
_TICKS = 5
_CROWDED = 40  # windows, beyond which marks are smaller and intervals are left out
_GAP = (math.nan, math.nan)
_RANGES = {
    "waiting": "waiting for labels: it must end up in this range",
    "unknowable": "can never be known: it is somewhere in this range",
    "unknowable assumed": "assumed: without that, it is somewhere in this range",
}
_SHARE_OF = {
    "precision": "flags that were right",
    "recall": "positives that were flagged",
    "base_rate": "predictions that were positive",
    "flag_rate": "predictions that were flagged",
}


def over_time(trend: Trend) -> Plot:
    """Draws what is known of a rate in each window, over its normal range."""
    windows = trend.windows
    name = trend.metric
    model = windows[0].table.model
    metrics = [window[name, trend.of_class] for window in windows]
    xs = np.array([(window.start + window.end) / 2 for window in windows])
    values, lows, highs = _points(metrics)
    estimates, least, most = _points(window.estimate(name) for window in windows)
    normal = list(_normal_range(trend))
    heights = [0, *values, *estimates, *(box[-1] for box in normal)]
    for window in (window.unassumed for window in windows if window.state == "final"):
        if (own := window[name, trend.of_class]).unknowable and own.waiting:
            heights.append(own.waiting[1])
    if trend.normal:
        heights.append(trend.normal.reference.rate)
    plot = Plot(
        METRICS[name].title.capitalize() + ("" if model.binary else f", {trend.of_class}"),
        _calendar(windows),
        _shares(min(1, np.nanmax(heights)) if METRICS[name].relative else 1, _SHARE_OF[name]),
    )
    _mark_events(plot, trend)
    if trend.normal:
        usual = trend.normal.reference.rate
        plot.boxes("normal", normal, "normal range, for that many rows")
        plot.line("guide", (plot.x.low, plot.x.high), [usual] * 2, "normal")
        plot.aside = f"normally {percent(usual)}"

    is_crowded = len(windows) > _CROWDED
    gap = 0 if is_crowded else min(window.end - window.start for window in windows) / 5
    # Under the bounds of a figure that waits, those without the assumption would only confuse.
    assumed = [
        None if m.waiting else w.without_assumption(name, trend.of_class)
        for w, m in zip(windows, metrics, strict=True)
    ]
    ranges = {
        "waiting": [None if m.unknowable else m.waiting for m in metrics],
        "unknowable": [m.waiting if m.unknowable else None for m in metrics],
        "unknowable assumed": assumed,
    }
    for style, each in ranges.items():
        pairs = zip(windows, each, strict=True)
        boxes = ((w.start + gap, w.end - gap, *ends) for w, ends in pairs if ends)
        plot.boxes(style, boxes, _RANGES[style])
    if any(assumed):
        plot.aside = "assumed"
    size = 1.8 if is_crowded else 3
    final = np.array([window.state == "final" or name == "flag_rate" for window in windows])
    if not is_crowded:
        plot.whiskers("upright interval", xs, lows, highs, "95% interval")
        plot.whiskers("upright interval guess", xs, least, most)
    plot.line("main", xs, values)
    plot.dots("main", xs[final], values[final], "final", size)
    key = "provisional: labels are still due, but can hardly move it"
    plot.dots("main hollow", xs[~final], values[~final], key, size)
    key = "estimate, if the model works as before" + ("" if is_crowded else ", with 90% interval")
    plot.diamonds("guess", xs, estimates, key, size)
    if name == "precision":
        reviewed = _points(window["reviewed_precision"] for window in windows)[0]
        key = "precision of the flags that were reviewed"
        stands_in = np.isnan(values) | [bool(ends) for ends in assumed]
        plot.diamonds("best", xs, np.where(stands_in, reviewed, np.nan), key, size)
    if np.isnan(values).all() and not any(m.waiting for m in metrics):
        plot.note = "It is undefined throughout, as there is nothing to take a share of."
    return plot


def _points(metrics: Iterable[MetricValue]) -> Floats:
    """Gives three arrays: the values, and the low and high ends of their intervals."""
    return np.array([(m.value, *(m.interval or _GAP)) for m in metrics], dtype=float).T


def _normal_range(trend: Trend) -> Iterable[tuple[float, float, float, float]]:
    """Gives each window's normal range as a box: (start, end, low, high).

    An hour gets none, as traffic has a daily rhythm that the normal days say nothing of.
    """
    for window in trend.windows:
        # While recall waits, it is not known how many positives it will rest on.
        is_open = trend.metric == "recall" and window["recall", trend.of_class].waiting
        is_an_hour = window.end - window.start <= HOUR
        if trend.normal and not (is_open or is_an_hour) and trend.normal.rows_in(window):
            yield window.start, window.end, *trend.normal.limits(window).range


def _mark_events(plot: Plot, trend: Trend) -> None:
    """Marks alerts with a strip along the top, and releases with a line."""
    top = plot.y.high
    shortest = (plot.x.high - plot.x.low) / 200
    for pages, key in ((False, "a warning"), (True, "a page")):
        spans = [
            (alert.began, max(alert.mitigated or alert.ended or math.inf, alert.began + shortest))
            for alert in trend.alerts
            if alert.pages == pages
        ]
        boxes = ((*span, 0.955 * top, top) for span in spans)
        plot.boxes(f"strip {'act' if pages else 'watch'}", boxes, key)
    plot.mark_events("release", trend.releases, "a version went live")


def _calendar(windows: Sequence[Window]) -> Axis:
    zone = windows[0].table.model.timezone
    start, end = windows[0].start, windows[-1].end
    longest = max(window.end - window.start for window in windows)
    grains = {"hour": HOUR, "day": 2 * DAY, "week": 8 * DAY, "month": math.inf}
    grain = next(name for name, most in grains.items() if longest <= most)
    pattern = "{0:%b %Y}" if end - start > 300 * DAY else "{0.day} {0:%b}"
    step = math.ceil(len(windows) / _TICKS)
    if grain == "hour":
        step = next(n for n in (1, 3, 6, 12, 24 * math.ceil(step / 24)) if n >= step)
        if step < 24:
            pattern += " {0:%H}h"
    ticks = [
        ((w.start + w.end) / 2, pattern.format(datetime.fromtimestamp(w.start, zone)))
        for w in windows[::step]
    ]
    return Axis(start, end, ticks, f"{grain} of the prediction ({zone.key})")


def precision_recall(scores: ClassScores, title: str, live: OperatingPoint | None) -> Plot:
    recall, _, precision = (values[scores.curves.spread(_POINTS)] for values in scores.curves)
    plot = Plot(f"Precision against recall{title}", _shares(1, "recall"), _shares(1, "precision"))
    plot.note = (
        f"Average precision {scores.average_precision:.3f}, against a base rate of "
        f"{scores.base_rate:.3g}."
    )
    plot.line("guide", (0, 1), [scores.base_rate] * 2, "chance")
    plot.line("main", recall, precision)
    if live and live.precision is not None:
        plot.dots("mark", [live.recall], [live.precision], "as decided", 4.5)
    return plot


def roc(scores: ClassScores, title: str, live: OperatingPoint | None) -> Plot:
    recall, fpr, _ = (values[scores.curves.spread(_POINTS)] for values in scores.curves)
    plot = Plot(f"ROC curve{title}", _shares(1, "false-positive rate"), _shares(1, "recall"))
    plot.note = f"ROC-AUC {scores.roc_auc:.3f}, against 0.5 by chance."
    plot.line("guide", (0, 1), (0, 1), "chance")
    plot.line("main", fpr, recall)
    if live:
        plot.dots("mark", [live.false_positive_rate], [live.recall], "as decided", 4.5)
    return plot


def costs(advice: Advice) -> Plot | None:
    live = advice.live
    best = advice.goals.get("lowest_cost")
    sweep = advice.sweep
    days = len(advice.days)
    if not best or best.cost is None or live.cost is None:
        return None
    everything = sweep.histogram.rows.sum() / days
    reach = min(everything, 3 * max(live.flags_per_day, best.flags_per_day, everything / 100))
    x = Axis.up_to(reach, short, "flags a day")
    choices = [
        sweep.at(sweep.within_capacity(flags)) for flags in np.linspace(0, x.high, _POINTS // 2)
    ]
    daily = np.array([choice.cost for choice in choices], dtype=float) / days
    y = Axis.up_to(max(*daily, live.cost / days), short, "cost a day")
    plot = Plot("Daily cost of errors", x, y)
    if sweep.has_reviews:
        plot = Plot("Daily cost of errors and reviews", x, y)
        plot.note = "Each number of flags is split into reviews and declines at the least cost."
    plot.line("main", [choice.flags_per_day for choice in choices], daily)
    plot.dots("mark", [live.flags_per_day], [live.cost / days], "as decided", 4.5)
    plot.diamonds("best", [best.flags_per_day], [best.cost / days], "lowest cost", 4.5)
    return plot


def reliability(bands: Reliability) -> Plot:
    plot = Plot(
        "Calibration", _shares(1, "chance by the score"), _shares(1, "share that were positive")
    )
    plot.line("guide", (0, 1), (0, 1), "calibrated")
    plot.whiskers("upright interval", bands.predicted, *bands.interval, "95% interval")
    plot.line("main", bands.predicted, bands.observed)
    plot.dots("main", bands.predicted, bands.observed)
    return plot


def distribution(shift: ScoreShift, title: str) -> Plot:
    edges = [(i + 1, f"{edge:.3g}") for i, edge in enumerate(shift.edges)]
    plot = Plot(
        f"Scores{title}",
        Axis(0, len(shift.now), edges[:: math.ceil(len(edges) / _TICKS)], "score"),
        _shares(max(*shift.now, *shift.usual), "share of predictions"),
        f"Stability index {shift.index:.2f}; over {shift.limit:.2f} is unusual.",
    )
    plot.boxes("usual", ((i + 0.1, i + 0.5, 0, x) for i, x in enumerate(shift.usual)), "reference")
    plot.boxes("now", ((i + 0.5, i + 0.9, 0, x) for i, x in enumerate(shift.now)), "this week")
    return plot


def _shares(highest: float, title: str) -> Axis:
    return Axis.up_to(highest, lambda share: f"{100 * share:.3g}%", title)
