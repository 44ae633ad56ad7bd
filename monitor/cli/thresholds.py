"""The thresholds command."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta

from monitor.analysis.history import History
from monitor.analysis.scores import Scores
from monitor.analysis.threshold_tuning import Advice, Unsupported, advise, usable_days
from monitor.cli.columns import align
from monitor.cli.formats import write_flat, write_object
from monitor.cli.show import check_version
from monitor.config import Config, Model
from monitor.errors import UsageError
from monitor.metrics.ranking import Curves, average_precision, roc_auc
from monitor.metrics.thresholds import Choice
from monitor.outputs.records import Record
from monitor.outputs.wording import GOALS, advice_in_words, printable, threshold
from monitor.store import open_store

log = logging.getLogger(__name__)

Range = tuple[date | None, date | None]

_ROWS_TO_READ, _ROWS_TO_PLOT = 21, 401


@contextmanager
def stored_scores(config: Config, model: Model, version: str | None) -> Iterator[Scores]:
    if not model.scored_classes:
        raise UsageError(
            f"{model.name} logs no scores; set predictions.score or predictions.scores"
        )
    with open_store(config.store).reading(model.name) as reader:
        history = History.of_last_pass(model, reader)
        check_version(history, version)
        yield Scores(history, version)


def period_record(days: Sequence[date]) -> Record:
    return {"from": str(days[0]), "to": str(days[-1] + timedelta(days=1)), "days": len(days)}


def print_thresholds(
    config: Config, name: str, days: Range, capacity: float | None, version: str | None, output: str
) -> None:
    model = config.model(name)
    if not model.binary:
        raise UsageError(f"a threshold needs two classes, and {name} has {len(model.classes)}")
    with stored_scores(config, model, version) as scores:
        try:
            advice = advise(scores, usable_days(scores, *days), capacity or model.review_capacity)
        except Unsupported as reason:
            _print_nothing(name, str(reason), output)
            return
        first, last = days[0] or date.min, days[1] or date.max
        left_out = [d for d in scores.days if first <= d < last and d not in advice.days]

    if output == "json":
        write_object(_record(name, advice, left_out))
    elif output == "csv":
        named = [*advice.choices.items(), *(("", c) for c in _sweep(advice, _ROWS_TO_PLOT))]
        write_flat([{"goal": goal, **vars(choice)} for goal, choice in named], output)
        for caution in advice.cautions:
            log.warning("%s", caution)
    else:
        print(_tabulate(model, advice, len(left_out)))


def _print_nothing(name: str, reason: str, output: str) -> None:
    if output == "json":
        nothing: Record = dict.fromkeys(GOALS) | {"sweep": []}
        write_object({"model": name, "unsupported": reason} | nothing)
    say = print if output == "table" else log.warning
    say(f"The labels cannot support advice on a threshold: {reason}.")


def _sweep(advice: Advice, rows: int) -> list[Choice]:
    cuts = Curves.of(advice.sweep.histogram).spread(rows)
    return [advice.sweep.at(cut) for cut in cuts.tolist()]


def _record(name: str, advice: Advice, left_out: list[date]) -> Record:
    histogram = advice.sweep.histogram
    return {
        "model": name,
        "unsupported": None,
        **period_record(advice.days),
        "unsettled_days": [str(day) for day in left_out],
        "cautions": advice.cautions,
        "roc_auc": roc_auc(histogram),
        "average_precision": average_precision(histogram),
        "base_rate": histogram.base_rate,
        **dict.fromkeys(GOALS),
        **{goal: vars(choice) for goal, choice in advice.choices.items()},
        "saving": advice.saving,
        "saving_is_clear": advice.saving_is_clear,
        "sweep": [vars(choice) for choice in _sweep(advice, _ROWS_TO_PLOT)],
    }


def _tabulate(model: Model, advice: Advice, left_out: int) -> str:
    histogram, days = advice.sweep.histogram, advice.days
    header = ["", "threshold", "flags a day", "TN", "FP", "FN", "TP", "precision", "recall", "J"]

    def row(title: str, c: Choice) -> list[str]:
        return [
            title,
            threshold(c),
            f"{c.flags_per_day:,.1f}",
            *(f"{n:,}" for n in (c.tn, c.fp, c.fn, c.tp)),
            *(
                "undefined" if x is None else f"{x:.3f}"
                for x in (c.precision, c.recall, c.youden_j)
            ),
            *([] if c.cost is None else [f"{c.cost:,.2f}"]),
        ]

    rows = [header + (["cost"] if model.costs else [])]
    rows += (row(GOALS[goal], choice) for goal, choice in advice.choices.items())
    rows += [[""] * len(rows[0]), *(row("", choice) for choice in _sweep(advice, _ROWS_TO_READ))]
    heading = (
        printable(f"{model.name}, {days[0]}..{days[-1]}: settled days {len(days):,}")
        + (f", unsettled days left out {left_out:,}" if left_out else "")
        + f"\nROC-AUC {roc_auc(histogram):.3f}; average precision "
        f"{average_precision(histogram):.3f} against a base rate of {histogram.base_rate:.4f}"
    )
    notes = [advice_in_words(advice), *advice.cautions, "A score at the threshold is flagged."]
    if (histogram.weighted != histogram.counted).any():
        notes.append("Cells are labelled rows; in ratios and costs they stand for the others too.")
    return "\n\n".join([heading, align(rows), "\n".join(map(printable, notes))])
