"""Missing cells, evidence and likelihoods, against exact answers."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import multivariate_normal

from fip_nb import FiP, TableWarning

WEIGHTS = np.array([[0, 1, 0.5, 0], [0, 0, -1, 0.8], [0, 0, 0, 0.6], [0, 0, 0, 0]])
MIXING = np.linalg.inv(np.eye(4) - WEIGHTS)
COVARIANCE, LABELS = MIXING.T @ MIXING, list("abcd")
EDGES = {(LABELS[i], LABELS[j]) for i, j in zip(*WEIGHTS.nonzero())}


def gaussian(n, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 4)) @ MIXING, columns=LABELS)


def conditional(seen):
    """The exact mean and covariance of all the columns, given the values `seen`."""
    known = [LABELS.index(label) for label in seen]
    gain = COVARIANCE[:, known] @ np.linalg.inv(COVARIANCE[np.ix_(known, known)])
    return gain @ list(seen.values()), COVARIANCE - gain @ COVARIANCE[known]


@pytest.fixture(scope="module")
def model():
    return FiP(progress=False).fit(gaussian(10_000, 0), graph=EDGES)


@pytest.mark.parametrize("seen", [{"a": 1.0}, {"d": 1.5}, {"b": -1.0, "d": 0.5}])
def test_given_matches_the_gaussian_formulas(model, seen):
    sample, (mean, covariance) = model.sample(20_000, given=seen, random_state=0), conditional(seen)
    assert (sample[list(seen)] == pd.Series(seen)).all(axis=None)
    np.testing.assert_allclose(sample.mean(), mean, atol=0.07)
    np.testing.assert_allclose(sample.cov(), covariance, atol=0.1)


def test_given_combines_with_do_and_takes_a_range(model):
    # With b set to 0, c = a / 2 + N.
    for do in (0.0, np.zeros(2000), lambda b: 0 * b):
        assert model.sample(2000, do={"b": do}, given={"c": 2.0}, random_state=0).a.mean() == pytest.approx(
            0.8, abs=0.1
        )
    sample = model.sample(10_000, given={"b": lambda b: b > 0}, random_state=0)
    assert sample.b.min() > 0 and sample.a.mean() == pytest.approx(np.pi**-0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_rare_or_bad_evidence_is_named(model, monkeypatch):
    monkeypatch.setattr("fip_nb.scm.evidence.MOST_CELLS", 500_000)
    with pytest.warns(TableWarning, match="too rare"):
        model.sample(1000, given={"d": 9.0})
    for given, word in [({"e": 1}, "lacks"), ({"a": np.nan}, "`given`"), ({"a": lambda a: a > 99}, "No generated row")]:
        with pytest.raises(ValueError, match=word):
            model.sample(5, given=given)
    for given in ({"a": [1, 2]}, {"a": lambda a: a + 1}, [("a", 1)]):
        with pytest.raises(TypeError, match="given"):
            model.sample(2, given=given)


def test_a_counterfactual_draws_what_the_row_lacks(model):
    rows = pd.DataFrame({"b": [np.nan] * 4000, "d": 1.5}, index=range(7, 4007))
    mean, covariance = conditional({"d": 1.5})
    completed = model.counterfactual(rows, do={})
    assert completed.index.equals(rows.index) and (completed.d == 1.5).all()
    np.testing.assert_allclose(completed.mean(), mean, atol=0.1)
    np.testing.assert_allclose(completed.cov(), covariance, atol=0.15)
    # Setting a to 0 takes its total effect out of d.
    answer = model.counterfactual(rows, do={"a": 0.0})
    assert answer.d.mean() == pytest.approx(1.5 - MIXING[0, 3] * mean[0], abs=0.06)
    assert model.noise(rows[["d"]]).isna().all(axis=None)


def test_a_discrete_counterfactual_with_gaps():
    rng = np.random.default_rng(0)
    ill = rng.choice(["cold", "flu", "none"], 8000, p=[0.3, 0.1, 0.6])
    chances = {"cold": 0.3, "flu": 0.9, "none": 0.05}
    table = pd.DataFrame({"ill": ill, "fever": rng.random(8000) < pd.Series(ill).map(chances)})
    completed = FiP(progress=False).fit(table, order=list(table)).counterfactual(table[["fever"]], do={})
    shares = completed.ill[completed.fever].value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"cold": 9 / 21, "flu": 9 / 21, "none": 3 / 21}, abs=0.04)


def test_score_samples_is_the_log_density_in_the_users_units(model):
    rows = gaussian(2000, 1).set_axis(range(5, 2005))
    scores, exact = model.score_samples(rows), multivariate_normal(cov=COVARIANCE).logpdf(rows)
    assert scores.index.equals(rows.index) and abs((scores - exact).mean()) < 0.02 and (scores - exact).std() < 0.2
    far = model.score_samples(rows.head(1).loc[[5] * 3].assign(d=[1e2, 1e4, 1e6]))
    assert np.isfinite(far).all() and far.is_monotonic_decreasing and far.is_unique


def test_slopes_and_equations(model):
    for cause, effect, slope in model.graph_.edges(data="slope"):
        assert slope == pytest.approx(WEIGHTS[LABELS.index(cause), LABELS.index(effect)], abs=0.04)
    assert list(model.equations()) == LABELS and " * a - " in model.equations()["c"]


def test_no_row_is_complete():
    table, rng = gaussian(3000, 0), np.random.default_rng(1)
    table["e"] = np.where(table.d + rng.logistic(size=3000) > 0, "yes", "no")
    table = table.mask(rng.integers(5, size=(3000, 1)) == np.arange(5))
    with pytest.raises(ValueError, match="missing='use'"):
        FiP(progress=False).fit(table, missing="drop")
    model = FiP(progress=False).fit(table, order=list(table))
    assert set(model.graph_.edges) == EDGES | {("d", "e")} and "20%" in str(model)
    np.testing.assert_allclose(model.sample(50_000, random_state=0)[LABELS].cov(), COVARIANCE, atol=0.15)
    assert model.counterfactual(table.head(20), do={"a": 0.0}).notna().all(axis=None)


def test_gaps_that_depend_on_an_effect_bias_only_the_dropped_rows(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 4000)
    middle = np.sin(2 * x) + x + 0.5 * rng.normal(size=4000)
    table = pd.DataFrame({"x": x, "middle": middle, "y": middle + rng.normal(size=4000)})
    table.loc[rng.logistic(size=4000) < 1.5 * table.y - 1, "middle"] = np.nan
    with pytest.warns(TableWarning, match="missing='use'"):
        dropped = FiP(progress=False).fit(table, order=list(table), missing="drop")
    used = FiP(progress=False).fit(table, order=list(table))
    means = [
        each.sample(20_000, do={"x": 0.8}, random_state=0).y.mean() - np.sin(1.6) - 0.8 for each in (dropped, used)
    ]
    assert means[0] < -0.5 and abs(means[1]) < 0.1 and set(used.graph_.edges) == {("x", "middle"), ("middle", "y")}
    used.save(tmp_path / "model.fip")
    restored = FiP.load(tmp_path / "model.fip", table=table)
    assert str(restored) == str(used) and restored.sample(50, random_state=0).equals(used.sample(50, random_state=0))


def test_a_large_sample_is_drawn_in_blocks(model, monkeypatch):
    """Tensors are not traced, but each block's are as small as its decoded arrays, which are."""
    monkeypatch.setattr("fip_nb.table.doing.BLOCK_CELLS", 40_000)
    tracemalloc.start()
    sample = model.sample(205_000, do={"a": 0.1}, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * sample.memory_usage().sum() and (sample.a == 0.1).all() and sample.d.is_unique
    assert_frame_equal(sample.index.to_frame(), pd.RangeIndex(205_000).to_frame())
