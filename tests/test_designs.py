"""Clusters, panels, censored times and hidden causes hold for the graph, samples, effects and files."""

import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit

from fip_nb import FiP, Knowledge, TableWarning
from fip_nb.studies import designs

pytestmark = pytest.mark.filterwarnings("error::fip_nb.TableWarning")


def fit(table, **options):
    return FiP(progress=False, effort=0.05).fit(table, **options)


def holds(answer, truth, width):
    line = answer.iloc[-1]
    return line.lower < truth < line.upper < line.lower + width


def effect(model, **options):
    return model.effect("y", "t", interval=True, level=0.99, **options)


# Clusters


def test_traits_of_a_few_clusters_make_no_edges():
    rng = np.random.default_rng(0)
    group = rng.integers(12, size=2400)
    table = pd.DataFrame(rng.normal(size=(12, 4))[group] + rng.normal(size=(2400, 4)), columns=[*"abcd"])
    table["e"] = table.a + rng.normal(size=2400)
    assert len(fit(table, order=[*"abcde"]).graph_.edges) > 3
    assert list(fit(table.assign(g=group), cluster="g", order=[*"abcde"]).graph_.edges) == [("a", "e")]


@pytest.fixture(scope="module")
def classes():
    return designs.classes(np.random.default_rng(0), 40).table


def test_refits_and_subgroups_count_clusters_too(classes):
    model = fit(classes, cluster="g", order=["funds", "x", "t", "y"])
    error = effect(model).standard_error["y"]
    assert error > 2 * (4 * classes.y.var() / len(classes)) ** 0.5
    halves = model.effect("y", "t", resamples=8, level=0.68).loc["y"]
    assert halves.upper - halves.lower > error
    assert (effect(model, by="x").standard_error > 0.7 * error).all()


def test_whole_groups_that_were_treated_are_noticed(classes):
    declared = effect(fit(classes, cluster="g", order=["funds", "x", "t", "y"])).standard_error["y"]
    with pytest.warns(TableWarning, match="cluster="):
        assert effect(fit(classes, order=list(classes))).standard_error["y"] > 0.8 * declared
    named = classes.drop(columns="funds").assign(g=classes.g.map("class {}".format))
    with pytest.raises(ValueError, match="cluster='g'"):
        effect(
            fit(named, order=list(named), graph=[("g", "y"), ("t", "y"), ("g", "t")], column_types={"t": "additive"})
        )


def test_an_id_that_repeats_is_noticed():
    rng = np.random.default_rng(0)
    person = rng.integers(100, size=2000)
    t = rng.normal(size=100)[person] + 0.3 * rng.normal(size=2000)
    table = pd.DataFrame({"t": t, "y": t + rng.normal(size=100)[person] + rng.normal(size=2000), "id": person})
    with pytest.warns(TableWarning, match="'id' is an id that repeats"):
        assert effect(fit(table, order=list(table))).standard_error["y"] > 0.07


def test_random_walks_get_no_edge_and_no_interval():
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(1000, 2)).cumsum(axis=0), columns=["t", "y"])
    assert abs(table.t.corr(table.y)) > 0.2
    with pytest.warns(TableWarning, match="Neighbouring rows"):
        model = fit(table, order=["t", "y"])
    assert not model.graph_.edges
    with pytest.raises(ValueError, match="time="):
        effect(model)


@pytest.mark.parametrize("keys", [["y"], ["x"], ["t", "y"], ["t", "x"]])
def test_a_sorted_table_is_no_series(keys):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    t = 1 * (rng.random(1000) < expit(x))
    table = pd.DataFrame({"x": x, "t": t, "y": t + x + rng.normal(size=1000)})
    model = fit(table.sort_values(keys), order=list(table))
    assert len(model.graph_.edges) == 3 and holds(effect(model), 1, 0.45)


# Panels


@pytest.fixture(scope="module")
def panel():
    """A hidden trait moves all. Within a person t raises y by 1, and z does nothing."""
    rng = np.random.default_rng(0)
    person, year = np.divmod(np.arange(2400), 6)
    trait = rng.normal(size=400)[person]
    t, z, noise = rng.uniform(-2, 2, (3, 2400)) + trait + 0.3 * year
    table = pd.DataFrame({"sex": person % 2, "z": z, "t": t, "y": t + trait + noise})
    return table.assign(person=[f"person {number}" for number in person], year=2000 + year).sample(
        frac=0.9, random_state=0
    )


@pytest.fixture(scope="module")
def within(panel):
    return fit(panel, unit="person", time="year")


def test_a_panel_absorbs_what_is_steady(panel, within):
    assert list(within.graph_.edges) == [("t", "y")] and holds(effect(within), 1, 0.15)
    moved = within.counterfactual(panel, {"t": lambda t: t + 1})
    assert list(moved) == ["sex", "z", "t", "y"] and abs((moved.y - panel.y).mean() - 1) < 0.08
    high, low = (within.sample(5000, do={"t": dose}, random_state=0) for dose in (1, 0))
    assert abs((high.y - low.y).mean() - 1) < 0.08
    assert abs(within.sample(5000, random_state=0).y.std() / panel.y.std() - 1) < 0.1


def test_no_answer_shows_a_baseline(panel, within):
    own = {"sex", "z", "t", "y"}
    shown = [within.order_, within.graph_, within.edge_scores_, within.columns_.index, within.noise(panel)]
    assert all({*each} == own for each in [*shown, within.feature_names_in_, within.order_confidence_.index])
    assert {*effect(within).attrs["adjusted_for"]} <= own


def test_a_panel_may_be_indexed_dated_and_gappy(panel, within):
    dated = panel.assign(year=pd.to_datetime(panel.year.astype(str))).set_index(["person", "year"])
    assert_frame_equal(effect(fit(dated, unit="person", time="year")), effect(within))
    gappy = panel.assign(y=panel.y.mask(np.arange(len(panel)) % 7 == 0))
    assert holds(effect(fit(gappy, unit="person", time="year", order=["sex", "z", "t", "y"])), 1, 0.25)


def test_what_a_panel_cannot_answer_is_refused(panel, within):
    questions = {
        "absorb": lambda: within.effect("y", "sex"),
        "does not vary": lambda: within.sample(5, do={"sex": 1}),
        "no mediation": lambda: within.effect("y", {"t": 1, "z": 1}, {"t": 0, "z": 0}, adjust=[]),
        "row_effects": lambda: within.row_effects("y", "t"),
        "event study": lambda: within.event_study("y", "t"),
    }
    for message, question in questions.items():
        with pytest.raises(ValueError, match=message):
            question()


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda table: pd.concat([table, table[:1]]), "More than one row has 'person' = .* and 'year' = 200"),
        (lambda table: table.assign(year=table.year.mask(table.t > 3)), "'year'.*every row"),
        (lambda table: table.assign(person=range(len(table))), "No value of 'person' repeats"),
        (lambda table: table.drop(columns="year"), "`time` names a column that the table lacks"),
    ],
)
def test_a_bad_panel_is_named(panel, change, message):
    with pytest.raises(ValueError, match=message):
        fit(change(panel), unit="person", time="year")


def test_a_growing_effect_survives_missing_outcomes():
    table, options, _, _ = designs.panel(np.random.default_rng(0), 200, starters=120)
    table = table.assign(y=table.y.mask(np.arange(len(table)) % 5 == 0))
    with warnings.catch_warnings(action="ignore"):
        events = fit(table, order=["x", "t", "y"], **options).event_study("y", "t", level=0.999, plot=False)
    truth = (events.index >= 0) * (1 + 0.5 * events.index)
    assert (events.lower < truth).all() and (truth < events.upper).all() and events.standard_error[0] < 0.2


def test_one_treated_unit_has_its_own_noise_in_the_interval():
    table, options, truth, _ = designs.panel(np.random.default_rng(0), 30, starters=1)
    answer = effect(fit(table, order=["x", "t", "y"], **options))
    assert holds(answer, truth, 8) and answer.standard_error["y"] > 0.5


# Censored times


@pytest.fixture(scope="module")
def cohort():
    """t doubles the time lived, and the treated are lost sooner. So is anyone with a high z, which does nothing."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=3000)
    t = rng.integers(2, size=3000)
    life = rng.exponential(1 + t)
    view = rng.exponential(np.exp(1.5 - t - 0.7 * z))
    return pd.DataFrame({"z": z, "t": t, "y": np.minimum(life, view), "died": life <= view})


@pytest.fixture(scope="module")
def lived(cohort):
    return fit(cohort, censored={"y": "died"})


def test_censoring_is_undone_in_the_graph_the_samples_and_the_effect(lived):
    assert list(lived.graph_.edges) == [("t", "y")]
    medians = [lived.sample(5000, do={"t": arm}, random_state=0).y.median() for arm in (0, 1)]
    assert np.allclose(medians, np.log([2, 4]), rtol=0.15)
    assert holds(effect(lived, horizon=2), 2 * (1 - np.exp(-1)) - (1 - np.exp(-2)), 0.2)
    curve = lived.dose_response("t", "y", horizon=2, plot=False).response
    assert np.isclose(curve[1] - curve[0], effect(lived, horizon=2).effect["y"])


def test_a_rare_arm_does_not_limit_the_horizon_of_others(cohort):
    table = cohort[:600].assign(t=cohort.t[:600].map({0: "a", 1: "b"}))
    table.loc[0] = 0.0, "c", 0.01, False
    model = fit(table, censored={"y": "died"}, order=["z", "t", "y"])
    with warnings.catch_warnings(action="ignore"):
        assert model.effect("y", {"t": "b"}, {"t": "a"}, horizon=1).effect["y"] > 0
    with pytest.raises(ValueError, match="followed beyond 0.01"):
        model.effect("y", "t", horizon=1)


def test_a_horizon_needs_no_censoring(cohort):
    table = cohort.drop(columns="died")
    capped = table.assign(y=table.y.clip(upper=1))
    answers = [effect(fit(each, order=list(table)), horizon=end) for each, end in ((table, 1), (capped, None))]
    assert abs(answers[0].effect["y"] - answers[1].effect["y"]) < 0.2 * answers[1].standard_error["y"]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"died": lambda table: table.died + 1}, "flag 'died' must be 1 or True.*has 2"),
        ({"died": lambda table: table.died.map({True: "dead", False: "alive"})}, "flag 'died' must be"),
        ({"died": False}, "marks 0 events"),
        ({"y": lambda table: table.y - 1}, "times in 'y'.*negative"),
    ],
)
def test_a_bad_follow_up_is_named(cohort, change, message):
    with pytest.raises(ValueError, match=message):
        fit(cohort.assign(**change), censored={"y": "died"})


# Hidden causes

INSTRUMENTED = Knowledge(tiers=[["x"], ["z"], ["t"]], forbidden=[("z", "y")], confounded=[("t", "y")])


@pytest.fixture(scope="module")
def encouraged():
    return designs.instrument(np.random.default_rng(0), 1.0).table


@pytest.fixture(scope="module")
def instrumented(encouraged):
    return fit(encouraged, knowledge=INSTRUMENTED)


def test_an_instrument_is_found_and_named(instrumented):
    answer = effect(instrumented)
    assert (
        holds(answer, 1, 1.2) and answer.attrs["method"] == "instrument" and "'z' moves 't'" in answer.attrs["assumes"]
    )
    assert effect(instrumented, adjust=["x"]).lower["y"] > 1.5
    with pytest.raises(ValueError, match="share a hidden cause"):
        instrumented.sample(5, do={"t": 1})


@pytest.mark.parametrize("order", [["x", "z", "t", "y"], None])
def test_no_number_is_given_where_nothing_identifies(encouraged, order):
    with pytest.raises(ValueError, match="Nothing identifies"):
        effect(fit(encouraged, order=order, knowledge=Knowledge(confounded=[("t", "y")])))


def test_a_useless_instrument_has_an_interval_without_end():
    model = fit(designs.instrument(np.random.default_rng(0), 0.0).table, order=[*"xzty"], knowledge=INSTRUMENTED)
    with pytest.warns(TableWarning, match="'z' is weak"):
        assert np.isinf(effect(model).upper["y"])


def test_a_collider_of_hidden_causes_is_not_adjusted_for():
    a, b, *noise = np.random.default_rng(0).normal(size=(5, 3000))
    table = pd.DataFrame({"c": a + b + 0.3 * noise[0], "t": a + noise[1]}).assign(y=lambda f: f.t + 2 * b + noise[2])
    knowledge = Knowledge(forbidden=[("c", "t"), ("c", "y")], confounded=[("c", "t"), ("c", "y")])
    model = fit(table, order=[*"cty"], knowledge=knowledge)
    assert holds(effect(model), 1, 0.25) and effect(model, adjust=["c"]).upper["y"] < 0.7


def test_an_instrument_works_within_the_units_of_a_panel():
    rng = np.random.default_rng(0)
    unit = np.arange(3000) // 6
    trait = rng.normal(size=500)[unit]
    z, hidden, own, noise = rng.normal(size=(4, 3000)) + trait
    table = pd.DataFrame({"unit": unit, "z": z, "t": z + hidden + own}).assign(y=lambda f: f.t + 2 * hidden + noise)
    knowledge = Knowledge(forbidden=[("z", "y")], confounded=[("t", "y")])
    assert holds(effect(fit(table, unit="unit", order=[*"zty"], knowledge=knowledge)), 1, 0.3)


# Files


@pytest.mark.parametrize(
    "model, table, asked",
    [("within", "panel", {}), ("lived", "cohort", {"horizon": 2}), ("instrumented", "encouraged", {})],
)
def test_a_design_is_saved(request, tmp_path, model, table, asked):
    model, table = map(request.getfixturevalue, (model, table))
    model.save(tmp_path / "rows.fip", rows=True)
    model.save(tmp_path / "bare.fip")
    for loaded in (FiP.load(tmp_path / "rows.fip"), FiP.load(tmp_path / "bare.fip", table=table)):
        assert_frame_equal(effect(loaded, **asked), effect(model, **asked))
    assert list(FiP.load(tmp_path / "bare.fip").sample(5)) == list(model.feature_names_in_)
    assert b"person 7" not in (tmp_path / "bare.fip").read_bytes()


def test_other_clusters_are_not_the_fitted_rows(classes, tmp_path):
    fit(classes, cluster="g", order=["funds", "x", "t", "y"]).save(tmp_path / "model.fip")
    with pytest.raises(ValueError, match="differ in .*'g'"), warnings.catch_warnings(action="ignore"):
        FiP.load(tmp_path / "model.fip", table=classes.assign(g=np.roll(classes.g, 1)))


def test_a_curve_in_a_filed_covariate_is_not_taken_for_slow_noise():
    rng = np.random.default_rng(0)
    place = np.repeat(rng.uniform(-2, 2, size=(100, 2)), 20, axis=0) + rng.normal(0, 0.1, size=(2000, 2))
    product = place.prod(axis=1)
    table = pd.DataFrame(place, columns=["east", "north"]).assign(t=product + rng.normal(size=2000))
    table["y"] = table.t + 2 * product + rng.normal(size=2000)
    with pytest.warns(TableWarning, match="Neighbouring rows"):
        model = fit(table, order=list(table))
    with warnings.catch_warnings(action="ignore"):
        answer = effect(model)
    assert not any("blocks" in note for note in answer.attrs["notes"])
    assert answer.lower["y"] < 1 < answer.upper["y"] and answer.standard_error["y"] < 0.04


def test_an_arm_with_no_survivor_gets_no_narrow_interval_from_its_covariates():
    rng = np.random.default_rng(0)
    z, t = rng.normal(size=140), np.arange(140) % 2
    table = pd.DataFrame({"z": z, "t": t, "y": rng.exponential(np.exp(z / 2 + t)), "died": True})
    model = fit(table, censored={"y": "died"}, order=["z", "t", "y"])
    times = [1, 1.01 * table.y[t == 0].max()]
    with warnings.catch_warnings(action="ignore"):
        curves = model.survival("y", "t", times=times, interval=True, level=0.95, plot=False)
    assert curves.upper[0].iloc[-1] > 3 / 70  # The rule of three.
