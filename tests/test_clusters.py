"""Fits, refits and sweeps give the same answers on a local Dask or Ray cluster, whichever is installed."""

import joblib
import pytest
from pandas.testing import assert_frame_equal

from fip_nb import FiP
from fip_nb.benchmarks import Answer, run
from fip_nb.simulate import named_scm

pytestmark = pytest.mark.slow


@pytest.fixture
def dask():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, distributed.Client(cluster):
        yield


@pytest.fixture
def ray(monkeypatch, tmp_path):
    # Even with its usage reports off, Ray asks the clouds' metadata servers where it is, unless this file tells it.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps Ray to the loopback address.
    ray = pytest.importorskip("ray")
    from ray.util.joblib import register_ray

    ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, _node_ip_address="127.0.0.1")
    register_ray()
    yield
    ray.shutdown()


@pytest.mark.parametrize("backend", ["dask", "ray"])
def test_a_fit_refits_and_a_sweep(backend, request, tmp_path):
    request.getfixturevalue(backend)
    table = named_scm("triangle_linear").sample(400, random_state=0)

    def backwards(problem):
        return Answer(order=list(problem.table)[::-1])

    def answers(jobs):
        model = FiP(progress=False, effort=0.2, n_jobs=jobs).fit(table, order=list(table))
        options = {"quick": True, "out": tmp_path / str(jobs), "jobs": jobs, "progress": False}
        return [
            model.sample(50, random_state=0),
            model.edge_frequencies(10, n_jobs=jobs),
            model.effect("x3", {"x1": 1.0}, {"x1": 0.0}, resamples=10, n_jobs=jobs),
            run("order", methods=[backwards, "r2_sort"], **options)[["method", "status", "tos"]],
        ]

    with joblib.parallel_config(backend=backend):
        on_cluster = answers(-1)
    assert set(on_cluster[-1].status) == {"ok"}
    for answer, alone in zip(on_cluster, answers(1)):
        assert_frame_equal(answer, alone, atol=1e-4)
