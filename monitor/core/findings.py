"""Findings: everything that Afterscore can say is wrong, each worded once.

`Kind` is the table. The log, `check`, the pages, the report and the Prometheus rules all fill in
its entries, the rules with templates in place of numbers. analysis/findings.py decides which apply.
A detector's alert has its own title and next step, in the `AlertSpec` of the detector.
"""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal

Level = Literal["act", "watch", "unknown", "thin", "steady"]
LEVELS: dict[Level, str] = {
    "act": "Needs attention",
    "watch": "Worth a look",
    "unknown": "Too early to say",
    "thin": "Too little evidence",
    "steady": "Steady",
}
"""The title of each level, the most urgent first."""

# The limits that the Prometheus rules apply too.
INVALID_SHARE = 0.05
FEWEST_INVALID_ROWS = 10
"""A quiet day must not alert on a few rows, so the last day also needs this many invalid ones."""
STALE_INTERVALS = 3
STALE_SECONDS = 900
"""Passes are stale when none has finished for STALE_INTERVALS, and this many seconds more."""


def rank(level: Level) -> int:
    """Gives the key that sorts levels with the most urgent first."""
    return list(LEVELS).index(level)


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong or worth knowing, in words. `str` gives its line in the log."""

    level: Level
    sentence: str
    """What is wrong. Like an error message, it starts in lower case and has no full stop."""
    next_step: str = ""
    title: str = ""
    """A few words for a heading. The pages show the most urgent title as a model's state."""
    runbook: str | None = None
    """The Prometheus alert that it raises, after which its runbook is named."""
    fails_check: bool = False
    topic: str = ""
    """Its kind and what it is about, but no counts. It is the same from pass to pass."""

    def __str__(self) -> str:
        if not self.next_step:
            return self.sentence
        return f"{self.sentence}. {self.next_step.removesuffix('.')}"


LOOKS_OVER = "looks over, and waits for labels to confirm that"
_LAST_GOOD_PASS = (
    "figures are from the last good pass, {when}, and no drift alert can open until the next"
)
_RUN_CHECK = "Run afterscore check to see what is wrong with them."
_LACKS = "lacks {share} of the labels due {period}, so figures that need them wait{predictions}"


class Kind(Enum):
    """The kinds of finding. Each is a `Finding` with placeholders, which `found` fills in."""

    def found(self, about: object = "", /, **facts: object) -> Finding:
        """Words a finding of this kind. `about` tells it from others of the kind in one model.

        >>> finding = Kind.DAYS_DELETED.found(days="2, from 2025-03-03 to 2025-03-04")
        >>> print(finding)
        days deleted, as the source has no rows of them: 2, from 2025-03-03 to 2025-03-04
        >>> finding.level, finding.topic
        ('watch', 'days_deleted')
        """
        entry: Finding = self.value
        return replace(
            entry,
            title=entry.title.format(**facts),
            sentence=entry.sentence.format(**facts),
            next_step=entry.next_step.format(**facts),
            topic=f"{self.name.lower()} {about}".strip(),
        )

    # Afterscore itself.
    ABSENT = Finding(
        "act",
        "nothing is watching precision. Alerts that were open stay open",
        title="No Afterscore exporter reports on it",
        runbook="AfterscoreAbsent",
    )
    DOWN = Finding(
        "watch",
        "unless AfterscoreAbsent fires too, another replica is covering for it",
        title="Afterscore at {instance} cannot be scraped",
        runbook="AfterscoreDown",
    )
    RELOAD_FAILED = Finding(
        "watch",
        "the new config has a fault, so the old one is in use. A restart would fail",
        "The log names the fault.",
        title="Afterscore could not reload its config",
        runbook="ConfigReloadFailed",
    )
    CONFIG_FILE_BROKEN = Finding(
        "watch",
        "its models are not watched, or only with old settings",
        "The log names the fault.",
        title="The config file {file} has a fault",
        runbook="ConfigFileBroken",
    )
    REPORT_OVERDUE = Finding(
        "watch",
        "it has not been made or delivered, and Afterscore keeps trying",
        "The log names the cause.",
        title="The weekly report is overdue",
        runbook="ReportOverdue",
    )

    # A model's passes.
    PASSES_FAILING = Finding(
        "act",
        "{cause}. The " + _LAST_GOOD_PASS,
        "To see the whole error, run afterscore check, or read the log.",
        title="Passes are failing",
        runbook="PassesFailing",
    )
    FIRST_PASS_FAILING = replace(PASSES_FAILING, sentence="{cause}. Nothing has been counted yet")
    PASSES_STALE = Finding(
        "act", "the " + _LAST_GOOD_PASS, title="No recent pass", runbook="PassesStale"
    )
    NO_PASS_YET = Finding(
        "unknown",
        "the first pass over the source has not finished",
        "The log shows its progress.",
        title="No data yet",
    )
    NO_PREDICTIONS = Finding(
        "unknown",
        "the source has no usable prediction",
        "Run afterscore check to see what it finds.",
        title="No data yet",
    )

    # Its detectors and their open alerts.
    PAGING = Finding("act", "{alert} is firing; see afterscore alerts", title="Paging")
    WARNING = replace(PAGING, level="watch", title="Warning")
    MITIGATED = Finding(
        "watch",
        "{alert} " + LOOKS_OVER,
        "The newest traffic looks normal. Nothing to do but wait for its labels.",
        title="Looks over",
    )
    PRECISION_LEARNING = Finding(
        "unknown",
        "{detector} is learning{until}, and cannot page yet, as the normal precision is not known",
        "Set min_precision to be paged meanwhile.",
        title="Still learning",
        runbook="PrecisionNotWatched",
    )
    PRECISION_BLIND = Finding(
        "watch",
        "{detector} is blind: {reason}. A drop in precision might not page",
        title="Precision cannot be judged",
        runbook="PrecisionNotWatched",
    )
    LEARNING = Finding("unknown", "learning, so unable to fire: {detectors}")
    BLIND = Finding("watch", "{detector} is blind: {reason}")
    SEES_LESS = Finding("steady", "{detector} sees less: {reason}")
    OWN_REFERENCE = Finding(
        "watch",
        "some detectors maintain their own reference, as the fixed period has too few settled days "
        "or a later shift was accepted",
    )
    LABELS_RELOADING = Finding("watch", "{reason}, so most detectors wait for the next")
    TOO_FEW_FLAGS = Finding(
        "thin",
        "it made {rows} in the last 28 days, too few to judge it by",
        title=LEVELS["thin"],
    )

    # Its feeds of predictions and labels.
    PREDICTIONS_STOPPED = Finding(
        "watch",
        "no {feed} have come since {when}",
        "Check the feed of {feed}.",
        title="Predictions have stopped",
        runbook="PredictionsStopped",
    )
    LABELS_STALLED = replace(
        PREDICTIONS_STOPPED, title="Labels have stalled", runbook="LabelsStalled"
    )
    NO_UNFLAGGED_LABEL = replace(
        LABELS_STALLED,
        sentence="no label on an unflagged row has ever come",
        next_step="If none will, set unlabelled: sampled.",
    )
    LABELS_BEHIND = replace(
        LABELS_STALLED,
        sentence="the label feed is behind: it " + _LACKS,
        next_step="Load those labels, or if they are lost for good, run "
        "afterscore accept {model} --alert LabelsStalled.",
        fails_check=True,
    )
    LABELS_GAP = replace(LABELS_BEHIND, sentence="the label feed has a gap: it " + _LACKS)
    LABELS_BEGAN_LATE = Finding("watch", "the label feed " + _LACKS)

    # Its unusable rows. These are named as the store names the reasons.
    PREDICTION_WITHOUT_ID = Finding("watch", "predictions with no id, left out: {rows}")
    PREDICTION_WITHOUT_TIME = Finding(
        "watch", "predictions with no readable time, left out: {rows}"
    )
    PREDICTION_IN_FUTURE = Finding("watch", "predictions timed after now, not seen yet: {rows}")
    REPEATED_PREDICTION = Finding("watch", "repeats of a prediction, counted once: {rows}")
    UNUSABLE_SCORE = Finding(
        "watch", "missing or out-of-range scores beside a logged decision: {rows}"
    )
    UNUSABLE_WEIGHT = Finding(
        "watch",
        "missing, negative or non-numeric weights, whose rows count as open: {rows}",
        _RUN_CHECK,
    )
    UNUSABLE_AMOUNT = Finding(
        "watch",
        "missing, negative or non-numeric amounts, whose rows count as open in figures by amount: "
        "{rows}",
        _RUN_CHECK,
    )
    LABEL_WITHOUT_PREDICTION = Finding("watch", "labels that match no prediction: {rows}")
    LABEL_IN_FUTURE = Finding("watch", "labels timed after now, not seen yet: {rows}")
    LABEL_WITH_UNREADABLE_TIME = Finding(
        "watch", "labels with an unreadable time, taken as the oldest: {rows}"
    )
    NO_DECISION = Finding("watch", "predictions with no usable decision: {rows}")
    UNKNOWN_LABEL = Finding("watch", "predictions whose label is no known class: {rows}")
    CONFLICTING_LABELS = Finding(
        "watch",
        "predictions whose newest labels disagree (labels.sequence orders them; if an item can "
        "have several, see Multilabel models in docs/config.md): {rows}",
    )
    MANY_INVALID_ROWS = Finding(
        "watch",
        "{rows} predictions of {period} are left out, for an unusable decision or label",
        _RUN_CHECK,
        title="Many rows are invalid",
        runbook="InvalidRowsRising",
    )

    # Its other data.
    CONTRADICTION = Finding(
        "watch",
        "{message}",
        "Mend that, as the figures that it would distort are withheld.",
        title="The data contradicts the config",
        runbook="ConfigContradicted",
        fails_check=True,
    )
    CONTRADICTION_BY_NAME = replace(
        CONTRADICTION,
        sentence="found: {names}. Figures that this would distort are withheld",
        next_step="Run afterscore check to see what to change.",
    )
    LOOKALIKE_VALUES = Finding(
        "watch",
        "the segment {segment!r} has values that differ only in letter case, a last .0 or how "
        "accents are encoded, and are counted apart: {examples}",
        "To count them as one, make them alike in predictions.query.",
    )
    VALUES_IN_NO_BAND = Finding(
        "watch",
        "{column!r} has bands, but {rows:,} of its values are no number, or could be read in two "
        "ways as 1,000 can, and so are in {band}",
        "A query can convert them.",
    )
    OPAQUE_FEATURES = Finding(
        "watch",
        "nearly every value of these features is text that few rows share, such as an id, a date "
        "or $1,234.50, so only their missing values are watched: {features}",
    )

    # Its stored days.
    DAYS_HELD = Finding(
        "watch",
        "days held as stored, as the source has lost rows of them: {days}",
        "If that loss was not meant, restore the rows.",
    )
    DAYS_UNDER_OTHER_SETTINGS = Finding(
        "watch",
        "stored days that were counted under other settings: {days}",
        "A pass recounts all but held days. If the new settings leave rows out on purpose, "
        "`afterscore overwrite` applies them to those too.",
    )
    DAYS_UNCORRECTED = Finding(
        "watch", "days that an older release counted, as if labelling were even: {days}"
    )
    DAYS_DELETED = Finding("watch", "days deleted, as the source has no rows of them: {days}")

    # What only `check` looks for.
    ERROR = Finding("act", "{error}", fails_check=True)
    NOTE = Finding("steady", "{text}")
    MISSING_INDEXES = Finding(
        "watch", "without these indexes, each pass scans whole tables:\n{statements}"
    )
    PREDICTIONS_PURGED_EARLY = Finding(
        "watch",
        "the oldest prediction is {age} old, but labels go back further. If predictions are "
        "dropped before labels.maturity, no day can be final",
    )
    FETCHES_ALL_ROWS = Finding(
        "watch",
        "each pass fetches all {table}, as none can be left out by time. That needs {table}.time "
        "to be a timestamp, a date, an epoch number or ISO 8601 text",
    )
    NO_LABEL_YET = Finding(
        "watch", "no prediction has a label yet, so the settings for labels are untested"
    )
    CONSTANT_DECISION = Finding("watch", "{every} row is flagged; check the decision")
    CONSTANT_OUTCOME = Finding("watch", "{every} {name!r} prediction is right; check the label")
    INVERTED_SCORES = Finding(
        "watch", "high scores are less often {name!r} than low ones; check whose they are"
    )
    INSTANT_LABELS = Finding(
        "watch", "every label came within an hour; check that labels.time is when it became known"
    )
    NEVER_LABELLED = Finding("watch", "{text}")

    # What only the weekly report looks for. Where its summary says what is wrong, a kind does not.
    WEEK_IS_PARTIAL = Finding("unknown", "this covers the week only up to the last pass, on {when}")
    WEEK_IS_EMPTY = Finding("watch", "", "Check that its predictions are being logged.")
    WEEK_IS_TOO_EARLY = Finding("unknown", "")
    WEEK_IS_THIN = Finding("thin", "")
    ALERT_OF_THE_WEEK = Finding("watch", "{alert}, starting on {start}. The alert {state}{cause}")
    RESTATED = Finding("watch", "the {metric} of {week} is restated, from {was} to {now}")
    UNUSUAL_FIGURE = Finding(
        "watch", "the {metric} was unusually {side}{when}: {value} against {usual}{cause}", "{step}"
    )
    UNDER_TARGET = Finding("act", "{metric} is under its target of {target:.0%}", "{step}")
    FEATURE_CHANGED = Finding(
        "watch", "the feature “{feature}” changed: {change}", "Check what feeds “{feature}”."
    )
    SCORES_SHIFTED = Finding("watch", "the distribution of {scores} has shifted")
    BETTER_THRESHOLD = Finding("steady", "", "Consider the threshold. {advice}")
    TAG_MISSED = Finding(
        "watch",
        "the tag “{tag}” was missed all {times:,} times{when}",
        "Find out why the model never gives that tag.",
    )
    BASELINE_NOT_BEATEN = Finding("act", "", "Review whether to keep the model as it is.")
    NO_FLAGS_FOR_WEEKS = Finding(
        "watch",
        "it has flagged nothing in the {weeks} weeks from {dates}. Positives known in that time: "
        "{positives:,}",
        "{step}",
    )
