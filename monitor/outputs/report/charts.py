"""The report's charts."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from monitor.analysis.threshold_tuning import Advice
from monitor.analysis.weekly.review import Review
from monitor.analysis.weekly.score_review import MOST_CLASSES, ClassScores
from monitor.core.arrays import Floats
from monitor.drift.psi import ScoreShift
from monitor.metrics.calibration import Reliability
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricKey, MetricValue
from monitor.metrics.thresholds import Choice
from monitor.outputs.report.plot import Axis, Plot

_POINTS = 120
_GAP = (math.nan, math.nan)


def trends(review: Review) -> Iterator[Plot]:
    for of_class in review.week.watched[:MOST_CLASSES] if len(review.trend) > 1 else ():
        for name in ("precision", "recall", "base_rate"):
            if plot := _trend(review, name, of_class):
                yield plot


def _points(metrics: Iterable[MetricValue]) -> Floats:
    """Gives three arrays: the values, and the low and high ends of their intervals."""
    return np.array([(m.value, *(m.interval or _GAP)) for m in metrics], dtype=float).T


def _trend(review: Review, name: str, of_class: str) -> Plot | None:
    windows, xs = review.trend, range(len(review.trend))
    values, lows, highs = _points(window[name, of_class] for window in windows)
    guesses, least, most = _points(window.estimate(name) for window in windows)
    if np.isnan([*values, *guesses]).all():
        return None

    usual = review.comparisons.get(MetricKey(name, of_class))
    labelled = xs[::-1][:: math.ceil(len(xs) / 5)]
    days = [(i, f"{(day := windows[i].first_day).day} {day:%b}") for i in labelled]
    plot = Plot(
        METRICS[name].title.capitalize() + ("" if review.week.model.binary else f", {of_class}"),
        Axis(-0.5, len(xs) - 0.5, days),
        _shares(np.nanmax([*highs, *most, usual.usual.value if usual else 0])),
    )
    states = groupby(xs, key=lambda i: windows[i].state)
    stretches = (list(run) for state, run in states if state == "provisional")
    shaded = ((run[0] - 0.5, run[-1] + 0.5, plot.y.high) for run in stretches)
    plot.boxes("provisional", shaded, "provisional")
    if usual:
        plot.line("guide", (plot.x.low, plot.x.high), [usual.usual.value] * 2, "usual")
    plot.whiskers("interval", xs, lows, highs, "95% interval")
    plot.line("main", xs, values)
    plot.dots("main", xs, values, "settled")
    plot.whiskers("interval guess", xs, least, most)
    plot.dots("guess", xs, guesses, "estimate, with 90% interval")
    return plot


def precision_recall(scores: ClassScores, title: str, live: Choice | None) -> Plot:
    recall, _, precision = (values[scores.curves.spread(_POINTS)] for values in scores.curves)
    plot = Plot(f"Precision against recall{title}", _shares(1, "recall"), _shares(1))
    plot.note = (
        f"Average precision {scores.average_precision:.3f}, against a base rate of "
        f"{scores.base_rate:.3g}."
    )
    plot.line("guide", (0, 1), [scores.base_rate] * 2, "chance")
    plot.line("main", recall, precision)
    if live and live.precision is not None:
        plot.dots("mark", [live.recall], [live.precision], "as decided")
    return plot


def roc(scores: ClassScores, title: str, live: Choice | None) -> Plot:
    recall, alarms, _ = (values[scores.curves.spread(_POINTS)] for values in scores.curves)
    plot = Plot(f"ROC curve{title}", _shares(1, "false-positive rate"), _shares(1))
    plot.note = f"ROC-AUC {scores.roc_auc:.3f}, against 0.5 by chance."
    plot.line("guide", (0, 1), (0, 1), "chance")
    plot.line("main", alarms, recall)
    if live:
        plot.dots("mark", [live.false_positive_rate], [live.recall], "as decided")
    return plot


def costs(advice: Advice) -> Plot | None:
    live, best, sweep, days = (
        advice.live,
        advice.goals.get("lowest_cost"),
        advice.sweep,
        advice.days,
    )
    if not best or best.cost is None or live.cost is None:
        return None
    everything = sweep.histogram.rows.sum() / len(days)
    reach = min(everything, 3 * max(live.flags_per_day, best.flags_per_day, everything / 100))
    x = Axis.up_to(reach, _short, "flags a day")
    choices = [sweep.at(sweep.filling(flags)) for flags in np.linspace(0, x.high, _POINTS // 2)]
    daily = np.array([choice.cost for choice in choices], dtype=float) / len(days)
    plot = Plot("Daily cost of errors", x, Axis.up_to(max(*daily, live.cost / len(days)), _short))
    plot.line("main", [choice.flags_per_day for choice in choices], daily)
    plot.dots("mark", [live.flags_per_day], [live.cost / len(days)], "as decided")
    plot.dots("best", [best.flags_per_day], [best.cost / len(days)], "lowest cost")
    return plot


def reliability(bands: Reliability) -> Plot:
    plot = Plot("Share that were positive", _shares(1, "mean score"), _shares(1))
    plot.line("guide", (0, 1), (0, 1), "calibrated")
    plot.whiskers("interval", bands.promised, *bands.interval, "95% interval")
    plot.line("main", bands.promised, bands.observed)
    plot.dots("main", bands.promised, bands.observed)
    return plot


def distribution(shift: ScoreShift, title: str) -> Plot:
    edges = [(i + 1, f"{edge:.3g}") for i, edge in enumerate(shift.edges)]
    plot = Plot(
        f"Share of predictions{title}",
        Axis(0, len(shift.now), edges[:: math.ceil(len(edges) / 5)], "score"),
        _shares(max(*shift.now, *shift.usual)),
        f"Stability index {shift.index:.2f}; over {shift.limit:.2f} is unusual.",
    )
    plot.boxes("usual", ((i + 0.1, i + 0.5, x) for i, x in enumerate(shift.usual)), "reference")
    plot.boxes("now", ((i + 0.5, i + 0.9, x) for i, x in enumerate(shift.now)), "this week")
    return plot


def _shares(highest: float, title: str = "") -> Axis:
    return Axis.up_to(highest, lambda share: f"{100 * share:.3g}%", title)


def _short(number: float) -> str:
    for size, letter in ((1e9, "bn"), (1e6, "M"), (1e3, "k")):
        if number >= size:
            return f"{number / size:.3g}{letter}"
    return f"{number:.3g}"
