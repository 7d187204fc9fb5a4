"""The microbenchmark's command, and what it does with failures."""

import json
import math
import subprocess
import sys

import pytest
import torch

from fip_nb.attention.backends import triton_refusal
from fip_nb.benchmarks.kernel import all_costs, compare, cost_table, run, run_microbenchmark
from fip_nb.benchmarks.kernel.meters import conditions
from fip_nb.benchmarks.kernel.methods import Workload

# Runs the command where the development tools and pooch cannot be imported.
BARE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["nbdev", "fastcore", "IPython", "pooch", "psutil"]))
runpy.run_module("fip_nb.benchmarks.kernel", run_name="__main__")
"""


@pytest.mark.slow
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

    monkeypatch.setattr(compare, "contender", lambda *_: crash)
    where = (Workload("paper", "fp32", 3, 1), torch.device("cpu"), math.inf)
    assert compare.compare(["torch.compile"], *where)[0]["note"] == "failed: RuntimeError: no compiler"
    with pytest.raises(RuntimeError, match="no compiler"):
        compare.compare(["torch path"], *where)


@pytest.mark.slow
def test_a_run_that_was_cut_short_resumes_and_a_finished_one_starts_again(monkeypatch, tmp_path):
    seen = []

    def third_is_interrupted(methods, work, *rest):
        seen.append((work.shape, work.d))
        if len(seen) == 3:
            raise KeyboardInterrupt
        return compare.compare(methods, work, *rest)

    monkeypatch.setattr(run, "compare", third_is_interrupted)
    options = dict(device="cpu", lengths=[2, 3], batch=1, methods=["eager"], resources=False, folder=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        run_microbenchmark(**options)
    result = run_microbenchmark(**options)
    assert seen[2:] == [("paper", 2), ("paper", 2), ("paper", 3)] and len(result["attention"]) == 4
    run_microbenchmark(**options)
    assert len(seen) == 5 + 4


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
def test_the_newer_way_to_allow_tf32_is_left_as_it_was():
    matmul, cpu = torch.backends.cuda.matmul, torch.device("cpu")
    with conditions("fp32", cpu):  # This one tidies up after the test.
        matmul.fp32_precision = "tf32"
        with conditions("fp32", cpu):
            assert matmul.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"


@pytest.mark.skipif(bool(triton_refusal()), reason="needs Triton")
@pytest.mark.slow
def test_every_count_is_within_its_bound():
    table = cost_table(all_costs()).drop("host time over eager's")
    assert len(table) == 9 and table.met.all(), table
