"""The library's random numbers are independent of the user's, and of each other, when all use the same seed."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from fip_nb import FiP, metrics
from fip_nb.simulate import named_scm
from fip_nb.table import read_table

PACKAGE = Path(__file__).parent.parent / "fip_nb"
# These make tables, pretrain the order model, or are handed a seed that is already derived.
MAKE_GENERATORS = """
runtime/seeds runtime/arguments simulate/* benchmarks/* studies/* order/network order/pretrain order/statistics
scm/family scm/transformer paper/transformer table/doing effects/adjustment metrics
""".split()


def test_no_other_module_seeds_a_generator():
    exempt = {path for pattern in MAKE_GENERATORS for path in PACKAGE.glob(f"{pattern}.py")}
    exempt |= {*PACKAGE.glob("benchmarks/kernel/*.py"), *PACKAGE.glob("attention/*.py")}
    seeding = [path for path in PACKAGE.rglob("*.py") if re.search(r"manual_seed|default_rng", path.read_text("utf-8"))]
    assert set(seeding) <= exempt


def test_a_subsample_does_not_replay_the_stream_that_made_the_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(0, 10, 30_000), "y": rng.normal(size=30_000)})
    schema, values = read_table(table, max_rows=10_000, random_state=0)
    assert schema.decode(values).x.mean() == pytest.approx(5, abs=0.1)


def test_the_counterfactuals_of_a_sample_have_the_whole_effect():
    rng = np.random.default_rng(0)
    t = rng.integers(2, size=4000)
    table = pd.DataFrame({"t": t, "y": 1 * (rng.random(4000) < 0.3 + 0.3 * t)})
    model = FiP(progress=False).fit(table, order=["t", "y"])
    rows = model.sample(20_000, random_state=0)
    on, off = (model.counterfactual(rows, {"t": arm}, random_state=0).y.mean() for arm in (1, 0))
    assert on - off == pytest.approx(table.groupby("t").y.mean().diff()[1], abs=0.02)


def test_a_sample_does_not_replay_the_stream_that_made_the_table():
    ranks = torch.rand(2, 2000, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    table = pd.DataFrame(torch.special.ndtri(ranks).T.numpy())
    sample = FiP(progress=False).fit(table, order=[0, 1]).sample(2000, random_state=0)
    assert sample.corrwith(table).abs().max() < 0.1


def test_the_fresh_rows_of_a_metric_are_not_those_of_the_table():
    scm, asked = named_scm("triangle_linear"), []
    table = scm.sample(1000, random_state=0)
    metrics.quartile_error(lambda rows, do: asked.append(rows) or rows, scm, table)
    assert asked[0].corrwith(table).abs().max() < 0.15
