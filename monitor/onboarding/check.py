"""This module tries a model's config against its source."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple, get_args

from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.analysis.reference_days import counts_of
from monitor.analysis.scores import Scores
from monitor.analysis.threshold_tuning import usable_days
from monitor.analysis.who_is_labelled import describe, never_labelled, who_is_labelled
from monitor.config import Config, Model
from monitor.core.calendar import DAY, HOUR
from monitor.drift.detection_delay import detection_delay
from monitor.errors import AfterscoreError
from monitor.labels.as_of import REFERENCE_DAYS
from monitor.labels.contradictions import ContradictionKind
from monitor.labels.delivery import as_accepted
from monitor.metrics.ranking import roc_auc
from monitor.onboarding.trial import trial
from monitor.outputs.wording.labels import shortfall_in_words
from monitor.outputs.wording.plain import amount, as_a_clause, duration
from monitor.pipeline.passes import PassResult
from monitor.pipeline.progress import ShowProgress
from monitor.pipeline.run_warnings import LOOKALIKES, UNREADABLE, unusable_rows
from monitor.source import Source, oldest, open_source
from monitor.source.dialects.base import Reach
from monitor.source.listing import missing_indexes
from monitor.source.volume import volumes
from monitor.store import Sample, Store

_TOO_MANY_UNUSABLE = 0.05
_ENOUGH_ROWS = 50


class Finding(NamedTuple):
    level: Literal["problem", "warning", "note"]
    text: str


def check_model(
    config: Config, model: Model, now: float, progress: ShowProgress
) -> Iterator[Finding]:
    """Looks at a model's tables, runs a trial pass, and yields problems, warnings and notes."""
    try:
        with open_source(model) as source:
            source.reach_to(Reach(now, now))  # the trial fetches the rows
            if missing := list(_missing_columns(source)):
                yield from missing
                return
            yield from _of_the_tables(source, now) if not source.dialect.copies_rows else ()
        with trial(model, now, progress) as (outcome, history):
            yield from _of_the_rows(outcome, history)
            yield from (Finding("warning", text) for text in _oddities(history))
            yield from _of_missing_labels(config, history)
            yield from _of_labelling(history)
            yield from _of_paging(config, history)
            if model.source and source.dialect.copies_rows:
                yield from _of_reading(config, history)
    except AfterscoreError as error:
        yield Finding("problem", str(error))


def check_store(config: Config) -> Iterator[Finding]:
    """Yields a problem if the store is unusable, or shows that a source drops rows too soon.

    Only stored history can show that.
    """
    store = Store(config.store)
    try:
        store.try_locking()
        for model in config.models.values() if store.is_current() else ():
            with store.reading(model.name) as reader:
                if reader.last_pass():
                    found = History.of_last_pass(model, reader).contradictions
                    early = (one for one in found if one.kind == "short_retention")
                    yield from (Finding("problem", f"{model.name}: {one.message}") for one in early)
    except AfterscoreError as error:
        yield Finding("problem", str(error))


def _missing_columns(source: Source) -> Iterator[Finding]:
    for table in (source.predictions, source.labels):
        for key, name in table.config.columns:
            try:
                table.column(key, name)
            except AfterscoreError as error:
                yield Finding("problem", str(error))


def _of_the_tables(source: Source, now: float) -> Iterator[Finding]:
    if indexes := list(dict.fromkeys(missing_indexes(source))):
        text = "without these indexes, each pass scans whole tables:"
        yield Finding("warning", "\n".join([text, *indexes]))
    labels = source.model.labels
    first = oldest(source, source.predictions)
    if labels.time and first and now - first < labels.maturity and not labels.complete:
        first_label = oldest(source, source.labels)
        if first_label and first_label < first - 2 * DAY:
            yield Finding(
                "warning",
                f"the oldest prediction is {duration(now - first)} old, but labels go back "
                "further. If predictions are dropped before labels.maturity, no day can be final",
            )


def _of_reading(config: Config, history: History) -> Iterator[Finding]:
    """Says how many rows the passes fetch from a warehouse, which may bill for them."""
    model, scan = history.model, history.reader.scan()
    assert scan is not None
    with open_source(model) as source:
        first, usual, recheck, unbounded = volumes(
            source, scan, history.last_pass.label_clock(model)
        )
    passes = max(1, round(DAY / config.every))
    columns = [{name for _, name in t.columns} for t in (model.predictions, model.labels)]
    what = f"{usual.predictions:,} rows ({len(set.union(*columns))} columns)"
    if not model.is_one_table:
        what = (
            f"{usual.predictions:,} predictions ({len(columns[0])} columns) and "
            f"{usual.labels:,} labels ({len(columns[1])} columns)"
        )
    yield Finding(
        "note",
        f"a pass fetches {what}. The first fetches {sum(first):,} rows, and one a day "
        f"{sum(recheck):,}. At {passes:,} passes a day, as `every` has it, that is about "
        f"{(passes - 1) * sum(usual) + sum(recheck):,} rows a day",
    )
    for role in unbounded:
        yield Finding(
            "warning",
            f"each pass fetches all {role}, as none can be left out by time. That needs "
            f"{role}.time to be a timestamp, a date, an epoch number or ISO 8601 text",
        )


def _of_the_rows(outcome: PassResult, history: History) -> Iterator[Finding]:
    days = outcome.days.values()
    predictions, labels = sum(d.predictions for d in days), sum(d.labels for d in days)
    yield Finding(
        "note" if predictions else "problem",
        f"tried {predictions:,} predictions on {len(days):,} days; {labels:,} have a usable label",
    )
    counts = unusable_rows(history)
    for topic, text in outcome.warnings.items():
        if topic in get_args(ContradictionKind):
            yield Finding("problem", text)
        elif topic.startswith((LOOKALIKES, UNREADABLE)):
            yield Finding("warning", text)
        elif topic in counts:
            grave = counts[topic] > _TOO_MANY_UNUSABLE * (
                labels if "label" in topic else predictions
            )
            if topic == "label_without_prediction":
                # Labels of other models, or of purged predictions, are normal.
                grave = not labels or bool(outcome.last_pass.causes.get(topic))
            harmless = topic.endswith("_future") or topic == "repeated_prediction"
            yield Finding("problem" if grave and not harmless else "warning", text)
    yield Finding("note", _series(outcome.findings.snapshot, history.model))


def _series(snapshot: list[Sample], model: Model) -> str:
    text = f"exports about {len(snapshot):,} series"
    if of_segments := sum(sample.name.startswith("segment_") for sample in snapshot):
        text += (
            f", of which {of_segments:,} are for up to {model.exported_segment_values} values of "
            "each segment; exported_segment_values changes that"
        )
    return text


def _oddities(history: History) -> Iterator[str]:
    """Yields warnings of results that are possible, but more often mean a misassigned column."""
    model, scores = history.model, Scores(history)
    counts = counts_of(history, history.days, outcome="counted")
    if counts.predictions and not counts.labelled.any():
        yield "no prediction has a label yet, so the settings for labels are untested"
    for name in model.watched_classes if counts.decided.sum() >= _ENOUGH_ROWS else ():
        k = model.classes.index(name)
        flags = counts.matrix(model.label_policy)[:, k]
        if model.binary and counts.decided[k] in (0, counts.decided.sum()):
            yield f"{'every' if counts.decided[k] else 'no'} row is flagged; check the decision"
        elif flags.sum() >= _ENOUGH_ROWS and flags[k] in (0, flags.sum()):
            yield f"{'every' if flags[k] else 'no'} {name!r} prediction is right; check the label"
        histogram = scores.histogram(usable_days(scores), name)
        if (
            histogram
            and not scores.are_misread(usable_days(scores))
            and histogram.counted.sum(1).min() >= _ENOUGH_ROWS
            and roc_auc(histogram) < 0.5
        ):
            yield f"high scores are less often {name!r} than low ones; check whose they are"
    delays = history.delays()
    if (
        delays["n"].sum() >= _ENOUGH_ROWS
        and model.labels.maturity > DAY
        and not delays["delay_hours"].any()
    ):
        yield "every label came within an hour; check that labels.time is when it became known"


def _of_missing_labels(config: Config, history: History) -> Iterator[Finding]:
    """Yields a problem for each loss of labels that nobody has accepted in the real store."""
    store, model, acceptances = Store(config.store), history.model, []
    with suppress(AfterscoreError):  # check_store says what is wrong with it
        if history.last_pass.shortfalls and store.is_current():
            with store.reading(model.name) as reader:
                acceptances = reader.acceptances()
    for found in as_accepted(history.last_pass.shortfalls, acceptances):
        text = as_a_clause(shortfall_in_words(found, model))
        yield Finding("problem" if found.raises_an_alert else "warning", text)


def _of_labelling(history: History) -> Iterator[Finding]:
    if not (final := history.final_days[-REFERENCE_DAYS:]):
        return
    found = describe(history.model, history.weighting, final)
    grave = set(never_labelled(found))
    for sentence in who_is_labelled(found):
        yield Finding("warning" if sentence in grave else "note", as_a_clause(sentence))


def _of_paging(config: Config, history: History) -> Iterator[Finding]:
    model, observed = history.model, DriftInput(history).observed
    for name in model.watched_classes:
        of = "" if model.binary else f" of {name!r}"
        if late := detection_delay(observed, model.classes.index(name)):
            total = duration(max(late.evidence + late.labels + config.every, HOUR))
            yield Finding(
                "note",
                f"a fall in precision{of} from {late.precision:.2f} to {late.fallen:.2f} would "
                f"page after about {total}: {duration(late.evidence)} for the evidence, at "
                f"{amount(late.flags_per_day)} judged flags a day, and {duration(late.labels)} for "
                "its labels. A larger fall shortens only the first",
            )
        else:
            wait = duration(model.labels.maturity)
            yield Finding(
                "note", f"too few flags{of} are judged to time a page; labels may add {wait}"
            )
    learning = (s.subject for s in history.reader.statuses() if s.state == "learning")
    if names := [str(s) for s in learning if s.is_model_precision]:
        yield Finding("warning", f"{', '.join(names)} cannot page yet, unless min_precision is set")
