"""An alert in plain words."""

from collections.abc import Iterator

from monitor.drift.records import Alert


def headline(alert: Alert) -> str:
    e = alert.evidence
    hits, misses, waiting, expected = (
        f"{n:,.0f}" for n in (e.hits, e.misses, e.open, e.expected_hits)
    )
    match alert.subject.alert:
        case "PrecisionDrop":
            figure, counts = "precision", f"{hits} flags right, {misses} wrong"
        case "RecallDrop":
            figure, counts = "recall", f"{hits} positives caught, {misses} missed"
        case "BaseRateDrift":
            figure, counts = "base rate", f"{hits} positives where {expected} were due"
        case _:
            figure, counts = "flag rate", f"{hits} flags where {expected} were expected"
    if waiting != "0":
        counts += f", {waiting} waiting"
    bounds = "..".join(dict.fromkeys(f"{bound:.3g}" for bound in (e.low, e.high)))
    against = "min_precision" if alert.against_target else "a usual"
    return f"{counts}; {figure} {bounds} against {against} {e.baseline:.3g}."


def sentences(alert: Alert) -> Iterator[str]:
    if alert.stage > 1:
        yield f"It fell further while open, and notified {alert.stage} times in all."
    if alert.chart == "early":
        yield "Raised on early labels and the flag rate, which a change in the model moves too."
    if not (why := alert.explanation):
        return
    if why.base_rate_only:
        yield "The base rate moved; the model did not."
    if why.parts:
        parts = sorted(why.parts.items(), key=lambda part: part[1])
        yield "By cause: " + ", ".join(f"{c.replace('_', ' ')} {x:+.3f}" for c, x in parts) + "."
    if "true_positives" in why.parts:
        yield "Too few misses are in to tell the base rate from recall."
    elif not why.parts:
        yield "Too few labels are in, or too few normal days came before, to say why."
    for carrier, share in why.carriers.items():
        yield f"{carrier} has {share:.0%} of the extra wrong flags."
