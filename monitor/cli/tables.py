"""Windows as text for a terminal."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.analysis.history import History
from monitor.analysis.query import WindowQuery
from monitor.analysis.windows import BINARY_CELLS
from monitor.cli.columns import align
from monitor.config import Model
from monitor.core.calendar import Period, local
from monitor.core.counts import LABEL_STATES
from monitor.drift.as_of import DelayCurve
from monitor.drift.estimate import ESTIMATED
from monitor.metrics.catalogue import AVERAGED
from monitor.outputs.records import Record
from monitor.outputs.wording import duration, outward, printable

RANKING, CALIBRATION = ("roc_auc", "average_precision"), ("brier", "calibration_error")
_TITLES = {
    "f1": "F1",
    **{f"{name}_estimate": "estimate" for name in ESTIMATED},
    "roc_auc": "ROC-AUC",
    "brier": "Brier",
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
    "weighted_f1": "weighted F1",
    "baseline_accuracy": "baseline",
    **{cell: cell.upper() for cell in BINARY_CELLS},
}
_DECIMALS = {"base_rate": 4, "flag_rate": 4, "cost": 2, "brier": 5, "calibration_error": 4}
_LEGEND = {
    "waiting ": "waiting a..b: labels that are still missing could put it anywhere in a..b.",
    " ~": "~estimate: a guess from earlier days and the labels so far. No alert rests on it.",
    "undefined": "undefined: the figure's denominator is zero, or scores are too close to rank.",
    " held": "held: the source has lost rows since, so the stored counts are kept.",
    "contradicted": "contradicted: the data contradicts the config, so some rows count as open.",
    "other settings": "other settings: some days were counted under settings since changed.",
}


@dataclass(frozen=True)
class View:
    """What a table needs besides its windows."""

    history: History
    delays: dict[str, DelayCurve]
    query: WindowQuery


def tabulate_windows(found: list[Record], view: View, hide: Collection[str] = ()) -> str:
    model, query = view.history.model, view.query
    if not found:
        body = "No stored predictions in this range."
    elif len(found) == 1:
        body = _one_window(found[0], model, query)
    else:
        body = _many_windows(found, model, query, hide)
    legend = [line for word, line in _LEGEND.items() if word in body]
    if any(record["waiting"] for record in found):
        legend += (_delay(kind, curve) for kind, curve in view.delays.items())
    heading = _heading(view.history, query.version)
    return "\n\n".join(filter(None, (heading, body, "\n".join(legend))))


def _delay(kind: str, curve: DelayCurve) -> str:
    half, most = (duration(curve.age_of(share)) for share in (0.5, 0.9))
    labels = "labels" if kind == "any" else f"{_title(kind)} labels"
    return f"On final days, half of {labels} came within {half} and 90% within {most}."


def _heading(history: History, version: str | None) -> str:
    model, last_pass, zone = history.model, history.last_pass, history.model.timezone

    name = f"{model.name}, version {version}," if version else model.name
    if model.labels.complete:
        labels = "labels are complete"
    elif clock := last_pass.label_clock(model):
        labels = f"label clock {local(clock, zone)}"
    else:
        labels = "no label has started the label clock"
    return printable(f"{name} as of {local(last_pass.as_of, zone)} {zone.key}; {labels}")


def _many_windows(
    found: list[Record], model: Model, query: WindowQuery, hide: Collection[str]
) -> str:
    by, segment = query.by, query.segment
    counts = ["predictions", *(n for n in ("pending", "invalid") if any(r[n] for r in found))]
    if model.binary:
        counts += BINARY_CELLS
        figures = ["precision", "recall", "base_rate", "flag_rate"]
        if _has_scores(model, query) and any(r["roc_auc"] is not None for r in found):
            figures[2:2] = RANKING
        if model.predictions.tag and not segment and by != "hour":
            figures += ["micro_f1", "macro_f1"]
    else:
        figures = ["accuracy", "baseline_accuracy", "macro_f1", "weighted_f1"]
    for name in ESTIMATED:
        if any(record[f"{name}_estimate"] is not None for record in found):
            figures.insert(figures.index(name) + 1, f"{name}_estimate")
    counts, figures = ([name for name in part if name not in hide] for part in (counts, figures))
    names = [segment] if segment else []
    header = ["window" if by == "all" else by, *names, "state", *map(_title, counts + figures)]
    rows = [
        [
            _window(record, by),
            *([record["segment"]] if segment else []),
            _state(record),
            *(f"{record[name]:,}" for name in counts),
            *(_figure(record, name) for name in figures),
        ]
        for record in found
    ]
    return align([header, *rows], left=2 + len(names))


def _one_window(record: Record, model: Model, query: WindowQuery) -> str:
    by, segment = query.by, query.segment
    title = _window(record, by) + (f", {segment} {record['segment']}" if segment else "")
    states = ", ".join(f"{record[s]:,} {s}" for s in LABEL_STATES)
    reasons = [f"{n:,} {_title(why)}" for why, n in record["invalid_reasons"].items() if n]
    summary = [
        printable(f"{title}: {_state(record)}"),
        f"{record['predictions']:,} predictions: {states}"
        + (f" ({', '.join(reasons)})" if reasons else ""),
    ]
    if record["unlabelled"]:
        summary.append(_SILENCE[model.policy_for(query.version).unlabelled])
    parts = ["\n".join(summary), _matrix(record), _classes(record, model), _overall(record, model)]
    if _has_scores(model, query):
        parts.append(_of_scores(record, model))
    if record["intervals"]:
        parts.append("(a..b): 95% interval.")
    return "\n\n".join(parts)


_SILENCE = {
    "negative": "Unlabelled rows count as negatives.",
    "negative_if_unflagged": "Unlabelled rows count as negatives if they were not flagged; "
    "labelled flags stand for the others.",
    "sampled": "The matrix holds labelled rows; in the figures they stand for the unlabelled ones.",
}


def _matrix(record: Record) -> str:
    rows = [[*row, sum(row)] for row in record["matrix"]]
    rows.append([sum(column) for column in zip(*rows, strict=True)])
    names = [*record["classes"], "total"]
    body = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, rows, strict=True)]
    return align([["actual \\ predicted", *names], *body])


def _has_scores(model: Model, query: WindowQuery) -> bool:
    return bool(model.scored_classes) and query.by != "hour" and not query.segment


def _of_scores(record: Record, model: Model) -> str:
    names = [*RANKING, "base_rate", *(CALIBRATION if model.predictions.top_score else ())]
    rows = [["scores of", *map(_title, names)]]
    for of_class in model.watched_classes:
        rows.append([of_class, *(_figure(record["per_class"][of_class], name) for name in names)])
    if not model.binary:
        rows.append(
            ["all classes", *("" if n == "base_rate" else _figure(record, n) for n in names)]
        )
    return align(rows)


def _classes(record: Record, model: Model) -> str:
    rows = [["class", *map(_title, AVERAGED), "support"]]
    for of_class, figures in record["per_class"].items():
        cells = (_figure(figures, name, interval=True) for name in AVERAGED)
        rows.append([of_class, *cells, f"{figures['support']:,}"])
    total = sum(map(sum, record["matrix"]))
    for kind in (
        () if model.predictions.tag and record["segment"] else ("macro", "micro", "weighted")
    ):
        cells = (_figure(record, f"{kind}_{name}", interval=True) for name in AVERAGED)
        over = " over tags" if model.predictions.tag else ""
        rows.append([f"{kind} average{over}", *cells, f"{total:,}"])
    return align(rows, left=4)


def _overall(record: Record, model: Model) -> str:
    baseline = (
        f"against {_figure(record, 'baseline_accuracy')} for always saying the commonest class"
    )
    rows = [["accuracy", f"{_figure(record, 'accuracy', interval=True)} {baseline}"]]
    if model.binary:
        names = ["specificity", "base_rate", "flag_rate", *(["cost"] if model.costs else [])]
        rows += ([_title(name), _figure(record, name, interval=True)] for name in names)
        for name, (low, high) in record["estimate_intervals"].items():
            guess, decimals = _figure(record, f"{name}_estimate"), _DECIMALS.get(name, 3)
            interval = f"90% interval {low:.{decimals}f}..{high:.{decimals}f}"
            rows.append([f"{_title(name)} estimate", f"{guess}, {interval}"])
    else:
        rows += (
            [f"specificity of {of_class}", _figure(figures, "specificity", interval=True)]
            for of_class, figures in record["per_class"].items()
        )
    return align(rows, left=2)


def _figure(figures: Record, name: str, *, interval: bool = False) -> str:
    decimals = _DECIMALS.get(name.removesuffix("_estimate"), 3)
    if name.endswith("_estimate"):
        return "" if figures[name] is None else f"~{figures[name]:.{decimals}f}"
    if name in figures["waiting"]:
        if name in RANKING + CALIBRATION:
            return "waiting"
        low, high = figures["waiting"][name]
        return "waiting " + "..".join(f"{x:,.{decimals}f}" for x in outward(low, high, decimals))
    if figures[name] is None:
        return "undefined"
    text = f"{figures[name]:,.{decimals}f}"
    if interval and name in figures["intervals"]:
        text += " ({:.{d}f}..{:.{d}f})".format(*figures["intervals"][name], d=decimals)
    return text


def _window(record: Record, by: Period) -> str:
    start, end = (datetime.fromisoformat(record[edge]) for edge in ("start", "end"))
    if by == "hour":
        return f"{start:%Y-%m-%d %H:%M%z}".removesuffix("+0000")
    if by == "day":
        return f"{start:%Y-%m-%d}"
    return f"{start:%Y-%m-%d}..{end - timedelta(seconds=1):%Y-%m-%d}"


def _state(record: Record) -> str:
    marks = {"held": record["held_days"], "other settings": record["days_under_other_settings"]}
    marks["contradicted"] = record["contradictions"]
    return ", ".join([record["state"], *(mark for mark, days in marks.items() if days)])


def _title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " "))
