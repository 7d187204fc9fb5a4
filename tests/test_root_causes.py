"""`root_causes`, `contributions` and `explain_change`, on every kind of column and on awkward rows."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from fip_nb import FiP, TableWarning
from fip_nb.simulate.families import fourier

KINDS = ["amount", "count", "share", "rating", "spend", "flag", "plan"]
CHAIN = [("a", "b"), ("b", "c")]


def shop(n, seed, **push):
    """A cause, a child of each kind, and their sum. `push` shifts any one's mechanism."""
    rng = np.random.default_rng(seed)
    x = rng.normal(push.get("x", 0), size=n)
    drive = {kind: x / 2 + push.get(kind, 0) for kind in KINDS}
    table = pd.DataFrame(
        {
            "x": x,
            "amount": np.exp(drive["amount"] + rng.normal(0, 0.4, n)),
            "count": rng.poisson(np.exp(1.5 + drive["count"])),
            "share": 1 / (1 + np.exp(-drive["share"] - rng.normal(0, 0.5, n))),
            "rating": np.clip(np.round(3 + drive["rating"] + rng.normal(0, 0.7, n)), 1, 5),
            "spend": (drive["spend"] + rng.logistic(size=n) > 0) * np.exp(drive["spend"] + rng.normal(2, 0.3, n)),
            "flag": 4 * drive["flag"] + rng.logistic(size=n) > 0,
            "plan": np.array(["low", "mid", "top"])[
                (np.outer(4 * drive["plan"], [-1, 0, 1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)
            ],
        }
    )
    parts = table[KINDS[:-1]].astype(float).sum(axis=1) + 2 * (table.plan == "top")
    return table.assign(total=parts + rng.normal(push.get("total", 0), size=n), site="north")


def chain(n, seed, a=0.0, b=0.0, slope=2.0, spread=1.0):
    noise = np.random.default_rng(seed).normal(size=(4, n))
    first = a + noise[0]
    second = b + slope * first + spread * noise[1]
    return pd.DataFrame({"c": noise[2] - 3 * second, "a": first, "aside": noise[3], "b": second})


@pytest.fixture(scope="module")
def mixed():
    graph = [edge for kind in KINDS for edge in [("x", kind), (kind, "total")]]
    with pytest.warns(TableWarning, match="site"):
        return FiP(progress=False).fit(shop(1500, 0), graph=graph)


@pytest.fixture(scope="module")
def linear():
    return FiP(progress=False).fit(chain(1500, 0), graph=CHAIN)


def test_sound_rows_are_seldom_surprising(mixed):
    scores = mixed.root_causes(shop(2000, 1), "total")
    assert ((scores > -np.log(0.01)).mean() < 0.03).all() and (scores >= 0).all().all()
    assert scores[["x", "amount", "share", "total"]].mean().between(0.8, 1.2).all()


@pytest.mark.parametrize(
    "kind, push", [("x", 8), ("amount", 3), ("count", 2), ("share", 4), ("spend", 4), ("total", 8)]
)
def test_the_culprit_is_named_and_not_its_messengers(mixed, kind, push):
    suspects = mixed.root_causes(shop(100, 2, **{kind: push}), "total").idxmax(axis=1)
    assert (suspects == kind).mean() >= 0.85


@pytest.mark.parametrize("kind, value", [("flag", False), ("plan", "low"), ("rating", 1)])
def test_an_unlikely_label_is_named(mixed, kind, value):
    rows = shop(1000, 3).query("1.8 < x < 2.3").assign(**{kind: value})
    assert mixed.root_causes(rows, kind).mean().idxmax() == kind


@pytest.mark.parametrize("kind", ["x", "amount", "count", "spend", "rating", "share", "total"])
@pytest.mark.parametrize("sign", [1, -1])
def test_far_values_still_differ(mixed, kind, sign):
    rows = shop(1, 4).iloc[[0] * 4].assign(**{kind: sign * np.array([1e3, 1e4, 1e6, 1e12])})
    scores = mixed.root_causes(rows, "total")
    assert np.isfinite(scores).all().all() and (np.diff(scores[kind]) > 0).all() and scores[kind].min() > 20


def test_two_faults_in_one_row_are_both_seen(linear):
    scores = linear.root_causes(pd.Series({"a": 8.0, "b": 16.0, "c": -38.0, "aside": 50.0}), "c").iloc[0]
    assert scores[["a", "c"]].min() > 10 and scores["b"] < 1 and scores["aside"] == 0


def test_a_row_is_scored_the_same_alone(mixed):
    rows = shop(20, 5).set_axis([f"r{n // 2}" for n in range(20)])
    before, scores = rows.copy(), mixed.root_causes(rows)
    pd.testing.assert_frame_equal(scores.iloc[[7]], mixed.root_causes(rows.iloc[7]))
    assert scores.index.equals(rows.index) and scores.columns.equals(rows.columns) and rows.equals(before)


@pytest.mark.filterwarnings("ignore:In some rows")
def test_rows_with_gaps(mixed):
    rows = shop(30, 6, count=2)
    holes = rows.mask((np.random.default_rng(0).random(rows.shape) < 0.2) & (rows.columns != "count"))
    assert (mixed.root_causes(holes, "total").idxmax(axis=1) == "count").mean() >= 0.8
    shares = mixed.contributions(holes, "total", walks=16)
    there = holes.total.notna()
    assert shares.notna().all().all() and shares.mean().idxmax() == "count"
    np.testing.assert_allclose(shares.sum(axis=1)[there], rows.total[there] - shop(1500, 0).total.mean())


@pytest.mark.filterwarnings("ignore:`do` sets", "ignore:In some rows")
def test_linear_shares_are_total_effects_times_noise(linear):
    rows = chain(50, 7, a=30, b=-5)
    noise, shares = linear.noise(rows) - linear.noise(chain(1500, 0)).mean(), linear.contributions(rows, "c")
    effects = {
        label: (linear.counterfactual(rows, {label: lambda value: value + 1}).c - rows.c).mean() for label in rows
    }
    pd.testing.assert_frame_equal(shares, noise * pd.Series(effects), atol=1e-7, rtol=0)


@pytest.mark.parametrize("outcome", [*KINDS, "x", "total"])
def test_shares_add_up_for_every_kind_of_outcome(mixed, outcome):
    rows, old = shop(4, 8, x=1), shop(1500, 0)[outcome]
    shares = mixed.contributions(rows, outcome, walks=128)
    expected = 1 - rows.plan.map(old.value_counts(normalize=True)) if outcome == "plan" else rows[outcome] - old.mean()
    np.testing.assert_allclose(shares.sum(axis=1), expected.astype(float), atol=1e-9)
    assert outcome == "total" or not shares.drop(columns=["x", outcome]).any().any()


@pytest.mark.parametrize("kind", ["x", *KINDS, "total"])
def test_a_change_of_every_kind_is_found_and_credited(mixed, kind):
    new, sound = shop(800, 9, **{kind: 0.5}), shop(800, 9)
    changes = mixed.explain_change(new, "total", alpha=0.01)
    assert list(changes.index[changes.changed]) == [kind] and changes.index[0] == kind
    assert changes.contribution.sum() == pytest.approx(new.total.mean() - shop(1500, 0).total.mean())
    assert changes.contribution[kind] == pytest.approx((new.total - sound.total).mean(), rel=0.3, abs=0.2)


@pytest.mark.parametrize("fault", [{"b": 0.3}, {"slope": 2.3}, {"spread": 1.3}, {"spread": 0.0}])
def test_a_change_is_found_beside_a_moved_parent(linear, fault):
    changes = linear.explain_change(chain(1000, 10, a=1, **fault))
    assert set(changes.index[changes.changed]) == {"a", "b"} and changes["size"]["a"] == pytest.approx(1, abs=0.15)


def test_false_alarms_are_controlled():
    alarms = 0
    for seed in range(40):
        model = FiP(progress=False).fit(chain(200, 100 + seed), graph=CHAIN)
        alarms += model.explain_change(chain(200, 200 + seed, a=seed % 2)).changed.drop(["a"] * (seed % 2)).any()
    assert alarms <= 4


def test_a_table_with_gaps(linear):
    new = chain(1000, 11, b=1)
    changes = linear.explain_change(new.mask(np.random.default_rng(0).random(new.shape) < 0.15), "c")
    assert list(changes.index[changes.changed]) == ["b"] and changes.contribution["b"] == pytest.approx(-3, abs=0.7)
    with pytest.warns(TableWarning, match="Too few rows hold 'c', 'b'"):
        changes = linear.explain_change(new.drop(columns="b"))
    assert changes.p_value[["b", "c"]].isna().all() and not changes.changed.any()


def test_a_model_fitted_to_gaps():
    table = chain(600, 12)
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    model, new = FiP(progress=False).fit(table, graph=CHAIN, missing="use"), chain(300, 13, b=1)
    assert list(model.explain_change(new, "c").query("changed").index) == ["b"]
    assert model.contributions(new, "c").mean()["b"] == pytest.approx(-3, abs=0.6)


def test_labels_never_seen(mixed):
    new = shop(300, 14)
    new.loc[:29, "plan"], new.loc[30:59, "site"] = "free", "south"
    with pytest.warns(TableWarning, match="never had"):
        changes, scores = mixed.explain_change(new, "total"), mixed.root_causes(new[:60])
    assert set(changes.index[changes.changed]) == {"plan", "site"}
    assert list(scores[:30].mean().nlargest(1).index) == ["plan"] and scores[30:].mean().idxmax() == "site"
    with pytest.raises(ValueError, match="unseen level 'free'"):
        mixed.contributions(new[:5], "total")


def test_an_exact_formula_is_blamed_only_when_broken():
    def books(n, seed):
        a, b = np.random.default_rng(seed).normal(size=(2, n))
        return pd.DataFrame({"a": a, "b": b, "sum": a + b})

    model, new = FiP(progress=False).fit(books(500, 0), graph=[("a", "sum"), ("b", "sum")]), books(300, 1)
    assert not model.root_causes(new * 100, "sum")["sum"].any() and not model.explain_change(new).changed.any()
    wrong = new.assign(sum=new["sum"] + 0.01)
    assert (model.root_causes(wrong).idxmax(axis=1) == "sum").mean() > 0.95
    assert list(model.explain_change(wrong).query("changed").index) == ["sum"]


def test_a_model_saved_without_rows(linear, tmp_path):
    linear.save(tmp_path / "model.fip")
    model, new = FiP.load(tmp_path / "model.fip"), chain(200, 15, b=6)
    with pytest.warns(TableWarning, match="stand in for the training rows"):
        assert model.root_causes(new, "c").mean().idxmax() == model.contributions(new, "c").mean().idxmin() == "b"
    with pytest.raises(ValueError, match="`against`.*table=table"):
        model.explain_change(new)
    assert model.explain_change(chain(200, 16, b=1), against=chain(200, 17)).index[0] == "b"


def test_arrays():
    model, new = (
        FiP(progress=False).fit(chain(300, 0).to_numpy(), graph=[(1, 3), (3, 0)]),
        chain(50, 1, b=1.5).to_numpy(),
    )
    assert model.root_causes(new, 0).mean().idxmax() == model.contributions(new, 0).mean().idxmin() == 3
    assert model.explain_change(new, 0).contribution.idxmin() == 3


def test_plots_keep_labels_as_text():
    names = {"a": "$x^$", "b": ("b", 1), "c": r"$\c$"}
    old, new = (chain(200, seed, b=seed).rename(columns=names) for seed in (0, 1))
    model = FiP(progress=False).fit(old, graph=[(names[i], names[j]) for i, j in CHAIN])
    figure, axes = plt.subplots(4)
    for question, ax in zip([model.root_causes, model.contributions, model.explain_change], axes):
        question(new, names["c"], ax=ax)
    model.explain_change(new, ax=axes[3])
    figure.canvas.draw()
    assert [ax.get_yticklabels()[0].get_text() for ax in axes] == ["('b', 1)"] * 4
    plt.close(figure)


@pytest.mark.parametrize(
    "ask, message",
    [
        (lambda model, rows: model.root_causes(rows, "totl"), "did you mean 'total'"),
        (lambda model, rows: model.root_causes(rows, "site"), "was constant"),
        (lambda model, rows: model.root_causes(rows[:0], "total"), "empty"),
        (lambda model, rows: model.root_causes(rows.assign(x=np.inf), "total"), "infinite"),
        (lambda model, rows: model.root_causes(rows.assign(x=1e300), "total"), "'x' has a value too large"),
        (lambda model, rows: model.contributions(rows, "plan", category="gold"), "no label of 'plan'"),
        (lambda model, rows: model.contributions(rows, "total", category=1), "continuous"),
        (lambda model, rows: model.contributions(rows.drop(columns="plan"), "plan"), "Choose one with `category`"),
        (lambda model, rows: model.contributions(rows, "total", walks=1), "`walks`"),
        (lambda model, rows: model.explain_change(rows[:3]), "at least 10 rows"),
        (lambda model, rows: model.explain_change(rows, alpha=5), "`alpha`"),
        (lambda model, rows: model.explain_change(rows, category="top"), "needs an `outcome`"),
        (lambda model, rows: model.explain_change(rows.rename(columns={"total": "Total"})), "`new_table` lacks"),
    ],
)
def test_bad_questions(mixed, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(mixed, shop(20, 0))


def test_questions_need_a_fit():
    with pytest.raises(NotFittedError):
        FiP().root_causes(chain(5, 0), "c")


def test_shares_warn_of_extrapolation(mixed):
    with pytest.warns(TableWarning, match="parents of .*'count'.* are unlike any"):
        mixed.contributions(shop(3, 2, x=8), "total", walks=16)


def test_polars_rows(mixed):
    rows = shop(5, 0)
    other = pytest.importorskip("polars").from_pandas(rows)
    pd.testing.assert_frame_equal(mixed.root_causes(other), mixed.root_causes(rows))


def test_a_missing_cell_gets_its_expected_share(linear):
    # Given a = 0 and c = -10, the noise of b is normal with mean 3 and variance 0.1, and its effect is -3.
    shares = linear.contributions(pd.DataFrame({"a": [0.0], "c": [-10.0]}), "c")
    assert shares.b[0] == pytest.approx(-9, abs=0.6) and 0.03 < shares.attrs["standard_error"] < 0.15


def test_a_change_beside_an_open_direction_is_questioned(linear):
    old, new = chain(500, 0), chain(300, 1, b=1)
    with pytest.warns(TableWarning, match="does not settle the direction of .*'b'"):
        FiP(progress=False).fit(old).explain_change(new)  # Linear and Gaussian, so no direction can be known.
    assert not linear.explain_change(new).attrs["notes"]


def test_a_network_is_judged_by_rows_that_it_did_not_train_on():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 6))
    table = pd.DataFrame(x).assign(y=fourier(6, 1.5, 2, rng)(x) + rng.normal(0, 0.05, 2000))
    old, new = table[:1000], table[1000:]
    model = FiP(progress=False).fit(old, graph=[(cause, "y") for cause in range(6)])
    assert model.explain_change(new, against=old).changed["y"]  # The training rows do raise a false alarm.
    assert not model.explain_change(new).changed["y"] and model.root_causes(new).y.mean() < 1.3


NOISES = {
    "uniform": lambda rng, n: rng.uniform(-1, 1, n) * 3**0.5,
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.standard_t(3, n) / 3**0.5,
    "skewed": lambda rng, n: (rng.lognormal(size=n) - np.e**0.5) / (np.e**2 - np.e) ** 0.5,
}
TAILED = ["uniform", "heavy", "light", "skewed", "normal"]


def tailed(n, seed, push=0.0):
    """A chain whose noises have a standard deviation of 1 and unlike tails. `push` is added to them."""
    rng = np.random.default_rng(seed)
    noise = np.column_stack([NOISES.get(label, NOISES["uniform"])(rng, n) for label in TAILED])
    return pd.DataFrame((noise + push).cumsum(axis=1), columns=TAILED)


@pytest.fixture(scope="module")
def tails():
    return FiP(progress=False).fit(tailed(2000, 0), graph=list(zip(TAILED, TAILED[1:])))


@pytest.mark.parametrize("culprit", TAILED)
@pytest.mark.parametrize("push", [-227, 227])
def test_scores_are_on_one_scale_whatever_the_tails(tails, culprit, push):
    scores = tails.root_causes(tailed(200, 1, push * (np.array(TAILED) == culprit)))
    assert (scores.idxmax(axis=1) == culprit).mean() > 0.97
    assert 227 / 1.5 < (2 * scores[culprit].median()) ** 0.5 < 227 * 1.5  # A heavy tail leaves its deviation in doubt.


def test_scores_rank_as_well_as_the_standardised_noise(tails):
    rng = np.random.default_rng(2)
    culprits = rng.choice(TAILED, 4000)
    push = rng.choice([-1, 1], 4000) * rng.uniform(4, 8, 4000)
    rows = tailed(4000, 3, push[:, None] * (culprits[:, None] == np.array(TAILED)))
    usual = tails.noise(tailed(2000, 0))
    plain = ((tails.noise(rows) - usual.mean()) / usual.std()).abs()
    ours, theirs = ((each.idxmax(axis=1) == culprits).mean() for each in (tails.root_causes(rows), plain))
    assert ours > theirs - 0.005


def two_shifts(kind, sd, seed, is_new):
    """`a` and `y` shift the mean of `y` by 2 and by 0.5. `sd` is the size of the noises."""
    rng = np.random.default_rng(seed)
    noise = [sd * NOISES.get(kind, NOISES["normal"])(rng, 2000) for _ in range(3)]
    a = 2 * is_new + noise[0]
    if kind == "coin":
        a = rng.random(2000) < 0.2 + 0.5 * is_new
    if kind == "count":
        a = rng.poisson(3 + 2 * is_new, 2000)
    b = (4 if kind == "coin" else 1) * a + noise[1]
    return pd.DataFrame({"a": a, "b": b, "y": b + 0.5 * is_new + noise[2]})


@pytest.mark.filterwarnings("ignore:The parents of")
@pytest.mark.parametrize("kind", [*NOISES, "coin", "count"])
@pytest.mark.parametrize("sd", [1, 0.2, 0.01])
def test_two_shifts_get_their_own_shares(kind, sd):
    old, new = two_shifts(kind, sd, 0, False), two_shifts(kind, sd, 1, True)
    shares = FiP(progress=False).fit(old, graph=[("a", "b"), ("b", "y")]).explain_change(new, "y").contribution
    np.testing.assert_allclose(shares[["a", "b", "y"]], [2, 0, 0.5], atol=0.15)


@pytest.mark.filterwarnings("ignore:The parents of")
def test_a_curve_that_is_left_behind_gets_no_share():
    def table(seed, shift):
        a, noise = np.random.default_rng(seed).normal(size=(2, 1000))
        return pd.DataFrame({"a": a + shift, "y": (a + shift) ** 2 + noise})

    shares = FiP(progress=False).fit(table(0, 0), graph=[("a", "y")]).explain_change(table(1, 8), "y").contribution
    np.testing.assert_allclose(shares[["a", "y"]], [64, 0], atol=3)


def test_shares_pass_the_ends_of_the_old_whole_numbers():
    def table(seed, is_new):
        rng = np.random.default_rng(seed)
        a = rng.integers(0, 30, 2000) + 20 * is_new
        return pd.DataFrame({"a": a, "y": a + 5 * is_new + rng.integers(-3, 4, 2000)})

    shares = FiP(progress=False).fit(table(0, 0), graph=[("a", "y")]).explain_change(table(1, 1), "y").contribution
    np.testing.assert_allclose(shares[["a", "y"]], [20, 5], atol=0.6)
