"""The questions of `init`, in order. Each gets a guess, and its answer goes into the draft.

First come the tables, then the columns, by a sample of rows, and then how labels come, by a trial
pass.
"""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from monitor.analysis.history import History
from monitor.analysis.scores import Scores
from monitor.analysis.windows import Scope
from monitor.config.model import MAX_CLASSES
from monitor.core.counts import ConfusionCounts
from monitor.counting.update import ShowProgress
from monitor.errors import AfterscoreError, UsageError, suggest
from monitor.metrics.ranking import roc_auc
from monitor.onboarding.asking import Asker, as_names, as_number, as_pairs
from monitor.onboarding.draft import Draft, DraftSection
from monitor.onboarding.guessing import Guess, columns, values
from monitor.onboarding.guessing.names import only
from monitor.onboarding.guessing.sample import (
    RowSample,
    Samples,
    are_spelt_alike,
    are_yes_and_no,
    without_point_zero,
)
from monitor.onboarding.trial import trial
from monitor.source import Source, diagnose, loader_of, open_source
from monitor.source.connection import Relation
from monitor.source.rows import YES

_SAMPLE_ROWS = 20_000
_MATURITY = "By when nearly all labels are in"
_STAND_INS: dict[str, dict[str, Any]] = {
    "predictions": {"id": "?", "time": "?", "predicted": "?"},
    "labels": {"id": "?", "maturity": "0", "unlabelled": "negative"},
}


def fill_in(draft: Draft, asker: Asker, now: float, progress: ShowProgress) -> None:
    """Completes a draft that names its files or its database."""
    if not draft.has_tables:
        _ask_tables(draft, asker)
    if not draft.has_tables:
        return
    model = draft.model(**_STAND_INS)
    with open_source(model, loader_of(model, exploring=True)) as source:
        _ColumnInterview(draft, asker, source).run()
    try:
        _ask_labelling(draft, asker, now, progress)
    except AfterscoreError:
        if "time" not in draft.labels.keys:  # so it is listed with whatever has stopped the trial
            asker.ask("maturity", _MATURITY, values.NO_MATURITY)
        raise
    draft.model()


def _ask_tables(draft: Draft, asker: Asker) -> None:
    stand_ins = {role: keys | {"table": "?"} for role, keys in _STAND_INS.items()}
    with open_source(draft.model(**stand_ins)) as source:
        predictions, labels = columns.tables(source.table_names())
    draft.predictions.set(
        "table", asker.ask("predictions", "The table of predictions", predictions)
    )
    draft.labels.set("table", asker.ask("labels", "The table of labels", labels))


@dataclass(frozen=True)
class _Table:
    """One of the two tables, with its section of the draft."""

    relation: Relation
    sample: RowSample
    section: DraftSection


class _Classes(NamedTuple):
    listed: list[str]
    """Empty if labels are a yes and a no. Of two classes, the positive is last."""
    predicted: str | None
    flagged: list[str]
    """The logged decisions that mean the positive one of two classes."""


class _ColumnInterview:
    """The questions that a sample of rows can answer."""

    def __init__(self, draft: Draft, asker: Asker, source: Source) -> None:
        def sampled(relation: Relation, section: DraftSection) -> _Table:
            rows = diagnose.sample(source, relation, _SAMPLE_ROWS)
            return _Table(relation, RowSample(relation.place, rows), section)

        self.draft = draft
        self.asker = asker
        self.source = source
        self.predictions = sampled(source.predictions, draft.predictions)
        self.labels = sampled(source.labels, draft.labels)
        self.samples = Samples(self.predictions.sample, self.labels.sample)

    def run(self) -> None:
        table, sample = self.predictions, self.predictions.sample
        if sample.rows.empty:
            raise UsageError(f"{sample.place} has no rows to look at")
        is_one_table = self.samples.is_one_table
        ids, label_ids = self._ids()
        time = self._time(table, "time", "When a prediction was made", columns.time(sample))
        guess = columns.label_time(self.labels.sample, [time] if is_one_table else [])
        label_time = self._time(self.labels, "label-time", "When a label became known", guess)

        label, labels = self._label([*label_ids, label_time], ids)
        own_label = label if is_one_table else None
        guess, hold_classes = columns.decision(sample, ids, list(labels), own_label)
        predicted = self._column(table, "predicted", "The logged decision, or - for none", guess)
        table.section.set("predicted", predicted, "what was really done; it wins over the score")
        classes = self._classes(label, labels, predicted)

        taken = [*ids, predicted, own_label, *hold_classes]
        if len(classes.listed) <= 2:
            scores = self._score(classes, taken)
        else:
            scores = self._class_scores(classes)
        if scores:
            self._scale(scores, classes)
        self._optional_columns([*taken, *scores])

    def _ids(self) -> tuple[list[str], list[str]]:
        guess, label_guess = columns.ids(self.samples)
        ids = self._columns(self.predictions, "id", "The id of a prediction", guess)
        if ids and ids != [guess.value] and set(ids) <= self.labels.relation.columns.keys():
            label_guess = label_guess._replace(value=",".join(ids))
        if not ids and self.samples.is_one_table:  # one answer will settle both
            label_guess = label_guess._replace(is_required=False)
        label_ids = self._columns(self.labels, "label-id", "The same id in the labels", label_guess)
        self.draft.predictions.set("id", only(ids) or ids)
        self.draft.labels.set("id", only(label_ids) or label_ids)
        return ids, label_ids

    def _time(self, table: _Table, option: str, question: str, guess: Guess) -> str | None:
        if not (name := self._column(table, option, question, guess)):
            return None
        example = next(iter(table.sample.values[name]), "")
        comment = f"such as {example}; a time that names no zone is UTC" if example else ""
        table.section.set("time", name, comment)
        time_format = table.sample.time_formats.get(name, "" if example else None)
        if time_format is not None:
            question = f"The format of {example!r}, such as %d/%m/%Y %H:%M"
            guess = Guess(time_format or None, "day and month are never guessed")
            table.section.set("time_format", self.asker.ask(f"{option}-format", question, guess))
        return name

    def _label(self, taken: columns.Taken, ids: list[str]) -> tuple[str | None, dict[str, int]]:
        """Gives the label's column, and the number of rows of each of its classes."""
        question = "The true class"
        if not self.samples.is_one_table:
            question += ", or - if every row is a positive"
        decisions = columns.named_as_decisions(self.predictions.sample, ids)
        guess = columns.label(self.samples, taken, decisions)
        label = self._column(self.labels, "label", question, guess)
        rows = self._count_values(self.labels, label)
        ignored = values.placeholders(rows)
        commonest = ", ".join(f"{value}: {n:,}" for value, n in list(rows.items())[:6])
        self.draft.labels.set("label", label, commonest)
        self.draft.labels.set("ignore", ignored, "these look like placeholders")
        return label, {value: n for value, n in rows.items() if value not in ignored}

    def _classes(
        self, label: str | None, labels: dict[str, int], predicted: str | None
    ) -> _Classes:
        decisions = self._count_values(self.predictions, predicted)
        are_alike = are_spelt_alike(labels, decisions)
        if are_yes_and_no(labels):
            listed = []
        elif label and not are_alike and values.are_reasons(self.samples, label, labels):
            listed = self._one_reason_against_the_rest(label, list(labels))
        else:
            guess = values.classes(labels, decisions)
            listed = as_names(self.asker.ask("classes", "The classes", guess))
            self.draft.rest.set("classes", listed)
            if len(listed) == 2:
                guess = values.positive(listed, decisions if are_alike else labels)
                positive, why = self.asker.ask_with_comment("positive", "The positive class", guess)
                self.draft.rest.set("positive", positive, why)
                listed = sorted(listed, key=lambda name: name == positive)

        if predicted and decisions and not are_alike:
            return _Classes(listed, predicted, self._decisions(predicted, decisions, listed))
        positives = [listed[-1].lower()] if listed else YES
        return _Classes(listed, predicted, [v for v in decisions if v.lower() in positives])

    def _one_reason_against_the_rest(self, label: str, reasons: list[str]) -> list[str]:
        guess = values.positive_reason(label, reasons)
        positive = self.asker.ask("positive", "The reason that the model predicts", guess) or ""
        if positive not in reasons:
            raise UsageError(f"--positive: no label is {positive!r}; {suggest(positive, reasons)}")
        listed = [f"not {positive}", positive]
        self.draft.rest.set("classes", listed)
        self.draft.rest.set("positive", positive, guess.evidence)
        others = [reason for reason in reasons if reason != positive]
        ignored = [*self.draft.labels.keys.get("ignore", []), *others]
        self.draft.labels.set("ignore", ignored, "these count as no label at all")
        return listed

    def _decisions(self, column: str, decisions: dict[str, int], listed: list[str]) -> list[str]:
        """Maps the decisions to classes. With two classes, it gives those that mean positive."""
        section = self.draft.predictions
        if len(listed) > 2:
            question = "The class that each decision stands for, as decision=class"
            guess = values.class_of_each_decision(column, list(decisions), listed)
            section.set("decisions", as_pairs(self.asker.ask("decisions", question, guess)))
            return []
        guess = values.flagged(self.predictions.sample, column, decisions)
        flagged = as_names(self.asker.ask("flagged", "The decisions that mean positive", guess))
        for value in flagged:
            if value not in decisions:
                raise UsageError(
                    f"--flagged: no decision is {value!r}; {suggest(value, decisions)}"
                )
        sides = listed or ["negative", "positive"]
        section.set("decisions", {v: sides[-1] if v in flagged else sides[0] for v in decisions})
        return flagged

    def _score(self, classes: _Classes, taken: columns.Taken) -> list[str]:
        question = "The positive class's score"
        if classes.predicted:
            question += ", or - for none"
        guess = columns.score(self.predictions.sample, taken, *classes)
        score = self._column(self.predictions, "score", question, guess)
        self.draft.predictions.set("score", score)
        return [score] if score else []

    def _class_scores(self, classes: _Classes) -> list[str]:
        sample, section = self.predictions.sample, self.draft.predictions
        decisions = section.keys.get("decisions", {})
        guess = columns.class_scores(sample, classes.listed, classes.predicted, decisions)
        scores = as_pairs(self.asker.ask("scores", "Each class's score, as class=column", guess))
        section.set("scores", scores, "they add up to certainty")
        if set(scores) == set(classes.listed):
            self.draft.rest.set("classes", list(scores))
        return list(scores.values())

    def _scale(self, scores: list[str], classes: _Classes) -> None:
        """Asks for the kind of scores, and for a threshold if that is what decides."""
        relation, sample = self.predictions.relation, self.predictions.sample
        ends = [
            diagnose.extremes(self.source, relation, relation.column("score", s)) for s in scores
        ]
        low, high = min(map(min, ends)), max(map(max, ends))
        guess = values.score_kind(sample, scores, low, high)
        kind = str(self.asker.ask("score-kind", "Scores are: probability, percent or raw", guess))
        self.draft.predictions.set("score_kind", kind, guess.evidence)
        if classes.predicted or len(classes.listed) > 2:
            return
        if column := columns.logged_threshold(sample):
            logged = list(self._count_values(self.predictions, column))
            guess = values.threshold_from_column(column, logged)
        else:
            guess = values.threshold(kind, low, high)
        question = "The score from which a row is flagged"
        threshold, why = self.asker.ask_with_comment("threshold", question, guess)
        self.draft.rest.set("threshold", as_number("threshold", threshold), why)

    def _optional_columns(self, taken: Collection[str | None]) -> None:
        table = self.predictions
        guess = columns.version(table.sample, taken)
        version = self._column(table, "model-version", "The model's version", guess)
        table.section.set("model_version", version)
        taken = [*taken, version]

        question = "How many predictions a row stands for, if the log keeps a sample"
        weight = self._column(table, "weight", question, columns.weight(table.sample, taken))
        table.section.set("weight", weight, "how many predictions each logged row stands for")
        if amount := columns.amount(table.sample, taken):
            why = "for figures by amount; needed if it decides what is reviewed"
            table.section.offer("amount", amount, why)

        guess = columns.segments(table.sample, [*taken, weight, amount])
        segments = self._columns(table, "segments", "Columns to split by", guess)
        table.section.set("segments", segments, "each should have tens of values, not thousands")

    def _columns(self, table: _Table, option: str, question: str, guess: Guess) -> list[str]:
        """Asks for some columns, and gives their names as the table spells them."""
        relation = table.relation
        answer = self.asker.ask(option, question, guess)
        names = [answer] if answer and answer in relation.columns else as_names(answer)
        for name in names:
            if name.casefold() not in map(str.casefold, relation.columns):
                advice = suggest(name, relation.columns)
                raise UsageError(f"--{option}: {relation.place} has no column {name!r}; {advice}")
        return list(dict.fromkeys(relation.column(option, name).name for name in names))

    def _column(self, table: _Table, option: str, question: str, guess: Guess) -> str | None:
        names = self._columns(table, option, question, guess)
        if len(names) > 1:
            raise UsageError(f"--{option} takes one column, not {', '.join(names)}")
        return only(names)

    def _count_values(self, table: _Table, name: str | None) -> dict[str, int]:
        """Counts the rows of each value of a column in the whole table, the commonest first."""
        if not name:
            return {}
        relation, counts = table.relation, Counter[str]()
        found = diagnose.commonest(self.source, relation, relation.columns[name], MAX_CLASSES + 1)
        for value, n in found.items():
            counts[without_point_zero(value)] += n
        return dict(counts)


def _ask_labelling(draft: Draft, asker: Asker, now: float, progress: ShowProgress) -> None:
    """Asks the questions that a trial pass can answer."""
    rule = "sampled" if draft.labels.keys.get("label") else "negative"
    model = draft.model(labels={"maturity": "0", "unlabelled": rule})
    with trial(model, now, progress) as (outcome, history):
        unmatched = outcome.warnings.get("label_without_prediction")
        if unmatched and not any(day.labels for day in outcome.days.values()):
            raise UsageError(
                f"no label matches a prediction. Try --id and --label-id. Of {unmatched}"
            )
        _check_the_score(draft, asker, history)

        guess = _maturity(history)._replace(stand_in="1d")
        draft.labels.set("maturity", *asker.ask_with_comment("maturity", _MATURITY, guess))
        counts = _mature_counts(history, draft.model(labels={"unlabelled": rule}).labels.maturity)

        if not model.labels.label:
            why = "the table has no label column, so each of its rows is a positive"
            guess = Guess("negative", why)
        elif not model.binary:
            guess = Guess("sampled", "the only choice for more than two classes")
        else:
            guess = values.unlabelled(counts)
        question = (
            "A prediction that never gets a label is: negative, negative_if_unflagged or sampled"
        )
        rule, why = asker.ask_with_comment("unlabelled", question, guess._replace(stand_in=rule))
        draft.labels.set("unlabelled", rule, why)
        if not draft.source:
            why = "if no more labels will come; the newest days wait otherwise"
            draft.labels.offer("complete", True, why)

        if any(found.blended for found in history.contradictions):
            every = history.counts(Scope(every_version=True), weighted=False)
            versions = ", ".join(sorted(every.version.distinct()))
            guess = Guess(None, f"versions score the same ids: {versions}", may_be_none=True)
            answer = asker.ask("shadow-versions", "The versions that act on nothing", guess)
            draft.rest.set("shadow_versions", as_names(answer))

    if model.binary:
        _ask_min_precision(draft, asker, values.min_precision(counts, rule))
        costs = {"false_positive": 1, "false_negative": 25}
        draft.rest.offer("costs", costs, "for threshold advice")
    else:
        guess = Guess(None, "one number for all classes, or {class: number}")
        _ask_min_precision(draft, asker, guess)


def _ask_min_precision(draft: Draft, asker: Asker, guess: Guess) -> None:
    """Only offers the guess, unless someone chooses it, as this key pages."""
    question = "Page if precision is under, even while there is no history"
    if floor := asker.ask(
        "min-precision", question, guess._replace(is_required=False), assume=False
    ):
        draft.rest.set("min_precision", as_number("min-precision", floor), guess.evidence)
    else:
        why = f"pages from day one; {guess.evidence}"
        draft.rest.offer("min_precision", float(guess.value or 0.5), why)


def _check_the_score(draft: Draft, asker: Asker, history: History) -> None:
    """Has the user name the score, if the labels cast doubt on it. A guess then does not count."""
    model, score = history.model, history.model.predictions.score
    if any(found.of_scores for found in history.contradictions):
        bins = history.score_counts(history.days, Scope(every_version=True)).bins
        half = (model.predictions.top_score or 1) / 2
        if bins is not None and bins.minimum.min() >= half:
            why = "every score is over a half, flagged or not, so it is of the predicted class"
            draft.predictions.set("score_of", "predicted", why)
            return
    if not score:
        return
    histogram = Scores(history).histogram(list(history.days), model.classes[1])
    if not histogram or histogram.counted.sum(1).min() < values.ENOUGH_LABELS:
        return
    auc = roc_auc(histogram)
    if values.is_doubtful_score(score, auc, *histogram.counted.sum(1)):
        doubt = f"{score} is not clearly higher for {model.classes[1]!r} (ROC-AUC {auc:.2f})"
        question = "The positive class's score, if the label and --positive are right"
        answer = asker.ask("score", question, Guess(None, doubt, stand_in=score))
        draft.predictions.set("score", answer, doubt if answer == score else "")


def _maturity(history: History) -> Guess:
    delays = history.summaries.live("delays")
    delays = delays[(delays["counted"] >= 0) & (delays["decision"] >= 0)]
    if delays.empty:
        states = {state: int(n) for state, n in _counts_before(history, math.inf).states.items()}
        return values.maturity_without_times(states["labelled"], sum(states.values()))
    return values.maturity(delays, history.summaries.calendar.starts_at, history.last_pass.as_of)


def _mature_counts(history: History, maturity: float) -> ConfusionCounts:
    """Counts the rows that are older than the maturity, or all if few of those are labelled."""
    counts = _counts_before(history, history.last_pass.as_of - maturity)
    if counts.labelled.sum() < values.ENOUGH_LABELS:
        return _counts_before(history, math.inf)
    return counts


def _counts_before(history: History, end: float) -> ConfusionCounts:
    counts = history.counts(weighted=False)
    return counts[counts.hour < end].total(plain=True)
