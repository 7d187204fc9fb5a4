"""The built wheel and the direction of imports."""

import ast
import os
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

import fip_nb
from fip_nb.order.model import load_order_model
from fip_nb.order.pretrain import Recipe

ROOT = Path(__file__).parent.parent
QUICKSTART = """
import sys
sys.modules.update(dict.fromkeys(["nbdev", "fastcore", "execnb", "triton", "pooch"]))  # Importing these now fails.
import fip_nb
table = fip_nb.simulate.named_scm("nonlingauss").sample(1000, random_state=0)
print(fip_nb.__file__, list(fip_nb.FiP(progress=False).fit(table).graph_.edges))
"""
# A room may import only those before it.
ROOMS = """
runtime attention stats scm table simulate order learn paper experiments effects explain show plot estimator
datasets metrics demo benchmarks studies
""".split()


@pytest.mark.slow
def test_the_wheel_fits_a_table_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "fip_nb", source / "fip_nb", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "settings.ini", "pyproject.toml", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    [wheel] = (source / "dist").glob("*.whl")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, wheel], check=True)
    assert not (site / "fip_nb/studies").exists() and (site / "fip_nb/datasets/tiers.csv").exists()
    assert {*os.listdir(site / "fip_nb/show/assets")} == {*os.listdir(ROOT / "fip_nb/show/assets")}
    assert (site / "fip_nb/order/weights.safetensors").stat().st_size < 5e6
    environment = os.environ | {"PYTHONPATH": str(site)}
    output = subprocess.check_output([sys.executable, "-c", QUICKSTART], cwd=site, env=environment, text=True)
    assert output.strip() == f"{site / 'fip_nb/__init__.py'} [('x1', 'x2')]"


def test_the_shipped_residual_network_comes_from_the_default_recipe():
    assert asdict(Recipe()).items() <= ({"statistics": "residual"} | load_order_model().recipes[0]).items()


def sources(room):
    return [*ROOT.glob(f"fip_nb/{room}/**/*.py"), *ROOT.glob(f"fip_nb/{room}.py")]


def test_every_module_is_in_a_room():
    names = {path.stem for path in (ROOT / "fip_nb").iterdir() if not path.name.startswith("_")}
    assert names == set(ROOMS)


@pytest.mark.parametrize("room", ROOMS)
def test_imports_point_one_way(room):
    imported = set()
    for path in sources(room):
        package = path.parent.relative_to(ROOT).parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                base = [*package[: len(package) + 1 - node.level]] if node.level else []
                for alias in node.names:
                    target = [*base, *filter(None, (node.module or "").split(".")), alias.name]
                    imported |= (
                        {fip_nb._HOMES.get(target[1], target[1]).split(".")[0]} if target[0] == "fip_nb" else set()
                    )
    assert imported - {"__version__"} <= set(ROOMS[: ROOMS.index(room) + 1])


@pytest.mark.parametrize(
    "pattern, rooms, allowed",
    [
        (r"\.preset\b", ROOMS, {"estimator/fitting", "estimator/fip"}),  # The second only stores it.
        (
            r"seeds\.permutation|randperm|\.permutation\(",
            ["table", "order", "learn", "paper", "experiments", "effects", "explain", "estimator"],
            # The last three draw batches for an optimiser, chunks for the authors' M, and walks.
            {"table/sample", "table/subsample", "paper/recipe", "paper/peeling", "explain/shifts"},
        ),
    ],
    ids=["preset is read once", "only a sample picks rows"],
)
def test_a_decision_has_one_home(pattern, rooms, allowed):
    paths = [path for room in rooms for path in sources(room) if re.search(pattern, path.read_text(encoding="utf-8"))]
    assert {f"{path.parent.name}/{path.stem}" for path in paths} == allowed


def test_importing_the_package_loads_no_library():
    script = "import sys, fip_nb; print(*{'torch', 'sklearn', 'scipy', 'matplotlib', 'networkx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split() == []
