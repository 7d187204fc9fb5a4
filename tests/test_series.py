"""Time series: edges within and across steps, forecasts, replays, effects and files."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.signal import lfilter

from fip_nb import FiP, Knowledge, TableWarning
from fip_nb.show.recipe import fit_code

pytestmark = pytest.mark.filterwarnings("error::fip_nb.TableWarning")
SHOP_EDGES = {("price", "sales", 0), ("ads", "sales", 2), ("price", "price", 1), ("sales", "sales", 1)}


def fit(table, **options):
    return FiP(progress=False, effort=0.02).fit(table, **options)


def lasting(shocks, memory):
    return lfilter([1], [1, -memory], shocks, axis=0)


def edges(model):
    lagged = model.lagged_edges_[["cause", "effect", "lag"]].itertuples(index=False, name=None)
    return {*lagged, *((*edge, 0) for edge in model.graph_.edges)}


@pytest.fixture(scope="module")
def shop():
    """A unit of price costs 2 at once, an advert brings 3 two days later, and half of a change in sales lasts."""
    r = np.random.default_rng(0)
    dates = pd.bdate_range("2022-01-03", periods=500)
    ads = 1 * (r.random(500) < 0.4)
    price = lasting(r.normal(size=500), 0.6)
    sales = lasting(-2 * price + 3 * np.roll(ads, 2) + r.normal(size=500), 0.5)
    return pd.DataFrame({"date": dates, "sales": 50 + sales, "ads": ads, "price": 10 + price})


@pytest.fixture(scope="module")
def model(shop):
    return fit(shop.drop(index=[100, 498]).sample(frac=1, random_state=0), time="date", lags=2)


def test_unsorted_business_days_with_holidays_give_the_edges(model):
    assert edges(model) == SHOP_EDGES
    assert list(model.lagged_edges_) == ["cause", "effect", "lag", "score"]
    assert model.effect("sales", {"price": 11}, {"price": 10}).attrs["rows"] == 498 - 5


def test_context_is_never_among_the_users_columns(model, shop):
    own = ["sales", "ads", "price"]
    tables = [model.edge_scores_, model.columns_.T, model.sample(5), model.noise(shop), model.root_causes(shop[:3])]
    assert all(list(table) == own for table in tables)
    assert {*model.order_} == {*model.equations()} == {*model.diagnose().table.index} == {*own}
    assert "3 variables" in str(model)
    with pytest.raises(ValueError, match="lacks"):
        model.effect("sales", "ads (lag 2)")


def test_the_plot_has_every_edge(model):
    assert len(model.plot(signs=True).patches) == len(SHOP_EDGES)
    plt.close()


def test_a_forecast_goes_on_from_the_last_row_though_it_follows_a_gap(model, shop):
    ahead = model.forecast(12, do={"price": 9.0, "ads": 0}, interval=True)
    assert ahead.index.equals(pd.bdate_range(shop.date.iloc[-1], periods=13)[1:])
    second = 50 + 0.25 * (shop.sales.iloc[-1] - 50) + 3 + 3 * shop.ads.iloc[-1] + 1.5 * 0.4
    assert ahead["mean"].sales.iloc[[1, -1]].tolist() == pytest.approx([second, 54], abs=0.4)
    assert (ahead["upper"] - ahead["lower"]).sales.iloc[-1] == pytest.approx(2 * 1.645 / 0.75**0.5, rel=0.12)


def test_a_forecast_takes_a_value_for_each_step(model):
    change = model.forecast(5, do={"ads": [1, 0, 0, 0, 0]}) - model.forecast(5, do={"ads": 0})
    assert change.sales.tolist() == pytest.approx([0, 0, 3, 1.5, 0.75], abs=0.2)


def test_a_replay_carries_a_change_through_the_lags_and_across_a_gap(model, shop):
    rows = shop[200:210].drop(index=203)[::-1]
    assert_frame_equal(model.counterfactual(rows, {}), rows.drop(columns="date"), check_exact=True)
    change = (model.counterfactual(rows, {"ads": rows.ads.mask(rows.index == 200, 1 - rows.ads)}) - rows).sort_index()
    assert (change.sales * change.ads[200])[:5].tolist() == pytest.approx([0, 0, 3, 0.75, 0.375], abs=0.2)


def test_a_function_does_not_compound_through_its_own_lags(model, shop):
    change = model.counterfactual(shop, {"price": lambda price: price + 1}) - shop.drop(columns="date")
    assert np.allclose(change.price, 1) and change.sales.iloc[-1] == pytest.approx(-4, abs=0.2)


def test_a_sample_is_a_series(model, shop):
    series = model.sample(2000, random_state=0)
    assert series.index[:500].equals(pd.DatetimeIndex(shop.date))
    assert series.price.autocorr() == pytest.approx(0.6, abs=0.08)
    assert series.sales.std() == pytest.approx(shop.sales.std(), rel=0.15)


def test_an_effect_is_that_within_a_step_and_says_so(model):
    for adjust in (None, []):
        answer = model.effect("sales", {"price": 11}, {"price": 10}, adjust=adjust, interval=True, level=0.99)
        assert -2.2 < answer.lower.item() < -2 < answer.upper.item() < -1.8
        assert "within one step" in answer.attrs["assumes"]


def test_a_score_is_the_likelihood_given_the_past(model, shop):
    coin = 0.4 * np.log(0.4) + 0.6 * np.log(0.6)
    assert model.score(shop[2:]) == pytest.approx(coin - np.log(2 * np.pi * np.e), abs=0.12)


def test_files_with_and_without_rows(model, shop, tmp_path):
    table = shop.drop(index=[100, 498]).sample(frac=1, random_state=0)
    model.save(tmp_path / "rows.fip", rows=True)
    model.save(path := tmp_path / "bare.fip")
    expected = model.forecast(3)
    assert_frame_equal(FiP.load(tmp_path / "rows.fip").forecast(3), expected)
    assert_frame_equal(FiP.load(path, table=table).forecast(3), expected)
    assert_frame_equal(FiP.load(path).forecast(3, history=table), expected, atol=0.1)
    assert table.sales[499].tobytes() not in path.read_bytes()
    with pytest.raises(ValueError, match="history="):
        FiP.load(path).forecast(3)


def test_the_reports_code_fits_the_same_model(model, shop):
    space = {"table": shop}
    exec("\n".join(fit_code(model._model)), space)
    assert edges(space["model"]) == SHOP_EDGES


def test_weights_and_missing_cells(shop):
    r = np.random.default_rng(1)
    table = shop.assign(w=r.uniform(1, 2, 500), price=shop.price.mask(r.random(500) < 0.05))
    model = fit(table, time="date", lags=2, seasons=[], weights="w", order=["ads", "price", "sales"])
    assert edges(model) == SHOP_EDGES
    assert model.forecast(20, do={"price": 9.0, "ads": 0}).sales.iloc[-1] == pytest.approx(54, abs=0.5)


@pytest.mark.parametrize("drift", [0, 0.1])
def test_two_random_walks_get_no_edge(drift):
    walks = pd.DataFrame(np.random.default_rng(0).normal(drift, 1, (500, 2)).cumsum(axis=0), columns=["a", "b"])
    assert edges(fit(walks.rename_axis("t"), time="t")) == {("a", "a", 1), ("b", "b", 1)}


def test_a_shared_trend_and_season_make_no_edge_and_go_on_in_a_forecast():
    months = pd.period_range("2000-01", periods=252, freq="M", name="month")
    shared = np.arange(252) / 20 + 5 * (months.month == 12)
    noise = np.random.default_rng(0).normal(0, 0.5, (252, 2))
    table = pd.DataFrame(shared[:, None] + noise, months, ["a", "b"])
    model = fit(table[:240], time="month")
    assert not edges(model)
    assert np.abs(model.forecast(12).a - pd.Series(shared, months)[240:]).max(skipna=False) < 0.4


def test_a_season_of_numbered_steps():
    shared = 3.0 * (np.arange(300) % 5 == 1)
    table = pd.DataFrame(shared[:, None] + np.random.default_rng(0).normal(0, 0.3, (300, 2)), columns=["a", "b"])
    model = fit(table.rename_axis("t"), time="t", seasons=[5])
    assert not edges(model) and model.forecast(3).a.to_dict() == pytest.approx({300: 0, 301: 3, 302: 0}, abs=0.15)


def many(units, steps):
    r = np.random.default_rng(0)
    levels = 3 * r.normal(size=units)
    x, y = r.normal(size=(2, steps, units))
    columns = {"x": x + levels, "y": y + levels, "z": r.normal(size=x.shape) + np.roll(x, 1, axis=0) - levels}
    index = pd.MultiIndex.from_product([range(steps), [f"u{k}" for k in range(units)]], names=["t", "u"])
    return pd.DataFrame({name: cells.ravel() for name, cells in columns.items()}, index), levels


def test_the_levels_of_many_series_make_no_edge_and_stay_in_a_forecast():
    table, levels = many(12, 60)
    model = fit(table, unit="u", time="t", lags=1)
    assert edges(model) == {("x", "z", 1)}
    assert model.forecast(2).y.xs(61, level="t").tolist() == pytest.approx(levels, abs=0.45)
    assert fit(table, unit="u", time="t", order=list(table)).lagged_edges_.empty


def test_many_short_series_get_a_warning_and_no_false_memory():
    with pytest.warns(TableWarning, match="usable steps"):
        assert edges(fit(many(300, 8)[0], unit="u", time="t", lags=1)) == {("x", "z", 1)}


def test_what_a_series_cannot_do_is_said(model, shop):
    hidden = fit(shop, time="date", knowledge=Knowledge(confounded=[("price", "sales")]))
    refusals = {
        "`lags` needs `time`": lambda: fit(shop, lags=2),
        "More than one row has 'date'": lambda: fit(pd.concat([shop, shop[:1]]), time="date"),
        "fewer `lags`": lambda: fit(shop[:40], time="date", lags=20),
        "needs a time series": lambda: fit(many(5, 20)[0], unit="u", time="t").forecast(1),
        "'date' as a column or index": lambda: model.counterfactual(shop.drop(columns="date"), {"ads": 1}),
        "must be dates": lambda: model.forecast(1, history=shop.assign(date=range(500))),
        "`given`": lambda: model.sample(5, given={"ads": 1}),
        "this is a time series": lambda: model.explain_change(shop),
        "share a hidden cause": lambda: hidden.forecast(3, do={"ads": 1}),
    }
    for message, call in refusals.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.slow
def test_drifting_series_do_not_stand_in_for_the_trend():
    for rng in map(np.random.default_rng, range(4, 9)):
        drifts = {
            f"v{j}": 0.05 * (j + 1) * np.arange(400) + lfilter([1], [1, -0.5], rng.normal(size=400)) for j in range(4)
        }
        model = fit(pd.DataFrame(drifts).rename_axis("t"), time="t", lags=2)
        assert all(cause == effect for cause, effect, _ in edges(model))
