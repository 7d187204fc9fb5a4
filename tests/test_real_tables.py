"""Awkward tables and seeded properties, end to end. `test_table.py` has the refusals."""

from contextlib import nullcontext

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fip_nb import FiP, Knowledge, TableWarning, datasets, infer_order
from fip_nb.metrics import counterfactual_error, f1, tos
from fip_nb.simulate import SCM, Equation, random_scm


def fit(table, **options):
    return FiP(progress=False).fit(table, **options)


def draw(seed, family="LIN OUT", d=6, n=3000):
    scm = random_scm(family, d, random_state=seed)
    return scm, scm.sample(n, random_state=seed)


CASES = [(100, "LIN OUT", 8, 2000), (101, "LIN IN", 6, 500), (102, "RFF OUT", 4, 600)]


@pytest.mark.parametrize("case", CASES)
def test_column_order_changes_nothing(case):
    table = draw(*case)[1]
    shuffled = table.sample(frac=1, axis=1, random_state=case[0])
    first, second = fit(table), fit(shuffled)
    assert first.order_ == second.order_ and set(first.graph_.edges) == set(second.graph_.edges)
    assert_frame_equal(first.noise(table)[shuffled.columns], second.noise(table))


@pytest.mark.parametrize("case", CASES)
def test_units_change_only_the_units(case):
    table = draw(*case)[1]
    scale = 10 ** np.random.default_rng(case[0]).uniform(-6, 6, table.shape[1])
    scale[0], shift = 1, np.eye(table.shape[1])[0] * 1e9
    first, second = fit(table), fit(table * scale + shift)
    assert set(first.graph_.edges) == set(second.graph_.edges)
    label, rows = first.order_[0], table.head(50)
    factor = scale[table.columns.get_loc(label)]
    plain = first.counterfactual(rows, do={label: lambda value: value + 0.1})
    converted = second.counterfactual(rows * scale + shift, do={label: lambda value: value + 0.1 * factor})
    assert (((converted - shift) / scale - plain).abs() / table.std()).max(axis=None) < 0.02


@pytest.mark.filterwarnings("ignore:Glyph", "ignore:.*far outside")
@pytest.mark.parametrize(
    "labels", [[3, 1, 2], ["größe", "年齢", "a b"], ["$x$", "<b>", 'it\'s "q"'], [(0, "a"), 1.5, "c"]]
)
def test_labels_come_back_unchanged(labels, tmp_path):
    table = draw(100, d=3, n=500)[1].set_axis(pd.Index(labels, tupleize_cols=False), axis=1)
    fit(table).save(tmp_path / "model.fip")
    assert list(FiP.load(tmp_path / "model.fip").sample(2)) == labels
    model = FiP.load(tmp_path / "model.fip", table=table)
    assert list(model.graph_) == list(model.sample(2)) == list(model.edge_scores_.index) == labels
    assert sorted(map(repr, model.order_)) == sorted(map(repr, labels)) and "<b></" not in model._repr_html_()
    assert {text.get_text() for text in model.plot().texts} == set(map(str, labels))
    assert model.effect(labels[0], {labels[0]: lambda value: value + 1}).effect.iloc[0] == pytest.approx(1)
    assert len(model.dose_response(labels[0], labels[1])) == 15
    plt.close("all")


def test_an_array_is_labelled_by_position():
    table = draw(100)[1]
    model = fit(table.to_numpy())
    assert [table.columns[j] for j in model.order_] == fit(table).order_
    assert list(model.counterfactual(table.to_numpy()[:2], do={0: 0.0})) == list(range(6))


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_other_dtypes_give_the_same_model(backend):
    table = draw(100, d=4, n=600)[1]
    table = table.assign(flag=table.x0 + np.random.default_rng(0).logistic(0, table.x0.std(), 600) > table.x0.mean())
    assert_frame_equal(fit(table.convert_dtypes(dtype_backend=backend)).edge_scores_, fit(table).edge_scores_)


def test_a_constant_column_is_isolated_and_keeps_its_value():
    table = draw(100)[1]
    with pytest.warns(TableWarning, match="site"):
        model = fit(table.assign(site=7), knowledge=Knowledge(leaves=["site"]))
    assert model.graph_.degree("site") == 0 and (model.sample(5).site == 7).all() and model.order_[-1] == "site"
    assert set(model.graph_.edges) == set(fit(table).graph_.edges)
    with pytest.warns(TableWarning), pytest.raises(ValueError, match="constant"):
        fit(table.assign(site=7), graph=[("site", "x0")])


@pytest.mark.parametrize("cell", [np.nan, 1e9])
def test_a_missing_or_wild_cell_does_not_change_the_graph(cell):
    scm, table = draw(100)
    table.iloc[17, 2] = cell
    with nullcontext() if np.isnan(cell) else pytest.warns(TableWarning, match="x2"):
        assert f1(fit(table).graph_, scm.graph) == 1


def test_positive_columns_stay_positive_and_do_not_change_the_graph():
    rng = np.random.default_rng(0)
    cause = rng.lognormal(0, 0.8, 1500)
    table = pd.DataFrame({"cause": cause, "effect": cause * rng.lognormal(0, 0.5, 1500)})
    model = fit(table)
    assert (model.sample(50_000, random_state=0) > 0).all(axis=None)
    assert (model.counterfactual(table, do={"cause": table.cause.min()}) > 0).all(axis=None)
    assert list(fit(table - 5).graph_.edges) == list(model.graph_.edges) != []


def test_rare_and_shared_levels():
    rng = np.random.default_rng(0)
    online = rng.random(600) < 0.7
    plan, backup = (
        np.where(online, rng.choice(levels, 600), "offline") for levels in (["dsl", "fibre"], ["yes", "no"])
    )
    table = pd.DataFrame({"plan": plan, "backup": backup, "bill": (plan == "fibre") + rng.normal(0, 0.3, 600)})
    model = fit(table.assign(rare=np.arange(600) == 5), knowledge=Knowledge(tiers=[["plan"], ["backup", "bill"]]))
    assert model.effect("bill", {"plan": "fibre"}, {"plan": "dsl"}).effect["bill"] == pytest.approx(1, abs=0.1)
    assert model.edge_frequencies(3).loc["plan", "bill"] == 1
    assert fit(table, graph=[("plan", "bill"), ("backup", "bill")]).sample(100).bill.abs().max() < 3


def test_a_pure_interaction_is_found():
    a, b, other, noise = np.random.default_rng(0).standard_normal((4, 2000))
    table = pd.DataFrame({"a": a, "b": b, "other": other, "y": a * b + 0.5 * noise})
    assert set(fit(table, order=list(table)).graph_.edges) == {("a", "y"), ("b", "y")}


def test_a_cause_of_the_spread_alone_is_found():
    a, other, noise = np.random.default_rng(0).uniform(-2, 2, (3, 2000))
    table = pd.DataFrame({"a": a, "other": other, "y": np.exp(a / 2) * noise})
    model = fit(table, order=list(table))
    assert list(model.graph_.edges) == [("a", "y")]
    assert model.sample(5000, do={"a": 1.4}, random_state=0).y.std() == pytest.approx(np.exp(0.7) * 1.155, rel=0.15)


@pytest.mark.filterwarnings("ignore:.*far outside")
@pytest.mark.parametrize("bend", [lambda x: 0 * x, lambda x: 0.2 * np.tanh(x), lambda x: 0.15 * np.sin(2 * x)])
def test_a_shift_of_five_deviations_with_a_weak_edge_beside_a_strong_one(bend):
    root = Equation([], lambda u: u)
    scm = SCM({"a": root, "b": root, "y": Equation(["a", "b"], lambda a, b, u: 2 * a + bend(a) + 0.04 * b + 0.2 * u)})
    model = fit(scm.sample(5000, random_state=0), order=scm.order)
    assert set(model.graph_.edges) == set(scm.graph.edges)
    for cause in "ab":
        truth = (scm.sample(50_000, do={cause: 5.0}, random_state=1) - scm.sample(50_000, random_state=1)).y.mean()
        assert model.effect("y", {cause: 5.0}).effect["y"] == pytest.approx(truth, rel=0.15)


@pytest.mark.slow
def test_an_ill_conditioned_table():
    scm, table = draw(100, d=60, n=10_000)
    assert np.linalg.cond(table.corr()) > 1e6
    model = fit(table, order=scm.order)
    assert f1(model.graph_, scm.graph) > 0.98 and counterfactual_error(model.counterfactual, scm, table) < 0.005


def test_a_nonlinear_table_from_nothing():
    scm, table = draw(100, "RFF OUT", 8, 4000)
    model = fit(table)
    assert f1(model.graph_, scm.graph) > 0.94 and counterfactual_error(model.counterfactual, scm, table) < 0.012


def test_a_million_rows():
    scm, table = draw(100, d=4, n=1_000_000)
    model = fit(table)
    assert f1(model.graph_, scm.graph) == 1 and "1,000,000 rows" in model._repr_html_()


@pytest.mark.slow
def test_two_hundred_columns():
    scm, table = draw(100, "LIN OUT", 200, 4000)
    model = fit(table)
    assert tos(model.order_, scm.graph) > 0.93 and model.sample(10).shape == (10, 200)


@pytest.mark.skipif(not datasets.available("sachs"), reason="the Sachs file is not in FIP_DATA_HOME or the cache")
def test_sachs():
    table, truth = datasets.load_sachs()
    model = fit(table)
    assert f1(model.graph_, truth) > 0.4
    assert np.mean([nx.Graph(truth).has_edge(*edge) for edge in model.graph_.edges]) >= 0.8
    assert (model.sample(20_000, random_state=0) > 0).all(axis=None)


@pytest.mark.skipif(not datasets.available("light_tunnel"), reason="the file is not in FIP_DATA_HOME or the cache")
def test_the_raw_light_tunnel_file_leads_to_an_order():
    raw, truth = datasets.load_light_tunnel(raw=True)
    with pytest.warns(TableWarning) as caught:
        order = infer_order(raw)
    assert any("table.drop(columns=['timestamp', 'counter'])" in str(warning.message) for warning in caught)
    assert all(order.index("red") < order.index(sensor) for sensor in truth.successors("red"))


@pytest.mark.slow
@pytest.mark.skipif(not datasets.available("light_tunnel"), reason="the file is not in FIP_DATA_HOME or the cache")
def test_the_light_tunnel():
    table, truth = datasets.load_light_tunnel()
    assert f1(fit(table).graph_, truth) > 0.75
