"""Delays, corrections and the reviews that are awaited, on small arrays with known answers."""

import numpy as np
import pytest

from monitor.core.calendar import DAY
from monitor.core.counts import PENDING
from monitor.core.cube import CountCube, CubeRows, FlagCells
from monitor.labels.delays import CorrectionDelays, DelayDistribution, ReviewDelays
from monitor.labels.reviews import Flags, review_coverage

EVEN_OVER_100 = DelayDistribution.of(np.array([0, 50, 100]), np.array([40, 40]))


def test_a_quantile_is_the_first_age_by_which_that_share_had_come():
    assert [EVEN_OVER_100.quantile(share) for share in (0, 0.5, 0.51, 1)] == [0, 50, 100, 100]
    assert EVEN_OVER_100.delay_of(1000) == 100


def test_a_period_has_the_labels_of_its_mean_age():
    edges = np.array([-200, 0, 40, 100, 140])
    np.testing.assert_allclose(EVEN_OVER_100.arrived_by(100, edges), [80, 64, 24, 0])


def test_a_flag_that_has_waited_longer_than_any_review_gets_none():
    delays = ReviewDelays.of(0.8, np.array([0, 24]), np.array([1, 1]))
    np.testing.assert_allclose(delays.still_due(np.array([-1, 6, 48])), [0.8, 0.4 / 0.6, 0])


def corrections(*groups):
    """Each group is (predicted, first label, latest label, delay in hours, rows)."""
    return CorrectionDelays.of(*np.array(groups).T)


def test_under_five_corrections_are_none():
    assert corrections((1, 0, 0, 1, 96), (1, 0, 1, 240, 4)) is None


def test_the_share_that_may_be_overturned_falls_with_age_and_is_of_like_labels():
    found = corrections((1, 0, 0, 1, 85), (1, 0, 1, 120, 10), (1, 0, 1, 480, 5), (1, 1, 1, 1, 100))
    assert (found.share_of_labels, found.share_of_positives) == (15 / 200, 15 / 115)
    flagged = np.ones(5, dtype=int)
    shares = found.revisable(flagged, np.array([0, 0, 0, 0, 1]), np.array([0, 144, 145, 505, 0]))
    np.testing.assert_allclose(shares, [0.3, 0.3, 0.1, 0, 0])


def coverage(today, seen):
    """Low scores are 20% right and high ones 90%. For 28 days, half of both are reviewed.

    `today` has the (true, false, unlabelled) flags of the low and the high band on the next day.
    """
    counts = np.array([*[[(100, 400, 500), (450, 50, 500)]] * 28, today])
    day, band, kind = np.indices(counts.shape).reshape(3, -1)
    flagged, actual = np.ones_like(day), np.array([1, 0, PENDING])[kind]
    cells, cell = FlagCells.of(flagged, day, band)
    cube = CountCube(2, range(0, 30 * DAY, DAY), DAY, flag_cells=cells)
    cube.add("flags", CubeRows(cell, day * DAY, flagged, actual, actual, counts.ravel(), 0 * day))
    tp, fp, unlabelled = counts.sum(axis=1).T
    final = np.arange(29) < 28
    daily = Flags(cube.days, np.arange(29), tp, fp, unlabelled * ~final, unlabelled * final, final)
    return review_coverage(cube, 1, daily, normal=np.arange(28), seen=np.where(final, 1, seen))


def test_only_the_usual_share_of_flags_is_awaited():
    found = coverage([(0, 0, 1000), (0, 0, 1000)], seen=0.5)
    assert (found.awaited_share[-1], found.tilt[-1]) == pytest.approx((0.5, 1))


def test_a_week_with_fewer_reviews_than_were_due_lowers_that_share():
    assert coverage([(0, 0, 1000), (0, 0, 1000)], seen=1).awaited_share[-1] == pytest.approx(3 / 7)


def test_reviewers_who_turn_to_low_scores_are_expected_to_find_more_false_positives():
    found = coverage([(200, 800, 0), (450, 50, 500)], seen=1)
    assert found.tp_factor[-1] == pytest.approx(650 / 550, abs=1e-3)
    assert found.fp_factor[-1] == pytest.approx(850 / 450, abs=1e-3)
