"""The pretraining command: killed and resumed, on two processes, and on a user's simulator."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from fip_nb import FiP, infer_order
from fip_nb.order.model import load_order_model
from fip_nb.order.pretrain import Recipe, pretrain
from fip_nb.simulate import named_scm

SIMULATORS = """
import numpy as np

def backwards(rng):
    "A linear pair with skewed noise, labelled the wrong way round, so that fine-tuning shows."
    cause, noise = rng.exponential(size=(2, 1000))
    return np.column_stack([cause, cause / 2 + noise]), np.array([[0, 0], [1, 0]])

def cyclic(rng):
    return rng.random((100, 2)), np.array([[0, 1], [1, 0]])
"""
SMALL = {"simulator": "simulators:backwards", "rounds": 6, "tables": 4, "steps": 8, "cooldown": 2}
FLAGS = [f"--{name}={value}" for name, value in SMALL.items()] + ["--device=cpu"]


@pytest.fixture(autouse=True)
def simulators(tmp_path, monkeypatch):
    (tmp_path / "simulators.py").write_text(SIMULATORS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


def weights(folder):
    [network] = load_order_model(folder / "weights.safetensors").networks
    return torch.cat([weight.flatten() for weight in network.parameters()])


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    pretrain(tmp_path / "whole", Recipe(**SMALL), progress=False)
    run = subprocess.Popen([sys.executable, "-m", "fip_nb.order.pretrain", tmp_path / "killed", *FLAGS])
    while not (tmp_path / "killed" / "checkpoint.safetensors").exists() and run.poll() is None:
        time.sleep(0.005)
    run.kill()
    run.wait()
    assert not (tmp_path / "killed" / "weights.safetensors").exists()
    pretrain(tmp_path / "killed", Recipe(**SMALL), progress=False)
    assert weights(tmp_path / "killed").equal(weights(tmp_path / "whole"))


@pytest.mark.slow
def test_two_processes(tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    subprocess.run([*launcher, "-m", "fip_nb.order.pretrain", tmp_path / "two", *FLAGS], check=True, timeout=300)
    first, second = ((tmp_path / "two" / f"shard-0-{rank}.safetensors").read_bytes() for rank in (0, 1))
    [recipe] = load_order_model(tmp_path / "two" / "weights.safetensors").recipes
    assert first != second and recipe["processes"] == 2 and recipe["losses"][-1] < recipe["losses"][0] / 2
    pretrain(tmp_path / "one", Recipe(**SMALL), progress=False)
    assert (weights(tmp_path / "two") - weights(tmp_path / "one")).abs().max() > 1e-4  # Rank 1's gradients counted.


def test_a_fine_tuned_model_is_accepted(tmp_path):
    pretrain(tmp_path / "tuned", Recipe(**SMALL, start="shipped"), progress=False)
    table, path = named_scm("linexp").sample(1000, random_state=0), tmp_path / "tuned" / "weights.safetensors"
    assert infer_order(table, refine=False) == ["x1", "x2"]
    assert infer_order(table, order_model=path, refine=False) == ["x2", "x1"]
    assert FiP(order_model=path, without=["refinement"], progress=False).fit(table).order_ == ["x2", "x1"]
    assert infer_order(table, order_model=path) == ["x1", "x2"]  # The likelihood overrules a model that is wrong.


def test_a_bad_simulator_is_refused(tmp_path):
    with pytest.raises(ValueError, match="cycle"):
        pretrain(tmp_path / "run", Recipe(simulator="simulators:cyclic"), progress=False)


def test_a_format_1_checkpoint_resumes_to_the_same_losses(tmp_path, monkeypatch):
    models = Path(__file__).parent / "models"
    expected = json.loads((models / "order_model_1.json").read_text())
    shutil.copytree(models / "checkpoint_1", tmp_path / "run")
    monkeypatch.chdir(models)
    assert pretrain(tmp_path / "run", Recipe(**expected["recipe"]), progress=False) == pytest.approx(
        expected["losses"], rel=1e-3
    )


def test_the_plain_network_can_be_fine_tuned(tmp_path):
    pretrain(tmp_path / "tuned", Recipe(**SMALL, start="shipped", statistics="plain"), progress=False)
    table = named_scm("linexp").sample(1000, random_state=0)
    assert infer_order(table, order_model=tmp_path / "tuned" / "weights.safetensors", refine=False) == ["x2", "x1"]
