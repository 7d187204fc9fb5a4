"""The microbenchmark's command, and what it does with failures."""

import json
import math
import subprocess
import sys

import pytest
import torch

from fip_nb.benchmarks import kernel, kernel_report
from fip_nb.benchmarks.kernel import run

# Runs the command where the development tools and pooch cannot be imported.
BARE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["nbdev", "fastcore", "IPython", "pooch", "psutil"]))
runpy.run_module("fip_nb.benchmarks.kernel", run_name="__main__")
"""


def test_the_command_stores_a_result_and_a_picture(tmp_path):
    options = [
        "--device",
        "cpu",
        "--lengths",
        "3",
        "50",
        "--batch",
        "2",
        "--minutes",
        "0",
        "--no-resources",
        "--picture",
        "plot.png",
    ]
    printed = subprocess.check_output([sys.executable, "-c", BARE, *options], cwd=tmp_path, text=True)
    (path,) = (tmp_path / "runs").glob("kernel_*.json")
    result = json.loads(path.read_text())
    assert result["versions"]["torch"] == torch.__version__ and result["device"] in printed
    timed = [row for row in result["attention"] if "ms" in row]
    assert {row["method"] for row in timed} - {"kernel"} == {"torch path", "eager"}
    assert all(row["error"] < (1e-5 if row["precision"] == "fp32" else 0.1) and row["peak_mb"] > 0 for row in timed)
    assert "out of time" in printed and "Targets" in printed and "Skipped" in printed
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_crash_of_a_peer_is_recorded_and_one_of_ours_is_raised(monkeypatch):
    def crash(*_):
        raise RuntimeError("no compiler")

    monkeypatch.setattr(run, "contender", lambda *_: crash)
    where = ("fp32", (1, 1, 3, 8), torch.device("cpu"), math.inf)
    assert run._compare(["torch.compile"], *where)[0]["note"] == "failed: RuntimeError"
    with pytest.raises(RuntimeError, match="no compiler"):
        run._compare(["torch path"], *where)


def test_the_released_names_still_import():
    assert {"LENGTHS", "run_microbenchmark", "save_result", "main"} <= set(kernel.__all__)
    for name in ("attention_table", "target_table", "plot_microbenchmark"):
        assert getattr(kernel_report, name) is getattr(kernel, name)
