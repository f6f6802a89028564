import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score, roc_curve

from openset.workflows.metrics import Roc, f1_by_label, intra_inter_ratio, oscr


@pytest.fixture(params=range(6))
def scores(request):
    """Known and unknown scores; every other seed has many ties."""
    rng = np.random.default_rng(request.param)
    digits = 8 * (request.param % 2)
    return rng.normal(size=57).round(digits), rng.normal(1, size=43).round(digits)


def test_the_curve_matches_scikit_learn(scores):
    known, unknown = scores
    truth, values = np.r_[np.zeros(57), np.ones(43)], np.r_[known, unknown]
    roc = Roc(known, unknown)
    assert roc.area() == pytest.approx(roc_auc_score(truth, values))
    standardised = roc_auc_score(truth, values, max_fpr=0.1)
    assert roc.area(0.1) == pytest.approx(0.005 + (2 * standardised - 1) * 0.095)
    false, true, _ = roc_curve(truth, values, drop_intermediate=False)
    assert roc.false_positives_at(0.95) == false[true >= 0.95].min()
    steps = np.linspace(0, len(false) - 1, 200_001)
    false, true = (np.interp(steps, range(len(rates)), rates) for rates in (false, true))
    assert roc.equal_error_rate() == pytest.approx(false[abs(false + true - 1).argmin()], abs=1e-4)


def test_oscr_counts_pairs_that_are_ranked_and_named_rightly(scores):
    known, unknown = scores
    correct = np.arange(57) % 4 > 0
    wins = [
        right * ((k < u) + (k == u) / 2)
        for k, right in zip(known, correct, strict=True)
        for u in unknown
    ]
    assert oscr(known, correct, unknown) == pytest.approx(np.mean(wins))


def test_perfect_and_reversed_scores():
    low, high = np.array([0.0, 1]), np.array([2.0, 3])
    best, worst = Roc(low, high), Roc(high, low)
    assert (best.area(), best.area(0.1), best.equal_error_rate()) == (1, 0.1, 0)
    assert (worst.area(), worst.area(0.1), worst.equal_error_rate()) == (0, 0, 1)


def test_f1_matches_scikit_learn():
    truth, predicted = np.random.default_rng(0).integers(-1, 4, (2, 80))
    expected = f1_score(truth, predicted, average=None)
    assert list(f1_by_label(truth, predicted).values()) == pytest.approx(expected)


def test_intra_inter_ratio_by_hand():
    features = np.array([[-1.0], [1], [8], [12], [97], [103]])
    labels = np.array([3, 3, 5, 5, 9, 9])
    assert intra_inter_ratio(features, labels) == pytest.approx((1 / 10 + 2 / 10 + 3 / 90) / 3)
    assert intra_inter_ratio(features[:2], labels[:2]) is None
