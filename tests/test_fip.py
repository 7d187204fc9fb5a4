"""The estimator, end to end, on a small table with every kind of column."""

import copy
import json
import pickle
import subprocess
import sys

import joblib
import matplotlib as mpl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from fip_nb import FiP, Knowledge, TableWarning, infer_order
from fip_nb.learn import learner
from fip_nb.simulate import named_scm, random_scm

EDGES = {("region", "dose"), ("dose", "level"), ("level", "cured"), ("cured", "cost"), ("age", "cost")}


def clinic(n, seed):
    rng = np.random.default_rng(seed)
    region = rng.choice(["north", "south", "west"], n)
    age = rng.uniform(20, 80, n)
    dose = pd.Series(region).map({"north": 0.0, "south": 2.0, "west": -1.0}).to_numpy() + rng.uniform(-1.5, 1.5, n)
    level = np.exp(np.sin(dose) + 0.3 * rng.standard_normal(n))
    cured = 2 * (level - 1.3) + rng.logistic(size=n) > 0
    cost = 0.05 * age - 2 * cured + rng.laplace(size=n) / 2
    return pd.DataFrame({"cost": cost, "cured": cured, "age": age, "level": level, "region": region, "dose": dose})


@pytest.fixture(scope="module")
def table():
    return clinic(2500, 0)


@pytest.fixture(scope="module")
def model(table):
    return FiP(progress=False).fit(table, order=["age", "region", "dose", "level", "cured", "cost"])


@pytest.fixture(scope="module")
def linear():
    scm = random_scm("LIN OUT", 6, random_state=100)
    return scm, scm.sample(3000, random_state=0)


def test_mixed_types_get_the_right_graph_and_treatment(model):
    assert set(model.graph_.edges) == EDGES
    assert model.columns_.noise.to_dict() == {
        "cost": "additive",
        "cured": "Gumbel-max",
        "age": "additive",
        "level": "additive on a log scale",
        "region": "Gumbel-max",
        "dose": "additive",
    }


def test_samples_hold_only_possible_values_in_the_users_types(model, table):
    sample = model.sample(20_000, random_state=0)
    assert sample.dtypes.equals(table.dtypes)
    assert set(sample.region) == set(table.region) and sample.level.min() > 0
    assert sample.cured.mean() == pytest.approx(table.cured.mean(), abs=0.02)
    assert sample.level.std() == pytest.approx(table.level.std(), rel=0.05)


def test_the_graph_is_exactly_what_the_mechanisms_use(model, table):
    rows, noise = table.head(50), model.noise(table.head(50))
    for cause in table:
        other = rows.assign(**{cause: table[cause].to_numpy()[50:100]})
        changed = set(noise.columns[(model.noise(other) - noise).abs().max() > 0]) - {cause}
        assert changed == set(model.graph_.successors(cause)) - {"cured"}


def test_counterfactuals_keep_the_noise_and_the_non_descendants(model, table):
    rows = table.head(500).set_axis([f"row {i}" for i in range(500)])
    before = rows.copy()
    answer = model.counterfactual(rows, do={"dose": lambda dose: 0.5 * dose})
    assert_frame_equal(rows, before)
    assert_frame_equal(answer[["age", "region"]], rows[["age", "region"]], check_exact=True)
    assert_frame_equal(model.noise(answer)[["level", "cost"]], model.noise(rows)[["level", "cost"]], atol=1e-9)
    truth = rows.level * np.exp(np.sin(0.5 * rows.dose) - np.sin(rows.dose))
    assert (answer.level / truth - 1).abs().median() < 0.05
    assert (answer.cured != rows.cured).any() and answer.cured.dtype == bool
    assert model.noise(rows)[["cured", "region"]].isna().all(axis=None)


@pytest.mark.parametrize("label", ["dose", "region", "cured"])
def test_a_null_intervention_returns_the_rows(model, table, label):
    rows = table.head(200)
    assert_frame_equal(model.counterfactual(rows, do={label: rows[label]}), rows, check_exact=True)


def test_discrete_counterfactuals_follow_their_seed(model, table):
    first, again, other = (model.counterfactual(table, do={"level": 1.0}, random_state=seed) for seed in (1, 1, 2))
    assert first.equals(again) and not first.cured.equals(other.cured)
    truth = pytest.approx(1 / (1 + np.exp(0.6)), abs=0.06)  # Two standard errors of the rows near that level.
    assert first.cured.mean() == truth and table.cured.mean() != truth


def test_a_function_in_do_sees_the_other_interventions(model, table):
    moved = model.counterfactual(table.head(5), do={"dose": 1.0})
    both = model.counterfactual(table.head(5), do={"level": lambda level: 2 * level, "dose": 1.0})
    np.testing.assert_allclose(both.level, 2 * moved.level)


def test_query_rows_are_matched_by_label(model, table):
    expected = model.counterfactual(table.head(3), do={"age": 30})
    shuffled = table.head(3).iloc[:, ::-1].assign(extra=1)
    assert_frame_equal(model.counterfactual(shuffled, do={"age": 30}), expected)
    assert_frame_equal(model.counterfactual(table.iloc[0], do={"age": 30}), expected.head(1))


def test_bad_and_far_interventions(model):
    for do, word in [({"dosage": 1}, "dose"), ({"dose": np.nan}, "dose"), ({"region": "east"}, "east")]:
        with pytest.raises(ValueError, match=word):
            model.sample(5, do=do)
    with pytest.warns(TableWarning, match="far outside the range seen"):
        assert (model.sample(1000, do={"dose": -50.0}, random_state=0).level > 0).all()


def test_effects_of_and_on_discrete_columns(model, table):
    assert model.effect("cost", {"cured": True}, {"cured": False}).effect["cost"] == pytest.approx(-2, abs=0.1)
    effect = model.effect("cured", {"level": 2.3}, {"level": 1.3}).effect
    assert effect["cured = True"] == pytest.approx(1 / (1 + np.exp(-2)) - 0.5, abs=0.04)
    assert effect.sum() == pytest.approx(0)
    curve = model.dose_response("region", "dose").response
    assert curve.to_dict() == pytest.approx({"north": 0, "south": 2, "west": -1}, abs=0.1)
    old = table[table.age > 70]
    expected = 0.05 * (50 - old.age.mean())
    assert model.effect("cost", {"age": 50}, rows=old).effect["cost"] == pytest.approx(expected, rel=0.1)


def test_a_loaded_model_answers_identically(model, table, tmp_path):
    model.save(tmp_path / "whole.fip", rows=True)
    model.save(tmp_path / "bare.fip")
    loaded = FiP.load(tmp_path / "whole.fip"), FiP.load(tmp_path / "bare.fip", table=table)
    for twin in (*loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert twin.order_ == model.order_ and nx.utils.graphs_equal(twin.graph_, model.graph_)
        assert twin.get_params() == model.get_params()
        for question in (
            lambda fip: fip.sample(100, do={"region": "west"}, random_state=3),
            lambda fip: fip.counterfactual(table.head(100), do={"dose": 0.0}),
            lambda fip: fip.noise(table),
            lambda fip: fip.edge_scores_,
            lambda fip: fip.columns_,
        ):
            assert_frame_equal(question(twin), question(model), check_exact=True)


def test_a_pipeline_and_a_grid_search():
    table = named_scm("nonlingauss").sample(600, random_state=0)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), FiP(progress=False, effort=0.25))
    search = GridSearchCV(pipeline, {"fip__without": [(), ("pruning",)]}, cv=2, error_score="raise").fit(table)
    model, scaled = search.best_estimator_[-1], search.best_estimator_[0].transform(table)
    assert model.n_features_in_ == 2 and model.feature_names_in_.tolist() == ["x1", "x2"]
    assert search.score(table) == model.score(scaled) == pytest.approx(model.score_samples(scaled).mean())
    assert search.best_score_ > model.score(scaled.assign(x2=scaled.x2.to_numpy()[::-1]))


def test_torch_may_default_to_another_device(table):
    def answers():
        model = FiP(progress=False).fit(table[["dose", "level", "cured"]].head(800))
        return model.sample(50, random_state=0), model.effect("level", {"dose": 1.0}, {"dose": 0.0})

    with torch.device("meta"):
        elsewhere = answers()
    for answer, expected in zip(elsewhere, answers()):
        assert_frame_equal(answer, expected)


def test_bad_files_say_what_they_are(model, tmp_path):
    path = tmp_path / "model.fip"
    model.save(path)
    whole = path.read_bytes()
    newer = {"fip_nb": json.dumps({"kind": "model", "version": 99, "content": None})}
    for content, word in [
        (whole[: len(whole) // 2], "truncated"),
        (whole[:100], "truncated"),
        (pickle.dumps({"some": "other model"}), "not a fip_nb model"),
        (safetensors.torch.save({"x": torch.ones(1)}), "another program"),
        (safetensors.torch.save({}, newer), "newer"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=word):
            FiP.load(path)


def test_a_failed_save_leaves_the_earlier_file(model, tmp_path, monkeypatch):
    path = tmp_path / "model.fip"
    path.write_bytes(b"earlier")

    def disk_full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == b"earlier" and list(tmp_path.iterdir()) == [path]


def test_an_interrupted_or_failed_fit_leaves_the_earlier_model(linear, table, monkeypatch):
    model = FiP(progress=False).fit(linear[1])
    before = model.sample(10, random_state=0)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(learner, "fit_mechanisms", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(table, graph=list(EDGES))
    with pytest.raises(ValueError, match="age"):
        model.fit(table.assign(age=np.inf))
    assert model.sample(10, random_state=0).equals(before)


def test_scikit_learn_conventions(model):
    fresh = clone(model.set_params(effort=1.0))
    assert fresh.get_params() == model.get_params() and not hasattr(fresh, "graph_")
    for question in (
        lambda: fresh.sample(1),
        fresh.plot,
        fresh.diagnose,
        lambda: fresh.save("x"),
        lambda: fresh.order_,
    ):
        with pytest.raises(NotFittedError):
            question()


def test_global_state_is_left_alone():
    def state():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), torch.get_num_threads()

    before, style = state(), dict(mpl.rcParams)
    with torch.no_grad():
        model = FiP(progress=False).fit(named_scm("nonlingauss").sample(2000, random_state=0))
    model.sample(5), model.plot()
    assert model.columns_.mechanism["x2"] == "line + transformer"
    assert state() == before and dict(mpl.rcParams) | {"backend": None} == style | {"backend": None}


def test_the_same_seed_in_another_process(tmp_path):
    script = (
        "from fip_nb import FiP, simulate\n"
        "model = FiP(progress=False).fit(simulate.named_scm('simpson').sample(600, random_state=0))\n"
        "result = repr((model.order_, list(model.graph_.edges), model.sample(3, random_state=0).to_dict()))\n"
    )
    here = {}
    exec(script, here)
    there = subprocess.run([sys.executable, "-c", script + "print(result)"], capture_output=True, text=True, check=True)
    assert there.stdout.strip() == here["result"]


def test_knowledge_steers_the_order_and_the_mechanisms():
    table = named_scm("linexp").sample(2000, random_state=0).assign(z=np.random.default_rng(1).random(2000))
    assert list(FiP(progress=False).fit(table).graph_.edges) == [("x1", "x2")]
    for knowledge in (Knowledge(tiers=[["x2"], ["x1"]]), Knowledge(required=[("x2", "x1")]), Knowledge(roots=["x2"])):
        model = FiP(progress=False).fit(table, knowledge=knowledge)
        assert list(model.graph_.edges) == [("x2", "x1")] and infer_order(table, knowledge) == model.order_
    model = FiP(progress=False).fit(table, knowledge=Knowledge(required=[("z", "x1")], forbidden=[("x1", "x2")]))
    assert model.graph_.has_edge("z", "x1") and not model.graph_.has_edge("x1", "x2")
    assert model.counterfactual(table, do={"x1": 0.0}).x2.equals(table.x2)
    assert model.with_threshold(100).graph_.has_edge("z", "x1")


def test_a_known_graph_is_kept_whole(linear):
    scm, table = linear
    extra = (scm.order[0], next(label for label in scm.order[1:] if not scm.graph.has_edge(scm.order[0], label)))
    model = FiP(progress=False).fit(table, graph=[*scm.graph.edges, extra])
    assert set(model.graph_.edges) == {*scm.graph.edges, extra}


def test_thresholds_and_frequencies(linear):
    scm, table = linear
    model = FiP(progress=False).fit(table)
    scores = sorted(score for *_, score in model.graph_.edges(data="score"))
    assert len(model.with_threshold(scores[2]).graph_.edges) == len(scores) - 2
    assert set(model.graph_.edges) < set(model.with_threshold(1e-4).graph_.edges)
    frequencies = model.edge_frequencies(4)
    assert frequencies.equals(clone(model).fit(table).edge_frequencies(4, n_jobs=2))
    assert (frequencies > 0.5).astype(float).equals(nx.to_pandas_adjacency(scm.graph))
    assert len(model.plot(frequencies=frequencies).texts) > len(model.plot().texts)


def test_overrides_of_type_bounds_and_spread():
    rng = np.random.default_rng(0)
    stars = rng.integers(1, 6, 800)
    table = pd.DataFrame({"stars": stars, "share": (0.15 * stars + rng.normal(0, 0.2, 800)).clip(0, 1)})
    model = FiP(progress=False).fit(
        table, order=list(table), column_types={"stars": "discrete"}, bounds={"share": (0, 1)}, spread={"share": True}
    )
    sample = model.sample(5000, random_state=0)
    assert set(sample.stars) == {1, 2, 3, 4, 5} and sample.share.between(0, 1).all()
    assert model.columns_.noise["share"] == "varying spread"


def test_the_papers_preset(tmp_path):
    table = named_scm("lingauss").sample(400, random_state=0)
    model = FiP(preset="paper", max_epochs=60, progress=False).fit(table, order=["x1", "x2"])
    assert model.graph_.edges["x1", "x2"]["score"] == pytest.approx(0.5, abs=0.15)
    assert model.columns_.mechanism.tolist() == ["transformer"] * 2
    model.save(tmp_path / "paper.fip")
    usual = table[table.x1.abs() < 1]
    assert_frame_equal(FiP.load(tmp_path / "paper.fip", table=table).noise(usual), model.noise(usual))
    assert not model.with_threshold(2).graph_.edges


def test_the_papers_preset_takes_binary_numbers_as_continuous(table):
    model = FiP(preset="paper", max_epochs=1, progress=False)
    assert model.fit(table[["cost", "cured"]].head(100)).columns_.type.tolist() == ["continuous"] * 2
    with pytest.raises(ValueError, match="region"):
        model.fit(table)


def test_torch_may_default_to_float64(table):
    torch.set_default_dtype(torch.float64)
    try:
        model = FiP(progress=False).fit(table[["dose", "level", "cured"]].head(800))
        assert len(model.diagnose().table) == 3
    finally:
        torch.set_default_dtype(torch.float32)
    assert model.graph_.has_edge("dose", "level")


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_inference_mode_and_autocast_change_no_answer(table, preset):
    rows = table[["dose", "level", "cured"]].head(400)

    def answers():
        model = FiP(progress=False, preset=preset, effort=0.2, max_epochs=2).fit(rows)
        changed = model.counterfactual(rows, do={"dose": 0.0})
        return model.order_confidence_.to_frame(), model.edge_scores_, changed, model.diagnose().table

    with torch.inference_mode(), torch.autocast("cpu"):
        inside = answers()
    for found, expected in zip(inside, answers()):
        assert_frame_equal(found, expected, check_exact=True)


def test_progress_is_shown_only_when_asked(linear, capsys):
    FiP().fit(linear[1])
    assert "Order" in capsys.readouterr().err
    FiP(progress=False).fit(linear[1])
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("backend", [{}, {"backend": "loky", "inner_max_num_threads": 1}], ids=["threads", "processes"])
def test_workers_give_the_same_model(monkeypatch, backend):
    monkeypatch.setattr("fip_nb.learn.training.FEWEST_TO_SPLIT", 2)
    table = random_scm("RFF OUT", 7, random_state=1000).sample(1500, random_state=0)
    with threadpool_limits(1), joblib.parallel_config(**backend):
        alone, shared = (FiP(effort=0.5, n_jobs=n_jobs).fit(table) for n_jobs in (1, 2))
    assert alone.columns_["mechanism"].str.contains("network|transformer").sum() > 2
    assert_frame_equal(alone.edge_scores_, shared.edge_scores_, check_exact=True)
    assert_frame_equal(*(model.sample(200, random_state=0) for model in (alone, shared)), check_exact=True)
    with pytest.raises(ValueError, match="`n_jobs` must be"):
        FiP(n_jobs=0).fit(table)
