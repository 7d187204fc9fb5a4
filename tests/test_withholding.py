"""A model file holds no row and no rare value unless the user asks, and takes its rows back."""

import io
import os
import re
import stat

import numpy as np
import pandas as pd
import polars
import pytest
import safetensors.torch
from pandas.testing import assert_frame_equal
from safetensors import safe_open

from fip_nb import FiP

pytestmark = pytest.mark.filterwarnings("ignore::fip_nb.TableWarning")
QUESTION = "salary", {"union": True}, {"union": False}


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 900
    roles = ["director", *["auditor"] * 4, *rng.choice(["clerk", "nurse"], n - 5)]
    role, age = pd.Categorical(roles, ["auditor", "clerk", "director", "nurse", "spy"]), rng.uniform(20, 65, n)
    union, loan = rng.random(n) < 0.4, rng.lognormal(10.5, 0.4, 300).round().repeat(3)
    salary = np.exp(10 + np.sin(age / 12) / 2 + 0.2 * union + 0.2 * (role == "nurse") + rng.normal(0, 0.1, n))
    bonus = np.maximum(0, salary / 10 - 2000 + rng.normal(0, 300, n)).round(2)
    columns = {"role": role, "age": age, "union": union, "loan": loan, "salary": salary, "bonus": bonus}
    table = pd.DataFrame(columns, [f"person {number}" for number in range(n)])
    table.loc["person 20", "salary"] = 987_654_321.5
    return table


@pytest.fixture(scope="module")
def model(table):
    return FiP(progress=False).fit(table, order=list(table))


@pytest.fixture(scope="module")
def path(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("files") / "model.fip")
    return path


def rare_values_in(path, table):
    """For each numeric column, how many of its rare values the file holds, in the user's units or in encoded ones."""
    with safe_open(path, "pt") as file:
        written = re.findall(r"-?\d+\.\d+(?:e[-+]?\d+)?", file.metadata()["fip_nb"])
    tensors = [tensor.flatten() for tensor in safetensors.torch.load_file(path).values() if tensor.is_floating_point()]
    numbers, found = np.concatenate([np.array(written, dtype=float), *tensors]), {}
    for column in FiP.load(path)._model.schema.variables:
        if not column.levels:
            counts = table[column.label].value_counts()
            held = np.r_[numbers, numbers * column.scale + column.center]
            is_held = [np.isclose(held, value, rtol=1e-11, atol=0).any() for value in counts.index[counts < 10]]
            found[column.label] = sum(is_held)
    return found


def test_a_rare_one_of_many_levels_is_withheld(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"store": [*(f"store {k % 60}" for k in range(1197)), *["secret"] * 3], "y": rng.normal(size=1200)}
    )
    with pytest.warns(UserWarning, match="more than 50 levels"):
        FiP(progress=False).fit(table).save(tmp_path / "model.fip")
    assert b"secret" not in (tmp_path / "model.fip").read_bytes()
    assert "store 7" in {*FiP.load(tmp_path / "model.fip").sample(2000, random_state=0).store}
    assert FiP.load(tmp_path / "model.fip", table=table).counterfactual(table, {"y": 0}).store.equals(table.store)


def test_a_file_holds_no_rare_value_or_level(model, table, path, tmp_path):
    assert rare_values_in(path, table) == {"age": 0, "loan": 0, "salary": 0, "bonus": 0}
    assert not re.search(rb"director|auditor|spy|person", path.read_bytes())
    model.save(tmp_path / "whole.fip", rows=True)
    assert rare_values_in(tmp_path / "whole.fip", table)["loan"] == table.loan.nunique()


def test_a_file_without_rows_answers_as_its_model_does(model, table, path):
    bare, usual = FiP.load(path), table.iloc[30:]
    assert list(bare.graph_.edges) == list(model.graph_.edges)
    ours, theirs = (each.sample(50_000, random_state=0).select_dtypes("number") for each in (bare, model))
    assert_frame_equal(ours.quantile([0.1, 0.5, 0.9]), theirs.quantile([0.1, 0.5, 0.9]), rtol=0.03)
    assert ours.min().min() == 0
    ours, theirs = (each.counterfactual(usual, {"union": True}).salary for each in (bare, model))
    np.testing.assert_allclose(ours, theirs, rtol=0.02)
    usual = usual.drop(columns="loan")  # The whole model lists these amounts, and gives each a high probability.
    assert bare.score(usual) == pytest.approx(model.score(usual), abs=0.1)


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: model.effect(*QUESTION),
        lambda model: model.effect(*QUESTION, interval=True),
        lambda model: model.row_effects(*QUESTION),
        lambda model: model.sensitivity(*QUESTION),
        lambda model: model.mediation("bonus", *QUESTION[1:], through=["salary"]),
        lambda model: model.dose_response("age", "salary", plot=False),
        lambda model: model.overlap("union", "salary", plot=False),
        lambda model: model.diagnose(),
        lambda model: model.edge_frequencies(),
        lambda model: model.with_threshold(0.5),
        lambda model: model.sample(5, do={"role": "director"}),
    ],
)
def test_a_model_without_rows_says_how_to_supply_them(path, ask):
    with pytest.raises(ValueError, match=r"FiP.load\(path, table=table\)"):
        ask(FiP.load(path))


def test_the_table_restores_the_model(model, table, path):
    restored = FiP.load(path, table=table)
    assert_frame_equal(restored.effect(*QUESTION, interval=True), model.effect(*QUESTION, interval=True))
    assert_frame_equal(restored.sample(500, random_state=0), model.sample(500, random_state=0))


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.iloc[::-1, ::-1].assign(extra=1),
        lambda table: pd.read_csv(io.StringIO(table.to_csv())),
        polars.from_pandas,
    ],
    ids=["reordered", "text", "polars"],
)
def test_the_same_rows_in_another_form_are_taken(model, table, path, change):
    restored = FiP.load(path, table=change(table))
    assert restored.score(table.tail(500)) == pytest.approx(model.score(table.tail(500)), abs=0.1)


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda table: table.iloc[:-1], "not the rows"),
        (lambda table: table.drop(columns="age"), "lacks 'age'"),
        (lambda table: table.assign(age=table.age + (table.index == "person 50")), "differ in 'age'"),
        (lambda table: table.assign(age=table.age.to_numpy()[::-1]), "not the rows"),
    ],
)
def test_other_rows_are_refused(table, path, change, words):
    with pytest.raises(ValueError, match=words):
        FiP.load(path, table=change(table))


@pytest.mark.skipif(os.name != "posix", reason="modes are those of POSIX")
def test_a_file_with_rows_is_for_its_owner_alone(model, tmp_path):
    (old := tmp_path / "old.fip").touch(0o644)
    for path in (tmp_path / "new.fip", old):
        model.save(path, rows=True)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
