"""Advice on thresholds, versions and calibration, in plain words."""

from monitor.analysis.advice import Advice, Gain, SegmentAdvice
from monitor.analysis.version_comparison import VersionComparison
from monitor.metrics.catalogue import METRICS
from monitor.metrics.thresholds import OperatingPoint
from monitor.outputs.wording.plain import amount

GOALS = {
    "live": "as decided",
    "current": "as set today",
    "lowest_cost": "lowest cost",
    "youden": "highest Youden's J",
    "capacity": "fills the capacity",
}


def threshold(choice: OperatingPoint) -> str:
    return "mixed" if choice.threshold is None else str(choice.threshold).removesuffix(".0")


def advice_in_words(advice: Advice) -> str:
    now = advice.in_use
    best = advice.goals.get("lowest_cost")
    if not best or advice.saving is None:
        return "Set costs in the config to find the cheapest threshold."
    if advice.saving <= 0 or not now.cost:
        what = "today's" if advice.current else "the decisions that were made"
        return f"No threshold would have cost less than {what}."
    change = f"A threshold of {threshold(best)}" if best.flags_per_day else "Flagging nothing"
    words = (
        f"{change} would have cut the cost of errors by {advice.share_saved:.0%}, or "
        f"{amount(advice.saving / len(advice.days))} a day, with {amount(best.flags_per_day)} "
        f"flags a day instead of {amount(now.flags_per_day)}."
    )
    if not (advice.saving_is_clear or advice.cautions):
        words += " That could be luck."
    if advice.capacity and advice.is_over_capacity:
        saved = advice.share_saved_within_capacity
        words += (
            f" But only {amount(advice.capacity)} a day can be reviewed. A threshold of "
            f"{threshold(advice.goals['capacity'])} fills that, and would have cost "
            f"{abs(saved):.0%} {'less' if saved >= 0 else 'more'} than the one in use."
        )
    return words


def segment_advice_in_words(advice: SegmentAdvice) -> str:
    shared = f"one threshold of {advice.one_for_all} for all"
    if advice.saving is None:
        return f"Set costs in the config to see what these would save over {shared}."
    words = "On the later days, which were not used to choose them, these thresholds would have"
    daily = amount(abs(advice.saving) / len(advice.tested_on))
    total = advice.cost_of_one_for_all
    if advice.saving < 0:
        return f"{words} cost {daily} a day more than {shared}."
    if not (advice.saving and total):
        return f"{words} saved nothing over {shared}."
    words += f" cost {advice.saving / total:.0%} less than {shared}, or {daily} a day."
    return words if advice.saving_is_clear or advice.cautions else f"{words} That could be luck."


def verdict_in_words(found: VersionComparison) -> str:
    a, b = f"“{found.a}”", f"“{found.b}”"
    figure = METRICS[found.deciding].title
    basis = "on the same rows" if found.paired else "on different rows, at an equal base rate"
    if found.deciding == "cost" and not found.paired:
        figure += " per prediction"
    if found.verdict != "unknown":
        stands = "about as good as" if found.verdict == "same" else f"{found.verdict} than"
        return f"Version {b} is {stands} {a}, by its {figure} {basis}."
    advice = "; with costs in the config, those decide" if found.model.binary else ""
    why = {
        "trade_off": f"it gains on one figure and loses on another{advice}",
        "too_few_labels": "too few of their rows have a label",
        "no_amounts": "errors cost their amount, and those amounts are missing",
        "open_rows": "rows that have no label could still tip it either way",
    }.get(found.grounds, f"the difference in {figure} {basis} could be luck")
    return f"It is not known whether version {b} is better than {a}: {why}."


def gain_in_words(gain: Gain) -> str:
    if gain.brier_before is None:
        before = f"{gain.brier_of_base_rate:.3g} for the base rate alone"
    else:
        before = f"{gain.brier_before:.3g} as logged"
    return f"On later days the Brier score is {gain.brier_after:.3g} corrected and {before}: " + (
        "a clear gain." if gain.is_clear else "no clear gain."
    )
