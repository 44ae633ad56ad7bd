"""The arithmetic: against scikit-learn, against brute force, and against simulation."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from sklearn import config_context, metrics

from monitor.core.counts import PENDING, UNKNOWN_LABEL, UNLABELLED, ConfusionCounts, SparseCounts
from monitor.core.labels import Costs, LabelFeed, LabelPolicy
from monitor.metrics.compute import MetricKey, compute_metrics
from monitor.metrics.spans import Settled, Spans

BINARY = ("no", "yes")
PER_CLASS = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
}
RELATIVE = ("base_rate", "false_positive_rate", "cost")
TWINS = {
    "accuracy": metrics.accuracy_score,
    **{
        f"{kind}_{name}": partial(twin, average=kind, zero_division=np.nan)
        for name, twin in PER_CLASS.items()
        for kind in ("macro", "micro", "weighted")
    },
}


def intervals(counts, policy):
    table = compute_metrics(counts, policy, intervals=True)
    found = {key: (column.interval_low, column.interval_high) for key, column in table.items()}
    return {key: interval for key, interval in found.items() if not np.isnan(interval).all()}


def counts_of(labelled, **others):
    labelled = np.asarray(labelled)
    k = labelled.shape[-1]
    counts = np.zeros((*labelled.shape[:-2], k + 5, k + 1), dtype=np.int64)
    counts[..., :k, :k] = labelled
    for name, row in {"pending": PENDING, "silent": UNLABELLED, "odd": UNKNOWN_LABEL}.items():
        counts[..., row, :k] = others.get(name, 0)
    return ConfusionCounts(counts)


@pytest.mark.filterwarnings("ignore:y_pred contains classes not in y_true")
@pytest.mark.parametrize("seed", range(30))
@config_context(assume_finite=True, skip_parameter_validation=True)  # the oracle's, which are slow
def test_figures_equal_their_scikit_learn_twins(seed):
    rng = np.random.default_rng(seed)
    k = int(rng.integers(2, 6))
    classes = tuple("abcde"[:k])
    labelled = rng.integers(1, 9, (k, k)) * (rng.random((k, k)) < 0.5)
    labelled[0, 0] += 1
    silent = rng.integers(0, 50, k) * (labelled.sum(0) > 0) * (seed % 2)
    figures = compute_metrics(
        counts_of(labelled, silent=silent), LabelPolicy(classes, (LabelFeed("sampled"),))
    )

    actual, predicted = (np.repeat(axis.ravel(), labelled.ravel()) for axis in np.indices((k, k)))
    weights = 1 + silent[predicted] / labelled.sum(0)[predicted]
    for name, twin in TWINS.items():
        assert figures[MetricKey(name)].value == pytest.approx(
            twin(actual, predicted, sample_weight=weights)
        )
    for name, twin in PER_CLASS.items():
        options = {"labels": range(k), "average": None, "zero_division": np.nan}
        expected = twin(actual, predicted, sample_weight=weights, **options)
        found = [figures[MetricKey(name, of_class)].value for of_class in classes]
        np.testing.assert_allclose(found, expected)

    def twins(actual, predicted):
        """Where a denominator is zero, scikit-learn makes a number up."""
        both_ways = {"y_true": actual, "y_pred": predicted, "sample_weight": weights}
        varied, decisive = (len(set(classes)) > 1 for classes in (actual, predicted))
        return {
            "mcc": metrics.matthews_corrcoef(**both_ways) if varied and decisive else np.nan,
            "balanced_accuracy": metrics.balanced_accuracy_score(**both_ways) if varied else np.nan,
        }

    for name, expected in twins(actual, predicted).items():
        np.testing.assert_allclose(figures[MetricKey(name)].value, expected, atol=1e-12)
    is_defined = len({*actual, *predicted}) > 1
    kappa = (
        metrics.cohen_kappa_score(actual, predicted, sample_weight=weights)
        if is_defined
        else np.nan
    )
    np.testing.assert_allclose(figures[MetricKey("cohen_kappa")].value, kappa, atol=1e-12)
    for i, of_class in enumerate(classes):
        rest = {"y_true": actual != i, "y_pred": predicted != i, "zero_division": np.nan}
        expected = twins(actual == i, predicted == i) | {
            "npv": metrics.precision_score(**rest, sample_weight=weights),
            "false_positive_rate": 1 - metrics.recall_score(**rest, sample_weight=weights),
        }
        found = [figures[MetricKey(name, of_class)].value for name in expected]
        np.testing.assert_allclose(found, list(expected.values()), atol=1e-12)


@pytest.mark.parametrize("seed", range(60))
def test_bounds_hold_however_open_rows_turn_out(seed):
    rng = np.random.default_rng(seed)
    rule = ["negative", "negative_if_unflagged", "sampled", "sampled"][seed % 4]
    k = 3 if seed % 4 == 3 else 2
    policy = LabelPolicy(tuple("abc"[:k]), (LabelFeed(rule),), Costs(1, 25) if k == 2 else None)
    labelled = rng.integers(1, rng.choice([5, 300]), (k, k)) * (rng.random((k, k)) < 0.7)
    silent, open_rows = rng.integers(0, 30, k), rng.integers(0, k, 4)
    pending, odd = np.bincount(open_rows[:3], minlength=k), np.bincount(open_rows[3:], minlength=k)
    before = compute_metrics(counts_of(labelled, silent=silent, pending=pending, odd=odd), policy)

    fates = np.array(list(product(range(k + 1), repeat=len(open_rows))))  # k is "never labelled"
    ends = np.tile(np.vstack([labelled, silent]), (len(fates), 1, 1))
    np.add.at(ends, (np.arange(len(fates))[:, None], fates, open_rows), 1)
    after = compute_metrics(counts_of(ends[:, :k], silent=ends[:, k]), policy)

    for key, figure in before.items():
        outcomes = after[key].value[~np.isnan(after[key].value)]
        assert np.all((figure.low - 1e-9 <= outcomes) & (outcomes <= figure.high + 1e-9)), key
        if not np.isnan(figure.value):
            allowed = 0.05 * figure.value if key.name in RELATIVE else 0.02
            assert np.all(np.abs(outcomes - figure.value) <= allowed + 1e-9), key
        if key.name in (*PER_CLASS, "cohen_kappa") and rule == "negative" and len(outcomes):
            np.testing.assert_allclose(
                [figure.low, figure.high], [outcomes.min(), outcomes.max()], atol=1e-12
            )


def test_unweighted_intervals_are_wilsons():
    found = intervals(
        counts_of([[9830, 70], [20, 80]]), LabelPolicy(BINARY, (LabelFeed("sampled"),))
    )
    # scipy.stats.binomtest(k, n).proportion_ci(method="wilson")
    assert found[MetricKey("precision")] == pytest.approx((0.45366, 0.61134), abs=1e-5)
    assert found[MetricKey("recall")] == pytest.approx((0.71117, 0.86663), abs=1e-5)


@pytest.mark.parametrize(
    "audited", [(1, 1), (0.1, 1), (0.02, 0.5), (1, 0.2), (1, 1, 1), (0.02, 0.2, 0.5)]
)
def test_intervals_cover_the_truth(audited):
    rng, k = np.random.default_rng(1), len(audited)
    policy = LabelPolicy(tuple("abc"[:k]), (LabelFeed("sampled"),))
    shares = np.array([[9830, 70, 50], [20, 80, 10], [60, 30, 400]])[:k, :k]
    truth = compute_metrics(counts_of(shares), policy)
    drawn = rng.multinomial(20_000, shares.ravel() / shares.sum(), 4000).reshape(-1, k, k)
    labelled = rng.binomial(drawn, audited)
    found = intervals(counts_of(labelled, silent=(drawn - labelled).sum(1)), policy)
    for key, (low, high) in found.items():
        assert np.mean((low <= truth[key].value) & (truth[key].value <= high)) > 0.935, key


@pytest.mark.parametrize(
    ("shares", "n", "audited"),
    [([[495, 5], [2, 498]], 200, (1, 1)), ([[9830, 70], [20, 80]], 500, (0.02, 1))],
)
def test_the_interval_of_mcc_covers_the_truth_with_nearly_empty_cells(shares, n, audited):
    rng, policy, key = (
        np.random.default_rng(1),
        LabelPolicy(BINARY, (LabelFeed("sampled"),)),
        MetricKey("mcc"),
    )
    truth = compute_metrics(counts_of(shares), policy)[key].value
    drawn = rng.multinomial(n, np.ravel(shares) / np.sum(shares), 4000).reshape(-1, 2, 2)
    labelled = rng.binomial(drawn, audited)
    low, high = intervals(counts_of(labelled, silent=(drawn - labelled).sum(1)), policy)[key]
    assert np.mean(((low <= truth) & (truth <= high))[~np.isnan(low)]) > 0.92


def test_a_span_slides_back_until_its_figure_settles():
    # (window, outcome, predicted, n): flags are reviewed at once; other rows wait 5,000 windows.
    entries = [(window, window % 2, 1, 1) for window in range(-5100, 1)]
    entries += [(window, PENDING if window > -5000 else 1, 0, 9) for window in range(-5100, 1)]
    cells = SparseCounts(2, *np.array(entries).T)
    keys = [MetricKey("precision"), MetricKey("recall"), MetricKey("specificity")]
    found = Spans(
        cells, 0 * cells.n, 1, 10, LabelPolicy(BINARY, (LabelFeed("negative"),))
    ).newest_settled(keys)
    assert found[keys[0]] == Settled(
        value=0.5, support=10, last_window=0, bounds=(0.5, 0.5), unknowable=False
    )
    assert found[keys[2]].last_window == -5000
    assert -5000 <= found[keys[1]].last_window < -4995
