"""This module says how each record is written to the store, and read back.

The quoted names in this module are the store's format, so Python's own names are free to change. A
JSON record carries the `version` of its shape. To change a shape, raise the version that `encode_*`
writes, and let `decode_*` go on reading the earlier ones. A record with no version is of version 1.
"""

from collections.abc import Mapping
from datetime import date
from typing import Any

from monitor.config.fingerprint import Fingerprint
from monitor.config.identity import Identity
from monitor.core.alerts import (
    Acceptance,
    Alert,
    Evidence,
    Explanation,
    Group,
    Harm,
    Status,
    Subject,
)
from monitor.core.features import Change
from monitor.core.feeds import Feed
from monitor.core.labels import Shortfall
from monitor.core.scans import ChangeScan, Files, Load, RecentRows, ScannedDay, Tracking
from monitor.errors import AfterscoreError
from monitor.store.records import Cause, Contents, Edition, LastPass, Sample, StoredDay, Verdict

Json = dict[str, Any]
Row = Mapping[Any, Any]


def check_version(what: str, found: int, newest: int) -> None:
    """Raises an error if a stored record's version is newer than this release can read."""
    if found > newest:
        raise AfterscoreError(
            f"the store has {what} of version {found}, from a newer release; upgrade Afterscore"
        )


def _version(what: str, record: Row, newest: int) -> int:
    found: int = record.get("version", 1)
    check_version(what, found, newest)
    return found


class _Fields:
    """This maps the stored name of each plain field of a record to its attribute in Python.

    `same` lists those whose two names are equal. A renamed attribute moves from there to a keyword.
    """

    def __init__(self, same: str, **attribute_by_stored_name: str) -> None:
        self._attributes = {name: name for name in same.split()} | attribute_by_stored_name

    @property
    def names(self) -> list[str]:
        return list(self._attributes)

    def encode(self, value: object) -> Json:
        return {name: getattr(value, attribute) for name, attribute in self._attributes.items()}

    def decode(self, record: Row) -> Json:
        return {attribute: record[name] for name, attribute in self._attributes.items()}


_LABEL_TIMES = "first_label last_label last_flagged_label last_unflagged_label"
_DAY = _Fields(
    "day starts_at ends_at matures_from dated counted_at predictions labels"
    f" most_predictions most_labels repeats unusable_scores shared_ids {_LABEL_TIMES}"
    " unusable_weights unusable_amounts uncorrected held held_clock",
    fingerprint="revision",
)
_PASS = _Fields(f"as_of source_rows source_label_rows {_LABEL_TIMES} skipped")
_FEED = _Fields("last_seen patience")
_SHORTFALL = _Fields("since until lost shortest_delay longest_delay accepted")
_CAUSE = _Fields("rows text")
_STATUS = _Fields("state baseline pressure ready_at fixed reason")
_ALERT = _Fields(
    "chart origin began crossed opened_at stage stage_crossed ended resolved_at accepted"
    " pages mitigated mitigated_at note"
)
_HARM = _Fields("extra_wrong lost_right cost")
_CHANGE = _Fields("feature kind value share usual_share surprise")
_EVIDENCE = _Fields("hits misses open expected_hits baseline low high")
_EXPLANATION = _Fields("parts base_rate_only")
_ACCEPTANCE = _Fields("since alert of_class note with_previous")
_SCAN = _Fields(
    "as_of settings label_rows newest_label skipped generation label_lead label_lag rechecked_at"
)
_SCANNED_DAY = _Fields("rows dated label_rows", mark="checksum")
_RECENT_ROWS = _Fields("seen_until settled_until")
_FILES = _Fields("signature changed_at next_row_at")
_LOAD = _Fields("first_hour seen_at ends_by")
_EDITION = _Fields("id week made_at scheduled as_of owed sent")
_VERDICT = _Fields("model level changes actions", standing="summary")

PASS_COLUMNS = [*_PASS.names, "feeds", "causes", "shortfalls"]
EDITION_COLUMNS = _EDITION.names


def encode_day(day: StoredDay) -> Json:
    return _DAY.encode(day) | {"settings": day.settings.digest}


def decode_day(row: Row, settings_by_digest: Mapping[str, Fingerprint]) -> StoredDay:
    return StoredDay(**_DAY.decode(row), settings=settings_by_digest[row["settings"]])


def encode_pass(last_pass: LastPass) -> Json:
    return _PASS.encode(last_pass) | {
        "feeds": {name: _encode_feed(feed) for name, feed in last_pass.feeds.items()},
        "causes": {name: _CAUSE.encode(cause) for name, cause in last_pass.causes.items()},
        "shortfalls": [{"version": 1, **_SHORTFALL.encode(one)} for one in last_pass.shortfalls],
    }


def decode_pass(row: Row) -> LastPass:
    return LastPass(
        **_PASS.decode(row),
        feeds={name: _decode_feed(feed) for name, feed in row["feeds"].items()},
        causes={name: Cause(**_CAUSE.decode(cause)) for name, cause in row["causes"].items()},
        shortfalls=tuple(map(_decode_shortfall, row["shortfalls"] or ())),
    )


def _decode_shortfall(record: Row) -> Shortfall:
    _version("a shortfall of labels", record, newest=1)
    return Shortfall(**_SHORTFALL.decode(record))


def _encode_feed(feed: Feed) -> Json:
    return {"version": 1, **_FEED.encode(feed), "lags": feed.lags}


def _decode_feed(record: Row) -> Feed:
    _version("a feed", record, newest=1)
    return Feed(**_FEED.decode(record), lags=[(at, lag) for at, lag in record["lags"]])


def encode_sample(sample: Sample) -> list[object]:
    return [sample.name, sample.labels, sample.value]


def decode_sample(record: list[Any]) -> Sample:
    return Sample(name=record[0], labels=record[1], value=record[2])


def encode_status(status: Status) -> Json:
    return {"version": 2, "subject": _encode_subject(status.subject), **_STATUS.encode(status)}


def decode_status(record: Row) -> Status:
    if _version("a detector's state", record, newest=2) == 1:
        reason = "too many recent flags have no label" if record["state"] == "blind" else None
        record = {**record, "reason": reason}
    return Status(subject=_decode_subject(record["subject"]), **_STATUS.decode(record))


def encode_alert(alert: Alert) -> Json:
    return _ALERT.encode(alert) | {
        "version": 2,
        "subject": _encode_subject(alert.subject),
        "evidence": _EVIDENCE.encode(alert.evidence) | {"until": alert.evidence.until},
        "explanation": alert.explanation and _encode_explanation(alert.explanation),
        "judged_by": alert.judged_by,
        "harm": alert.harm and _HARM.encode(alert.harm),
        "features": None if alert.features is None else list(map(_CHANGE.encode, alert.features)),
    }


def decode_alert(record: Row) -> Alert:
    version, why = _version("an alert", record, newest=2), record["explanation"]
    subject = _decode_subject(record["subject"])
    if version == 1:
        added = dict.fromkeys(("mitigated", "mitigated_at", "note", "harm"))
        record = {**record, **added, "pages": subject.spec.pages and not subject.group}
    return Alert(
        **_ALERT.decode(record),
        subject=subject,
        judged_by=record.get("judged_by"),
        harm=record["harm"] and Harm(**_HARM.decode(record["harm"])),
        features=(changes := record.get("features"))
        and [Change(**_CHANGE.decode(x)) for x in changes],
        evidence=Evidence(
            **_EVIDENCE.decode(record["evidence"]), until=record["evidence"].get("until")
        ),
        explanation=why and _decode_explanation(why, version),
    )


def _encode_explanation(why: Explanation) -> Json:
    carriers = [[group.column, group.value, share] for group, share in why.carriers.items()]
    return _EXPLANATION.encode(why) | {
        "carriers": carriers,
        "usual_for_the_mix": why.usual_for_the_mix,
    }


def _decode_explanation(record: Row, version: int) -> Explanation:
    carriers = record["carriers"]
    if version == 1:  # it has {"column=value": share}
        carriers = [[*text.split("=", 1), share] for text, share in carriers.items()]
    shares = {Group(column, value): share for column, value, share in carriers}
    return Explanation(
        **_EXPLANATION.decode(record),
        carriers=shares,
        usual_for_the_mix=record.get("usual_for_the_mix"),
    )


def encode_acceptance(accepted: Acceptance) -> Json:
    others = {"group": _encode_group(accepted.group), "until": accepted.until}
    return {"version": 2, **_ACCEPTANCE.encode(accepted), **others}


def decode_acceptance(record: Row) -> Acceptance:
    if _version("an acceptance", record, newest=2) == 1:
        record = {**record, "with_previous": False}
    return Acceptance(
        **_ACCEPTANCE.decode(record),
        group=_decode_group(record["group"]),
        until=record.get("until"),
    )


def _encode_subject(subject: Subject) -> list[object]:
    return [subject.alert, subject.direction, subject.of_class, _encode_group(subject.group)]


def _decode_subject(record: list[Any]) -> Subject:
    alert, direction, of_class, group = record
    return Subject(alert=alert, direction=direction, of_class=of_class, group=_decode_group(group))


def _encode_group(group: Group | None) -> list[str] | None:
    return [group.column, group.value] if group else None


def _decode_group(record: list[str] | None) -> Group | None:
    return Group(column=record[0], value=record[1]) if record else None


def encode_scan(scan: ChangeScan) -> Json:
    return _SCAN.encode(scan) | {
        "version": 2,
        "days": {str(day): _SCANNED_DAY.encode(seen) for day, seen in scan.days.items()},
        "tracking": scan.tracking and _encode_tracking(scan.tracking),
        "files": scan.files and _FILES.encode(scan.files),
        "load": scan.load and _LOAD.encode(scan.load),
    }


def decode_scan(record: Row) -> ChangeScan:
    """Reads a scan of version 2. The migration that brought it deleted those of version 1."""
    _version("a scan of the source", record, newest=2)
    days = record["days"].items()
    return ChangeScan(
        **_SCAN.decode(record),
        days={date.fromisoformat(d): ScannedDay(**_SCANNED_DAY.decode(seen)) for d, seen in days},
        tracking=record["tracking"] and _decode_tracking(record["tracking"]),
        files=record["files"] and Files(**_FILES.decode(record["files"])),
        load=(load := record.get("load")) and Load(**_LOAD.decode(load)),
    )


def _encode_tracking(tracking: Tracking) -> Json:
    return {
        "predictions": _encode_recent_rows(tracking.predictions),
        "labels": _encode_recent_rows(tracking.labels),
        "unmatched": tracking.unmatched,
        "untimed": {str(day): found for day, found in tracking.untimed.items()},
        "checked_at": tracking.checked_at,
        "unchecked": sorted(map(str, tracking.unchecked)),
        "unsettled": sorted(map(str, tracking.unsettled)),
    }


def _decode_tracking(record: Row) -> Tracking:
    return Tracking(
        predictions=_decode_recent_rows(record["predictions"]),
        labels=_decode_recent_rows(record["labels"]),
        unmatched={int(bucket): n for bucket, n in record["unmatched"].items()},
        untimed={date.fromisoformat(d): (n, total) for d, (n, total) in record["untimed"].items()},
        checked_at=record["checked_at"],
        unchecked=frozenset(map(date.fromisoformat, record["unchecked"])),
        unsettled=frozenset(map(date.fromisoformat, record["unsettled"])),
    )


def _encode_recent_rows(rows: RecentRows) -> Json:
    counts = {"buckets": list(rows.buckets), "counts": list(rows.buckets.values())}
    return _RECENT_ROWS.encode(rows) | counts | {"lags": rows.lags}


def _decode_recent_rows(record: Row) -> RecentRows:
    return RecentRows(
        **_RECENT_ROWS.decode(record),
        buckets=dict(zip(record["buckets"], record["counts"], strict=True)),
        lags=[(at, lag) for at, lag in record["lags"]],
    )


def encode_report(edition: Edition, contents: Contents) -> Json:
    verdicts = [{"version": 1, **_VERDICT.encode(verdict)} for verdict in contents.verdicts]
    texts = {"figures": contents.figures, "verdicts": verdicts, "page": contents.page}
    return _EDITION.encode(edition) | texts


def decode_edition(row: Row) -> Edition:
    return Edition(**_EDITION.decode(row))


def decode_verdict(record: Row) -> Verdict:
    _version("a report", record, newest=1)
    return Verdict(**_VERDICT.decode(record))


def decode_contents(row: Row) -> Contents:
    verdicts = list(map(decode_verdict, row["verdicts"]))
    return Contents(figures=row["figures"], verdicts=verdicts, page=row["page"])


_IDENTITY = _Fields("database tables selection settings absolute_file host edited_at place")
_IDENTITY_SINCE_2 = _Fields("written_source mark former replaced")


def encode_identity(identity: Identity) -> Json:
    return {"version": 2, **_IDENTITY.encode(identity), **_IDENTITY_SINCE_2.encode(identity)}


def decode_identity(record: Row) -> Identity:
    if _version("a model's owner", record, newest=2) == 1:
        return Identity(**_IDENTITY.decode(record)).with_a_mark()
    return Identity(**_IDENTITY.decode(record), **_IDENTITY_SINCE_2.decode(record))
