"""No row leaves an answer unless the user asks, and no guess about a column changes one."""

import itertools

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_index_equal, assert_series_equal

from fip_nb import FiP, TableWarning
from fip_nb.table import read_table

pytestmark = pytest.mark.filterwarnings("ignore::fip_nb.TableWarning")
ARMS = {"t": 1}, {"t": 0}


def fit(table, **options):
    return FiP(progress=False).fit(table, order=list(table), **options)


def effect(model, **options):
    return model.effect("y", *ARMS, **options).effect.iloc[-1]


def sampled_effect(model, n=400_000):
    on, off = (model.sample(n, do=arm, random_state=0).y.mean() for arm in ARMS)
    return on - off


def difference(table):
    return table.groupby("t").y.mean().diff()[1]


def trial(n=2000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(0, 10, n), "t": rng.integers(2, size=n)})
    return table.assign(y=table.t * table.x + rng.normal(size=n))


def test_a_long_table_from_the_default_seed_gives_its_effect():
    model = fit(trial(300_000))
    answer = model.effect("y", *ARMS)
    assert answer.effect["y"] == pytest.approx(5, abs=0.03) and answer.attrs["rows"] == 300_000
    assert sampled_effect(model) == pytest.approx(5, abs=0.1)


@pytest.mark.slow
def test_every_one_of_a_few_treated_rows_counts():
    rng, n = np.random.default_rng(0), 1_000_000
    t = 1 * (rng.permutation(n) < 300)
    table = pd.DataFrame({"t": t, "y": t + rng.normal(size=n)})
    model = fit(table)
    answer = model.effect("y", *ARMS, interval=True).loc["y"]
    assert answer.effect == pytest.approx(difference(table), abs=0.005)
    assert answer.standard_error == pytest.approx(300**-0.5, rel=0.15)
    assert sampled_effect(model) == pytest.approx(difference(table), abs=0.02)
    assert model.sample(n, random_state=0).t.sum() == pytest.approx(300, rel=0.5)


def test_a_rare_treatment_in_a_long_table_is_adjusted_for():
    rng, n = np.random.default_rng(0), 200_000
    x = rng.normal(size=n)
    t = 1 * (rng.random(n) < 0.0015 * np.exp(0.5 * x))
    answer = fit(pd.DataFrame({"x": x, "t": t, "y": t + 2 * x + rng.normal(size=n)})).effect("y", *ARMS, interval=True)
    assert answer.lower["y"] - 0.05 < 1 < answer.upper["y"] + 0.05
    assert answer.standard_error["y"] == pytest.approx((np.exp(0.125) / (0.0015 * n)) ** 0.5, rel=0.15)


@pytest.mark.parametrize("n", [2000, 20_000])
def test_a_rare_prize_is_data(n):
    rng = np.random.default_rng(0)
    t = rng.integers(2, size=n)
    table = pd.DataFrame({"t": t, "y": np.where(rng.random(n) < 0.001 + 0.008 * t, 5000, rng.gamma(2, 5, n))})
    model = fit(table)
    assert effect(model) == pytest.approx(difference(table), rel=0.02) and difference(table) > 20
    assert model.sample(400_000, random_state=0).y.mean() == pytest.approx(table.y.mean(), rel=0.15)
    assert effect(fit(table, outliers="drop")) == pytest.approx(0, abs=1)


def test_a_prize_keeps_its_value_and_its_odds_in_a_file(tmp_path):
    rng, n = np.random.default_rng(0), 20_000
    t = rng.integers(2, size=n)
    table = pd.DataFrame({"t": t, "y": np.where(rng.random(n) < 0.001 + 0.008 * t, 5000, rng.gamma(2, 5, n))})
    fit(table).save(tmp_path / "model.fip")
    model = FiP.load(tmp_path / "model.fip")
    assert sampled_effect(model) == pytest.approx(difference(table), rel=0.08)
    assert set(model.sample(n, random_state=0).query("y > 500").y) == {5000}


def test_one_wild_cell_stays_in_the_answer_which_names_it():
    table = trial().rename(index="visit {}".format)
    table.loc["visit 7", ["t", "y"]] = 1, 1e5
    with pytest.warns(TableWarning, match="'y' is 100000.0 in row 'visit 7'"):
        model = fit(table)
    assert set(model.graph_.edges) == {("x", "y"), ("t", "y")}
    with pytest.warns(TableWarning, match=r"hangs on 1 of 2,000 rows \(row 'visit 7'\)"):
        assert effect(model) == pytest.approx(difference(table), rel=0.1)
    assert model.sample(400_000, random_state=0).y.mean() == pytest.approx(table.y.mean(), rel=0.2)
    assert effect(fit(table, outliers="drop")) == pytest.approx(5, abs=0.2)


def test_an_ordinary_answer_names_no_row():
    assert fit(trial()).effect("y", *ARMS).attrs["notes"] == []


@pytest.mark.parametrize("code", [9, 99, -1, -999, 9999])
def test_a_code_is_refused_and_both_remedies_work(code):
    rng, n = np.random.default_rng(0), 2000
    t = rng.integers(2, size=n)
    answers = (3 + 0.5 * t + rng.normal(size=n)).round().clip(1, 5)
    table = pd.DataFrame({"t": t, "y": np.where(rng.random(n) < 0.05 - 0.03 * t, code, answers)})
    with pytest.raises(ValueError, match=f"'y' has {code}:.*table.replace.*column_types"):
        fit(table)
    assert effect(fit(table.replace({"y": [code]}, np.nan))) == pytest.approx(0.45, abs=0.1)
    assert effect(fit(table, column_types={"y": "continuous"})) == pytest.approx(difference(table), rel=0.05)


def test_a_code_in_an_experiment_is_refused():
    rows = trial(300)
    rows.loc[:9, "y"] = -999
    with pytest.raises(ValueError, match=r"experiments\[0\].*'y' has -999"):
        fit(trial(), experiments=[(rows, ["t"])])


@pytest.mark.parametrize(
    "pile",
    [
        lambda values, is_piled: np.where(is_piled, 0, 500 + values),
        lambda values, is_piled: np.minimum(5 * values, 99),
        lambda values, is_piled: np.where(is_piled, 5000, values),
    ],
    ids=["zeros", "cap", "prize"],
)
def test_a_real_pile_is_read_whole(pile):
    rng, table = np.random.default_rng(0), trial()
    assert len(read_table(table.assign(y=pile(rng.gamma(2, 5, 2000), rng.random(2000) < 0.03)))[1]) == 2000


@pytest.mark.parametrize("missing", ["drop", "use"])
@pytest.mark.parametrize("index", [pd.RangeIndex(2000), pd.RangeIndex(2000)[::-1], pd.Index(["a", "b"] * 1000)])
def test_an_answer_per_row_lines_up_with_the_table(index, missing, tmp_path):
    table = trial()
    table.loc[3, "x"] = np.nan
    table = table.set_axis(index)
    model = fit(table, missing=missing)
    effects = model.row_effects("y", *ARMS)
    assert_index_equal(effects.index, table.index)
    np.testing.assert_allclose(table.assign(e=effects).e, table.x, atol=0.3)
    model.save(tmp_path / "model.fip", rows=True)
    assert_series_equal(FiP.load(tmp_path / "model.fip").row_effects("y", *ARMS), effects)
    rows = table.head(6)
    for answer in (model.row_effects("y", *ARMS, rows=rows), model.noise(rows), model.score_samples(rows)):
        assert_index_equal(answer.index, rows.index)
    assert effect(model, rows=table) == pytest.approx(table.x.mean(), abs=0.15)


@pytest.mark.parametrize("unit", [1, 100])
@pytest.mark.parametrize("low, high, dose", [(0.3, 0.7, 1.2), (0.05, 0.95, 1.2), (0.05, 0.95, -0.2)])
def test_a_guessed_bound_does_not_cap_an_intervention(low, high, dose, unit):
    rng = np.random.default_rng(0)
    x = rng.uniform(low, high, 2000)
    table = pd.DataFrame({"x": x, "y": unit * (x + rng.normal(0, 0.015, 2000))})
    model = fit(table)
    assert table.y.between(0, unit).all()
    for rows in (model.sample(2000, do={"x": dose}, random_state=0), model.counterfactual(table, {"x": dose})):
        assert rows.y.mean() == pytest.approx(unit * dose, rel=0.03)


@pytest.mark.parametrize("decimals, growth", [(2, 0), (3, 0.01), (12, 0.01)])
def test_nor_does_it_with_rounding_or_uneven_noise_or_in_a_file(decimals, growth, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.05, 0.93, 2000)
    model = fit(pd.DataFrame({"x": x, "y": (x + rng.normal(0, 0.004 + growth * x / 2)).round(decimals)}))
    model.save(tmp_path / "model.fip")
    for each, dose in itertools.product([model, FiP.load(tmp_path / "model.fip")], [-0.2, 1.2]):
        assert each.sample(2000, do={"x": dose}, random_state=0).y.mean() == pytest.approx(dose, abs=0.03)


def test_a_share_that_piles_at_its_bound_keeps_it():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    model = fit(pd.DataFrame({"x": x, "y": (0.7 + 0.2 * x + rng.normal(0, 0.1, 2000)).clip(0, 1)}))
    assert model.sample(2000, do={"x": 3.0}, random_state=0).y.max() == 1


@pytest.mark.parametrize("twin", ["Zu\u0308rich", "Ｚüｒｉｃｈ"], ids=["decomposed", "full-width"])
def test_two_spellings_of_a_level_are_shown(twin):
    with pytest.raises(ValueError, match="spelt differently") as error:
        read_table(trial().assign(city=np.resize(["Zürich", twin, "Bern"], 2000)))
    assert ascii(twin) in str(error.value) and ascii("Zürich") in str(error.value)
