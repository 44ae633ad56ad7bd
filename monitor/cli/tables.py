"""Windows as text for a terminal."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from rich.cells import cell_len

from monitor.cli.records import BINARY_CELLS, Record
from monitor.config import Model
from monitor.history import History
from monitor.scoring.matrix import AVERAGED
from monitor.windows import Period

_TITLES = {
    "f1": "F1",
    "macro_f1": "macro F1",
    "weighted_f1": "weighted F1",
    "baseline_accuracy": "baseline",
    **{cell: cell.upper() for cell in BINARY_CELLS},
}
_DECIMALS = {"base_rate": 4, "flag_rate": 4, "cost": 2}
_LEGEND = {
    "waiting ": "waiting a..b: labels that are still missing could put it anywhere in a..b.",
    "undefined": "undefined: the figure's denominator is zero.",
    " held": "held: the source has lost rows since, so the stored counts are kept.",
    "other settings": "other settings: some days were counted under settings since changed.",
}


def tabulate_windows(
    found: list[Record],
    history: History,
    by: Period,
    segment: str | None = None,
    version: str | None = None,
) -> str:
    model = history.model
    if not found:
        body = "No stored predictions in this range."
    elif len(found) == 1:
        body = _one_window(found[0], model, by, segment)
    else:
        body = _many_windows(found, model, by, segment)
    legend = "\n".join(line for word, line in _LEGEND.items() if word in body)
    return "\n\n".join(filter(None, (_heading(history, version), body, legend)))


def _heading(history: History, version: str | None) -> str:
    model, last_pass = history.model, history.last_pass

    def local(instant: float) -> str:
        return f"{datetime.fromtimestamp(instant, model.timezone):%Y-%m-%d %H:%M}"

    name = f"{model.name}, version {version}," if version else model.name
    if model.labels.complete:
        labels = "labels are complete"
    elif clock := last_pass.label_clock(model):
        labels = f"label clock {local(clock)}"
    else:
        labels = "no label has started the label clock"
    return _printable(f"{name} as of {local(last_pass.as_of)} {model.timezone.key}; {labels}")


def _many_windows(found: list[Record], model: Model, by: Period, segment: str | None) -> str:
    counts = ["predictions", *(n for n in ("pending", "invalid") if any(r[n] for r in found))]
    if model.binary:
        counts += BINARY_CELLS
        figures = ["precision", "recall", "base_rate", "flag_rate"]
    else:
        figures = ["accuracy", "baseline_accuracy", "macro_f1", "weighted_f1"]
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
    return _align([header, *rows], left=2 + len(names))


def _one_window(record: Record, model: Model, by: Period, segment: str | None) -> str:
    title = _window(record, by) + (f", {segment} {record['segment']}" if segment else "")
    states = ", ".join(
        f"{record[s]:,} {s}" for s in ("labelled", "pending", "unlabelled", "invalid")
    )
    reasons = [f"{n:,} {_title(why)}" for why, n in record["invalid_reasons"].items() if n]
    summary = [
        _printable(f"{title}: {_state(record)}"),
        f"{record['predictions']:,} predictions: {states}"
        + (f" ({', '.join(reasons)})" if reasons else ""),
    ]
    if record["unlabelled"]:
        summary.append(_SILENCE[model.labels.unlabelled])
    parts = ["\n".join(summary), _matrix(record), _classes(record), _overall(record, model)]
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
    return _align([["actual \\ predicted", *names], *body])


def _classes(record: Record) -> str:
    rows = [["class", *map(_title, AVERAGED), "support"]]
    for of_class, figures in record["per_class"].items():
        cells = (_figure(figures, name, interval=True) for name in AVERAGED)
        rows.append([of_class, *cells, f"{figures['support']:,}"])
    total = sum(map(sum, record["matrix"]))
    for kind in ("macro", "micro", "weighted"):
        cells = (_figure(record, f"{kind}_{name}", interval=True) for name in AVERAGED)
        rows.append([f"{kind} average", *cells, f"{total:,}"])
    return _align(rows, left=4)


def _overall(record: Record, model: Model) -> str:
    baseline = (
        f"against {_figure(record, 'baseline_accuracy')} for always saying the commonest class"
    )
    rows = [["accuracy", f"{_figure(record, 'accuracy', interval=True)} {baseline}"]]
    if model.binary:
        names = ["specificity", "base_rate", "flag_rate", *(["cost"] if model.costs else [])]
        rows += ([_title(name), _figure(record, name, interval=True)] for name in names)
    else:
        rows += (
            [f"specificity of {of_class}", _figure(figures, "specificity", interval=True)]
            for of_class, figures in record["per_class"].items()
        )
    return _align(rows, left=2)


def _figure(figures: Record, name: str, *, interval: bool = False) -> str:
    decimals = _DECIMALS.get(name, 3)
    if name in figures["waiting"]:
        low, high = figures["waiting"][name]
        return (
            f"waiting {_outward(low, math.floor, decimals)}..{_outward(high, math.ceil, decimals)}"
        )
    if figures[name] is None:
        return "undefined"
    text = f"{figures[name]:,.{decimals}f}"
    if interval and name in figures["intervals"]:
        text += " ({:.{d}f}..{:.{d}f})".format(*figures["intervals"][name], d=decimals)
    return text


def _outward(bound: float, rounding: Callable[[float], int], decimals: int) -> str:
    """A hard bound must still hold after rounding."""
    scale = 10**decimals
    return f"{rounding(round(bound * scale, 6)) / scale:,.{decimals}f}"


def _window(record: Record, by: Period) -> str:
    start, end = (datetime.fromisoformat(record[edge]) for edge in ("start", "end"))
    if by == "hour":
        return f"{start:%Y-%m-%d %H:%M%z}".removesuffix("+0000")
    if by == "day":
        return f"{start:%Y-%m-%d}"
    return f"{start:%Y-%m-%d}..{end - timedelta(seconds=1):%Y-%m-%d}"


def _state(record: Record) -> str:
    marks = {"held": record["held_days"], "other settings": record["days_under_other_settings"]}
    return ", ".join([record["state"], *(mark for mark, days in marks.items() if days)])


def _title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " "))


def _align(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Columns that are never cut or wrapped. The first `left` of them are aligned left."""
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return cell + space if column < left else space + cell

    return "\n".join("  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in cells)


def _printable(text: str) -> str:
    """Segment values come from the outside world, and may hold terminal escapes."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )
