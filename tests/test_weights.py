"""A weighted table describes the population, in its order, graph, samples and effects."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit

from fip_nb import FiP

pytestmark = pytest.mark.filterwarnings("error::fip_nb.TableWarning")


def surveyed(people, chance, rng):
    """Those whom a survey finds, each with the inverse of its `chance`."""
    return people.assign(w=1 / chance)[rng.random(len(people)) < chance]


@pytest.fixture(scope="module")
def survey():
    """The effect of t is 1 + x, and 1 on average. The survey favours high outcomes."""
    rng, n = np.random.default_rng(0), 12_000
    x = rng.normal(size=n)
    t = 1 * (rng.random(n) < expit(x))
    people = pd.DataFrame({"x": x, "t": t, "y": t * (1 + x) + x + rng.normal(size=n)})
    return people, surveyed(people, 0.1 + 0.5 * expit(2 * people.y - 2), rng)


@pytest.fixture(scope="module")
def model(survey):
    return FiP(progress=False).fit(survey[1], order=["x", "t", "y"], weights="w")


def test_effects_and_samples_describe_the_population(survey, model):
    people, table = survey
    unweighted = FiP(progress=False).fit(table.drop(columns="w"), order=["x", "t", "y"])
    assert unweighted.effect("y", "t").effect["y"] > 1.3
    answer = model.effect("y", "t", interval=True, level=0.99).loc["y"]
    assert answer.lower < 1 < answer.upper < answer.lower + 0.4
    drawn = model.sample(50_000, random_state=0)
    assert list(drawn) == ["x", "t", "y"]
    np.testing.assert_allclose(drawn.agg(["mean", "std"]), people.agg(["mean", "std"]), atol=0.1)
    treated = model.effect("y", "t", rows=table[table.t == 1]).effect["y"]
    assert treated == pytest.approx(1 + people.x[people.t == 1].mean(), abs=0.2)


def test_selection_makes_no_edge_and_turns_none():
    rng = np.random.default_rng(0)
    a, b, noise = rng.uniform(-1, 1, (3, 20_000))
    people = pd.DataFrame({"c": a + b + 0.5 * noise, "a": a, "b": b})
    table = surveyed(people, np.where(people.c.abs() < 0.4, 0.6, 0.12), rng)
    assert set(FiP(progress=False).fit(table, weights="w").graph_.edges) == {("a", "c"), ("b", "c")}
    assert set(FiP(progress=False).fit(table.drop(columns="w")).graph_.edges) != {("a", "c"), ("b", "c")}


def test_the_scale_of_weights_does_not_matter(survey, model):
    other = FiP(progress=False).fit(survey[1].assign(w=survey[1].w * 1024), order=["x", "t", "y"], weights="w")
    assert_frame_equal(other.effect("y", "t", interval=True), model.effect("y", "t", interval=True))


def test_a_weighted_model_is_saved_and_gets_its_rows_back(survey, model, tmp_path):
    table, expected = survey[1], model.effect("y", "t", interval=True)
    model.save(tmp_path / "whole.fip", rows=True)
    model.save(tmp_path / "bare.fip")
    for twin in (FiP.load(tmp_path / "whole.fip"), FiP.load(tmp_path / "bare.fip", table=table)):
        assert_frame_equal(twin.effect("y", "t", interval=True), expected)
    with pytest.raises(ValueError, match="differ in 'w'"):
        FiP.load(tmp_path / "bare.fip", table=table.assign(w=table.w + 1))


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf, "heavy"])
def test_a_bad_weight_is_named(survey, weight):
    table = survey[1].assign(w=[weight, *survey[1].w[1:]])
    with pytest.raises(ValueError, match=f"'w'.*row {table.index[0]} has"):
        FiP().fit(table, weights="w")
