"""Columns as they really are: possible values, right proportions and right means, with the graph or order given."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fip_nb import FiP, Knowledge

N = 3000
# Each draws an outcome from a generator, a randomised arm t of 0 or 1, and a normal covariate x.
FAMILIES = {
    "additive": lambda r, t, x: 0.5 * t + x + r.normal(size=len(t)),
    "skewed": lambda r, t, x: np.exp(0.5 * t + 0.3 * x + 1.5 * r.normal(size=len(t))),
    "negative and skewed": lambda r, t, x: -np.exp(0.5 * t + r.normal(size=len(t))),
    "many zeros": lambda r, t, x: (r.random(len(t)) < 0.3 + 0.2 * t) * r.gamma(2, 500, len(t)),
    "nearly all zeros": lambda r, t, x: (r.random(len(t)) < 0.05 + 0.1 * t) * r.lognormal(1, 1, len(t)),
    "two parts": lambda r, t, x: (r.logistic(size=len(t)) < x) * r.lognormal(t - 0.3 * x, 0.5),
    "a pile in the middle": lambda r, t, x: (r.random(len(t)) < 0.4 + 0.3 * t) * r.normal(x + t),
    "count": lambda r, t, x: r.poisson(np.exp(0.7 * x + 0.5 * t - 1)),
    "overdispersed count": lambda r, t, x: r.negative_binomial(1, 1 / (1 + np.exp(1.5 + 0.6 * t + 0.3 * x))),
    "count with extra zeros": lambda r, t, x: (r.random(len(t)) < 0.7 - 0.3 * t) * r.poisson(6 + 3 * t),
    "rating": lambda r, t, x: np.digitize(t + x + r.logistic(size=len(t)), [-2, -1.5, 0, 2]) + 1,
    "polarised rating": lambda r, t, x: np.digitize((0.5 + 2 * t) * r.normal(0.3, 1, len(t)), [-1.5, -0.5, 0.5, 1.5]),
    "rounded": lambda r, t, x: (2 * (0.4 * t + x + r.normal(size=len(t)))).round() / 2,
    "share": lambda r, t, x: r.beta(1 + 2 * t, np.exp(0.3 * x)),
    "capped": lambda r, t, x: (70 + 20 * t + 10 * x + 15 * r.normal(size=len(t))).clip(None, 100),
    "heavy tails": lambda r, t, x: t + x + r.standard_t(2.5, len(t)),
    "rare large costs": lambda r, t, x: (
        r.gamma(4, 25, len(t)) + (r.random(len(t)) < 0.015 * t) * r.uniform(2e4, 4e4, len(t))
    ),
    "spread by arm": lambda r, t, x: x + (1 + 3 * t) * r.exponential(size=len(t)),
}


def fit(table, **options):
    return FiP(progress=False).fit(table, **options)


def trial(family, seed, n=N):
    rng = np.random.default_rng(seed)
    t, x = (rng.random(n) < 0.5).astype(int), rng.normal(size=n)
    return pd.DataFrame({"t": t, "x": x, "y": FAMILIES[family](rng, t, x).astype(float)})


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_arm_has_the_right_mean_and_only_possible_values(family, seed):
    table = trial(family, seed)
    model = fit(table, order=list(table))
    for arm, real in table.groupby("t").y:
        generated = model.sample(100_000, do={"t": arm}, random_state=0).y
        assert abs(generated.mean() - real.mean()) < 3 * real.sem()
        for value, share in real.value_counts(normalize=True).head(3).items():
            assert abs((generated == value).mean() - share) < 0.005 + 4 * (share * (1 - share) / len(real)) ** 0.5

    flipped = model.counterfactual(table, do={"t": lambda t: 1 - t}).y
    for values in (generated, flipped):
        assert values.min() >= 0 or table.y.min() < 0
        assert (2 * values % 1 == 0).all() or (2 * table.y % 1 != 0).any()
        assert values.max() <= {"share": 1, "capped": 100, "rating": 5}.get(family, np.inf)
    assert abs(flipped[table.t == 0].mean() - real.mean()) < 5 * real.sem()
    assert_frame_equal(model.counterfactual(table, do={"t": table.t}), table, check_exact=True)
    assert np.isfinite(model.noise(table).y).all() and np.isfinite(model.score_samples(trial(family, 9))).all()


def test_diagnose_checks_the_means_and_accepts_these_families():
    for family in ("nearly all zeros", "count", "rare large costs"):
        assert fit(trial(family, 0), order=["t", "x", "y"]).diagnose().ok
    # Additive noise that is cut off at a bound moves the mean.
    forced = fit(trial("two parts", 0), order=["t", "x", "y"], column_types={"y": "additive"})
    assert "mean is off" in forced.diagnose().table.verdict["y"]


@pytest.mark.parametrize(
    ("outcome", "options", "truth"),
    [
        (lambda r, t: np.exp(0.5 * t + 1.5 * r.normal(size=N)), {}, 2.0),
        (lambda r, t: FAMILIES["many zeros"](r, t, 0), {"bounds": {"y": (0, None)}}, 200),
        (lambda r, t: FAMILIES["rare large costs"](r, t, 0), {}, 450),
        (lambda r, t: FAMILIES["rare large costs"](r, t, 0), {"outliers": "keep"}, 450),
    ],
    ids=["skewed", "zeros with a bound", "rare costs", "rare costs, kept"],
)
@pytest.mark.filterwarnings("error")
def test_an_effect_is_a_difference_of_means(outcome, options, truth):
    effects = []
    for rng in map(np.random.default_rng, range(8)):
        t = rng.random(N) < 0.5
        table = pd.DataFrame({"t": t, "y": outcome(rng, t)})
        model, arms = fit(table, graph=[("t", "y")], **options), table.groupby("t").y
        effects.append(
            np.diff([model.sample(100_000, do={"t": arm}, random_state=0).y.mean() for arm in (False, True)])
        )
        assert abs(effects[-1] - np.diff(arms.mean())) < 1.5 * np.hypot(*arms.sem())
    assert np.mean(effects) == pytest.approx(truth, rel=0.2)


def test_do_may_set_any_value_and_types_can_be_overridden():
    table = trial("count", 0, 500).assign(z=lambda frame: frame.y + np.random.default_rng(1).normal(size=500))
    sample = fit(table, order=list(table)).sample(2000, do={"y": 2.5}, random_state=0)
    assert (sample.y == 2.5).all() and sample.z.mean() == pytest.approx(2.5, abs=0.25)
    assert fit(table, order=list(table), column_types={"y": "continuous"}).sample(100).y.nunique() > 30
    with pytest.raises(ValueError, match="'z' a count"):
        fit(table, column_types={"z": "count"})

    ratings = trial("rating", 0, 500)
    for kind, most in [("scale", 5), ("count", np.inf)]:
        model = fit(ratings, order=list(ratings), column_types={"y": kind})
        assert model.columns_["values"]["y"].endswith("5" if most == 5 else "in steps of 1")


def test_values_that_are_not_evenly_spaced_come_back_to_the_bit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    possible = np.log([3, 4, 6, 8, 12])
    table = pd.DataFrame({"x": x, "y": possible[np.digitize(x + rng.normal(size=600), [-1, 0, 1, 2])]})
    table["price"] = (1e4 + 30 * x + 10 * rng.normal(size=600)).round(2)
    sample = fit(table, order=list(table)).sample(5000, random_state=0)
    assert set(sample.y) == set(possible) and sample.price.equals(sample.price.round(2))


def test_a_curved_logit():
    rng = np.random.default_rng(0)
    u, v, dose = *rng.normal(size=(2, N)), rng.uniform(1, 5, N)

    def chance(dose):
        return 1 / (1 + np.exp(-(u + v + 0.4 * (dose - 3) ** 3 + 1.5 * (dose - 3))))

    table = pd.DataFrame({"u": u, "v": v, "dose": dose, "y": rng.random(N) < chance(dose)})
    model = fit(table, order=list(table))
    for value in (1.2, 2, 4, 4.8):
        assert model.sample(50_000, do={"dose": value}, random_state=0).y.mean() == pytest.approx(
            chance(value).mean(), abs=0.03
        )


def test_an_exclusive_or():
    rng = np.random.default_rng(0)
    t, g, other = rng.random((3, N)) < 0.5
    table = pd.DataFrame({"t": t, "g": g, "other": other, "y": 2 * (t ^ g) + rng.normal(size=N)})
    model = fit(table, order=list(table))
    assert set(model.graph_.edges) == {("t", "y"), ("g", "y")}
    assert model.sample(20_000, do={"t": True, "g": False}, random_state=0).y.mean() == pytest.approx(2, abs=0.12)


RULES = {"sum": np.add, "maximum": np.maximum, "minimum": np.minimum, "product": np.multiply}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("whole", [False, True])
def test_a_noiseless_relation_whose_direction_is_given(rule, whole):
    rng = np.random.default_rng(0)
    a, b, other = rng.integers(-4, 9, (3, 1000)) if whole else 1.5 * rng.normal(size=(3, 1000))
    table = pd.DataFrame({"a": a, "b": b, "other": other, "c": RULES[rule](a, b)})
    table["y"] = table.c + rng.uniform(-1, 1, 1000)
    model = fit(table, knowledge=Knowledge(tiers=[["a", "b", "other"], ["c"], ["y"]]))
    assert set(model.graph_.edges) == {("a", "c"), ("b", "c"), ("c", "y")} and model.columns_.noise["c"] == "none"
    sample = model.sample(200, random_state=0)
    np.testing.assert_allclose(sample.c, RULES[rule](sample.a, sample.b), atol=0 if whole else 1e-9)
    np.testing.assert_allclose(model.sample(5, do={"a": 3, "b": 3}).c, RULES[rule](3, 3))
    assert model.diagnose().ok


def test_a_city_within_a_country_and_a_rule():
    rng = np.random.default_rng(0)
    countries = {"Lyon": "FR", "Paris": "FR", "Bonn": "DE", "Kiel": "DE", "Graz": "AT"}
    table = pd.DataFrame({"city": rng.choice(list(countries), 600), "age": rng.integers(20, 90, 600)})
    table = table.assign(country=table.city.map(countries), old=table.age > 65)
    with pytest.raises(ValueError, match="'city', 'country'.*Say which one comes last"):
        fit(table)
    for order in (["city", "age", "country", "old"], ["country", "age", "city", "old"]):
        sample = fit(table, order=order).sample(20_000, random_state=0)
        assert (sample.city.map(countries) == sample.country).all() and sample.old.equals(sample.age > 65)


@pytest.mark.parametrize("kind", ["normal", "skewed", "mixed"])
def test_pure_noise_has_hardly_any_edges(kind):
    """The search promises a false edge in fewer than one table in ten."""
    edges = 0
    for seed in range(12):
        z = np.random.default_rng(seed).normal(size=(500, 8))
        mixed = np.column_stack([z[:, :2], z[:, 2:4] > 1, np.exp(z[:, 4:6]).round(), z[:, 6:].clip(1)])
        table = {"normal": z, "skewed": np.exp(z), "mixed": mixed}[kind]
        edges += len(fit(table, order=range(8)).graph_.edges)
    assert edges <= 4


def errors_with_and_without_idle_parents(seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(1750, 25)))
    truth = x[0] + np.sin(2 * x[1]) + x[2] * x[3] / 2
    table = x.assign(y=truth + rng.normal(size=1750))
    models = [fit(table[:750], graph=[(j, "y") for j in range(parents)]) for parents in (25, 4)]
    return [(table.y - model.noise(table).y - truth)[750:].std() for model in models]


@pytest.mark.slow
def test_idle_parents_cost_little_on_a_small_table():
    # The ratio on any one table is anywhere from 0.5 to 2, so the bound is on the mean.
    with_idle, without = np.mean([errors_with_and_without_idle_parents(seed) for seed in range(10)], axis=0)
    assert with_idle < 1.2 * without


@pytest.mark.filterwarnings("ignore:.*far outside")
@pytest.mark.parametrize("bend", [lambda x: 0.1 * np.sin(5 * x), lambda x: -0.2 * x**3, lambda x: 0.2 * (x > 0)])
def test_a_bent_mechanism_goes_on_along_its_least_squares_line(bend):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 250)
    table = pd.DataFrame({"x": x, "y": x + bend(x) + 0.02 * rng.normal(size=len(x))})
    model = fit(table, graph=[("x", "y")])
    near, far = (model.sample(100, do={"x": value}, random_state=0).y.mean() for value in (2.0, 3.0))
    assert far - near == pytest.approx(np.polyfit(x, table.y, 1)[0], rel=0.02)


def counterfactual_errors(equation, noise, n, seeds):
    """For each seed, the mean error of raising a normal cause by 1, in deviations of its effect."""
    for rng in map(np.random.default_rng, range(seeds)):
        x, u = rng.normal(size=n), noise(rng, n)
        table = pd.DataFrame({"x": x, "y": equation(x, u)})
        answer = fit(table, graph=[("x", "y")]).counterfactual(table, {"x": x + 1})
        yield (answer.y - equation(x + 1, u)).abs().mean() / table.y.std()


def test_a_small_additive_table_is_not_warped():
    errors = counterfactual_errors(lambda x, u: x + u, lambda rng, n: rng.standard_t(2.5, n), 100, seeds=40)
    assert np.mean(list(errors)) < 0.07


def test_quiet_rows_count_for_more():
    errors = counterfactual_errors(
        lambda x, u: x + 0.4 * np.exp(0.8 * x) * u, lambda rng, n: rng.normal(size=n), 600, 20
    )
    assert np.mean(list(errors)) < 0.135


def test_an_effect_on_the_tail_alone_shows_in_samples():
    rng, n = np.random.default_rng(0), 40_000
    t = np.arange(n) % 2
    y = rng.gamma(2, 5, n) + (rng.random(n) < 0.003 + 0.005 * t) * rng.uniform(150, 400, n)
    model = fit(pd.DataFrame({"t": t, "y": y}), graph=[("t", "y")])
    off, on = (model.sample(300_000, do={"t": arm}, random_state=0).y.mean() for arm in (0, 1))
    assert on - off == pytest.approx(y[t == 1].mean() - y[t == 0].mean(), abs=0.3)
