"""Adding a difference to stored summaries."""

from datetime import date

import pandas as pd
import pytest
from project import as_table

from monitor.core.scans import LARGE_DAY
from monitor.core.summaries import OTHER_VALUES, SEGMENT_CELLS, SUMMARIES, TEXT
from monitor.store.merging import merged, with_shared_ranges

DAY = date(2025, 3, 3)
LEAVES, ARRIVES = {"after": 0}, {"after": 1}


def summaries(**rows_by_summary):
    """Gives every additive summary, with these rows. Other columns are empty or 0, and `n` is 1."""
    found = {}
    for name, spec in SUMMARIES.items():
        required = (column for column in spec.columns.values() if column.default is None)
        plain = {column.name: "" if column.dtype == TEXT else 0 for column in required}
        plain |= {"day": DAY, "n": 1, "after": 1}
        rows = [plain | row for row in rows_by_summary.get(name, [])]
        if spec.is_additive:
            found[name] = as_table(pd.DataFrame(rows) if rows else pd.DataFrame([plain])[:0])
    return found


def merge(name, stored, difference, *columns, **other_stored):
    result, failed = merged(
        summaries(**{name: stored}, **other_stored), summaries(**{name: difference})
    )
    return sorted(result[name].to_frame(columns).itertuples(index=False, name=None)), failed


def scores(low, high, **more):
    return {"scored_class": "a", "minimum": low, "maximum": high, **more}


def test_a_label_moves_a_row_to_another_group_and_an_empty_group_goes():
    stored = [{"n": 1, "weight": 2.5}, {"actual": "a", "n": 4, "weight": 4}]
    moved = [LEAVES | {"weight": 2.5}, ARRIVES | {"actual": "a", "weight": 2.5}]
    assert merge("delays", stored, moved, "actual", "n", "weight") == ([("a", 5, 6.5)], set())


def test_a_column_that_one_side_lacks_has_its_default():
    assert merge("delays", [{"n": 2}], [{"weight": 0.5}], "n", "weight") == ([(3, 2.5)], set())


def test_a_day_fails_if_more_rows_leave_a_group_than_it_had():
    assert merge("delays", [{}], [LEAVES | {"n": 2}, ARRIVES | {"n": 5}], "n")[1] == {DAY}


def test_only_a_signed_sum_can_be_negative():
    stored = [scores(-9, 9, n=2, total=1, squares=0.3)]
    leaving = [LEAVES | scores(3, 3, total=3, squares=0.1 + 0.2)]
    assert merge("scores", stored, leaving, "total", "squares") == ([(-2, 0)], set())


@pytest.mark.parametrize(
    ("difference", "extremes"),
    [
        ([ARRIVES | scores(0, 9)], (0, 9)),
        ([LEAVES | scores(2, 2)], (1, 5)),
        ([LEAVES | scores(5, 5), ARRIVES | scores(6, 6)], (1, 6)),
        ([LEAVES | scores(1, 5, n=3), ARRIVES | scores(2, 3)], (2, 3)),
    ],
)
def test_extremes_follow_the_rows(difference, extremes):
    found = merge("scores", [scores(1, 5, n=3)], difference, "minimum", "maximum")
    assert found == ([extremes], set())


@pytest.mark.parametrize(("rows", "failed"), [(LARGE_DAY - 1, {DAY}), (LARGE_DAY, set())])
def test_a_day_that_loses_its_greatest_score_fails_unless_it_is_large(rows, failed):
    leaving = [LEAVES | scores(5, 5)]
    assert merge("scores", [scores(1, 5, n=3)], leaving, cells=[{"n": rows}])[1] == failed


def test_a_day_that_loses_its_last_label_fails_however_large():
    stored = [{"n": LARGE_DAY, "first_label": 1, "last_label": 5}]
    assert merge("cells", stored, [LEAVES | {"first_label": 5, "last_label": 5}])[1] == {DAY}


@pytest.mark.parametrize(("rows", "minima"), [(LARGE_DAY, [1, 1, 3, 4]), (10, [1, 2, 3, 4])])
def test_a_large_days_bins_share_their_range_on_each_side_of_the_decision(rows, minima):
    groups = [scores(1, 1), scores(2, 2, actual="a"), scores(3, 3, predicted="a")]
    groups.append(scores(4, 4, bin=1))
    shared = with_shared_ranges(summaries(cells=[{"n": rows}], scores=groups))
    assert shared["scores"]["minimum"].tolist() == minima


def test_a_day_with_no_scores_by_segment_gets_no_part_of_them():
    new = summaries(scores=[scores(1, 1)], segment_scores=[scores(1, 1)])
    result, _ = merged(summaries(scores=[scores(1, 1)]), new)
    assert result["scores"]["n"].tolist() == [2]
    assert len(result["segment_scores"]) == 0


def full_segment():
    values = [*map(str, range(SEGMENT_CELLS.cap.limit)), OTHER_VALUES]
    return [{"segment": "shop", "value": value} for value in values]


def test_the_label_of_a_value_that_has_no_room_goes_to_the_rest():
    small = {"segment": "shop", "value": "small"}
    moved = [LEAVES | small, ARRIVES | small | {"actual": "a"}]
    rows, failed = merge("segment_cells", full_segment(), moved, "value", "actual")
    assert [row for row in rows if not row[0].isdecimal()] == [(OTHER_VALUES, "a")]
    assert not failed


@pytest.mark.parametrize(("segment", "failed"), [("shop", {DAY}), ("country", set())])
def test_a_new_prediction_fails_a_day_only_if_its_segment_is_full(segment, failed):
    new = [ARRIVES | {"segment": segment, "value": "new"}]
    assert merge("segment_cells", full_segment(), new)[1] == failed
