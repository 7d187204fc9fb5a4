"""Both stages on a GPU."""

import pytest
import torch
from pandas.testing import assert_frame_equal

from fip_nb import FiP
from fip_nb.runtime import devices
from fip_nb.simulate import named_scm

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]


def test_a_model_fitted_on_cuda_loads_on_the_cpu(tmp_path):
    scm = named_scm("simpson")
    table = scm.sample(5000, random_state=0)
    table["high"] = table.x4.abs() + named_scm("lingauss").sample(5000, random_state=1).x1 / 3 > 1
    model = FiP(device="cuda", progress=False).fit(table)
    assert set(model.graph_.edges) == {*scm.graph.edges, ("x4", "high")}
    model.save(tmp_path / "model.fip", rows=True)
    loaded = FiP.load(tmp_path / "model.fip", device="cpu")
    assert_frame_equal(loaded.sample(100, random_state=0), model.sample(100, random_state=0))
    assert_frame_equal(loaded.counterfactual(table, do={"x2": 0.0}), model.counterfactual(table, do={"x2": 0.0}))
    assert len(model.diagnose().table) == 5


def test_auto_trains_on_the_card_only_if_the_work_is_large(monkeypatch):
    table = named_scm("nonlingauss").sample(2000, random_state=0)

    def uses_the_card():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        assert list(FiP(progress=False).fit(table).graph_.edges) == [("x1", "x2")]
        return torch.cuda.max_memory_allocated() > before

    assert not uses_the_card()
    monkeypatch.setattr(devices, "WORK_FOR_A_CARD", 0)
    assert uses_the_card()


def test_the_papers_preset_on_cuda():
    table = named_scm("lingauss").sample(2000, random_state=0)
    model = FiP(device="cuda", preset="paper", max_epochs=100, progress=False).fit(table, order=["x1", "x2"])
    assert model.graph_.edges["x1", "x2"]["score"] == pytest.approx(0.5, abs=0.1)
