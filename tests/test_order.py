"""The order on small tables with a known answer, its confidence, its statistics, and its released files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from fip_nb import FiP, Knowledge, datasets, infer_order
from fip_nb.order.model import load_order_model
from fip_nb.order.network import FAMILIES
from fip_nb.order.peeling import peel
from fip_nb.order.votes import TableVotes
from fip_nb.simulate import random_scm
from fip_nb.studies.known_pairs import known_pairs, share_in_order

MODELS, N = Path(__file__).parent / "models", 3000


def fit(table, **known):
    return FiP(progress=False).fit(table, **known)


def coin(rng):
    return 1.0 * (rng.random(N) < 0.5)


PAIRS = {
    "A/B, Gaussian": lambda r: (t := coin(r), 0.5 * t + r.normal(size=N)),
    "A/B, skewed": lambda r: (t := coin(r), 0.5 * t + r.exponential(size=N)),
    "A/B, uniform": lambda r: (t := coin(r), 0.5 * t + r.uniform(-1.7, 1.7, N)),
    "A/B, lognormal": lambda r: (t := coin(r), np.exp(0.5 * t + 1.5 * r.normal(size=N))),
    "step": lambda r: (x := r.uniform(-1, 1, N), 2 * (x > 0) + 0.3 * r.normal(size=N)),
    "threshold": lambda r: (age := r.integers(18, 90, N), age > 65),
    "setting": lambda r: (x := r.choice([10, 20, 30, 40], N), x**1.5 * r.lognormal(0, 0.2, N)),
}


@pytest.mark.filterwarnings("ignore::fip_nb.TableWarning")
@pytest.mark.parametrize("name", PAIRS)
def test_plain_pairs_point_the_right_way(name):
    tables = [pd.DataFrame(dict(zip(["cause", "effect"], PAIRS[name](np.random.default_rng(s))))) for s in range(4)]
    assert [infer_order(table)[0] for table in tables] == ["cause"] * 4


def test_an_ab_test_with_gaussian_noise_is_in_doubt():
    t, y = PAIRS["A/B, Gaussian"](np.random.default_rng(0))
    model = fit(pd.DataFrame({"t": t, "y": y}))
    assert 0.5 < model.graph_.edges["t", "y"]["confidence"] < 0.9
    [line] = model.doubts().to_dict("records")
    settled = fit(pd.DataFrame({"t": t, "y": y}), knowledge=line["if reversed"])
    assert settled.graph_.edges["y", "t"]["confidence"] == 1 and settled.doubts().empty


@pytest.mark.parametrize("kind", ["coins", "Gaussian"])
def test_a_chain_with_no_collider_is_undecidable_everywhere(kind, tmp_path):
    rng = np.random.default_rng(0)
    steps = rng.random((N, 3)) < [0.5, 0.2, 0.25] if kind == "coins" else rng.normal(size=(N, 3))
    table = pd.DataFrame(steps.cumsum(axis=1) % 2 if kind == "coins" else steps.cumsum(axis=1), columns=list("abc"))
    model = fit(table)
    assert {confidence for _, _, confidence in model.graph_.edges(data="confidence")} == {0.5}
    assert model.order_confidence_.min() <= 0.5 and infer_order(table, return_confidence=True)[1].min() <= 0.5
    count = model.graph_.number_of_edges()
    assert len(model.doubts()) == count and f"{count} in doubt" in str(model) and "in doubt" in model._repr_html_()
    assert any("does not settle" in finding for finding in model.diagnose().findings)
    assert "in doubt" in model.plot().get_legend().get_texts()[0].get_text()
    model.save(tmp_path / "model.fip")
    pd.testing.assert_frame_equal(FiP.load(tmp_path / "model.fip").doubts(), model.doubts())


def test_a_gaussian_collider_is_found_and_is_not_a_coin_toss():
    a, b, noise = np.random.default_rng(0).normal(size=(3, N))
    edges = fit(pd.DataFrame({"a": a, "b": b, "c": a + b + noise})).graph_.edges
    assert edges["a", "c"]["confidence"] > 0.7 < edges["b", "c"]["confidence"]


def test_what_the_user_knows_is_certain():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 3)).cumsum(axis=1), columns=list("abc"))
    tiers = Knowledge(tiers=[["a"], ["b"], ["c"]])
    for known in ({"order": list("abc")}, {"graph": [("a", "b"), ("b", "c")]}, {"knowledge": tiers}):
        model = fit(table, **known)
        assert list(model.graph_.edges(data="confidence")) == [("a", "b", 1), ("b", "c", 1)]
        assert model.doubts().empty and (model.order_confidence_ == 1).all()


def test_a_format_1_model_has_confidences():
    confidences = [p for _, _, p in FiP.load(MODELS / "format_1.fip").graph_.edges(data="confidence")]
    assert confidences and all(0 < p <= 1 for p in confidences)


@pytest.mark.filterwarnings("ignore::fip_nb.TableWarning")
@pytest.mark.slow
def test_the_development_tables_stay_in_order():
    tables = [
        (real, known_pairs(real)) for real in map(datasets.load_real_table, datasets.real_tables("development").index)
    ]
    assert np.mean([share_in_order(infer_order(real.table), pairs) for real, pairs in tables if pairs]) > 0.75


def measured(family):
    """One value of each statistic, on a table with a category, a rounded column and a curve."""
    a, b, c, d = np.random.default_rng(0).random((4, 400))
    table = np.column_stack([a > 0.3, (9 * b**2 + a).round(), np.exp(2 * b + c + a), c**3 + d * b])
    pairs, columns = FAMILIES[family](torch.tensor(table))([0, 1, 2, 3])
    pinned = {f"pair, {name}": round(float(value[2, 1] + value[3, 2]), 4) for name, value in pairs.items()}
    return pinned | {f"column, {name}": round(float(value[1] + value[2]), 4) for name, value in columns.items()}


@pytest.mark.parametrize("family", FAMILIES)
def test_statistics_keep_their_values(family):
    """Trained networks rely on these. A statistic that must change needs a new name."""
    pinned, now = json.loads((MODELS / "order_statistics.json").read_text())[family], measured(family)
    assert {name: now[name] for name in pinned} == pytest.approx(pinned, abs=2e-3)
    network = load_order_model().network(family)
    assert {f"pair, {n}" for n in network.pair_names} | {f"column, {n}" for n in network.column_names} <= set(pinned)


def test_a_format_1_order_model_gives_what_it_gave():
    expected, path = json.loads((MODELS / "order_model_1.json").read_text()), MODELS / "order_model_1.safetensors"
    table = random_scm("RFF IN", 5, random_state=0).sample(400, random_state=0).round(2)
    assert infer_order(table, order_model=path, refine=False) == expected["order"]
    order, confidence, _ = peel(
        TableVotes(load_order_model(path), torch.tensor(table.to_numpy())), torch.zeros(5, 5).bool()
    )
    assert confidence[order[2:]].tolist() == pytest.approx(expected["confidence"][2:], abs=1e-4)
