"""This module gives each column of the two tables its role in a draft."""

from monitor.onboarding import names
from monitor.onboarding.asking import Asking
from monitor.onboarding.classes import choose_classes
from monitor.onboarding.ids import id_columns
from monitor.onboarding.names import best
from monitor.onboarding.questions import Guess
from monitor.onboarding.scores import choose_scores

_MOST_VERSIONS = 1000  # a pass refuses a day with more


def choose_roles(asking: Asking) -> None:
    """Guesses which column plays each role, asks the user, and writes it in the draft."""
    section, sample, table = asking.draft.predictions, asking.predictions, asking.source.predictions
    ids, label_ids = _ids(asking)
    time = _time(asking, "predictions", best(sample.time_formats, names.PREDICTION_TIMES))
    guess = asking.labels.label_time(but=[time] if time and asking.one_table else [])
    label_time = _time(asking, "labels", guess)

    classes = choose_classes(asking, ids, [*label_ids, label_time])
    used = [*ids, classes.predicted, *classes.lookalikes]
    used += [asking.draft.labels.keys.get("label")] if asking.one_table else []
    used += choose_scores(asking, classes, used)

    guess = best(sample.few_valued(used, _MOST_VERSIONS), names.VERSIONS)
    version = asking.column("model-version", "The model's version", table, guess)
    section.set("model_version", version)
    used += [version, *_sizes(asking, [*used, version])]
    guess = ",".join(sample.segments(used))
    segments = asking.columns("segments", "Columns to split by", table, guess)
    section.set("segments", segments, "each should have tens of values, not thousands")


def _ids(asking: Asking) -> tuple[list[str], list[str]]:
    draft, source = asking.draft, asking.source
    pair = id_columns(asking.predictions, asking.labels, one_table=asking.one_table)
    mine, theirs = pair or (None, None)
    ids = asking.columns("id", "The id of a prediction", source.predictions, mine, required=True)
    if ids and ids != [mine] and all(name in source.labels.columns for name in ids):
        theirs = ",".join(ids)
    question, is_needed = "The same id in the labels", bool(ids) or not asking.one_table
    label_ids = asking.columns("label-id", question, source.labels, theirs, required=is_needed)
    for section, chosen in ((draft.predictions, ids), (draft.labels, label_ids)):
        section.set("id", names.only(chosen) or chosen)
    return ids, label_ids


def _time(asking: Asking, role: str, guess: str | None) -> str | None:
    section, sample, table = (getattr(x, role) for x in (asking.draft, asking, asking.source))
    flag, required = ("time", True) if role == "predictions" else ("label-time", False)
    question = "When a prediction was made" if required else "When a label became known"
    if not (name := asking.column(flag, question, table, guess, required=required)):
        return None
    example = next(iter(sample.values[name]), "")
    comment = f"such as {example}; a time that names no zone is UTC"
    section.set("time", name, comment if example else "")
    if (pattern := sample.time_formats.get(name, "" if example else None)) is not None:
        question = f"The format of {example!r}, such as %d/%m/%Y %H:%M"
        unsure = Guess(pattern or None, "day and month are never guessed")
        section.set("time_format", asking.ask(f"{flag}-format", question, unsure, True))
    return name


def _sizes(asking: Asking, used: list[str | None]) -> list[str | None]:
    """Chooses the column of sampling weights, offers one of amounts, and gives both."""
    section, sample = asking.draft.predictions, asking.predictions
    question = "How many predictions a row stands for, if the log keeps a sample"
    weight = asking.column("weight", question, asking.source.predictions, sample.weight(used))
    section.set("weight", weight, "how many predictions each logged row stands for")
    if amount := best((str(n) for n in sample.numbers if n not in used), names.AMOUNTS):
        section.offer(
            "amount", amount, "for figures by amount; needed if it decides what is reviewed"
        )
    return [weight, amount]
