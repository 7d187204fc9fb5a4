"""Fits with experiments, from end to end."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch

from fip_nb import FiP, Knowledge, TableWarning
from fip_nb.learn.refits import Half
from fip_nb.metrics import f1
from fip_nb.studies.experiments import simulated_study

pytestmark = pytest.mark.filterwarnings("error::fip_nb.TableWarning")


def fit(table, *experiments, **options):
    return FiP(progress=False).fit(table, experiments=experiments, **options)


def quietly(call, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=TableWarning):
        return call(*arguments, **options)


def chain(n, seed, **changes):
    """The Gaussian chain a -> b -> c -> d. A change takes a variable's natural values and its noise."""
    columns, last = {}, 0
    for label, noise in zip("abcd", np.random.default_rng(seed).normal(size=(4, n))):
        last = columns[label] = changes.get(label, lambda natural, _: natural)(last + noise, noise)
    return pd.DataFrame(columns)[list("cadb")]


CHAIN = {("a", "b"), ("b", "c"), ("c", "d")}
CHANGES = {
    "set": lambda natural, noise: 0 * noise + 2,
    "randomised": lambda natural, noise: 1.4 * noise,
    "shifted": lambda natural, noise: natural + 1.5,
    "made noisier": lambda natural, noise: natural + 2 * noise,
}


@pytest.mark.parametrize("kind", CHANGES)
def test_one_experiment_of_any_kind_settles_a_gaussian_chain(kind):
    model = fit(chain(1500, 0), (chain(400, 1, b=CHANGES[kind]), ["b"]))
    assert set(model.graph_.edges) == CHAIN and model.doubts().empty
    assert model.sample(4000, random_state=0).b.var() == pytest.approx(2, abs=0.25)


def test_doubts_name_an_experiment_and_leave_open_what_it_cannot_settle():
    assert FiP(progress=False).fit(chain(1500, 0)).doubts().attrs["experiment"] in "bc"
    doubts = fit(chain(1500, 0), (chain(400, 1, d=CHANGES["set"]), ["d"])).doubts()
    assert {frozenset(edge) for edge in zip(doubts.cause, doubts.effect)} == {frozenset("ab"), frozenset("bc")}
    assert doubts.attrs["experiment"] == "b"


def test_an_experiment_with_two_targets():
    both = chain(400, 1, a=CHANGES["set"], c=lambda natural, noise: noise - 2)
    assert set(fit(chain(1500, 0), (both, ["a", "c"])).graph_.edges) == CHAIN


def test_an_experiment_that_changes_nothing_visible_is_read_as_randomised_with_a_warning():
    with pytest.warns(TableWarning, match="No column is distributed differently in experiments.0."):
        assert set(fit(chain(1500, 0), (chain(400, 1), ["a"])).graph_.edges) == CHAIN


def test_knowledge_outranks_an_experiment_which_then_objects():
    with pytest.warns(TableWarning, match="disagree"):
        model = fit(chain(1500, 0), (chain(400, 1, a=CHANGES["set"]), ["a"]), knowledge=Knowledge(leaves=["a"]))
    assert model.order_[-1] == "a"


@pytest.mark.parametrize("kind", ["randomised", "shifted"])
def test_a_random_linear_gaussian_graph_is_found_and_nothing_is_disputed(kind):
    table, experiments, truth = simulated_study(8, 1001, 8, kind)
    assert f1(fit(table, *experiments).graph_, truth) > 0.95


def test_an_experiment_teaches_a_curve_beyond_the_observed_range():
    rng = np.random.default_rng(0)
    table, rows = (
        pd.DataFrame({"x": x, "y": 2 * np.sin(x) + rng.normal(0, 0.3, len(x))})
        for x in (rng.uniform(-1, 1, 800), rng.uniform(1, 5, 400))
    )
    model = fit(table, (rows, ["x"]))
    assert model.sample(2000, do={"x": 4.5}, random_state=0).y.mean() == pytest.approx(2 * np.sin(4.5), abs=0.25)
    assert model.sample(2000, random_state=0).x.max() < 1.3
    assert model.effect("y", {"x": 4.0}).effect.item() == pytest.approx(2 * np.sin(4), abs=0.3)


@pytest.mark.parametrize("usual, new", [("none", "drug"), (0, 1), (0.0, np.linspace(1, 3, 200)), (False, True)])
def test_a_treatment_that_only_the_experiment_gives(usual, new):
    rng = np.random.default_rng(0)
    table, rows = (pd.DataFrame(rng.normal(size=(n, 2)), columns=["age", "y"]) for n in (500, 200))
    table, rows = table.assign(t=usual, y=table.y + table.age), rows.assign(t=new, y=rows.y + rows.age + 2)
    model, dose = fit(table, (rows, ["t"]), knowledge=Knowledge(tiers=[["age"], ["y"]])), rows.t.iloc[100]
    assert set(model.graph_.edges) == {("t", "y"), ("age", "y")}
    assert (model.sample(2000, random_state=0).t == usual).mean() > 0.99
    assert model.effect("y", {"t": dose}, {"t": usual}).effect.item() == pytest.approx(2, abs=0.4)
    assert len(model.diagnose().table) == 3


def confounded(n, seed, treat=lambda natural, rng: natural, effect=1.0, binary=False):
    """A hidden cause adds about 1 to the apparent effect of t on y."""
    rng = np.random.default_rng(seed)
    hidden, x, own, noise = rng.normal(size=(4, n))
    t = hidden + own + x
    t = treat((t > 0).astype(int) if binary else t, rng)
    return pd.DataFrame({"x": x, "t": t, "y": effect * t + x + 2 * hidden + noise})


def randomise(natural, rng):
    return rng.permutation(natural)


@pytest.fixture(scope="module")
def trial():
    with pytest.warns(TableWarning, match="disagree with the observations about the mechanism of 'y'"):
        return fit(confounded(3000, 0), (confounded(500, 1, randomise), ["t"]))


def test_under_a_hidden_cause_every_effect_is_the_randomised_one(trial):
    with pytest.warns(TableWarning, match="hidden common cause.*500 rows alone"):
        answer = trial.effect("y", {"t": 1}, {"t": 0}, interval=True, level=0.99)
    assert answer.attrs["method"] == "randomised" and answer.lower.item() < 1 < answer.upper.item() < 1.5
    others = [
        quietly(trial.effect, "y", {"t": 1}),
        quietly(trial.effect, "y", {"t": lambda t: t + 1}),
        quietly(trial.effect, "y", {"t": 1}, {"t": 0}, by="x"),
        quietly(trial.effect, "y", {"t": 1}, {"t": 0}, resamples=3, redo="graph"),
        quietly(trial.row_effects, "y", {"t": 1}, {"t": 0}),
    ]
    for other in others:
        assert np.mean(getattr(other, "effect", other)) == pytest.approx(1, abs=0.35)
        assert any("hidden common cause" in note for note in other.attrs["notes"])
    with pytest.warns(TableWarning, match="500 rows alone"):
        trial.sensitivity("y", {"t": 1}, {"t": 0})


def test_diagnose_reports_the_disagreement(trial):
    diagnosis = trial.diagnose()
    assert "experiment disagrees" in diagnosis.table.verdict["y"] and "experiment" not in diagnosis.table.verdict["x"]
    assert "'y' differs in experiments[0] (on 't')" in diagnosis.findings[0]


@pytest.mark.parametrize(
    "binary, treatments, method",
    [
        (True, [randomise], "randomised"),
        (True, [lambda t, _: 0 * t, lambda t, _: 0 * t + 1], "randomised"),
        (True, [lambda t, _: 0 * t + 1], "instrument"),
        (False, [lambda t, _: t + 2], "instrument"),
        (False, [lambda t, _: 0 * t - 2, lambda t, _: 0 * t + 2], "instrument"),
    ],
)
def test_each_design_recovers_the_effect(binary, treatments, method):
    tried = [(confounded(1500, 1 + k, treat, binary=binary), ["t"]) for k, treat in enumerate(treatments)]
    model = quietly(fit, confounded(3000, 0, binary=binary), *tried, order=["x", "t", "y"])
    answer = quietly(model.effect, "y", {"t": 1}, {"t": 0}, interval=True, level=0.99)
    assert answer.attrs["method"] == method and answer.lower.item() < 1 < answer.upper.item() < 2


def test_a_far_experiment_off_the_observed_line_is_mentioned():
    model = quietly(
        fit, confounded(1500, 0), (confounded(300, 1, lambda t, _: 0 * t + 12), ["t"]), order=["x", "t", "y"]
    )
    with pytest.warns(TableWarning, match="Either the effect bends out there, or a hidden common cause"):
        model.effect("y", {"t": 1}, {"t": 0})


def test_a_link_that_is_all_confounding_is_no_edge():
    table, rows = confounded(3000, 0, effect=0), confounded(500, 1, randomise, effect=0)
    assert not quietly(fit, table, (rows, ["t"]), order=["x", "t", "y"]).graph_.has_edge("t", "y")


def test_an_experiment_with_side_effects_does_not_steer():
    table, rows = (pd.DataFrame(np.random.default_rng(seed).normal(size=(600, 6))) for seed in (0, 1))
    with pytest.warns(TableWarning) as caught:
        model = fit(table.to_numpy(), (rows.to_numpy() + 1, [0]))
    assert "Many mechanisms besides" in str(caught[0].message) and not model.graph_.edges


def test_experiments_are_saved(trial, tmp_path):
    trial.save(tmp_path / "whole.fip", rows=True)
    trial.save(tmp_path / "bare.fip")
    whole, bare = FiP.load(tmp_path / "whole.fip"), FiP.load(tmp_path / "bare.fip")
    answers = [quietly(model.effect, "y", {"t": 1}, {"t": 0}, interval=True) for model in (trial, whole)]
    pd.testing.assert_frame_equal(*answers)
    assert "3,000 rows and 1 experiment" in str(whole) and bare._model.kept is None


def test_refits_resample_within_each_experiment():
    model = fit(chain(1000, 0), (chain(300, 1, b=CHANGES["set"]), ["b"]), (chain(60, 2, d=CHANGES["shifted"]), ["d"]))
    first, second = (Half.of(model._model, number).sample.training for number in (0, 1))
    assert first.batch.unique(return_counts=True)[1].tolist() == [500, 150, 30]
    assert not torch.equal(first.values[first.batch == 0], second.values[second.batch == 0])
    frequencies = model.edge_frequencies(3)
    assert all(frequencies.loc[edge] == 1 for edge in CHAIN)


def test_experiments_go_with_missing_cells_and_leave_their_inputs_alone():
    table, rows = chain(800, 0), chain(400, 1, b=CHANGES["set"])
    table.iloc[::10, 0], rows.iloc[::10, 1] = np.nan, np.nan
    copy = rows.copy()
    with pytest.warns(TableWarning, match="40 of the 400 rows of `experiments.0.` have missing cells"):
        assert set(fit(table, (rows[list("abcd")], ["b"]), missing="use").graph_.edges) == CHAIN
    pd.testing.assert_frame_equal(rows, copy)


def test_refusals():
    table, rows = chain(200, 0), chain(50, 1)
    with pytest.raises(ValueError, match="preset='paper' cannot"):
        FiP(preset="paper").fit(table, experiments=[(rows, ["a"])])
    with pytest.raises(ValueError, match="nothing shows that it was changed"):
        quietly(fit, table.assign(k=1), (rows.assign(k=1), ["k"]))
    with pytest.raises(ValueError, match="`experiments.0.` has the value 50, outside its declared bounds"):
        fit(table, (rows.assign(a=50), ["a"]), bounds={"a": (-10, 10)})
    with pytest.raises(ValueError, match="`experiments.0.` has an infinite value"):
        fit(table, (rows.assign(b=np.inf), ["a"]))


@pytest.mark.parametrize("seed", range(8))
def test_a_shifted_treatment_whose_causes_are_all_hidden_is_not_taken_for_a_randomised_one(seed):
    rng = np.random.default_rng(seed)

    def draw(n, shift):
        hidden, own, noise = rng.normal(size=(3, n))
        t = hidden + own + shift
        return pd.DataFrame({"t": t, "y": t + 2 * hidden + noise})

    model = quietly(fit, draw(3000, 0), (draw(500, 2), ["t"]))
    answer = quietly(model.effect, "y", {"t": 1}, {"t": 0})
    assert answer.attrs["method"] == "instrument" and abs(answer.effect.item() - 1) < 0.2
