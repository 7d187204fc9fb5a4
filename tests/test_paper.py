"""The command that trains the authors' order model."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fip_nb.paper.pretrain import SIZES, draw, load, main


@pytest.mark.slow
def test_the_command_trains_the_plan_that_it_is_given(tmp_path):
    options = ["--size", "small", "--steps", "2", "--seed", "3"]
    subprocess.run([sys.executable, "-m", "fip_nb.paper.pretrain", tmp_path, *options], check=True, capture_output=True)
    _, plan, losses = load(tmp_path / "weights.safetensors")
    assert plan == replace(SIZES["small"], steps=2, seed=3)
    assert len(losses) == 2
    with pytest.raises(ValueError, match="holds a run with"):
        main([str(tmp_path), "--size", "full"])


def test_a_run_without_steps_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path), "--size", "small", "--steps", "0"])
    assert "at least 1" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_table_in_reverse_causal_order_can_be_drawn():
    """pandas gives its columns as a view with a negative stride."""
    pairs = replace(SIZES["small"], fewest_columns=2, most_columns=2)
    rng = np.random.default_rng(0)
    assert any([draw(pairs, rng)[1][1, 0] for _ in range(10)])
