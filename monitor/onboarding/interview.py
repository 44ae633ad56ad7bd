"""The questions of `init`, in order. Each gets a guess, and its answer goes into the draft.

First come the tables, then the columns, by a sample of rows, and then how labels come, by a trial
pass.
"""

import math
import re
from collections import Counter
from typing import Any

from monitor.analysis import findings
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
from monitor.onboarding.guessing.names import are_spelt_alike, are_yes_and_no, only
from monitor.onboarding.guessing.sample import POINT_ZERO, RowSample, Samples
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
        guesses = columns.tables(source.table_names())
    for role, guess in zip(_STAND_INS, guesses, strict=True):
        getattr(draft, role).set("table", asker.ask(role, f"The table of {role}", guess))


class _Table:
    """One of the two tables: asks for its columns, and writes them in its section of the draft."""

    def __init__(self, source: Source, relation: Relation, section: DraftSection, asker: Asker):
        self.source = source
        self.relation = relation
        self.section = section
        self.asker = asker
        self.sample = RowSample(relation.place, diagnose.sample(source, relation, _SAMPLE_ROWS))

    def ask_columns(self, option: str, question: str, guess: Guess) -> list[str]:
        """Gives the names as the table spells them."""
        relation = self.relation
        answer = self.asker.ask(option, question, guess)
        names = [answer] if answer and answer in relation.columns else as_names(answer)
        for name in names:
            if name.casefold() not in map(str.casefold, relation.columns):
                advice = suggest(name, relation.columns)
                raise UsageError(f"--{option}: {relation.place} has no column {name!r}; {advice}")
        return list(dict.fromkeys(relation.column(option, name).name for name in names))

    def ask_column(self, option: str, question: str, guess: Guess, comment: str = "") -> str | None:
        """Also sets the key that the option is named after."""
        names = self.ask_columns(option, question, guess)
        if len(names) > 1:
            raise UsageError(f"--{option} takes one column, not {', '.join(names)}")
        self.section.set(option.removeprefix("label-").replace("-", "_"), only(names), comment)
        return only(names)

    def ask_time(self, option: str, question: str, guess: Guess) -> str | None:
        if not (name := self.ask_column(option, question, guess)):
            return None
        if example := next(iter(self.sample.values[name]), ""):
            self.section.comments["time"] = f"such as {example}; a time that names no zone is UTC"
        time_format = self.sample.time_formats.get(name, "" if example else None)
        if time_format is not None:
            question = f"The format of {example!r}, such as %d/%m/%Y %H:%M"
            guess = Guess(time_format or None, "day and month are never guessed")
            self.section.set("time_format", self.asker.ask(f"{option}-format", question, guess))
        return name

    def count_values(self, name: str | None) -> dict[str, int]:
        """Counts the rows of each value of a column in the whole table, the commonest first."""
        counts = Counter[str]()
        if name:
            column = self.relation.columns[name]
            found = diagnose.commonest(self.source, self.relation, column, MAX_CLASSES + 1)
            for value, n in found.items():
                counts[re.sub(POINT_ZERO, r"\1", value)] += n
        return dict(counts)

    def score_range(self, names: list[str]) -> tuple[float, float]:
        scores = (self.relation.column("score", name) for name in names)
        ends = [x for c in scores for x in diagnose.extremes(self.source, self.relation, c)]
        return min(ends), max(ends)


class _ColumnInterview:
    """The questions that a sample of rows can answer."""

    def __init__(self, draft: Draft, asker: Asker, source: Source) -> None:
        self.draft = draft
        self.asker = asker
        self.predictions = _Table(source, source.predictions, draft.predictions, asker)
        self.labels = _Table(source, source.labels, draft.labels, asker)
        self.samples = Samples(self.predictions.sample, self.labels.sample)

    def run(self) -> None:
        table = self.predictions
        sample = self.predictions.sample
        if sample.rows.empty:
            raise UsageError(f"{sample.place} has no rows to look at")
        ids, label_ids = self._ids()
        time = table.ask_time("time", "When a prediction was made", columns.time(sample))
        guess = columns.label_time(self.labels.sample, [time] if self.samples.is_one_table else [])
        label_time = self.labels.ask_time("label-time", "When a label became known", guess)

        label, labels = self._label([*label_ids, label_time], ids)
        own_label = label if self.samples.is_one_table else None
        guess, hold_classes = columns.decision(sample, ids, list(labels), own_label)
        why = "what was really done; it wins over the score"
        predicted = table.ask_column("predicted", "The logged decision, or - for none", guess, why)
        classes, flagged = self._classes(label, labels, predicted)

        taken = [*ids, predicted, own_label, *hold_classes]
        if len(classes) <= 2:
            question = "The positive class's score" + (", or - for none" if predicted else "")
            guess = columns.score(sample, taken, classes, predicted, flagged)
            scores = [score] if (score := table.ask_column("score", question, guess)) else []
        else:
            scores = self._class_scores(classes, predicted)
        if scores:
            self._scale(scores, needs_a_threshold=len(classes) <= 2 and not predicted)
        self._optional_columns([*taken, *scores])

    def _ids(self) -> tuple[list[str], list[str]]:
        guess, label_guess = columns.ids(self.samples)
        ids = self.predictions.ask_columns("id", "The id of a prediction", guess)
        if ids and ids != [guess.value] and set(ids) <= self.labels.relation.columns.keys():
            label_guess = label_guess._replace(value=",".join(ids))
        if not ids and self.samples.is_one_table:  # one answer will settle both
            label_guess = label_guess._replace(is_required=False)
        label_ids = self.labels.ask_columns("label-id", "The same id in the labels", label_guess)
        self.draft.predictions.set("id", only(ids) or ids)
        self.draft.labels.set("id", only(label_ids) or label_ids)
        return ids, label_ids

    def _label(self, taken: columns.Taken, ids: list[str]) -> tuple[str | None, dict[str, int]]:
        """Gives the label's column, and the number of rows of each of its classes."""
        guess = columns.label(self.samples, taken, ids)
        or_none = ", or - if every row is a positive" if guess.may_be_none else ""
        label = self.labels.ask_column("label", f"The true class{or_none}", guess)
        rows = self.labels.count_values(label)
        ignored = values.placeholders(rows)
        commonest = (f"{value}: {n:,}" for value, n in list(rows.items())[:6])
        self.draft.labels.comments["label"] = ", ".join(commonest)
        self.draft.labels.set("ignore", ignored, "these look like placeholders")
        return label, {value: n for value, n in rows.items() if value not in ignored}

    def _classes(
        self, label: str | None, labels: dict[str, int], predicted: str | None
    ) -> tuple[list[str], list[str]]:
        """Gives the classes, and of two classes the logged decisions that mean the positive.

        The positive is the last class. None are listed if labels are a yes and a no.
        """
        decisions = self.predictions.count_values(predicted)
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
            return listed, self._decisions(predicted, decisions, listed)
        positives = [listed[-1].lower()] if listed else YES
        return listed, [value for value in decisions if value.lower() in positives]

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
        for value in set(flagged) - decisions.keys():
            raise UsageError(f"--flagged: no decision is {value!r}; {suggest(value, decisions)}")
        sides = listed or ["negative", "positive"]
        section.set("decisions", {v: sides[-1] if v in flagged else sides[0] for v in decisions})
        return flagged

    def _class_scores(self, classes: list[str], predicted: str | None) -> list[str]:
        decisions = self.draft.predictions.keys.get("decisions", {})
        guess = columns.class_scores(self.predictions.sample, classes, predicted, decisions)
        scores = as_pairs(self.asker.ask("scores", "Each class's score, as class=column", guess))
        self.draft.predictions.set("scores", scores, "they add up to certainty")
        if set(scores) == set(classes):
            self.draft.rest.set("classes", list(scores))
        return list(scores.values())

    def _scale(self, scores: list[str], *, needs_a_threshold: bool) -> None:
        table = self.predictions
        low, high = table.score_range(scores)
        guess = values.score_kind(table.sample, scores, low, high)
        kind = str(self.asker.ask("score-kind", "Scores are: probability, percent or raw", guess))
        table.section.set("score_kind", kind, guess.evidence)
        if not needs_a_threshold:
            return
        if column := columns.logged_threshold(table.sample):
            guess = values.threshold_from_column(column, list(table.count_values(column)))
        else:
            guess = values.threshold(kind, low, high)
        question = "The score from which a row is flagged"
        threshold, why = self.asker.ask_with_comment("threshold", question, guess)
        self.draft.rest.set("threshold", as_number("threshold", threshold), why)

    def _optional_columns(self, taken: list[str | None]) -> None:
        table = self.predictions
        guess = columns.version(table.sample, taken)
        taken = [*taken, table.ask_column("model-version", "The model's version", guess)]

        question = "How many predictions a row stands for, if the log keeps a sample"
        why = "how many predictions each logged row stands for"
        weight = table.ask_column("weight", question, columns.weight(table.sample, taken), why)
        if amount := columns.amount(table.sample, taken):
            why = "for figures by amount; needed if it decides what is reviewed"
            table.section.offer("amount", amount, why)

        guess = columns.segments(table.sample, [*taken, weight, amount])
        segments = table.ask_columns("segments", "Columns to split by", guess)
        table.section.set("segments", segments, "each should have tens of values, not thousands")


def _ask_labelling(draft: Draft, asker: Asker, now: float, progress: ShowProgress) -> None:
    """Asks the questions that a trial pass can answer."""
    rule = "sampled" if draft.labels.keys.get("label") else "negative"
    model = draft.model(labels={"maturity": "0", "unlabelled": rule})
    with trial(model, now, progress) as history:
        unmatched = findings.of_a_pass(history).get("label_without_prediction")
        if unmatched and not any(day.labels for day in history.days.values()):
            raise UsageError(
                f"no label matches a prediction. Try --id and --label-id. Of {unmatched}"
            )
        _check_the_score(draft, asker, history)

        guess = _maturity(history)._replace(stand_in="1d")
        draft.labels.set("maturity", *asker.ask_with_comment("maturity", _MATURITY, guess))
        counts = _mature_counts(history, draft.model(labels={"unlabelled": rule}).labels.maturity)

        guess = values.unlabelled(model, counts)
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

    guess = values.min_precision(model, counts, rule)._replace(is_required=False)
    question = "Page if precision is under, even while there is no history"
    # This key pages, so someone must choose it.
    if floor := asker.ask("min-precision", question, guess, assume=False):
        draft.rest.set("min_precision", as_number("min-precision", floor), guess.evidence)
    else:
        why = f"pages from day one; {guess.evidence}"
        draft.rest.offer("min_precision", float(guess.value or 0.5), why)
    if model.binary:
        costs = {"false_positive": 1, "false_negative": 25}
        draft.rest.offer("costs", costs, "for threshold advice")


def _check_the_score(draft: Draft, asker: Asker, history: History) -> None:
    """Has the user name the score, if the labels cast doubt on it. A guess then does not count."""
    model = history.model
    score = history.model.predictions.score
    if any(found.of_scores for found in history.contradictions):
        bins = history.score_counts(history.days, Scope(every_version=True)).bins
        half = (model.predictions.score_scale or 1) / 2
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
    rows = history.summaries.live("delays")
    delays = rows.to_frame(["hour", "decision", "counted", "delay_hours", "n"])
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
