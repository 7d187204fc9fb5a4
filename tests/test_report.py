"""The report: what it says, what it keeps to itself, and how a browser takes it."""

import html
import re

import designs
import numpy as np
import pandas as pd
import pytest
from browsing import chromium

from fip_nb import FiP, Knowledge
from fip_nb.estimator import presenting
from fip_nb.show.pages import figure, percent

pytestmark = pytest.mark.filterwarnings("ignore::fip_nb.table.TableWarning")
MARKUP = '<b id="bold">$site$</b>'
ORDER = Knowledge(tiers=[[MARKUP], ["age"], ["drug"], ["pain", "cured"]])


def trial(n=900, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.normal(50, 10, n), MARKUP: rng.choice(["<i>north</i>", "south"], n)})
    table["drug"] = 1 * (rng.random(n) < 1 / (1 + np.exp((50 - table.age) / 12)))
    table["pain"] = 0.2 * table.age - 2 * table.drug + (table[MARKUP] == "south") + rng.normal(size=n)
    table["cured"] = rng.random(n) < 0.3 + 0.3 * table.drug
    return table


@pytest.fixture(scope="module")
def model():
    return FiP(progress=False).fit(trial(), knowledge=ORDER)


@pytest.fixture
def written(tmp_path):
    return lambda model, **options: model.report(tmp_path / "study.html", **options).read_text(encoding="utf-8")


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.S)).split())


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page)


def test_it_opens_with_the_answer_that_effect_gives(model, written):
    page = written(model, treatment="drug", outcome="pain")
    effect, lower, upper = model.effect("pain", "drug", interval=True).iloc[0, :3]
    assert effect == pytest.approx(-2, abs=0.2)
    sentence = f"lower the average pain by {figure(-effect)} (90% interval for the change: {figure(lower)} to"
    assert f"{sentence} {figure(upper)})" in words(page).partition("What it rests on")[0]
    assert f"explain {percent(model.sensitivity('pain', 'drug').robustness_value.iloc[0])} of" in words(page)
    assert headings(page) == [
        *("What it rests on", "The data", "The graph", "The effect", "Balance and overlap"),
        *("Sensitivity to a hidden cause", "Open doubts", "Diagnostics", "To reproduce it"),
    ]
    assert not re.search(r"<b id|<i>north|<script|<link|<img|url\(|https?:|\bnan\b", page) and MARKUP in words(page)


def test_a_yes_or_no_outcome_is_in_percentage_points(model, written):
    effect = model.effect("cured", "drug").effect.iloc[1]
    sentence = f"raise the chance that cured = True by {figure(100 * effect)} percentage points"
    assert sentence in words(written(model, treatment="drug", outcome="cured"))


def test_a_dose_is_compared_between_its_quartiles(model, written):
    low, high = trial().age.quantile([0.25, 0.75]).round().astype(int)
    text = words(written(model, treatment="age", outcome="pain"))
    assert f"Setting age to {high} rather than {low}" in text and "correlation with age" in text


def test_an_effect_that_the_order_rules_out_is_not_passed_off_as_measured(model, written):
    page = written(model, treatment="pain", outcome="age")
    assert "not a measurement of zero" in page and "Balance and overlap" not in headings(page)


def test_without_a_treatment_it_reports_the_model(model, written):
    page = written(model)
    assert f"has {len(model.graph_.edges)} direct causes among 5 variables" in words(page)
    assert "The effect" not in headings(page) and "Diagnostics" in headings(page)


def test_its_code_makes_the_same_page_of_a_weighted_and_revised_study(written):
    table = trial().assign(w=np.random.default_rng(1).uniform(1, 3, 900))
    table.loc[:30, "age"] = np.nan
    options = {"weights": "w", "knowledge": ORDER, "descriptions": {"age": "age in years"}, "missing": "drop"}
    model = FiP(progress=False, random_state=4).fit(table, **options)
    model = model.with_knowledge(Knowledge(forbidden=[("age", "pain")]))
    page = written(model, treatment="drug", outcome="pain")
    assert "869 rows of the table’s 900. They are weighted by w" in words(page) and "lacks age → pain" in page
    space = {"table": table}
    exec(html.unescape(re.search("<pre>(.*)</pre>", page, re.S)[1]), space)
    assert written(space["model"], treatment="drug", outcome="pain") == page


def test_an_answer_from_an_experiment_rests_on_its_randomisation(written):
    rng = np.random.default_rng(0)
    hidden, noise, coin = rng.normal(size=(3, 2000))
    table = pd.DataFrame({"t": 1 * (hidden > 0), "y": 3 * hidden + noise})
    tried = pd.DataFrame({"t": 1 * (coin > 0), "y": 3 * hidden + noise})[:800]
    model = FiP(progress=False).fit(table, order=["t", "y"], experiments=[(tried, ["t"])])
    text = words(written(model, treatment="t", outcome="y"))
    assert "chance alone set t" in text and "An experiment on t adds 800 rows" in text
    assert "No hidden common cause." not in text and "experiments=experiments" in text


def fitted(table, options):
    return FiP(progress=False, names=False, effort=0.1).fit(table, **options)


STUDIES = {
    "instrument": (designs.instrument, "school", "wage", ["here is near", "has an F of", "school and wage share a"]),
    "front door": (designs.front_door, "smoking", "damage", ["only through tar"]),
    "within": (lambda: designs.panel(False), "law", "jobs", ["steady in a state, or common to a year", "60 units"]),
    "staggered": (designs.panel, "law", "jobs", ["Among the treated", "Parallel trends.", "compatible with zero"]),
    "series": (designs.series, "ads", "sales", ["sales in the same step", "A steady process", "ads (lag 1)"]),
    "clusters": (designs.classes, "tutor", "score", ["count the 40 clusters"]),
    "censored": (designs.follow_up, "drug", "days", ["up to a horizon of", "Censoring tells", "Survival curves"]),
}


@pytest.mark.parametrize("name", STUDIES)
def test_each_design_says_what_it_assumes_and_its_code_makes_the_same_page(name, written):
    make, treatment, outcome, phrases = STUDIES[name]
    table, options = make()
    page = written(fitted(table, options), treatment=treatment, outcome=outcome)
    assert [phrase for phrase in phrases if phrase not in words(page)] == []
    assert ("Independent rows" in page) == ({"unit", "cluster", "time"}.isdisjoint(options))
    assert ("No hidden common cause." in page) == (name in ("series", "clusters", "censored"))
    assert not re.search(r"baseline|state-\d|\bnan\b|None", words(page))
    space = {"table": table}
    exec(html.unescape(re.search("<pre>(.*)</pre>", page, re.S)[1]), space)
    assert written(space["model"], treatment=treatment, outcome=outcome) == page


def opening(page):
    return words(page).partition("What it rests on")[0]


def test_a_weak_instrument_or_none_gives_no_figure(written):
    table, options = designs.instrument(strength=0)
    assert "instrument is too weak" in opening(written(fitted(table, options), treatment="school", outcome="wage"))
    model = fitted(table, options | {"knowledge": Knowledge(confounded=[("school", "wage")])})
    page = written(model, treatment="school", outcome="wage")
    assert "Nothing identifies" in opening(page) and "estimated to" not in page and '<g class="fip-box unseen' in page


def test_trends_that_were_not_parallel_are_at_the_top(written):
    page = written(fitted(*designs.panel(drift=0.5)), treatment="law", outcome="jobs")
    assert "trends were not parallel before the start" in opening(page)


def test_a_panels_given_graph_and_its_model_are_reported(written):
    table, options = designs.panel()
    text = words(written(fitted(table, options | {"order": None, "graph": [("law", "jobs")]})))
    assert "1 direct cause among 4 variables" in text and "given by the analyst" in text and "baseline" not in text


def test_clusters_that_were_not_declared_are_not_called_independent_rows(written):
    table, options = designs.classes(is_declared=False)
    text = words(written(fitted(table, options), treatment="tutor", outcome="score"))
    assert "the table shows 40 groups" in text and "Independent rows" not in text
    waves = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["a", "b"]).rolling(5, 1).mean()
    text = words(written(fitted(waves, {})))
    assert "10 blocks of consecutive rows" in text and "Independent rows" not in text


def test_the_horizon_is_the_one_asked_for(written):
    model = fitted(*designs.follow_up())
    effect = model.effect("days", "drug", horizon=200).effect.iloc[0]
    page = written(model, treatment="drug", outcome="days", horizon=200)
    assert f"up to a horizon of 200, by {figure(effect)}" in opening(page)
    with pytest.raises(ValueError, match="not every arm"):
        written(model, treatment="drug", outcome="days", horizon=5000)


def test_a_row_that_the_answer_hangs_on_is_not_named(written):
    table = trial().set_axis([f"patient-{number}" for number in range(900)])
    table.loc["patient-7", "pain"] = 500
    model = FiP(progress=False).fit(table, knowledge=ORDER)
    assert "patient-7" in str(model.effect("pain", "drug").attrs["notes"])
    page = written(model, treatment="drug", outcome="pain")
    assert "hangs on 1 of" in page and "patient-" not in page


def test_it_holds_no_row_and_no_rare_level(written):
    table = trial().set_axis([f"patient-{number}" for number in range(900)])
    table[MARKUP] = pd.Categorical(table[MARKUP], ["Atlantis", "<i>north</i>", "south", "Unused"])
    table.iloc[:3, 1] = "Atlantis"
    table.iloc[5, 0] = 98.7654
    model = FiP(progress=False).fit(table, knowledge=ORDER)
    for asked in [{}, {"treatment": MARKUP, "outcome": "pain"}, {"treatment": "age", "outcome": MARKUP}]:
        page = written(model, **asked)
        assert "1 rare level not named" in words(page) and not re.search("Atlantis|Unused|patient-", page)
        assert not re.search(r"98\.[78]", words(page)) and 'class="rows"' not in page
    with pytest.raises(ValueError, match="10 or more rows"):
        written(model, treatment=MARKUP, outcome="pain", values=["south", "Atlantis"])


def test_an_outcome_that_few_rows_have_is_refused(written):
    model = FiP(progress=False).fit(trial().assign(cured=np.arange(900) < 4), knowledge=ORDER)
    with pytest.raises(ValueError, match="'cured' varies in fewer than 10 rows"):
        written(model, treatment="drug", outcome="cured")


def test_a_failure_leaves_the_old_file_and_a_bad_path_costs_no_work(model, tmp_path, monkeypatch):
    path = tmp_path / "study.html"
    path.write_text("old")
    with pytest.raises(ValueError, match="did you mean 'pain'"):
        model.report(path, treatment="drug", outcome="pian")
    assert path.read_text() == "old" and [*tmp_path.iterdir()] == [path]
    monkeypatch.delattr(presenting, "report_page")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        model.report(tmp_path / "absent/study.html")


def test_a_model_without_rows_says_how_to_get_them(model, tmp_path, written):
    model.save(tmp_path / "model.fip")
    with pytest.raises(ValueError, match="table=table"):
        written(FiP.load(tmp_path / "model.fip"))


@pytest.mark.slow
def test_in_a_browser_it_asks_for_nothing_and_fits_a_phone_and_paper(model, tmp_path):
    path = model.report(tmp_path / "study.html", treatment="drug", outcome="pain")
    asked = []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert page.locator("#bold").count() == 0 and page.locator("g.fip-box:visible").count() == 5
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.set_viewport_size({"width": 670, "height": 1000})  # A4, less its margins.
        page.emulate_media(media="print")
        assert page.evaluate("[...document.querySelectorAll('html, .fip-graph')].every(e => e.scrollWidth <= 670)")
    assert asked == [path.as_uri()]
