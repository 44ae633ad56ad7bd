"""The rows behind the SQL views. A pass writes those of the days and weeks that have changed."""

import zlib
from collections.abc import Iterator, Mapping
from datetime import date

import numpy as np
import pandas as pd

from monitor.analysis.drift_input import MOST_VALUES
from monitor.analysis.history import History, by_name, integers
from monitor.core.calendar import Period, day_start, period_end, period_start
from monitor.core.labels import LabelPolicy
from monitor.metrics.compute import compute_metrics
from monitor.metrics.intervals import intervals
from monitor.metrics.matrix import MetricKey, Quadrants
from monitor.store import ViewRows

_PERIODS: tuple[Period, ...] = ("day", "week")
_BOUNDED = ("precision", "recall", "base_rate")


def revised_figures(history: History, before: Mapping[str, int]) -> ViewRows:
    """`before` has the signatures that the stored rows were written under."""
    signatures = _signatures(history)
    changed = [date.fromisoformat(d) for d, _ in set(before.items()) ^ set(signatures.items())]
    starts = {by: sorted({period_start(day, by) for day in changed}) for by in _PERIODS}
    frames = [frame for by in _PERIODS if changed for frame in _frames(history, by, starts[by])]
    return ViewRows(signatures, {str(by): days for by, days in starts.items()}, frames)


def _signatures(history: History) -> dict[str, int]:
    """By day: a checksum of everything that its figures depend on."""
    model, rows = history.model, history.all_rows()
    days = {day: i for i, day in enumerate(history.days)}
    final, doubted = (
        np.bincount(by_name(rows["day"], days, 0), flags, len(days)).tolist()
        for flags in (rows["final"], rows["outcome"] != rows["counted"])
    )
    blended = {day for found in history.contradictions for day in found.blended}
    shared = (
        model.label_policy,
        model.shadow_versions,
        model.labels.complete,
        model.predictions.segments,
    )
    today, seed = history.today, zlib.crc32(repr(shared).encode())

    def signature(day: date, i: int) -> int:
        stored, ended = history.days[day], (day < today, period_end(day, "week") <= today)
        own = (stored.revision, stored.counted_at, stored.held, final[i], doubted[i])
        return zlib.crc32(repr((own, ended, day in blended)).encode(), seed)

    return {str(day): signature(day, i) for day, i in days.items()}


def _frames(history: History, by: Period, starts: list[date]) -> Iterator[pd.DataFrame]:
    model, policy = history.model, history.model.label_policy
    places = {start: i for i, start in enumerate(starts)}
    periods = {day: places[s] for day in history.days if (s := period_start(day, by)) in places}

    def chosen(rows: pd.DataFrame, column: str | None) -> pd.DataFrame:
        period = by_name(rows["day"], periods, -1)
        rows = rows[period >= 0]
        return rows.assign(period=period[period >= 0], value=rows[column] if column else "")

    parts = [("model", "", chosen(history.rows(), None), policy)]
    for segment in model.predictions.segments:
        parts.append(("segment", segment, _largest(chosen(history.rows(segment), "value")), policy))
    if model.predictions.model_version:
        rows = chosen(history.all_rows(), "version")
        shadow = rows["version"].isin(model.shadow_versions)
        parts += [
            ("version", "", rows[~shadow], policy),
            ("version", "", rows[shadow], policy.for_shadow()),
        ]
    for scope, segment, rows, own_policy in parts:
        if len(rows):
            for columns in _figures(
                history, rows, own_policy, by, starts, by_class=scope != "segment"
            ):
                yield pd.DataFrame(columns | {"scope": scope, "segment": segment, "period": by})


def _largest(rows: pd.DataFrame) -> pd.DataFrame:
    sizes = rows.groupby(["period", "value"])["n"].sum()
    place = sizes.groupby("period").rank(method="first", ascending=False)
    if not len(place) or place.max() <= MOST_VALUES:
        return rows
    return rows[rows.join(place.rename("place"), on=["period", "value"])["place"] <= MOST_VALUES]


def _figures(
    history: History,
    rows: pd.DataFrame,
    policy: LabelPolicy,
    by: Period,
    starts: list[date],
    *,
    by_class: bool,
) -> Iterator[dict[str, object]]:
    model, zone = history.model, history.model.timezone
    codes, values = pd.factorize(rows["value"])
    used, slots = np.unique(integers(rows, "period")[0] * len(values) + codes, return_inverse=True)
    period, value = np.divmod(used, len(values))
    rows = rows.assign(slot=slots)
    tally, counted = (
        history.cells(rows, side).per_slot(len(used)) for side in ("outcome", "counted")
    )
    figures, limits = compute_metrics(tally, policy), intervals(tally, policy)

    first = np.array([day_start(day, zone) for day in starts])[period]
    end = np.array([day_start(period_end(day, by), zone) for day in starts])[period]
    final = history.have_ended(first, end) & (np.bincount(slots, ~rows["final"]) == 0)
    shared: dict[str, object] = {
        "day": np.array(starts, dtype=object)[period],
        "starts_at": first,
        "value": np.asarray(values, dtype=object)[value],
        "state": np.where(final, "final", "provisional"),
        "predictions": counted.predictions,
        **counted.states,
        "held_days": history.overlaps(first, end, history.held),
        "days_under_other_settings": history.overlaps(first, end, history.under_other_settings),
        **{
            n: figures[MetricKey(n)].value
            for n in ("accuracy", "macro_f1", "cost")
            if MetricKey(n) in figures
        },
    }
    if not (model.binary or by_class):
        yield shared
        return
    cells = Quadrants.of(counted.matrix(policy))
    for of_class in model.watched_classes:
        k, own = model.classes.index(of_class), dict[str, object]({"class": of_class})
        own |= {name: n[:, k].astype(np.int64) for name, n in vars(cells).items()}
        own |= {
            name: figures[MetricKey(name, of_class)].value
            for name in (*_BOUNDED, "f1", "flag_rate")
        }
        for name in _BOUNDED:
            figure, (low, high) = (
                figures[MetricKey(name, of_class)],
                limits[MetricKey(name, of_class)],
            )
            own |= {f"{name}_low": low + 0 * figure.value, f"{name}_high": high + 0 * figure.value}
            own |= {f"{name}_min": figure.low, f"{name}_max": figure.high}
        yield shared | own
