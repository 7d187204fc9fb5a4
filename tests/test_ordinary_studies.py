"""Kinds of ordinary table on which an interval must hold."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fip_nb import FiP

pytestmark = pytest.mark.filterwarnings("ignore::fip_nb.TableWarning")
N = 3000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit(**columns):
    table = pd.DataFrame(columns)
    return FiP(progress=False, effort=0.02).fit(table, order=list(table))


def holds(model, truth, *arms, within, **options):
    answer = model.effect("y", *arms, interval=True, level=0.99, **options).iloc[-1]
    assert truth - within < answer.lower < truth < answer.upper < truth + within
    return True


def test_a_gap_in_a_column_that_is_not_needed_costs_no_row(rng):
    t = rng.integers(2, size=N)
    y = t + rng.normal(size=N)
    answer = fit(t=t, y=y, z=np.where(y > 1, np.nan, y + rng.normal(size=N))).effect("y", "t")
    assert answer.attrs["rows"] == N and answer.effect["y"] == pytest.approx(
        y[t == 1].mean() - y[t == 0].mean(), abs=0.005
    )


def test_an_outcome_that_is_missing_given_a_later_column(rng):
    t = rng.integers(2, size=N)
    y = t + rng.normal(size=N)
    z = y + 0.5 * rng.normal(size=N)
    assert holds(fit(t=t, y=np.where(rng.random(N) < expit(3 * z - 3), np.nan, y), z=z), 1, "t", within=0.3)


@pytest.mark.parametrize("arms", [3, 12, 20])
def test_arms_give_the_same_answer_as_integers_and_as_text(rng, arms):
    t = rng.integers(arms, size=N)
    y = (t == 1) + rng.normal(size=N)
    own = y[t == 1].mean() - y[t == 2].mean()
    assert fit(t=t, y=y).effect("y", {"t": 1}, {"t": 2}).effect["y"] == pytest.approx(own, abs=0.005)
    as_text = fit(t=[f"arm {each}" for each in t], y=y).effect("y", {"t": "arm 1"}, {"t": "arm 2"})
    assert as_text.effect["y"] == pytest.approx(own, abs=0.005)


@pytest.mark.parametrize("stores", [15, 120, 1000])
def test_store_numbers_are_adjusted_for_as_labels(rng, stores):
    store = rng.integers(stores, size=2 * N)
    level = rng.normal(size=stores)[store]
    t = 1 * (rng.random(2 * N) < expit(level))
    assert holds(fit(store=store, t=t, y=t + level + rng.normal(size=2 * N)), 1, "t", within=0.2)


def test_a_step_in_the_dose_is_kept(rng):
    age = rng.uniform(50, 80, N)
    assert holds(fit(t=age, y=(age > 65) + 0.02 * age + rng.normal(size=N)), 1.04, {"t": 66}, {"t": 64}, within=0.45)


def test_an_arm_with_no_event_has_an_interval(rng):
    t = 1 * (np.arange(N) < 60)
    assert holds(fit(t=t, y=(rng.random(N) < 0.02) & (t == 0)), 0, "t", within=0.15)


def test_a_constant_elasticity(rng):
    season = rng.normal(size=N)
    price = np.exp(0.7 + 0.2 * season + 0.2 * rng.normal(size=N))
    model = fit(season=season, t=price, y=rng.poisson(30 * price**-1.5 * np.exp(0.5 * season)))
    truth = 30 * np.exp(0.125) * (2.5**-1.5 - 1.8**-1.5)
    assert holds(model, truth, {"t": 2.5}, {"t": 1.8}, within=1.2)


def test_counts_over_unequal_exposures(rng):
    exposure = rng.lognormal(0, 1, N)
    t = 1 * (rng.random(N) < expit(np.log(exposure)))
    assert holds(fit(exposure=exposure, t=t, y=rng.poisson(exposure * 0.6**t)), 0.6, "t", within=0.15, scale="ratio")


def test_treatments_that_always_moved_together_cannot_be_set_apart(rng):
    a = rng.integers(2, size=N)
    b = a * rng.integers(1, 3, size=N)
    model = fit(a=a, b=b, y=a + b + rng.normal(size=N))
    assert model.effect("y", {"a": 0, "b": 2}, {"a": 0, "b": 0}, interval=True).upper["y"] == np.inf


@pytest.mark.slow
def test_the_rows_ranked_highest_gain_neither_more_nor_less_by_chance():
    answers = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(600, 5))).add_prefix("x").assign(t=rng.integers(2, size=600))
        table["y"] = table.t + table.x0 + rng.normal(size=600)
        model = fit(**table)
        top = table.loc[model.row_effects("y", "t").nlargest(150).index]
        answers.append(model.effect("y", "t", rows=top, interval=True))
    found = pd.concat(answers)
    assert (found.lower > 1).mean() <= 1 / 6 and found.effect.mean() == pytest.approx(1, abs=0.1)


def test_groups_are_tested(rng):
    sex, site, t = rng.integers(2, size=(3, N))
    model = fit(sex=sex, site=site, t=t, y=t * (1 + sex / 2) + rng.normal(size=N))
    both, idle = (model.effect("y", "t", by=by, interval=True) for by in (["sex", "site"], "site"))
    assert len(both) == 4 and both.attrs["p_value"] < 1e-4 and idle.attrs["p_value"] > 0.01


def test_adjust_overrules_the_order(rng):
    x = rng.normal(size=N)
    t = 1 * (rng.random(N) < expit(x))
    assert holds(fit(y=t + x + rng.normal(size=N), t=t, x=x), 1, "t", within=0.25, adjust=["x"])
