"""Effects, end to end: each test is a table whose right answer is known."""

import pickle
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fip_nb import FiP, Knowledge, TableWarning, datasets
from fip_nb.effects.inputs import acts_as_labels
from fip_nb.studies.effect_trials import small_table

pytestmark = pytest.mark.filterwarnings("error::fip_nb.TableWarning", "error::RuntimeWarning")
ON, OFF = {"t": 1}, {"t": 0}


def fit(table, **known):
    return FiP(progress=False, effort=0.25).fit(table, **(known or {"order": list(table)}))


def covers(answer, truth, errors=3):
    return bool((np.abs(answer.iloc[:, 0] - truth) < errors * answer.standard_error).all())


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def table():
    """The effect of t on y is 1 through m, and 1 + x + (sex is "m") directly."""
    rng, n = np.random.default_rng(0), 2000
    x, sex = rng.normal(size=n), rng.choice(["f", "m"], n)
    t = 1 * (rng.random(n) < expit(x))
    m = 0.5 * t + 0.5 * x + rng.normal(size=n)
    y = 10 + t * (1 + x + (sex == "m")) + 2 * m + x + rng.normal(size=n)
    sick = rng.random(n) < expit(x - t - 0.5)
    return pd.DataFrame({"x": x, "sex": sex, "t": t, "m": m, "y": y, "sick": sick}, index=np.arange(n) * 2)


@pytest.fixture(scope="module")
def model(table):
    return fit(table)


@pytest.fixture(scope="module")
def trial():
    """A small trial whose true edge is too faint for the search."""
    rng = np.random.default_rng(3)
    t, u = rng.integers(2, size=(2, 300))
    table = pd.DataFrame({"u": u, "t": t, "y": 0.1 * t + rng.normal(size=300)})
    model = fit(table)
    assert not model.graph_.has_edge("t", "y")
    return table, model


def truth(rows):
    return 2 + rows.x + (rows.sex == "m")


def test_the_released_shapes_stay(model):
    answer = model.effect("y", ON, OFF)
    assert answer.index.tolist() == ["y"] and answer.columns.tolist() == ["effect"]
    assert answer.attrs["method"] == "doubly robust" and answer.attrs["adjusted_for"] == ["x", "sex"]
    assert (answer.attrs["rows"], answer.attrs["level"]) == (2000, 0.9)
    assert model.effect("sick", ON, OFF).index.tolist() == ["sick = False", "sick = True"]
    assert model.effect("y", ON, OFF, resamples=2).columns.tolist() == ["effect", "lower", "upper"]
    assert model.dose_response("t", "sick", plot=False).index.names == ["t", None]


def test_a_pruned_edge_is_not_a_zero(trial):
    table, model = trial
    difference = table.groupby("t").y.mean().diff()[1]
    for options in ({"interval": True}, {"resamples": 8}):
        answer = model.effect("y", ON, OFF, **options).iloc[0]
        assert answer.effect == pytest.approx(difference, abs=0.02)
        assert 0.2 < answer.upper - answer.lower < 0.8
    both = model.effect("y", ON | {"u": 0}, OFF | {"u": 0}, interval=True)
    held = table[table.u == 0].groupby("t").y.mean().diff()[1]
    assert both.attrs["method"] == "doubly robust" and both.effect["y"] == pytest.approx(held, abs=0.05)
    assert 0.05 < both.standard_error["y"] < 0.25
    flipped = model.effect("y", {"t": lambda t: 0 * t + 1}, OFF, resamples=3, redo="graph").iloc[0]
    assert flipped.effect == pytest.approx(difference, abs=0.05) and flipped.lower < flipped.upper


def test_rows_subgroups_and_ratios(model, table):
    assert covers(model.effect("y", ON, OFF, interval=True), 2.5)
    treated, young = table[table.t == 1], table[table.x < -0.5]
    for rows in (treated, young, young[["sex", "x"]].assign(x=young.x + 0.01)):
        answer = model.effect("y", ON, OFF, rows=rows, interval=True)
        assert covers(answer, truth(rows).mean()) and answer.standard_error["y"] < 0.3
    assert model.dose_response("t", "y", rows=treated).response[1] == pytest.approx(treated.y.mean())
    by_sex = model.effect("y", ON, OFF, by="sex", interval=True)
    assert by_sex.index.tolist() == ["f", "m"] and covers(by_sex, [2, 3])
    by_x = model.effect("y", ON, OFF, by="x", interval=True)
    assert covers(by_x, truth(table).groupby(pd.qcut(table.x, 4)).mean().to_numpy()) and -9 in by_x.index[0]
    assert covers(
        model.effect("y", ON, OFF, by="sex", rows=treated, interval=True), truth(treated).groupby(treated.sex).mean()
    )
    risks = model.effect("sick", ON, OFF, scale="ratio", interval=True)
    assert covers(risks.tail(1), expit(table.x - 1.5).mean() / expit(table.x - 0.5).mean())
    assert covers(model.effect("y", ON, interval=True), (truth(table) * (1 - table.t)).mean())


def test_rows_picked_by_their_outcome_get_their_counterfactuals(model, table):
    sick = table[table.sick & (table.t == 0)]
    with pytest.warns(TableWarning, match="picked by their outcome"):
        answer = model.effect("sick", ON, rows=sick)
    cured = 1 - expit(sick.x - 1.5) / expit(sick.x - 0.5)
    assert answer.attrs["method"] == "model" and answer.effect["sick = True"] == pytest.approx(-cured.mean(), abs=0.1)
    assert model.effect("y", ON, OFF, rows=table.iloc[0]).attrs["method"] == "doubly robust"


@pytest.mark.parametrize("treatment, outcome, doses", [("t", "y", [0, 1]), ("m", "y", [-1, 1]), ("t", "sick", [0, 1])])
def test_a_curve_agrees_with_the_effect(model, treatment, outcome, doses):
    curve = model.dose_response(treatment, outcome, doses, plot=False).response
    effect = model.effect(outcome, {treatment: doses[1]}, {treatment: doses[0]}).effect
    np.testing.assert_allclose(curve[doses[1]] - curve[doses[0]], effect, atol=1e-9)


def test_row_effects_depend_on_covariates_alone(model, table):
    effects = model.row_effects("y", ON, OFF, rows=table)
    assert effects.index.equals(table.index) and np.sqrt(np.mean((effects - truth(table)) ** 2)) < 0.3
    pd.testing.assert_series_equal(model.row_effects("y", ON, OFF, rows=table[["sex", "x"]]), effects)
    pd.testing.assert_series_equal(model.row_effects("y", ON, OFF, rows=table.assign(y=np.nan, m=0)), effects)
    assert np.allclose(model.row_effects("y", ON, rows=table), effects * (1 - table.t))
    assert np.allclose(model.row_effects("y", {"m": lambda m: m + 1}, rows=table), 2, atol=0.3)
    assert (model.row_effects("sick", ON, OFF) < 0).mean() > 0.95
    few = table.head(20)
    held = model.row_effects("y", ON | {"m": 0}, OFF | {"m": 0}, rows=few[["x", "sex"]])
    assert np.abs(held - (truth(few) - 1)).mean() < 0.3
    with pytest.raises(ValueError, match="lacks 'sex'"):
        model.row_effects("y", ON, OFF, rows=table[["x"]])


def test_mediation(model):
    parts = model.mediation("y", ON, OFF, through=["m"], interval=True)
    assert parts.index.tolist() == ["direct", "indirect", "total"] and covers(parts, [1.5, 1, 2.5])
    assert parts.effect["direct"] + parts.effect["indirect"] == pytest.approx(parts.effect["total"])
    assert parts.effect["total"] == pytest.approx(model.effect("y", ON, OFF).effect["y"])
    with pytest.warns(TableWarning, match="through 'x' is zero"):
        assert model.mediation("y", ON, OFF, through=["x"]).effect["indirect"] == 0


def test_mediation_with_a_confounder_that_the_treatment_drives():
    t, u, v, w = np.random.default_rng(0).normal(size=(4, 2000))
    table = pd.DataFrame({"t": t}).eval("l = t + @u\nm = t + l + @v\ny = t + l + m + @w")
    parts = fit(table).mediation("y", ON, OFF, through=["m"])
    assert parts.attrs["method"] == "model" and np.allclose(parts.effect, [2, 2, 4], atol=0.2)


def test_sensitivity(model):
    line = model.sensitivity("y", ON, OFF).loc["y"]
    assert line.strongest_covariate == "x" and 0 < line.robustness_value_interval < line.robustness_value < 1
    assert line.effect_if_as_strong < line.effect and (line.times_as_strong > 1) == (line.effect_if_as_strong > 0)


def test_a_given_graph_is_believed(table):
    table = table[["x", "t", "y"]]
    naive = table.groupby("t").y.mean().diff()[1]
    assert fit(table, graph=[("t", "y")]).effect("y", ON, OFF).effect["y"] == pytest.approx(naive, abs=0.01)
    with pytest.warns(TableWarning, match="zero by assumption"):
        answer = fit(table, graph=[("x", "t"), ("x", "y")]).effect("y", ON, OFF, interval=True)
    assert not answer.to_numpy().any() and "by assumption" in answer.attrs["notes"][0]


def test_open_directions_are_named():
    a, noise = np.random.default_rng(0).normal(size=(2, 1000))
    table = pd.DataFrame({"a": a, "b": a + noise})
    model = fit(table, knowledge=Knowledge())
    first, last = model.order_
    with pytest.warns(TableWarning, match=rf"ordered before.*tiers=\[\['{last}'\], \['{first}'\]\]"):
        answer = model.effect(first, {last: 1}, {last: 0}, interval=True).iloc[0]
    assert answer.effect == answer.lower == 0 and answer.upper > 0.45
    with pytest.warns(TableWarning, match="does not settle the direction"):
        model.effect(last, {first: 1}, {first: 0})
    assert (
        fit(table, knowledge=Knowledge(tiers=[[last], [first]])).effect(first, {last: 1}, {last: 0}).effect.item() > 0.4
    )


def test_poor_overlap_is_reported():
    rng = np.random.default_rng(0)
    x, u, v = rng.normal(size=(3, 1500))
    model = fit(pd.DataFrame({"x": x, "t": 1 * (4 * x - 4 + rng.logistic(size=1500) > 0)}).eval("y = x + t + @u"))
    with pytest.warns(TableWarning, match=r"Poor overlap in 't': \d+% of the rows without 't' = 1"):
        model.effect("y", ON, OFF)
    assert model.overlap("t", "y").loc[1, "others_under_0.01"] > 0.4
    model = fit(pd.DataFrame({"x": x, "t": x + 0.1 * v}).eval("y = x + t + @u"))
    with pytest.warns(TableWarning, match="could hardly have had the doses"):
        model.effect("y", ON, OFF)


def test_a_subgroup_with_no_treated_rows_has_no_finite_interval():
    rng = np.random.default_rng(0)
    g = rng.integers(2, size=600)
    model = fit(pd.DataFrame({"g": g, "t": g * rng.integers(2, size=600), "y": rng.normal(size=600)}))
    with pytest.warns(TableWarning, match="nothing to compare with"):
        answer = model.effect("y", ON, OFF, by="g", interval=True)
    assert np.isinf(answer.upper[0]) and answer.upper[1] < 0.5


def test_skewed_outcomes_keep_their_means():
    rng = np.random.default_rng(0)
    t = rng.integers(2, size=3000)
    for y in (
        np.exp(0.5 * t + 1.5 * rng.normal(size=3000)),
        (rng.random(3000) < 0.3 + 0.2 * t) * rng.gamma(2, 500, 3000),
        rng.gamma(4, 25, 3000) + (rng.random(3000) < 0.015 * t) * rng.uniform(2e4, 4e4, 3000),
    ):
        table = pd.DataFrame({"t": t, "y": y})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This answer hangs on")
            effect = fit(table).effect("y", ON, OFF).effect["y"]
        assert effect == pytest.approx(table.groupby("t").y.mean().diff()[1], rel=0.01)


def test_a_bent_logit_and_three_arms():
    rng = np.random.default_rng(0)
    u, arm = rng.normal(size=3000), rng.choice(["a", "b", "c"], 3000)
    dose = 3 + 0.4 * u + rng.uniform(-2, 2, 3000)

    def chance(dose, arm):
        return expit(u + (arm == "c") + 0.4 * (dose - 3) ** 3 + 0.5 * (dose - 3))

    model = fit(pd.DataFrame({"u": u, "arm": arm, "dose": dose, "y": rng.random(3000) < chance(dose, arm)}))
    answer = model.effect("y", {"dose": 4}, {"dose": 2}, interval=True).tail(1)
    assert covers(answer, np.mean(chance(4, arm) - chance(2, arm))) and answer.standard_error.item() < 0.04
    answer = model.effect("y", {"arm": "c"}, {"arm": "b"}, interval=True).tail(1)
    assert covers(answer, np.mean(chance(dose, "c") - chance(dose, "b")))


def test_units_and_column_order_do_not_matter(model, table):
    other = fit(table.assign(x=table.x * 1e3 + 1e9, y=table.y / 100).iloc[:, ::-1], order=list(table))
    answers = (one.effect("y", ON, OFF, interval=True) for one in (model, other))
    np.testing.assert_allclose(next(answers), 100 * next(answers), rtol=1e-4)


def test_saved_models(model, tmp_path):
    expected = model.effect("y", ON, OFF, by="sex", interval=True)
    model.save(tmp_path / "whole.fip", rows=True)
    for twin in (FiP.load(tmp_path / "whole.fip"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(twin.effect("y", ON, OFF, by="sex", interval=True), expected)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"by": "m"}, "must not be affected"),
        ({"by": "t"}, "effect on the treated"),
        ({"by": "Sex"}, "did you mean 'sex'"),
        ({"scale": "odds"}, "`scale`"),
        ({"level": 95}, "`level`"),
        ({"interval": 0.95}, "`interval`"),
        ({"resamples": 2, "redo": "edges"}, "`redo`"),
        ({"against": {"t": 2}}, "unseen level"),
        ({"against": 0}, "must be a dict"),
        ({"outcome": "m", "scale": "ratio", "do": {"x": -1}, "against": {"x": 1}}, "positive means"),
    ],
)
def test_bad_arguments(model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.effect(**{"outcome": "y", "do": ON, "against": OFF} | options)


def test_pictures(model):
    left, right = plt.subplots(1, 2)[1]
    curve = model.dose_response("t", "sick", interval=True, ax=left)
    [points] = left.lines
    assert points.get_linestyle() == "None" and list(points.get_ydata()) == curve.response.iloc[1::2].tolist()
    answer = model.effect("sick", ON, OFF, by="sex", scale="ratio", interval=True, ax=right)
    assert [label.get_text() for label in right.get_yticklabels()] == ["sex: f", "sex: m"]
    assert [list(bar[:, 0]) for bar in right.collections[0].get_segments()] == answer.iloc[1::2, 1:3].values.tolist()
    model.effect("y", ON, OFF, by="x", plot=True)
    first, second, _, last = (label.get_text() for label in plt.gca().get_yticklabels())
    assert first.startswith("x: up to -0.") and ", up to" in second and last.startswith("x: over 0.")


def test_filled_cells_are_not_data(table):
    gappy = table[["x", "t", "y"]].assign(x=table.x.mask(np.arange(2000) % 4 == 0))
    answer = fit(gappy, order=list(gappy), missing="use").effect("y", ON, OFF, interval=True)
    whole = fit(table[list(gappy)]).effect("y", ON, OFF, interval=True)
    assert (
        answer.attrs["rows"] == 2000 and covers(answer, 2.5) and answer.standard_error["y"] > whole.standard_error["y"]
    )


def test_a_subgroup_that_may_follow_the_treatment(table):
    model = fit(table[["x", "t", "sex", "y"]])
    with pytest.warns(TableWarning, match="taken to be unaffected"):
        assert covers(model.effect("y", ON, OFF, by="sex", interval=True), [2, 3])


def test_rows_beyond_the_overlap_are_named():
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=(2, 3000))
    table = pd.DataFrame({"x": x, "t": rng.integers(2, size=3000) * (x > -1.9)}).eval("y = x + t + @u")
    model = fit(table)
    model.row_effects("y", ON, OFF, rows=table)
    with pytest.warns(TableWarning, match=r"\d\d+% of the rows asked about could hardly"):
        model.row_effects("y", ON, OFF, rows=table[x < -2])


def test_a_confounder_that_could_explain_the_whole_treatment():
    x, u, v = np.random.default_rng(0).normal(size=(3, 500))
    model = fit(pd.DataFrame({"x": x, "t": 1.2 * x + u}).eval("y = x + t + @v"))
    line = model.sensitivity("y", ON, OFF).loc["y"]
    assert line.effect_if_as_strong == -np.inf and line.times_as_strong < 1


def fit_parents(study):
    """A fit in which every covariate is a root, and a parent of the treatment and of the outcome."""
    covariates, [treatment], [outcome] = study.tiers
    graph = [(treatment, outcome), *((cause, effect) for cause in covariates for effect in (treatment, outcome))]
    return fit(study.table, graph=graph)


def test_lalonde():
    study, arguments = datasets.load_lalonde(), ("re78", {"treat": 1}, {"treat": 0})
    model = fit(study.table, knowledge=Knowledge(tiers=study.tiers))
    answer = model.effect(*arguments, interval=True, level=0.95).iloc[0]
    assert answer.effect == pytest.approx(1794, abs=350) and answer.lower > 0
    survey = datasets.load_lalonde(controls="cps")
    table = survey.table.head(185 + 2000)
    with pytest.warns(TableWarning, match=r"\d\d% of the rows without 'treat' = 1 have a propensity under 0.01"):
        fit_parents(survey._replace(table=table)).effect(*arguments, rows=table[table.treat == 1])


def test_risks_are_averaged_over_the_real_covariates():
    risks = fit_parents(datasets.load_nhefs(outcome="death")).dose_response("qsmk", "death", plot=False).response
    assert np.allclose(risks[1::2], [0.185, 0.188], atol=0.006)


def test_one_huge_outcome_leaves_the_other_rows_alone(table):
    table = table[["x", "sex", "t", "y"]].assign(y=lambda rows: rows.y.mask(rows.index == 0, 900))
    with pytest.warns(TableWarning, match="'y' is 900.0 in row 0|hangs on 1 of"):
        model = fit(table, order=list(table))
        effects, average = model.row_effects("y", ON, OFF, rows=table), model.effect("y", ON, OFF).effect["y"]
        assert pickle.loads(pickle.dumps(model)).row_effects("y", ON, OFF, rows=table).equals(effects)
    assert (effects - truth(table)).std() < 0.35
    assert effects.mean() == pytest.approx(average, abs=0.6)


def test_coins_and_gaussian_noise_from_the_table_alone():
    rng = np.random.default_rng(0)
    c, u, v = rng.random((3, 2000))
    t = 1 * (u < 0.2 + 0.6 * (c < 0.5))
    coins = pd.DataFrame({"c": c < 0.5, "t": t, "y": v < 0.1 + 0.3 * t + 0.4 * (c < 0.5)})
    for table in (coins, pd.DataFrame({"t": t, "y": 0.5 * t + rng.normal(size=2000)})):
        with pytest.warns(TableWarning, match="fit with"):
            notes = fit(table, knowledge=Knowledge()).effect("y", ON, OFF).attrs["notes"]
        assert any("Knowledge(tiers=" in note for note in notes)


def test_an_amount_with_a_pile_is_not_a_code():
    rng = np.random.default_rng(0)
    earnings = rng.lognormal(9, 1, 4000).round() * (rng.random(4000) < 0.4)
    stores = rng.integers(500, size=4000)
    noise = rng.normal(size=(4000, 1))
    assert not acts_as_labels(earnings, noise * (1 + 3 * (earnings > 0))[:, None])
    assert acts_as_labels(1.0 * stores, noise + rng.normal(size=(500, 1))[stores])


def test_row_effects_do_not_explode_where_an_arm_has_few_rows():
    table, effects, _ = small_table(1003)
    found = FiP(progress=False, effort=0.02).fit(table, order=list(table)).row_effects("y", "t")
    assert np.sqrt(np.mean((found - effects) ** 2)) < 0.2 * effects.std()


def test_a_step_in_a_dose_is_not_smeared():
    errors = []
    for rng in map(np.random.default_rng, range(12)):
        x, u = rng.normal(size=(2, 800))
        age = rng.uniform(55, 75, 800) + x
        table = pd.DataFrame({"x": x, "age": age, "y": x + 0.1 * age + 2 * (age > 65) + u})
        errors.append(fit(table).effect("y", {"age": 65.5}, {"age": 64.5}).effect["y"] - 2.1)
    assert np.abs(errors).mean() < 0.17
