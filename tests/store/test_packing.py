"""A day's summary as one stored value."""

import json
import struct
from datetime import date

import numpy as np
import pandas as pd
import pytest

from monitor.core.summaries import SUMMARIES, TEXT
from monitor.errors import AfterscoreError
from monitor.store.packing import LAYOUT, Packed, columns_of, pack, unpack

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
    back = unpack(name, list(pack(name, frame)))
    assert sorted(back[frame.columns].to_numpy().tolist()) == sorted(frame.to_numpy().tolist())


def test_a_day_keeps_only_its_own_names_and_the_sums_that_differ_from_their_default():
    frame = delays({"weight": 3, "amount": 2.5}, {"day": TUESDAY, "version": "w", "weight": 3})
    monday, tuesday = pack("delays", frame)
    assert json.loads(monday.names) == {"optional": ["amount"], "names": ["v", "a", "b", ""]}
    assert monday.rows == struct.pack("<4Hqid", 0, 1, 2, 3, 3, 24, 2.5)
    assert json.loads(tuesday.names)["names"] == ["w", "a", "b", ""]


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


def test_columns_of_gives_the_same_defaults_as_the_store():
    frame = delays({})
    filled = {name: list(column) for name, column in columns_of("delays", frame).items()}
    assert filled == stored(frame).to_dict("list")


def test_layout_1_is_read():
    old = Packed(MONDAY, 1, '["", "a", "b", "v"]', struct.pack("<4Hqi", 3, 1, 2, 0, 3, 24))
    assert unpack("delays", [old]).to_dict("list") == stored(delays({})).to_dict("list")


def test_a_newer_layout_is_refused():
    with pytest.raises(AfterscoreError, match="from a newer release"):
        unpack("delays", [Packed(MONDAY, LAYOUT + 1, "?", b"")])


def test_no_days_give_an_empty_frame_with_every_column():
    rows = unpack("cells", [])
    assert rows.empty
    assert list(rows) == ["day", *SUMMARIES["cells"].columns]
