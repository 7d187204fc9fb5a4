import itertools
import json
import os
import subprocess
import sys
import threading
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
import torch

from fip_nb import datasets
from fip_nb.benchmarks import METHODS, SUITES, Answer, Method, Problem, isolation, load_results, run
from fip_nb.benchmarks.__main__ import main
from fip_nb.studies.report import collect, table


@pytest.fixture
def sweep(tmp_path):
    def sweep(*methods, suite="end_to_end", **options):
        options = {"quick": True, "families": ["LIN OUT"], "out": tmp_path, "progress": False} | options
        return run(suite, methods=methods or None, **options)

    return sweep


def as_they_come(problem):
    return Answer(order=list(problem.table))


def shuffled(problem):
    return Answer(order=list(np.random.permutation(problem.table.columns)))


def endless(problem):
    sum(itertools.count())


def raises(problem):
    raise RuntimeError("singular matrix")


def exits(problem):
    os._exit(7)


def test_quick_setting_scores_one_fit_in_every_way(sweep):
    results = sweep().set_index("method")
    assert results["status"].to_dict() == {"fip": "ok", "no_change": "ok"}
    fip = results.loc["fip"]
    assert fip[["tos", "f1", "shd", "error", "mmd", "redraws"]].notna().all()
    assert fip["error"] < results.loc["no_change", "error"]
    assert fip["version"] == version("fip_nb") and "cores" in fip["hardware"] and "torch" in fip["packages"]
    assert 0 < fip["cpu_seconds"] < fip["cap"] and fip["wall_seconds"] > 0


def test_order_suite_stores_each_step(sweep):
    results = sweep("zero_shot", "variance_sort", "variance_sort_raw", suite="order").query("not iscm")
    assert dict(zip(results["method"], results["rescaled"])) == {
        "zero_shot": True,
        "variance_sort": True,
        "variance_sort_raw": False,
    }
    steps = results.set_index("method").loc["zero_shot"]
    assert len(steps["confidence"]) == len(steps["leaf"]) == 4


def test_every_suite_has_a_quick_setting(sweep):
    for suite in SUITES.keys() - {"real"}:
        families = ["simpson" if suite == "triangle" else "RFF OUT"]
        assert set(sweep("no_change", suite=suite, families=families)["status"]) == {"ok"}


def test_resuming_makes_only_the_missing_runs(sweep, tmp_path):
    options = {"quick": False, "sizes": [10]}
    sweep(shuffled, repeats=1, **options)
    path = tmp_path / "shuffled.jsonl"
    first = path.read_text()
    results = sweep(shuffled, **options)
    assert path.read_text().startswith(first)
    assert [json.loads(line)["seed"] for line in path.read_text().splitlines()] == [0, 1, 2, 3]

    again = sweep(shuffled, redo="all", repeats=3, **options)
    assert list(again["tos"]) == list(results["tos"][:3])  # Even numpy's global generator is seeded.
    assert [json.loads(line)["seed"] for line in path.read_text().splitlines()] == [3, 0, 1, 2]


def test_failures_are_recorded_and_the_sweep_goes_on(sweep):
    results = sweep(Method("endless", endless, cap=0.3), raises, exits, as_they_come).set_index("method")
    assert list(results["status"]) == ["timeout", "crash", "crash", "ok"]
    assert results.loc["endless", "cap"] == 0.3
    assert results.loc["raises", "message"] == "RuntimeError: singular matrix"
    assert "exit code 7" in results.loc["exits", "message"]


def test_failures_are_retried_only_on_request(sweep):
    sweep(Method("slow", endless), Method("broken", raises), cap=0.3)
    mended = Method("slow", as_they_come), Method("broken", as_they_come)
    assert list(sweep(*mended, cap=0.3)["status"]) == ["timeout", "crash"]
    assert list(sweep(*mended, cap=30)["status"]) == ["ok", "crash"]
    assert list(sweep(*mended, redo="failed")["status"]) == ["ok", "ok"]


def test_a_method_cannot_change_the_callers_state(sweep):
    def meddles(problem):
        torch.set_default_dtype(torch.float64)
        return as_they_come(problem)

    threads, state = torch.get_num_threads(), torch.get_rng_state()
    assert sweep(meddles)["status"].item() == "ok"
    assert torch.get_default_dtype() == torch.float32 and torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_a_run_inherits_nothing_from_the_caller(sweep, monkeypatch):
    """A fork of the caller would inherit the broken `backward`, as it does a used CUDA context."""

    def trains(problem):
        torch.ones(1, requires_grad=True).sum().backward()
        return as_they_come(problem)

    monkeypatch.setattr(torch.autograd, "backward", None)
    monkeypatch.delattr(os, "fork", raising=False)
    assert sweep(trains)["status"].item() == "ok"


def test_a_run_follows_the_callers_folder_and_environment(tmp_path, monkeypatch):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        monkeypatch.setenv("FIP_DATA_HOME", name)
        outcome = isolation.isolated(lambda: {"seen": [os.getcwd(), os.environ["FIP_DATA_HOME"]]}, cap=5)
        assert outcome["seen"] == [os.getcwd(), name]


@pytest.mark.slow
def test_runs_that_start_python_anew_as_on_windows_and_macos(sweep, monkeypatch):
    monkeypatch.setattr(isolation, "START_METHOD", "spawn")
    results = sweep(Method("endless", endless, cap=0.3), exits, as_they_come).set_index("method")
    assert list(results["status"]) == ["timeout", "crash", "ok"]
    assert results["cpu_seconds"].max() < 2  # The imports are not counted.


def test_a_run_that_cannot_start_is_an_error_and_no_result(sweep, tmp_path, monkeypatch):
    (tmp_path / "broken_peer.py").write_text("raise ImportError('no such library')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(OSError, match="no such library"):
        sweep(Method("peer", as_they_come, imports=("broken_peer",)))
    lock = threading.Lock()
    with pytest.raises(ValueError, match="must pickle"):
        sweep(Method("locked", lambda problem: lock.locked()))
    assert load_results(tmp_path).empty


def test_a_custom_method_reaches_the_report_but_tuning_seeds_do_not(sweep, tmp_path):
    for first_seed in (0, 1000):
        sweep(as_they_come, quick=False, sizes=[10], repeats=2, first_seed=first_seed)
    assert list(load_results(tmp_path)["seed"]) == [0, 1, 1000, 1001]
    cells = table(collect("end_to_end", folder=tmp_path), "tos")
    assert cells.loc["as_they_come", "LIN OUT"].endswith("[2/12]") and cells.loc["fip", "LIN OUT"] == "not run"


@pytest.mark.skipif(not datasets.available("light_tunnel_red"), reason="needs the light tunnel's files")
def test_least_squares_predicts_the_red_experiment(sweep):
    result = sweep("least_squares", suite="real", quick=False, families=["light_tunnel"]).iloc[0]
    assert np.allclose(result["predicted_shift"], result["real_shift"], rtol=0.1)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["tables"], "Name one or more suites"),
        (["order", "--methods", "lingam"], "Unknown method"),
        (["order", "--methods", "no_such_module:method"], "Cannot import"),
        (["order", "--methods", "r2_sort", "--families", "LIN OUT", "LIN"], "no family ['LIN']"),
        (["order", "--methods", "r2_sort", "--sizes", "10", "11", "12"], "no size [12]"),
        (["order", "--cap", "0"], "positive"),
    ],
)
def test_bad_arguments(arguments, message, capsys, tmp_path):
    with pytest.raises(SystemExit):
        main([*arguments, "--out", str(tmp_path)])
    assert message in capsys.readouterr().err


def test_methods_that_cannot_be_used(sweep):
    with pytest.raises(ValueError, match="needs no_such_package"):
        sweep(Method("absent", as_they_come, imports=("no_such_package",)))
    with pytest.raises(ValueError, match="built-in"):
        sweep(Method("fip", as_they_come))


@pytest.mark.slow
def test_the_command_runs_a_users_file_in_parallel(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from fip_nb.benchmarks import Answer\ndef backwards(problem):\n    return Answer(list(problem.table)[::-1])\n"
    )
    command = "-m fip_nb.benchmarks end_to_end --quick --jobs 2 --methods mine:backwards".split()
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "backwards" in done.stdout and "2/2" in done.stderr
    assert list(load_results(tmp_path / "runs/benchmarks")["status"]) == ["ok", "ok"]


@pytest.mark.parametrize("name", ["pc", "ges", "direct_lingam", "dagma"])
def test_peers_point_their_edges_from_cause_to_effect(name):
    if not find_spec(METHODS[name].imports[0].partition(".")[0]):
        pytest.skip("needs the peers extra")
    a, b, noise = np.random.default_rng(0).laplace(size=(3, 1000))
    collider = pd.DataFrame({"a": a, "effect": a - b + noise, "b": b})
    assert set(METHODS[name].function(Problem(collider)).graph.edges) == {("a", "effect"), ("b", "effect")}
