"""An inequality that every row keeps between a column and its parent is kept by the model."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import expon, kstest

from fip_nb import FiP

pytestmark = pytest.mark.filterwarnings("ignore:`do` sets")
ROWS = 2000


def fit(**columns):
    table = pd.DataFrame(columns)
    *causes, effect = table
    return FiP(progress=False).fit(table, graph=[(cause, effect) for cause in causes]), table


@pytest.fixture(scope="module", params=["uniform", "normal"])
def stays(request):
    rng = np.random.default_rng(1)
    start = rng.uniform(0, 100, ROWS) if request.param == "uniform" else rng.normal(50, 10, ROWS)
    return fit(start=start, end=start + rng.exponential(5, ROWS))


@pytest.mark.parametrize("do", [None, {"start": 30}, {"start": -10}, {"start": 110}])
def test_an_end_follows_its_start_by_the_right_time(stays, do):
    sample = stays[0].sample(20_000, do=do, random_state=0)
    gap = sample.end - sample.start
    assert gap.min() > 0 and (gap < 0.05).mean() < 0.02
    assert kstest(gap, expon(scale=5).cdf).statistic < (0.04 if do is None else 0.15)


@pytest.mark.parametrize("shift", [-1000, -20, 20, 1000])
def test_counterfactuals_keep_the_inequality(stays, shift):
    model, table = stays
    moved = model.counterfactual(table, {"start": lambda start: start + shift})
    assert (moved.end > moved.start).all()
    assert abs(shift) > 20 or (moved.end - table.end - shift).abs().mean() < 0.5


def test_a_row_that_breaks_the_inequality_is_left_free(stays):
    row = pd.DataFrame({"start": [50.0], "end": [20.0]})
    assert stays[0].counterfactual(row, {"start": 55}).end[0] == pytest.approx(25, abs=0.5)
    assert stays[0].root_causes(row).end[0] > 15


@pytest.mark.parametrize("rows", [False, True])
def test_a_file_keeps_the_inequality(stays, rows, tmp_path):
    stays[0].save(tmp_path / "model.fip", rows=rows)
    sample = FiP.load(tmp_path / "model.fip").sample(20_000, random_state=0)
    gap = sample.end - sample.start
    assert gap.min() > 0 and gap.mean() == pytest.approx(5, abs=0.35)


@pytest.mark.parametrize("least", [0, 1])
def test_whole_days_tie_only_if_the_table_does(least):
    rng = np.random.default_rng(2)
    start = rng.integers(0, 365, ROWS)
    model, _ = fit(start=start, end=start + least + rng.geometric(0.25, ROWS) - 1)
    gap = model.sample(20_000, random_state=0).eval("end - start")
    assert gap.min() == least and (gap == least).mean() == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("zeros", [0, 0.3])
@pytest.mark.parametrize("do", [None, {"whole": 5}, {"whole": 150}])
def test_a_part_stays_between_nothing_and_its_whole(zeros, do):
    rng = np.random.default_rng(3)
    whole = rng.uniform(10, 100, ROWS)
    model, _ = fit(whole=whole, part=whole * rng.beta(2, 1, ROWS) * (rng.random(ROWS) >= zeros))
    share = model.sample(20_000, do=do, random_state=0).eval("part / whole")
    assert share.between(0, 1).all() and (share > 0.999).mean() < 0.01
    assert do or share.mean() == pytest.approx(2 / 3 * (1 - zeros), abs=0.03)


def test_two_parents_both_bound_their_child():
    rng = np.random.default_rng(4)
    a, b = rng.normal(50, 10, (2, ROWS))
    model, _ = fit(a=a, b=b, end=np.maximum(a, b) + rng.exponential(5, ROWS))
    assert model.sample(20_000, random_state=0).eval("end > a and end > b").mean() > 0.9999


@pytest.mark.parametrize("level, slope, setting", [(200, 0.1, 400), (60, 0.5, 200), (10, 2, -50)])
def test_an_accident_of_the_range_caps_nothing(level, slope, setting):
    rng = np.random.default_rng(5)
    x = rng.uniform(-3, 100, ROWS)
    model, table = fit(x=x, y=level + slope * x + rng.normal(size=ROWS))
    assert (table.y > table.x).all()
    assert model.sample(2000, do={"x": setting}).y.mean() == pytest.approx(level + slope * setting, abs=1)


def test_hours_follow_a_start_beyond_all_that_were_seen():
    rng = np.random.default_rng(6)
    start = rng.integers(0, 24, ROWS)
    model, _ = fit(start=start, end=start + rng.integers(0, 4, ROWS))
    gap = model.sample(5000, do={"start": 40}).eval("end - start")
    assert gap.min() == 0 and gap.mean() == pytest.approx(1.5, abs=0.3)
    assert "at least start" in model.equations()["end"]


def test_a_file_without_rows_holds_no_end_of_the_parent(tmp_path):
    rng = np.random.default_rng(7)
    x = rng.uniform(-3, 100, ROWS)
    fit(x=x, y=60 + x / 2 + rng.normal(size=ROWS))[0].save(tmp_path / "model.fip")
    loaded = FiP.load(tmp_path / "model.fip")._model
    [bound], column = loaded.scm.mechanisms[1].bounds, loaded.columns[0]
    assert np.abs(column.center + column.scale * bound.end - x).min() > 0.01


def test_another_parent_may_undo_the_inequality():
    rng = np.random.default_rng(8)
    x, lead = rng.uniform(0, 100, ROWS), rng.uniform(5, 15, ROWS)
    model, _ = fit(x=x, lead=lead, y=x + lead + rng.normal(size=ROWS))
    assert model.sample(2000, do={"lead": -20}).eval("y - x").mean() == pytest.approx(-20, abs=1)
