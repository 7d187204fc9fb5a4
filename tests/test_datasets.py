"""The loaders. No test uses the network."""

import hashlib
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import networkx as nx
import pytest

from fip_nb import datasets


def needs(name):
    return pytest.mark.skipif(not datasets.available(name), reason=f"{name} is neither in FIP_DATA_HOME nor cached")


@needs("sachs")
def test_sachs():
    table, graph = datasets.load_sachs()
    assert table.shape == (853, 11) and list(graph) == list(table)
    assert graph.number_of_edges() == 17 and nx.is_directed_acyclic_graph(graph)
    assert set(graph.predecessors("mek")) == {"pkc", "pka", "raf"}
    everything = datasets.load_sachs(observational=False).table
    assert len(everything) == 7466 and everything.head(853).equals(table)


@pytest.mark.parametrize(
    "experiment, rows, red",
    [
        pytest.param("reference", 10_000, (0, 85), marks=needs("light_tunnel")),
        pytest.param("red", 1000, (171, 255), marks=needs("light_tunnel_red")),
    ],
)
def test_light_tunnel(experiment, rows, red):
    table, graph = datasets.load_light_tunnel(experiment=experiment)
    assert table.shape == (rows, 20) and list(graph) == list(table) and graph.number_of_edges() == 39
    assert (table.red.min(), table.red.max()) == red
    assert set(graph.predecessors("ir_3")) == {"red", "green", "blue", "pol_1", "pol_2", "l_31", "l_32"}
    assert datasets.load_light_tunnel(experiment=experiment, raw=True).table.shape == (rows, 46)


def test_unknown_experiment():
    with pytest.raises(ValueError, match="`experiment`"):
        datasets.load_light_tunnel(experiment="blue")


def test_nhefs_and_lalonde():
    smokers, survey = datasets.load_nhefs(outcome="death"), datasets.load_lalonde(controls="cps")
    assert (
        smokers.table.death.sum() == 291 and smokers.tiers[1:] == [["qsmk"], ["death"]] and len(smokers.tiers[0]) == 9
    )
    assert survey.table.treat.value_counts().to_dict() == {0: 15_992, 1: 185} and survey.table.index.is_unique
    assert survey.table.head(185).equals(datasets.load_lalonde().table.head(185))


@pytest.mark.skipif(not find_spec("causallib"), reason="causallib, of the extra `data`, is not installed")
def test_acic():
    table, treatment, outcome, effects = datasets.load_acic(2)
    assert table.shape == (4802, 60) and effects.index.equals(table.index)
    assert effects.std() < 1e-9 < effects.mean() and table.groupby(treatment)[outcome].mean().diff()[1] > 1


def test_unknown_studies_and_absent_packages(monkeypatch):
    for load, argument in [("load_nhefs", "outcome"), ("load_lalonde", "controls"), ("load_acic", "number")]:
        with pytest.raises(ValueError, match=f"`{argument}`"):
            getattr(datasets, load)(**{argument: 11})
    monkeypatch.setitem(sys.modules, "causallib", None)
    with pytest.raises(ModuleNotFoundError, match=r"fip_nb\[data\]"):
        datasets.load_acic()


CONTENT = b"raf\tmek\n1.5\t2.5\n"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A small stand-in for the Sachs file, an empty home and cache, and the list of replies that downloads get."""
    core = pytest.importorskip("pooch.core")
    replies = []

    def download(url, output_file, pooch):
        if not replies:
            raise ConnectionError("offline")
        Path(output_file).write_bytes(replies.pop())

    source = datasets._SOURCES["sachs"]._replace(sha256=hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setitem(datasets._SOURCES, "sachs", source)
    monkeypatch.setattr(core, "choose_downloader", lambda *arguments, **options: download)
    monkeypatch.setattr(core.time, "sleep", lambda seconds: None)
    monkeypatch.setattr(datasets, "_cache", lambda: tmp_path / "cache")
    monkeypatch.setenv("FIP_DATA_HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    return replies


def test_one_download_fills_the_cache(served, tmp_path):
    served.append(CONTENT)
    assert not datasets.available("sachs") and served
    for _ in range(2):
        assert datasets.load_sachs().table.mek.tolist() == [2.5]
    assert datasets.available("sachs") and not list((tmp_path / "home").iterdir())


def test_failed_downloads(served):
    with pytest.raises(OSError, match="FIP_DATA_HOME"):
        datasets.load_sachs()
    served.extend([b"something else"] * 3)
    with pytest.raises(OSError, match="intact.*FIP_DATA_HOME"):
        datasets.load_sachs()
    assert not datasets.available("sachs")


def test_a_download_is_tried_again(served):
    served.extend([CONTENT, b"cut short"])
    assert datasets.load_sachs().table.mek.tolist() == [2.5] and not served


def test_data_home_comes_first_and_is_checked(served, tmp_path):
    path = tmp_path / "home" / "sachs.2005.continuous.txt"
    path.write_bytes(CONTENT)
    assert datasets.load_sachs().table.raf.tolist() == [1.5] and not (tmp_path / "cache").exists()
    path.write_bytes(CONTENT[:-2])
    with pytest.raises(ValueError, match="not the published file"):
        datasets.load_sachs()


def test_pooch_is_imported_lazily():
    code = "import sys, fip_nb.datasets; print('pooch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
