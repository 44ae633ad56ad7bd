"""Guesses which column has each role, by names and by a sample of rows.

`taken` always lists columns that have a role already.
"""

import os
import re
from collections.abc import Collection, Sequence
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from monitor.config.model import MAX_CLASSES
from monitor.config.tables import MAX_FEATURES
from monitor.onboarding.guessing import Guess, arrays, names
from monitor.onboarding.guessing.names import are_yes_and_no, best, is_named, matching, only
from monitor.onboarding.guessing.sample import (
    AUC_OF_A_DECISION,
    RowSample,
    Samples,
    best_split,
    cramers_v,
)
from monitor.source.loading.file_listing import DATA_SUFFIX
from monitor.source.rows import NO, YES

Taken = Collection[str | None]

_NEARLY_ALL = 0.9
_MOST_ROWS = 0.5
_VARIED_SHARE = 0.2  # distinct values per row, up to which a column is a category and no id
_TELLING_ID = 8  # digits; shorter numbers may be in two columns by chance
_AUC_OF_A_THRESHOLD = 0.9999
_AUC_OF_A_SCORE = 0.97  # for the flags, which makes a score of a column with any name
_AUC_OF_A_FEATURE = 0.65
_CLEARLY_WORSE = 3  # times as many pairs of rows in the wrong order
_RELATED = 0.15  # by Cramér's V
_THE_SAME = 0.9  # likewise
_SCORE_QUANTILES = (0, 0.5, 0.75, 0.9, 0.97, 1)  # positives are rare, so the top is cut finer
_MOST_ACTIONS = 6
_ROWS_FOR_AN_ACTION = 10
MOST_VERSIONS = 1000  # a pass refuses a day with more
_MOST_SAMPLING_RATES = 10
_MOST_SEGMENTS = 3
_MOST_SEGMENT_VALUES = 60
_ROWS_PER_SEGMENT_VALUE = 10  # with fewer on average, a column names rows and does not group them


def of_column(
    sample: RowSample, value: str | None, among: Sequence[str] = (), *, required: bool = False
) -> Guess:
    """Makes the guess at a column. `among` are those that the evidence cannot tell apart."""
    if among:
        return Guess(value, f"it may be {' or '.join(among)}", required, stand_in=among[0])
    return Guess(
        value or None, f"{sample.place} has {', '.join(list(sample.values)[:30])}", required
    )


# Ids


class _IdEvidence(NamedTuple):
    """The evidence that two columns join the tables, the weightiest first."""

    shares_values: bool
    is_unique: bool
    by_name: int
    is_no_counter: bool
    """Whether the labels' column does more than count their rows, as a `case_id` may."""


def ids(samples: Samples, chosen: str | None = None) -> tuple[Guess, Guess]:
    """Guesses the id in both tables, or that in the labels for the `chosen` one."""
    id_, label_id = _id_pair(samples, chosen) or (None, None)
    guess = of_column(samples.predictions, id_, required=True)
    return guess, of_column(samples.labels, label_id, required=True)


def may_be_joined(samples: Samples) -> bool:
    """Says whether some pair of columns could join the tables, even if none stands out."""
    return bool(_id_candidates(samples, None))


def _id_candidates(samples: Samples, chosen: str | None) -> dict[tuple[str, str], _IdEvidence]:
    candidates, label_candidates = (
        [
            name
            for name, values in sample.values.items()
            if _variety(values) > _VARIED_SHARE
            and name not in sample.time_formats
            and arrays.is_in_first_elements(name)
            and (not samples.is_one_table or _may_name_rows(sample, name))
        ]
        for sample in samples
    )
    pairs = product([chosen] if chosen else candidates, label_candidates)
    evidence = {pair: found for pair in pairs if (found := _id_evidence(samples, *pair))}
    # Where both tables have a payment_id, the predictions' `id` is just their row number.
    twins = {b for (a, b), found in evidence.items() if a == b != "id" and found.shares_values}
    return {(a, b): found for (a, b), found in evidence.items() if a != "id" or b not in twins}


def _may_name_rows(sample: RowSample, name: str) -> bool:
    """Tells an id from a feature that seldom repeats, where no other table can."""
    if is_named(name, names.IDS):
        return True
    is_in_order = name not in sample.numbers or sample.numbers[name].is_monotonic_increasing
    return (
        is_in_order
        and sample.values[name].is_unique
        and len(sample.values[name]) == len(sample.rows)
    )


def shared_id(samples: Samples) -> str | None:
    """Finds the only column that both tables have and that is named as an id, even if it recurs."""
    return only(
        [x for x in matching(samples.predictions.values, names.IDS) if x in samples.labels.values]
    )


def _id_pair(samples: Samples, chosen: str | None) -> tuple[str, str] | None:
    """Finds the pair of columns that joins the two tables, if one stands out."""
    predictions = samples.predictions
    evidence = _id_candidates(samples, chosen)
    if not evidence:
        return None
    id_, label_id = max(evidence, key=evidence.__getitem__)
    rivals = [
        name
        for (name, other), found in evidence.items()
        if other == label_id
        and found.shares_values
        and not predictions.values[name].equals(predictions.values[id_])
    ]
    if rivals:  # they would give each label to another prediction
        likeliest = only(matching([id_, *rivals], names.IDS_OF_PREDICTIONS))
        return (likeliest, label_id) if likeliest else None
    is_tied = list(evidence.values()).count(evidence[id_, label_id]) > 1
    return None if is_tied or _may_be_a_row_number(samples, id_, label_id) else (id_, label_id)


def _id_evidence(samples: Samples, id_: str, label_id: str) -> _IdEvidence | None:
    values = samples.predictions.values[id_]
    shared = values[values.isin(samples.labels.values[label_id])]
    is_unique = _is_unique(samples.predictions, id_)
    is_whole = samples.predictions.is_whole(id_)
    a = id_.lower()
    b = label_id.lower()
    if b != "id" and (a.endswith(f".{b}") or (a != "id" and b.endswith(f".{a}"))):
        a = b  # a path is named by its last key
    a_is_an_id, b_is_an_id = is_named(id_, names.IDS), is_named(label_id, names.IDS)
    # A label table's own `id` is often just its row number.
    is_own_id = b == "id" and not samples.is_one_table
    is_foreign_key = a == "id" and b != "id" and b_is_an_id
    by_names = [
        a == b and a_is_an_id and not is_own_id,
        is_foreign_key and "predict" in b,
        is_foreign_key,
    ]
    is_telling = id_ not in samples.predictions.numbers or shared.str.len().median() >= _TELLING_ID
    is_no_chance = any(by_names) or (is_telling and is_whole)
    shares_values = bool(len(shared) and is_unique and is_no_chance and not samples.is_one_table)
    signs = [
        *by_names,
        a == b and (a_is_an_id or (is_unique and is_whole and not is_named(a, names.AMOUNTS))),
        a_is_an_id and b_is_an_id and len(shared) > 0,
        shares_values,
    ]
    if not any(signs):
        return None
    is_a_counter = _counts_rows(samples.labels, label_id)
    return _IdEvidence(
        shares_values, is_unique and not is_own_id, -signs.index(True), not is_a_counter
    )


def _is_unique(sample: RowSample, name: str) -> bool:
    """Says whether a column hardly ever has a value twice, other than for two versions."""
    values = sample.values[name]
    if _variety(values) > _NEARLY_ALL:
        return True
    versions = version(sample, [name]).value
    return bool(versions and _variety(values + " " + sample.values[versions]) > _NEARLY_ALL)


def _counts_rows(sample: RowSample, name: str) -> bool:
    return name in sample.numbers and bool((sample.numbers[name].diff().dropna() == 1).all())


def _may_be_a_row_number(samples: Samples, id_: str, label_id: str) -> bool:
    """Says whether `label_id` is the labels' `id`, while another column holds our ids too."""
    if label_id.lower() != "id" or samples.is_one_table:
        return False
    chosen = samples.labels.values[label_id]
    others = (x for x in samples.labels.values.values() if len(x) and not x.equals(chosen))
    wanted = samples.predictions.values[id_]
    return any(min(_variety(x), x.isin(wanted).mean()) > _NEARLY_ALL for x in others)


def _variety(values: pd.Series) -> float:
    return values.nunique() / len(values) if len(values) else 1


# Times


def time(sample: RowSample) -> Guess:
    return of_column(sample, best(sample.time_formats, names.PREDICTION_TIMES), required=True)


def label_time(sample: RowSample, taken: Taken) -> Guess:
    """Guesses the column that says when a label became known.

    It goes by name, or else takes the one with the latest time, as the others are times of what
    was labelled. In a table with no times yet, it looks at the empty columns.
    """
    empty = [n for n, values in sample.values.items() if values.empty and is_named(n, names.TIMES)]
    times = [name for name in sample.time_formats or empty if name not in taken]
    of_events = [name for name in times if not is_named(name, names.BOOKKEEPING_TIMES)] or times
    latest = max(of_events, key=lambda name: max(sample.values[name], default=""), default=None)
    # That there is a chargeback is known long before it is resolved.
    came = best(times, names.TIMES_OF_ARRIVAL) if is_named_for_positives(sample.place) else None
    return of_column(sample, came or best(times, names.LABEL_TIMES) or latest)


def is_named_for_positives(place: str) -> bool:
    return is_named(stem_of(place), names.TABLES_OF_POSITIVES)


def stem_of(place: str) -> str:
    """Gives the last part of a path that names something.

    >>> stem_of("exports/reviews/*.csv"), stem_of("risk.chargebacks")
    ('reviews', 'risk.chargebacks')
    """
    parts = (re.sub(r"[-_.]*[*?[].*", "", DATA_SUFFIX.sub("", part)) for part in Path(place).parts)
    return next(filter(None, reversed(list(parts))), "labels")


# The label and the logged decision


def _named_as_decisions(sample: RowSample, taken: Taken) -> list[str]:
    """Lists the columns that could hold decisions and are named so, the likeliest first."""
    if {"Label", "Score"} <= sample.values.keys():  # as PyCaret wrote before its third version
        return ["Label"]
    possible = possible_decisions(sample, taken)
    named = (name for pattern in names.DECISIONS for name in matching(possible, [pattern]))
    return list(dict.fromkeys(named))


def possible_decisions(sample: RowSample, taken: Taken) -> list[str]:
    few = filter(sample.is_whole, sample.few_valued(taken, MAX_CLASSES))
    return [n for n in few if sample.distinct(n) and not is_named(n, names.NOT_DECISIONS)]


def label(samples: Samples, taken: Taken, prediction_ids: Taken) -> Guess:
    """Guesses the column of true classes.

    If the table could hold positives alone, the user must say whether it does.
    """
    sample, is_one_table = samples.labels, samples.is_one_table
    decisions = _named_as_decisions(samples.predictions, prediction_ids)
    if is_one_table:
        taken = [*taken, *decisions, *sample.likely_scores]
    few = filter(sample.is_whole, sample.few_valued(taken, MAX_CLASSES))
    candidates = [n for n in few if 2 * len(sample.distinct(n)) <= max(len(sample.rows), 4)]
    candidates.sort(key=lambda name: len(sample.distinct(name)) < 2)
    if not is_one_table and is_named_for_positives(sample.place):
        return _label_of_positives(sample, candidates)
    guess = best(candidates, names.LABELS)
    among: list[str] = []
    verdict = None if is_one_table else only(verdicts(sample, candidates))
    if verdict and not (guess and names.have_both_sides(sample.distinct(guess))):
        guess = best(candidates, names.SURE_LABELS) or verdict
    guess = guess or _reason(sample, candidates) or best(candidates, names.PERHAPS_LABELS)
    if is_one_table and not best(candidates, names.SURE_LABELS):
        guess, among = _label_by_association(sample, candidates, decisions, guess)
    elif not guess:
        guess = _label_by_values(samples, candidates, taken, decisions)
    found = of_column(sample, guess, among, required=bool(candidates) or is_one_table)
    return found._replace(may_be_none=not is_one_table)


def verdicts(sample: RowSample, candidates: Sequence[str]) -> list[str]:
    """Lists the columns with words for both classes, such as fraud and legit."""
    wordy = (name for name in candidates if not sample.distinct(name) & {*YES, *NO})
    return [name for name in wordy if names.have_both_sides(sample.distinct(name))]


def _label_of_positives(sample: RowSample, candidates: list[str]) -> Guess:
    """Guesses the label in a table such as one of chargebacks, which mostly needs none.

    A status, a reason or a kind of fraud describes a positive. So a column is a label only if it
    can say no.
    """
    can_say_no = [
        name for name in candidates if False in names.sides(sample.distinct(name)).values()
    ]
    by_name = [name for name in candidates if is_named(name, names.SURE_LABELS)]
    guess = best([*by_name, *can_say_no], names.LABELS)
    unclear = [*matching(can_say_no, names.PERHAPS_LABELS), *verdicts(sample, candidates)]
    found = of_column(sample, guess, required=bool(guess or unclear))
    return found._replace(may_be_none=True)


def mixed_reasons(sample: RowSample, taken: Taken) -> str | None:
    """Finds a column of reasons, in a table of positives, of which only some name a positive."""
    for name in matching(sample.few_valued(taken, MAX_CLASSES), names.KINDS_OF_POSITIVES):
        reasons = sample.distinct(name)
        if 0 < sum(names.sides(reasons).values()) < len(reasons):
            return name
    return None


def _reason(sample: RowSample, candidates: list[str]) -> str | None:
    """Finds a label that is like a dispute's reason: mostly empty, and at times `fraudulent`."""
    sparse = filter(sample.is_mostly_empty, matching(candidates, names.REASONS))
    return only([name for name in sparse if best(sample.distinct(name), names.POSITIVES)])


def _label_by_association(
    sample: RowSample, candidates: list[str], decisions: list[str], by_name: str | None
) -> tuple[str | None, list[str]]:
    """Checks a guess by name against what goes with the decision or score in the same row.

    It gives a guess, or else the columns that the user must choose from.
    """
    outputs: list[pd.Series] = [sample.values[name] for name in decisions[:1]]
    for name in sample.likely_scores[:1]:
        bands = pd.qcut(sample.numbers[name], _SCORE_QUANTILES, labels=False, duplicates="drop")
        outputs.append(bands)

    def is_related(name: str) -> bool:
        values = sample.values[name].reindex(sample.rows.index, fill_value="")
        return any(cramers_v(values, output) > _RELATED for output in outputs)

    related = list(filter(is_related, candidates))
    decided = sample.distinct(decisions[0]) if decisions else None
    with_its_classes = [name for name in related if sample.distinct(name) == decided]
    related = with_its_classes or related
    if not by_name:
        return (with_its_classes[0], []) if only(with_its_classes) else (None, related)
    if by_name in related or not related:
        return by_name, []
    return None, [*related, by_name]


def _label_by_values(
    samples: Samples, candidates: list[str], taken: Taken, decisions: list[str]
) -> str | None:
    """Finds a label that is named after its subject, as `repaid` is.

    It is the only column that has the decision's classes, or all that the table has to say.
    """
    sample = samples.labels
    varied = [name for name in candidates if len(sample.distinct(name)) > 1]
    is_alone = len(varied) == 1 and {*sample.values} - {*taken} == {*varied}
    if is_alone and are_yes_and_no(sample.distinct(varied[0])):
        return varied[0]
    decided = samples.predictions.distinct(decisions[0]) if decisions else set()
    return only([name for name in varied if decided == sample.distinct(name)])


def decision(
    sample: RowSample, taken: Taken, classes: list[str], own_label: str | None
) -> tuple[Guess, list[str]]:
    """Guesses the column of logged decisions. It also lists all that seem to hold classes.

    `classes` are those of the labels. `own_label` is the label's column, if it is in this table.
    """
    named = _named_as_decisions(sample, taken)
    others = [
        name
        for name in possible_decisions(sample, [*taken, *named, *sample.likely_scores, own_label])
        if len(sample.distinct(name)) > 1 and not is_named(name, names.TRUTHS)
    ]
    copies = []
    if own_label:
        truth = sample.values[own_label]
        copies = [name for name in others if cramers_v(sample.values[name], truth) > _THE_SAME]
    judged = {n: _is_a_decision(sample, n, classes) for n in others if n not in copies}
    perhaps = [name for name, verdict in judged.items() if verdict != "no"]

    trusted = [name for name in named if _lives_up_to_its_name(sample, name, classes)]
    trusted.sort(key=lambda name: not names.are_spelt_alike(classes, sample.distinct(name)))
    trusted.sort(key=lambda name: not names.are_actions(sample.distinct(name)))
    trusted.sort(key=lambda name: is_named(name, names.OTHERS_DECISIONS))
    value = trusted[0] if trusted else only([name for name in perhaps if judged[name] == "yes"])
    if value and not _has_the_classes(sample, value, classes):
        # A class's number may be logged beside its name.
        spelt = (x for x in perhaps if judged[x] == "yes" and _has_the_classes(sample, x, classes))
        decided = sample.values[value]
        twins = [name for name in spelt if _are_one_to_one(sample.values[name], decided)]
        value = value if names.are_actions(sample.distinct(value)) else only(twins) or value
    doubtful = [name for name in named if _has_words_of_a_decision(sample, name, classes)]
    among = [] if value else [*doubtful, *perhaps]
    guess = of_column(sample, value, among, required=bool(among))._replace(may_be_none=True)
    return guess, [*named, *perhaps, *copies]


def _has_the_classes(sample: RowSample, name: str, classes: list[str]) -> bool:
    """Says whether a column's values are spelt as classes, but for some rows with placeholders."""
    values = sample.distinct(name)
    if names.are_spelt_alike(classes, values, all_=True) or names.behind_a_prefix(values, classes):
        return True
    spelt = {value for value in values if names.are_spelt_alike(classes, [value], all_=True)}
    return len(spelt) > 1 and sample.values[name].str.lower().isin(spelt).mean() > _MOST_ROWS


def _are_one_to_one(first: pd.Series, second: pd.Series) -> bool:
    pairs = pd.DataFrame({"first": first, "second": second}).dropna().drop_duplicates()
    return len(pairs) == first.nunique() == second.nunique()


def _has_words_of_a_decision(sample: RowSample, name: str, classes: list[str]) -> bool:
    """Tells an `action` that is block or allow from one that is login or signup."""
    values = sample.distinct(name)
    words = names.PASSING + names.REVIEWING + names.STOPPING
    has_words = names.sides(values) or best(values, words) or name in sample.numbers
    return bool(has_words) or names.are_spelt_alike(classes, values)


def _lives_up_to_its_name(sample: RowSample, name: str, classes: list[str]) -> bool:
    """Tells a decision from a feature that is named like one, such as `flag`, by the score."""
    if name == "Label" or is_named(name, names.SURE_DECISIONS):
        return True
    auc = _auc_of_the_scores(sample, name, len(classes))
    return not auc or auc > _AUC_OF_A_FEATURE


def _is_a_decision(
    sample: RowSample, name: str, classes: list[str]
) -> Literal["yes", "perhaps", "no"]:
    """Judges by its values a column whose name is not that of a decision."""
    values = sample.distinct(name)
    auc = _auc_of_the_scores(sample, name, len(classes)) or 0
    has_the_classes = _has_the_classes(sample, name, classes)
    many_features_do = are_yes_and_no(classes) or all(map(str.isdecimal, classes))
    if has_the_classes and not many_features_do:
        return "yes"
    if auc > _AUC_OF_A_THRESHOLD and len(values) == max(2, len(classes)):
        return "yes"
    if names.are_actions(values) and auc > _AUC_OF_A_FEATURE:
        return "yes" if auc > AUC_OF_A_DECISION else "perhaps"
    if auc > AUC_OF_A_DECISION or (has_the_classes and is_named(name, names.PERHAPS_DECISIONS)):
        return "perhaps"
    return "no"


def _auc_of_the_scores(sample: RowSample, name: str, classes: int) -> float | None:
    """Says how far the scores decide a column, from 0.5 to 1. None if there is no telling."""
    values = sample.values[name]
    if classes > 2 and (scores := sample.adding_up(classes, [])):
        highest = sample.numbers[list(scores)].dropna().idxmax(axis=1)
        return 1 if cramers_v(highest, values) > _THE_SAME else 0.5
    counts = values.value_counts()
    if len(counts) > _MOST_ACTIONS or counts.nlargest(2).min() < _ROWS_FOR_AN_ACTION:
        return None
    splits = (best_split(values, sample.numbers[score]) for score in sample.likely_scores)
    return max((auc for _, auc in splits), default=None)


# Scores


def score(
    sample: RowSample, taken: Taken, classes: list[str], predicted: str | None, flagged: list[str]
) -> Guess:
    """Guesses the score of the positive class.

    That is the last of `classes`, which are empty for a yes and a no. `flagged` are the values of
    the column `predicted` that mean it.
    """
    is_flagged = sample.values[predicted].isin(flagged) if predicted else None
    if (pair := sample.adding_up(2, classes or [*NO, *YES])) and not set(pair) & set(taken):
        likely = clear = _positive_of(sample, pair, classes, is_flagged)
    else:
        numeric = sample.numeric([*taken, *sample.time_formats])
        outputs = [name for name in numeric if not is_named(name, names.FEATURES)]
        likely = matching(outputs, names.SCORES) or matching(numeric, names.SURE_SCORES)
        shares = list(filter(sample.is_a_share, likely))
        clear = shares or [n for n in likely if predicted or is_named(n, names.SURE_SCORES)]
        if is_flagged is not None:
            likely, clear = _by_the_decision(sample, outputs, likely, clear, is_flagged)
    value = only(clear)
    among = [] if value else clear or likely
    guess = of_column(sample, value, among, required=bool(likely) or not predicted)
    return guess._replace(may_be_none=bool(predicted))


def _by_the_decision(
    sample: RowSample, numeric: list[str], likely: list[str], clear: list[str], flags: pd.Series
) -> tuple[list[str], list[str]]:
    """Holds the scores that are `likely` or `clear` by name against how well each gives the flags.

    It gives both lists anew. Rules that overrule the model blur its score, but no other beats it.
    """
    graded = [n for n in numeric if _may_be_a_score(sample, n)]
    aucs = {n: best_split(flags.astype(str), sample.numbers[n])[1] for n in {*likely, *graded}}
    if not best(likely, names.SURE_SCORES):
        likely = [name for name in likely if aucs[name] > _AUC_OF_A_FEATURE]
        clear = [name for name in clear if aucs[name] > AUC_OF_A_DECISION]
        clear = clear or [name for name in likely if aucs[name] > AUC_OF_A_DECISION]
    if min(flags.sum(), (~flags).sum()) < _ROWS_FOR_AN_ACTION:
        return likely, clear
    deciding = [name for name in graded if aucs[name] > _AUC_OF_A_SCORE]
    if deciding and not any(aucs[name] > AUC_OF_A_DECISION for name in clear):
        are_sure = not likely and all(map(sample.is_a_share, deciding))
        return list(dict.fromkeys([*deciding, *likely])), deciding if are_sure else []
    least = min((1 - aucs[name] for name in clear), default=0)
    return likely, [name for name in clear if 1 - aucs[name] <= _CLEARLY_WORSE * least]


def _may_be_a_score(sample: RowSample, name: str) -> bool:
    is_other = is_named(name, names.IDS + names.AMOUNTS + names.WEIGHTS + names.THRESHOLDS)
    return not is_other and sample.values[name].nunique() > _MOST_ACTIONS


def may_have_a_score(sample: RowSample, taken: Taken) -> bool:
    numeric = sample.numeric([*taken, *sample.time_formats])
    return any(_may_be_a_score(sample, n) or is_named(n, names.SCORES) for n in numeric)


def unnamed_scores(sample: RowSample, taken: Taken, is_flagged: pd.Series) -> list[str]:
    """Lists the columns of numbers that go with the flags much as a score would."""
    numeric = sample.numeric([*taken, *sample.time_formats])
    graded = (x for x in numeric if _may_be_a_score(sample, x) and not is_named(x, names.FEATURES))
    flags = is_flagged.astype(str)
    return [x for x in graded if best_split(flags, sample.numbers[x])[1] > AUC_OF_A_DECISION]


def decided_by(sample: RowSample, score: str) -> list[str]:
    """Lists the columns of a few words that go with a score much as decisions would."""
    if score not in sample.numbers:
        return []
    few = sample.few_valued(sample.numeric(), _MOST_ACTIONS)
    worded = (x for x in few if not is_named(x, names.LABELS + names.PERHAPS_LABELS))
    scores = sample.numbers[score]
    return [x for x in worded if best_split(sample.values[x], scores)[1] > _AUC_OF_A_SCORE]


def listed_scores(sample: RowSample, listing: arrays.ClassList) -> dict[str, str]:
    """Maps each class, in lower case, to its score in a list that has the classes in one order."""
    places = zip(listing.labels, listing.scores, strict=True)
    return {min(sample.distinct(label)): score for label, score in places if listing.is_fixed}


def other_scores(sample: RowSample, taken: Taken) -> list[str]:
    """Lists the columns that are named as scores, and have no role."""
    pair = sample.adding_up(2, [])
    numeric = sample.numeric([*taken, *sample.time_formats, *(pair if {*pair} & {*taken} else ())])
    named = (n for n in numeric if is_named(n, names.SCORES) and not is_named(n, names.FEATURES))
    return [name for name in named if _may_be_a_score(sample, name)]


def _positive_of(
    sample: RowSample, pair: Sequence[str], classes: list[str], is_flagged: pd.Series | None
) -> list[str]:
    """Picks from two scores that add up to certainty. It gives both if it cannot tell."""
    if is_flagged is not None:
        means = sample.numbers[list(pair)].groupby(is_flagged).mean()
        if len(means) == 2:
            return [str(means.diff().iloc[-1].idxmax())]
    spellings = [classes[-1].lower()] if classes else YES
    return [name for name, ending in _endings(pair).items() if ending in spellings] or list(pair)


def class_scores(
    sample: RowSample, classes: list[str], predicted: str | None, decisions: dict[str, str]
) -> Guess:
    """Guesses the score of each class, if some columns add up to certainty and match the classes.

    `decisions` maps the values of the column `predicted` to classes, if they are spelt otherwise.
    """
    spellings = list(decisions or classes)
    columns = sample.adding_up(len(spellings), spellings)
    found = {name: _score_of(sample, name, columns, predicted) for name in spellings if columns}
    value = None
    if found and set(found.values()) == set(columns):
        name_of = {column: decisions.get(name, name) for name, column in found.items()}
        value = ",".join(f"{name_of[column]}={column}" for column in columns)
    evidence = f"the columns of numbers are {', '.join(sample.numeric())}"
    return Guess(value, evidence, is_required=not predicted)


def _score_of(
    sample: RowSample, class_: str, columns: Sequence[str], predicted: str | None
) -> str | None:
    """Picks the column that is highest where a class is predicted, or else is named after it."""
    if predicted:
        decided = sample.values[predicted]
        rows = sample.numbers.reindex(decided.index[decided == class_])[list(columns)].dropna()
        if highest := [str(column) for column in rows.idxmax(axis=1).mode()]:
            return only(highest)
    name = class_.lower()
    endings = _endings(columns)
    exact = [c for c in columns if endings[c] == name]
    partial = [
        c for c in columns if name in c.lower() or (endings[c] and name.endswith(endings[c]))
    ]
    return only(exact or partial)


def _endings(columns: Sequence[str]) -> dict[str, str]:
    """Gives what is left of each name without the start that all share."""
    stem = len(os.path.commonprefix(columns))  # noqa: RUF071, as these are no paths
    return {column: column[stem:].lower().removesuffix("]") for column in columns}


def logged_threshold(sample: RowSample) -> str | None:
    return best(sample.numeric(), names.THRESHOLDS)


# The optional columns


def version(sample: RowSample, taken: Taken) -> Guess:
    return of_column(sample, best(sample.few_valued(taken, MOST_VERSIONS), names.VERSIONS))


def weight(sample: RowSample, taken: Taken) -> Guess:
    """Guesses the column of sampling weights.

    A plain `weight` may be a parcel's, unless it has a few values of which the least is 1.
    """
    numeric = sample.numeric(taken)
    in_steps = [name for name in sample.few_valued(taken, _MOST_SAMPLING_RATES) if name in numeric]
    from_one = [name for name in in_steps if sample.numbers[name].min() == 1]
    return of_column(sample, best(numeric, names.WEIGHTS) or best(from_one, names.PERHAPS_WEIGHTS))


def amount(sample: RowSample, taken: Taken) -> str | None:
    return best(sample.numeric(taken), names.AMOUNTS)


def features(sample: RowSample, taken: Taken) -> list[str]:
    """Lists the paths into a column of features that can be watched: numbers, and categories.

    Unless one is named so, that is any column of JSON in which nothing has another role.
    """
    used = {name.partition(".")[0] for name in (*taken, time(sample).value) if name}
    inside = [name for name in sample.values if "." in name and "[" not in name]
    unused = [x for x in inside if x.partition(".")[0] not in used and len(sample.distinct(x)) > 1]
    paths = matching(sample.values, names.FEATURES) or unused
    usable = {
        *sample.numeric([*taken, *sample.time_formats]),
        *sample.few_valued(taken, MAX_CLASSES),
    }
    found = [name for name in paths if name in usable and len(sample.values[name])]
    return [name for name in found if not is_named(name, names.IDS)][:MAX_FEATURES]


def segments(sample: RowSample, taken: Taken) -> Guess:
    """Guesses a few columns to split the figures by, text before numbers."""
    found = [
        name
        for name in sample.few_valued(taken, _MOST_SEGMENT_VALUES)
        if sample.is_whole(name)
        and 1 < sample.values[name].nunique() <= len(sample.values[name]) / _ROWS_PER_SEGMENT_VALUE
        and not is_named(name, names.NOT_SEGMENTS)
    ]
    found.sort(key=lambda name: (is_named(name, names.FEATURES), name in sample.numbers))
    return of_column(sample, ",".join(found[:_MOST_SEGMENTS]))
