"""A day's summary as one stored value."""

import json
import struct
from datetime import date

import numpy as np
import pandas as pd
import pytest
import zstandard
from project import as_table

from monitor.core.summaries import SUMMARIES, TEXT
from monitor.errors import AfterscoreError
from monitor.store import packing
from monitor.store.columns import concatenated
from monitor.store.packing import LAYOUT, Packed, numbers_of_rows

MONDAY, TUESDAY = date(2025, 3, 3), date(2025, 3, 4)
ALWAYS = "version<u2 predicted<u2 actual<u2 invalid<u2 n<i8"
SCORES = "scored_class<u2 bin<i4 minimum<f8 maximum<f8 total<f8 squares<f8"
OWN = {
    "cells": "hour<i8 first_label<f8 last_label<f8",
    "segment_cells": "segment<u2 value<u2",
    "scores": SCORES,
    "segment_scores": f"segment<u2 value<u2 {SCORES}",
    "delays": "delay_hours<i4",
    "labelling": "band<i4 own_band<i4 first_label_hours<i2 segments<u2 strata<u2 peers<u2",
    "oddities": "kind<u2 scored_class<u2",
    "features": "feature<u2 value<u2 mean<f8 spread<f8",
}
OPTIONAL = (
    "first<u2 live<u2 retries<i8 weight<f8 squared_weight<f8 without_weight<i8"
    " amount<f8 squared_amount<f8 without_amount<i8"
)


def pack(name, frame):
    return packing.pack(name, as_table(frame))


def unpack(name, days):
    return packing.unpack(name, days).to_frame()


def delays(*changes):
    row = {"day": MONDAY, "version": "v", "predicted": "a", "actual": "b", "invalid": ""}
    return pd.DataFrame([row | {"delay_hours": 24, "n": 3} | change for change in changes])


def stored(*frames):
    return unpack("delays", [day for frame in frames for day in pack("delays", frame)])


@pytest.mark.parametrize("name", OWN)
def test_the_stored_columns_are_those_that_were_released(name):
    """Stored rows do not list the columns that have no default, so those can never change."""
    columns = SUMMARIES[name].columns.values()
    assert (
        " ".join(c.name + c.dtype for c in columns if c.default is None) == f"{ALWAYS} {OWN[name]}"
    )
    assert {c.name + c.dtype for c in columns} >= set(OPTIONAL.split())


@pytest.mark.parametrize("name", SUMMARIES)
def test_every_column_comes_back_as_it_was(name):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"day": [MONDAY] * 20 + [TUESDAY] * 20})
    for column in SUMMARIES[name].columns.values():
        values = ["", "a", "é"] if column.dtype == TEXT else [1, 2, 300]
        frame[column.name] = rng.choice(values, len(frame))
    if SUMMARIES[name].has_scores:  # whose sums must fit their range
        low, weight = frame["minimum"], frame["weight"]
        high = low + frame["maximum"] - 1
        frame["maximum"], frame["total"] = high, weight * (low + high) / 2
        frame["squares"] = weight * (low**2 + high**2) / 2
    back = unpack(name, list(pack(name, frame)))
    assert sorted(back[frame.columns].to_numpy().tolist()) == sorted(frame.to_numpy().tolist())


def test_a_day_keeps_only_its_own_names_and_the_sums_that_differ_from_their_default():
    frame = delays({"weight": 3, "amount": 2.5}, {"day": TUESDAY, "version": "w", "weight": 3})
    monday, tuesday = pack("delays", frame)
    header = {"rows": 1, "optional": ["amount"], "names": ["", "a", "b", "v"]}
    assert json.loads(monday.names) == header
    assert zstandard.decompress(monday.rows) == struct.pack("<4Hqid", 3, 1, 2, 0, 3, 24, 2.5)
    assert json.loads(tuesday.names)["names"] == ["", "a", "b", "w"]


def scores(*groups, weights=None):
    """Gives a row of the summary `scores` for each array of scores."""
    keys = {"day": MONDAY, "version": "v", "predicted": "a", "actual": "", "invalid": ""}
    rows = []
    for i, own in enumerate(map(np.array, groups)):
        weight = np.ones(len(own)) if weights is None else weights[i]
        rows.append(
            keys
            | {"scored_class": "a", "bin": i, "n": len(own), "weight": weight.sum()}
            | {"minimum": own.min(), "maximum": own.max()}
            | {"total": (weight * own).sum(), "squares": (weight * own * own).sum()}
        )
    return pd.DataFrame(rows)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("lowest", [1e-30, 0.5, 1 - 1e-6, -7e20])
def test_the_range_of_scores_is_exact_and_their_mean_good_to_seven_digits_of_it(
    lowest, is_weighted
):
    rng = np.random.default_rng(0)
    width = 0.02 * min(abs(lowest), abs(1 - lowest))
    groups = [lowest + width * rng.random(n) for n in (1, 2, 3, 10, 5000)]
    frame = scores(*groups, weights=[rng.random(len(x)) for x in groups] if is_weighted else None)
    back = unpack("scores", list(pack("scores", frame)))
    assert back[["minimum", "maximum"]].equals(frame[["minimum", "maximum"]])
    assert (abs(back["total"] - frame["total"]) / frame["weight"]).max() < 2e-7 * width
    assert back["squares"].tolist() == pytest.approx(frame["squares"].tolist(), rel=2e-9, abs=0)


def test_scores_that_weigh_nothing_or_overflow_keep_their_range():
    frame = scores([0.1, 0.2], [1, 2], weights=[np.zeros(2), np.ones(2)])
    frame.loc[1, ["minimum", "maximum", "total", "squares"]] = 1e200, 2e200, 3e200, np.inf
    back = unpack("scores", list(pack("scores", frame)))
    assert back[["maximum", "total"]].to_numpy().tolist() == [[0.2, 0], [2e200, 3e200]]


def test_layout_3_of_scores_is_as_it_was_released():
    [day] = pack("scores", scores([0.5], [0.5, 0.75, 0.75]))
    rows = [struct.pack("<4HqHi?d", 2, 1, 0, 0, n, 1, i, i, 0.5) for i, n in enumerate([1, 3])]
    steps = 2**24 - 2
    short = struct.pack("<QII", 1 << 51, round(steps * 2 / 3), round(steps / 9))
    planes = bytes(byte for pair in zip(*rows, strict=True) for byte in pair)
    assert zstandard.decompress(day.rows) == planes + short


def test_a_group_of_one_score_takes_little_more_than_that_score():
    frame = scores(*np.sort(np.random.default_rng(0).random(2000))[:, None])
    [day] = pack("scores", frame)
    assert len(day.rows) < 8 * len(frame)
    assert numbers_of_rows("scores", [(day.layout, day.names, len(day.rows))]) == [len(frame)]


def test_days_with_different_columns_are_read_together():
    rows = stored(delays({}), delays({"day": TUESDAY, "weight": 4.5, "first": "a", "live": "b"}))
    assert rows["weight"].tolist() == [3, 4.5]
    assert rows["first"].tolist() == ["b", "a"]
    assert rows["live"].tolist() == ["", "b"]
    assert rows["without_amount"].tolist() == [3, 3]


def test_the_order_of_the_rows_leaves_no_trace():
    frame = delays({"delay_hours": 100_000}, {"delay_hours": 1}, {"version": "a"})
    assert list(pack("delays", frame)) == list(pack("delays", frame[::-1]))


def test_a_null_sum_is_0_and_a_nul_is_replaced():
    rows = stored(delays({"weight": np.nan, "version": "a\0"}))
    assert rows["weight"].tolist() == [0]
    assert rows["version"].tolist() == ["a\N{REPLACEMENT CHARACTER}"]


def test_joining_frames_gives_the_same_defaults_as_the_store():
    frame = delays({})
    joined = concatenated("delays", [as_table(frame)]).to_frame()
    assert joined.to_dict("list") == stored(frame).to_dict("list")


def test_layout_1_is_read():
    old = Packed(MONDAY, 1, '["", "a", "b", "v"]', struct.pack("<4Hqi", 3, 1, 2, 0, 3, 24))
    assert unpack("delays", [old]).to_dict("list") == stored(delays({})).to_dict("list")


def test_layout_2_is_read_together_with_later_ones():
    names = '{"optional": ["amount"], "names": ["v", "a", "b", ""]}'
    old = Packed(MONDAY, 2, names, struct.pack("<4Hqid", 0, 1, 2, 3, 3, 24, 2.5))
    monday, tuesday = delays({"amount": 2.5}), delays({"day": TUESDAY, "version": "w"})
    both = unpack("delays", [old, *pack("delays", tuesday)])
    assert both.to_dict("list") == stored(monday, tuesday).to_dict("list")


def test_a_newer_layout_is_refused():
    with pytest.raises(AfterscoreError, match="from a newer release"):
        unpack("delays", [Packed(MONDAY, LAYOUT + 1, "?", b"")])


def test_no_days_give_an_empty_frame_with_every_column():
    rows = unpack("cells", [])
    assert rows.empty
    assert list(rows) == ["day", *SUMMARIES["cells"].columns]
