"""Fits and queries on a pretend card. `test_devices.py` runs this file in a process of its own."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal
from pretend_card import CARD, installed

from fip_nb import FiP, infer_order
from fip_nb.runtime import devices
from fip_nb.simulate import random_scm

QUICK = {"progress": False, "effort": 0.05}
EDGES = [("x", "curve"), ("x", "high"), ("x", "amount"), ("curve", "group"), ("high", "count")]


@pytest.fixture
def operations():
    with installed() as counts:
        yield counts


@pytest.fixture(scope="module")
def table():
    """A column of each kind, with curves and a spread that varies."""
    rng, n = np.random.default_rng(0), 600
    x = rng.uniform(-2, 2, n)
    curve, high = np.sin(3 * x) + 0.1 * np.exp(x / 2) * rng.normal(size=n), x + rng.logistic(size=n) > 0
    group = pd.cut(curve + 0.3 * rng.normal(size=n), 3, labels=["a", "b", "c"]).astype(str)
    amount, count = np.exp(x / 2 + 0.5 * rng.normal(size=n)), rng.poisson(4 + 12 * high)
    return pd.DataFrame({"x": x, "curve": curve, "high": high, "group": group, "amount": amount, "count": count})


def answers(model, table):
    do = {"x": lambda x: x / 2, "high": True}
    return [model.sample(50, do=do, random_state=0), model.counterfactual(table[:50], do), model.noise(table[:50])]


def assert_answers_as_on_the_cpu(model, table, path):
    model.save(path, rows=True)
    expected = answers(FiP.load(path, device="cpu"), table)
    for other in (model, FiP.load(path, device="cuda")):
        for answer, on_cpu in zip(answers(other, table), expected):
            assert_frame_equal(answer, on_cpu, atol=1e-5)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda on, off: on + off,
        lambda on, off: off[on > 0],
        lambda on, off: off.sum().add_(on.sum()),
        lambda on, off: torch.stack([on.sum(), off.sum()]),
        lambda on, off: on.index_select(0, off.long()),
        lambda on, off: on.normal_(generator=torch.Generator()),
        lambda on, off: np.asarray(on),
    ],
)
def test_the_pretend_card_refuses_what_a_real_one_does(operations, mistake):
    on, off = torch.ones(3, device=CARD), torch.ones(3)
    assert (on[off > 0] * off.sum()).tolist() == [3, 3, 3] and operations.total() > 0
    with pytest.raises((RuntimeError, TypeError), match="the card"):
        mistake(on, off)


def test_a_fit_and_its_queries_on_the_card(operations, table, tmp_path):
    model = FiP(device="cuda", **QUICK).fit(table, order=list(table))
    assert operations["baddbmm_"] > 0, "SOAP took no step on the card."
    assert_answers_as_on_the_cpu(model, table, tmp_path / "model.fip")
    assert len(model.diagnose().table) == len(table.columns)
    assert np.isfinite(model.effect("amount", {"x": 1.0}, {"x": 0.0}).select_dtypes("number")).any(axis=None)
    assert sorted(infer_order(table, device="cuda")) == sorted(table)


def test_the_papers_preset_on_the_card(operations, table):
    rows = table[["x", "curve"]][:200]
    model = FiP(device="cuda", preset="paper", max_epochs=2, progress=False).fit(rows, order=list(rows))
    assert operations.total() > 0
    assert_frame_equal(model.counterfactual(rows, do={}), rows)


def test_auto_trains_on_the_card_and_answers_on_the_cpu(operations, table, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "WORK_FOR_A_CARD", 0)
    model = FiP(**QUICK).fit(table, graph=EDGES)
    assert operations["baddbmm_"] > 0, "SOAP took no step on the card."
    assert [name for name in operations if "eigh" in name or "linalg_qr" in name] == [], (
        "The search belongs on the CPU."
    )
    operations.clear()
    answers(model, table)
    assert operations.total() == 0
    assert_answers_as_on_the_cpu(model, table, tmp_path / "model.fip")


def test_auto_leaves_a_small_fit_on_the_cpu(operations):
    FiP(**QUICK).fit(random_scm("LIN IN", 20, random_state=0).sample(1000, random_state=0))
    assert operations.total() == 0
