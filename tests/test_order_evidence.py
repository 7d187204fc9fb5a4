"""What the order rests on: knowledge, experiments, the numbers and the labels."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fip_nb import FiP, Knowledge, TableWarning, infer_order
from fip_nb.simulate import random_scm

AGE, PRESSURE = "age", "blood_pressure"


def fit(table, names=True, **options):
    return FiP(progress=False, effort=0.05, names=names).fit(table, **options)


def pair(labels, noise="normal", seed=0):
    """The first column causes the second."""
    return pd.DataFrame(getattr(np.random.default_rng(seed), noise)(size=(2000, 2)).cumsum(axis=1), columns=labels)


@pytest.mark.parametrize("labels", [[AGE, PRESSURE], [PRESSURE, AGE]])
def test_labels_decide_what_the_numbers_cannot_and_say_so(labels):
    model = fit(pair(labels))
    edge = model.graph_.edges[AGE, PRESSURE]
    assert edge["basis"] == "labels" and 0.6 < edge["confidence"] < 0.96
    assert model.doubts().basis.tolist() == ["labels"]
    assert "direction read from the labels" in [text.get_text() for text in model.plot().get_legend().get_texts()]
    [(*_, blind)] = fit(pair(labels), names=False).graph_.edges(data=True)
    assert (blind["basis"], blind["confidence"]) == ("numbers", 0.5)


def test_numbers_knowledge_and_experiments_beat_a_misleading_label():
    assert fit(pair([PRESSURE, AGE], "uniform")).graph_.edges[PRESSURE, AGE]["basis"] == "numbers"
    table = pair([PRESSURE, AGE])
    told = fit(table, knowledge=Knowledge(tiers=[[PRESSURE], [AGE]])).graph_.edges[PRESSURE, AGE]
    assert (told["basis"], told["confidence"]) == ("knowledge", 1)
    tried = fit(table, experiments=[(pair([PRESSURE, AGE], seed=1)[:300] + 1, [PRESSURE])]).graph_.edges[PRESSURE, AGE]
    assert tried["basis"] == "experiment" and tried["confidence"] > 0.98


@pytest.mark.parametrize("labels", [range(6), [f"V{j}" for j in range(6)], ["x12", "zqv", "x3", "wqx_1", "k9", "jxq"]])
def test_labels_that_say_nothing_change_nothing(labels):
    table = random_scm("LIN IN", 6, random_state=1001).sample(300, random_state=0).set_axis(labels, axis=1)
    read, blind = (infer_order(table, names=names, return_confidence=True)[1] for names in (True, False))
    pd.testing.assert_series_equal(read, blind, check_exact=True)


def test_labels_make_no_edge():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=["smoking", "lung_cancer", AGE])
    assert not fit(table).graph_.edges


@pytest.mark.parametrize("first, second", [("v1", "v2"), ("v2", "v1")])
def test_descriptions_stand_for_labels_and_are_saved(first, second, tmp_path):
    table, words = pair(["v1", "v2"]), {first: "age at first visit", second: "blood pressure at follow-up"}
    model = fit(table, descriptions=words)
    assert model.order_ == infer_order(table, descriptions=words) == [first, second]
    model.save(tmp_path / "model.fip")
    assert nx.utils.graphs_equal(FiP.load(tmp_path / "model.fip", table=table).graph_, model.graph_)
    for options in ({}, {"table": table}):
        assert FiP.load(tmp_path / "model.fip", **options).doubts().basis.tolist() == ["labels"]


@pytest.mark.parametrize(
    "options, error, words",
    [
        ({"descriptions": {"v3": "age"}}, ValueError, "descriptions.*v3"),
        ({"descriptions": {"v1": 3}}, TypeError, "description of 'v1' must be text"),
        ({"descriptions": ["age"]}, TypeError, "must be a dict"),
        ({"names": ["age"]}, TypeError, "`names` must be True"),
    ],
)
def test_bad_arguments_are_named(options, error, words):
    with pytest.raises(error, match=words):
        fit(pair(["v1", "v2"]), **options)


@pytest.mark.parametrize("noise", [0.05, 0.1, 0.3])
def test_a_grid_comes_before_what_follows_from_it(noise):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        hour = rng.integers(24, size=2000)
        assert infer_order(pd.DataFrame({"y": np.exp(hour / 9 + noise * rng.normal(size=2000)), "x": hour}))[0] == "x"


@pytest.mark.parametrize("seed", range(3))
def test_a_collider_of_categories_is_found(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, 3000)) < [[0.2], [0.7]]
    c = rng.logistic(size=3000) < 2 * a - 2 * b + 1
    table = pd.DataFrame({"v0": rng.logistic(size=3000) < 3 * c - 1, "v1": c, "v2": a, "v3": b})
    model = fit(table)
    assert set(model.graph_.edges) == {("v2", "v1"), ("v3", "v1"), ("v1", "v0")}
    assert min(confidence for *_, confidence in model.graph_.edges(data="confidence")) > 0.8


def confounded(rng, n, t=None):
    x = rng.normal(size=n)
    t = x + rng.normal(size=n) if t is None else t
    return pd.DataFrame({"x": x, "t": t, "y": 0.5 * t + x + rng.normal(size=n)})


@pytest.mark.parametrize("seed", range(4))
def test_an_experiment_cuts_an_edge_only_in_its_own_rows(seed):
    rng = np.random.default_rng(seed)
    model = fit(confounded(rng, 2000), experiments=[(confounded(rng, 500, 2 * rng.normal(size=500)), ["t"])])
    assert {("x", "t"), ("t", "y")} <= set(model.graph_.edges)


def test_a_direction_that_an_experiment_settles_is_not_doubted():
    rng = np.random.default_rng(0)
    tried = pair(["a", "b"], seed=1)[:500].assign(b=3 + rng.normal(size=500))
    with pytest.warns(TableWarning, match="the experiments show that 'a' comes first"):
        answer = fit(pair(["a", "b"]), experiments=[(tried, ["b"])]).effect("a", "b", interval=True).iloc[0]
    assert -0.03 <= answer.lower <= 0 <= answer.upper <= 0.03


@pytest.mark.filterwarnings("ignore::fip_nb.TableWarning")
@pytest.mark.parametrize("seed", range(4))
def test_an_interval_spans_the_likely_orders(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=2000)
    t = 1 * (rng.random(2000) < expit(x))
    model = fit(pd.DataFrame({"x": x, "t": t, "y": 0.5 * t + x + rng.normal(size=2000)}))
    answer = model.effect("y", "t", interval=True, level=0.99).iloc[0]
    assert answer.lower < 0.5 < answer.upper


def test_a_derived_column_comes_before_its_effect():
    for rng in map(np.random.default_rng, (0, 1, 5)):
        a, b, c = rng.laplace(size=(3, 1000))
        table = pd.DataFrame({"v1": a, "v2": a + b, "v3": 2 * np.tanh(a + b) + c}).eval("v4 = v1 + v3")
        table["v5"] = table.v4 + rng.laplace(size=1000)
        order = infer_order(table, Knowledge(tiers=[["v1", "v3"], ["v4"]]))
        assert order.index("v4") < order.index("v5")


def test_a_dozen_clusters_do_not_settle_a_gaussian_direction():
    rng = np.random.default_rng(2)
    cluster = np.arange(3000) % 12
    a, b = 1.5 * rng.normal(size=(2, 12))[:, cluster] + rng.normal(size=(2, 3000))
    model = fit(pd.DataFrame({"cluster": cluster, "v1": a, "v2": a + b}), cluster="cluster")
    [(_, _, confidence)] = model.graph_.edges(data="confidence")
    assert confidence < 0.65
