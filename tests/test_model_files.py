"""Files of every format open, give the answers recorded when they were saved, and answer every kind of question."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fip_nb import FiP, TableWarning

MODELS = Path(__file__).parent / "models"
# A cause and an effect in each file.
PAIRS = {"format_1": ("dose", "level"), "format_1_bounds": ("x", "amount"), "format_2": ("dose", "balance")}
pytestmark = pytest.mark.filterwarnings("ignore::fip_nb.TableWarning")
STUDY = json.loads((MODELS / "format_2_study.json").read_text())
QUESTION = "y", {"t": 1}, {"t": 0}


def opened(name):
    expected = json.loads((MODELS / f"{name}.json").read_text())
    return FiP.load(MODELS / f"{name}.fip"), pd.DataFrame(expected["rows"]), expected


@pytest.mark.parametrize("name", PAIRS)
def test_a_file_gives_its_recorded_answers(name):
    model, rows, expected = opened(name)
    assert model.order_ == expected["order"] and [list(edge) for edge in model.graph_.edges] == expected["edges"]
    assert model.columns_[["mechanism", "noise"]].to_dict() == expected["columns"]
    answer = model.counterfactual(rows, do=expected["do"])
    assert_frame_equal(answer, pd.DataFrame(expected["counterfactual"]), rtol=1e-9)
    np.testing.assert_allclose(model.noise(rows), pd.DataFrame(expected["noise"]).astype(float), atol=1e-9)


@pytest.mark.parametrize("name", PAIRS)
def test_every_method_works_on_a_file(name, tmp_path):
    (model, rows, _), (cause, effect) = opened(name), PAIRS[name]
    low, high = rows[cause].min(), rows[cause].max()
    assert np.isfinite(model.score_samples(rows)).all() and list(model.equations()) == model.order_
    assert len(model.sample(50, given={effect: rows[effect].median()}, random_state=0)) == 50
    assert model.counterfactual(rows.drop(columns=effect), do={cause: high}).notna().all(axis=None)
    change = model.effect(effect, {cause: high}, {cause: low}).effect[effect]
    assert change * model.graph_.edges[cause, effect]["slope"] > 0
    assert len(model.diagnose().table) > 4 and model.with_threshold(0.01).graph_.edges >= {(cause, effect)}
    model.save(tmp_path / "again.fip", rows=True)
    again = FiP.load(tmp_path / "again.fip")
    assert_frame_equal(again.sample(20, random_state=0), model.sample(20, random_state=0))
    assert_frame_equal(again.counterfactual(rows, {cause: high}), model.counterfactual(rows, {cause: high}))
    model.save(tmp_path / "bare.fip")
    assert len(FiP.load(tmp_path / "bare.fip").sample(20)) == 20


def test_a_file_with_gaps_and_an_experiment_gives_its_recorded_effects():
    model, expected = FiP.load(MODELS / "format_2_study.fip"), STUDY["format_2_study"]
    # The recorded answer filled each gap once. Filled several times, it moves by a part of its standard error.
    answer, error = model.effect(*QUESTION, interval=True).iloc[0], expected["effect"][-1]
    np.testing.assert_allclose(answer, expected["effect"], atol=error / 2)
    simulated = model.effect("y", {"x": lambda x: x + 1})
    np.testing.assert_allclose(simulated.effect, expected["shift"], rtol=0.02)


def test_an_old_file_without_rows_says_so_and_takes_them_back():
    with pytest.warns(TableWarning, match="table=table.*simulated"):
        answer = FiP.load(MODELS / "format_2_bare.fip").effect(*QUESTION)
    np.testing.assert_allclose(answer.effect, STUDY["format_2_bare"]["effect"], rtol=1e-9)
    table, experiments = pd.DataFrame(STUDY["table"]), [(pd.DataFrame(STUDY["experiment"]), ["t"])]
    answer = FiP.load(MODELS / "format_2_bare.fip", table=table, experiments=experiments).effect(*QUESTION)
    whole = FiP.load(MODELS / "format_2_study.fip").effect(*QUESTION, interval=True)
    assert answer.attrs["method"] == whole.attrs["method"] and answer.attrs["rows"] == whole.attrs["rows"]
    assert answer.effect["y"] == pytest.approx(whole.effect["y"], abs=whole.standard_error["y"])
