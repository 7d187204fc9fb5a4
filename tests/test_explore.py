"""The explorer and `with_knowledge`: in Python, and under real clicks in JupyterLab."""

import inspect
import re
import subprocess
import sys

import designs
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from browsing import ROOT, chromium, command, jupyterlab
from matplotlib.figure import Figure

from fip_nb import FiP, Knowledge, simulate
from fip_nb.learn import mechanisms, search
from fip_nb.scm.terms import Curve
from fip_nb.show import edits
from fip_nb.show.diagram import MOST_DRAWN

pytestmark = pytest.mark.filterwarnings("ignore::fip_nb.table.TableWarning")
MARKUP = '<b id="bold">$w$ & "co"</b>'


def study(last="w"):
    """A unit of t adds 1 to y. Without the adjustment for z, it seems to add 1.5."""
    table = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (1500, 4)), columns=["z", "t", "y", last])
    table["t"] += table.z
    table["y"] += table.t + table.z
    table[last] += table.y
    return table


@pytest.fixture(scope="module")
def model():
    return FiP(progress=False, names=False).fit(study())


@pytest.fixture
def explorer(model):
    return model.explore(treatment="t", outcome="y", values=[0, 1])


def test_an_edit_moves_the_effect_and_leaves_the_original_alone(model, explorer):
    before = model.sample(20, random_state=0), nx.to_dict_of_dicts(model.graph_), model.order_
    explorer.reverse("z", "t")
    assert explorer.effects.step.tolist() == ["as fitted", "t → z"]
    assert explorer.effects.effect.tolist() == pytest.approx([1, 1.5], abs=0.12)
    assert explorer.knowledge == Knowledge(required=[("t", "z")])
    assert explorer.model.graph_.edges["t", "z"]["basis"] == "knowledge"
    assert model.sample(20, random_state=0).equals(before[0])
    assert (nx.to_dict_of_dicts(model.graph_), model.order_) == before[1:]
    explorer.undo()
    assert explorer.knowledge == Knowledge() and explorer.model.sample(20, random_state=0).equals(before[0])


def test_the_code_gives_the_same_model_and_effect(model, explorer):
    explorer.forbid("y", "w")
    explorer.reverse("z", "t")
    explorer.require("y", "w")
    explorer.forbid("z", "y")
    assert explorer.knowledge == Knowledge(required=[("t", "z"), ("y", "w")], forbidden=[("z", "y")])
    *statements, last = explorer.code.splitlines()
    space = {"model": model}
    exec("\n".join(statements), space)
    assert space["revised"].sample(20, random_state=0).equals(explorer.model.sample(20, random_state=0))
    figures = ["effect", "lower", "upper"]
    assert eval(last, space)[figures].iloc[0].tolist() == explorer.effects[figures].iloc[-1].tolist()
    anew = FiP(progress=False).fit(study(), knowledge=explorer.knowledge)
    assert anew.graph_.has_edge("t", "z") and not anew.graph_.has_edge("z", "y")


def test_only_what_changed_is_searched_and_fitted(model, monkeypatch):
    searched, fitted = [], []
    find, plan = search._parents_and_shares, mechanisms.plan
    monkeypatch.setattr(search, "_parents_and_shares", lambda *given: searched.append(given[-1]) or find(*given))
    monkeypatch.setattr(mechanisms, "plan", lambda *given: fitted.append(given[1:3]) or plan(*given))
    revised = model.with_knowledge(Knowledge(forbidden=[("y", "w")]))
    assert set(revised.graph_.predecessors("w")) == {"z", "t"}
    assert searched == [3] and [variable for variable, parents in fitted if parents] == [3]


def test_a_bound_that_a_parent_sets_survives_a_new_order():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.uniform(1, 10, 2000), "b": rng.uniform(1, 10, 2000)})
    table["y"] = table.a * rng.beta(2, 1, 2000)
    model = FiP(progress=False).fit(table, graph=[("a", "y")])
    revised = model.with_knowledge(Knowledge(required=[("b", "a")]))
    assert revised.order_ == [*"bay"] and revised._model.scm.mechanisms[2].bounds
    assert revised.sample(500, do={"a": 2.0}, random_state=0).y.max() == pytest.approx(2, abs=0.1)


def test_a_network_survives_a_new_order_and_a_file(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).uniform(-2, 2, (2000, 3)), columns=[*"aby"])
    table["b"] += 0.3 * table.a
    table["y"] = 0.1 * table.y + np.sin(1.5 * table.a * table.b) + table.a
    model = FiP(progress=False, effort=0.5).fit(table, graph=[("a", "b"), ("a", "y"), ("b", "y")])
    revised = model.with_knowledge(Knowledge(required=[("b", "a")]))
    assert revised.order_ == [*"bay"] and Curve in map(type, revised._model.scm.mechanisms[2].location)
    revised.save(tmp_path / "revised.fip", rows=True)
    for each in (revised, FiP.load(tmp_path / "revised.fip")):
        np.testing.assert_allclose(each.noise(table).y, model.noise(table).y, atol=1e-9)


def test_choosing_the_outcome_as_the_treatment_swaps_them(explorer):
    explorer.act("ask", 2, 2)
    assert "The effect of y on t" in explorer.html and explorer.effects.effect.tolist() == [0]


def test_a_cycle_is_refused_and_drawn(explorer):
    with pytest.raises(ValueError, match="cycle z → t → y → z"):
        explorer.reverse("z", "y")
    assert len(re.findall(r'<g class="fip-arrow [a-z ]*cycle', explorer.html)) == 3
    assert explorer.knowledge == Knowledge() and not explorer.busy


def test_an_edit_may_overrule_a_given_edge_but_not_a_tier():
    given = FiP(progress=False).fit(study(), graph=[("z", "t"), ("t", "y")]).explore()
    given.reverse("z", "t")
    given.require("y", "w")
    assert set(given.model.graph_.edges) == {("t", "z"), ("t", "y"), ("y", "w")}
    tiered = FiP(progress=False).fit(study(), knowledge=Knowledge(tiers=[["z"], ["t"]])).explore()
    with pytest.raises(ValueError, match="'z' comes before 't'"):
        tiered.reverse("z", "t")


def test_the_effect_is_shown_while_it_is_still_busy(explorer):
    seen = []
    explorer.observe(lambda change: seen.append((explorer.busy, "t → z</th>" in change.new)), "html")
    explorer.reverse("z", "t")
    assert len(seen) > 1 and set(seen) == {(True, True)} and not explorer.busy


def test_an_interrupted_edit_leaves_the_last_step(explorer, monkeypatch):
    def interrupt(*given):
        raise KeyboardInterrupt

    before = explorer.html
    monkeypatch.setattr(edits, "revised", interrupt)
    with pytest.raises(KeyboardInterrupt):
        explorer.reverse("z", "t")
    assert explorer.html == before and not explorer.busy and len(explorer.effects) == 1


def test_the_first_question_is_the_one_that_the_effect_hangs_on():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 4)), columns=[*"tyuv"])
    table["y"] += 0.4 * table.t
    table["v"] += 3 * table.u
    explorer = FiP(progress=False, names=False).fit(table).explore(treatment="t", outcome="y", values=[0, 1])
    assert set(re.findall(r'data-action="answer" data-columns="(.*?)"', explorer.html)[:2]) == {"0,1", "1,0"}
    explorer.act("answer", 0, 1)
    explorer.act("answer", 1, 0)
    assert explorer.effects.effect.tolist()[1:] == pytest.approx([0.4, 0], abs=0.08)


def test_a_wide_graph_is_cut_down_to_the_question():
    table = simulate.random_scm("LIN IN", 40, random_state=1001).sample(400, random_state=0)
    explorer = FiP(progress=False).fit(table, graph=zip(table.columns, table.columns[1:])).explore()

    def drawn():
        return re.findall(r'<text y="3.6">(.*?)</text>', explorer.html)

    explorer.act("ask", 20, 25)
    assert len(drawn()) == MOST_DRAWN and set(table.columns[20:26]) < set(drawn())
    explorer.act("look", 3)
    assert set(table.columns[2:5]) < set(drawn())
    explorer.act("zoom")
    assert len(drawn()) == 40


def awkward():
    """Levels with markup, a constant, gaps, weights, a pile at zero and labels that are not text."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({MARKUP: rng.choice(["<i>a</i>", "b", "c"], 400), "same": 1, 0: rng.integers(18, 80, 400)})
    table[("is", "old")] = table[0] + 10 * rng.normal(size=400) > 50
    table["spend"] = (rng.random(400) < 0.2) * rng.lognormal(1 + (table[MARKUP] == "b"))
    table.loc[:20, 0] = np.nan
    return table.assign(weight=rng.uniform(1, 2, 400))


def test_every_view_of_an_awkward_table_keeps_its_labels_as_text():
    graph = [(MARKUP, "spend"), (0, ("is", "old")), (("is", "old"), MARKUP)]
    explorer = FiP(progress=False).fit(awkward(), weights="weight", graph=graph).explore(outcome="spend")
    views = [("select", column) for column in range(4)] + [("select", 0, 3), ("select", 1, 2), ("select", 2, 0)]
    for action in [*views, ("ask", 0, 3), ("ask", 1, 0), ("ask", 3, 2), ("ask", 1, 2), ("forbid", 0, 3)]:
        explorer.act(*action)
        assert "fip-chart" in explorer.html and "&lt;b id=" in explorer.html
        assert not re.search(r"<b id|<i>|\bnan\b", explorer.html)


def test_a_model_with_an_experiment_can_be_edited():
    tried = study().assign(w=np.random.default_rng(1).uniform(-1, 1, 1500))[:300]
    explorer = FiP(progress=False).fit(study(), experiments=[(tried, ["w"])]).explore(treatment="t", outcome="y")
    explorer.reverse("z", "t")
    first, second = explorer.effects.effect
    assert second / first == pytest.approx(1.5, abs=0.15) and explorer.model.graph_.has_edge("y", "w")


def test_a_callers_torch_modes_do_not_reach_an_edit(model, explorer):
    with torch.inference_mode(), torch.device("meta"):
        explorer.reverse("z", "t")
    expected = model.with_knowledge(explorer.knowledge).sample(5, random_state=0)
    assert explorer.model.sample(5, random_state=0).equals(expected)


def fitted(table, options):
    return FiP(progress=False, names=False, effort=0.1).fit(table, **options)


def test_a_hidden_cause_takes_the_answer_away_until_there_is_an_instrument():
    table, options = designs.instrument()
    model = fitted(table, {"order": options["order"]})
    explorer = model.explore(treatment="school", outcome="wage", values=[0, 1])
    before = explorer.html
    explorer.act("confound", 2, 3)
    assert "Nothing identifies" in explorer.html and len(explorer.effects) == 1
    assert explorer.html.count('<g class="fip-arrow unseen') == 2 and "None" not in explorer.html
    assert "fip-frame" not in explorer.html and "mechanisms cannot say what setting" in explorer.html
    assert re.search(r'data-action="forbid" data-columns="0,3">No near → wage', explorer.html)
    with pytest.raises(ValueError, match="already said"):
        explorer.confound("wage", "school")

    explorer.act("forbid", 0, 3)
    assert explorer.effects.effect.tolist() == pytest.approx([2, 1], abs=0.12) and "Instrument (near)" in explorer.html
    assert explorer.knowledge == Knowledge(forbidden=[("near", "wage")], confounded=[("school", "wage")])
    assert explorer.model.graph_.graph["confounded"] == [("school", "wage")] and not model.graph_.graph
    assert "?" in [text.get_text() for text in explorer.model.plot(Figure().add_subplot()).texts]
    *statements, last = explorer.code.splitlines()
    space = {"model": model}
    exec("\n".join(statements), space)
    assert eval(last, space).lower.iloc[0] == explorer.effects.lower.iloc[-1]

    explorer.undo()
    explorer.undo()
    assert explorer.html.replace("Took back a hidden cause of school and wage.", "") == before


def test_a_hidden_cause_away_from_the_question_keeps_the_answer_and_the_slider(explorer):
    explorer.confound("z", "w")
    assert explorer.effects.effect.nunique() == 1 and "fip-frame" in explorer.html


@pytest.fixture(scope="module")
def panel():
    return fitted(*designs.panel())


def test_a_panel_never_shows_its_baselines(panel):
    explorer = panel.explore(treatment="law", outcome="jobs")
    assert "Difference in differences" in explorer.html and explorer.html.count('<g class="fip-box') == 4
    for action in [("select", 2, 3), ("forbid", 1, 3), ("confound", 1, 2), ("look", 0), ("ask", 0, 3)]:
        explorer.act(*action)
        assert "baseline" not in explorer.html
    assert "does not vary beyond" in explorer.html and "fip-frame" not in explorer.html
    with pytest.raises(ValueError, match="'coast' comes before 'jobs'"):
        explorer.require("jobs", "coast")
    with pytest.raises(ValueError, match="table lacks"):
        explorer.ask("law (baseline)", "jobs")
    with pytest.raises(ValueError, match="table lacks"):
        panel.with_knowledge(Knowledge(required=[("law (baseline)", "prices")]))


def test_a_series_is_edited_within_a_step():
    explorer = fitted(*designs.series()).explore(treatment="ads", outcome="sales", values=[0, 1])
    assert explorer.effects.effect[0] == pytest.approx(1, abs=0.15) and "within one step" in explorer.html
    explorer.confound("ads", "sales")
    assert "Nothing identifies" in explorer.html and "(lag" not in explorer.html
    explorer.act("select", 1)
    assert re.search(r"not drawn: [^<]*sales \(lag 1\)", explorer.html)


def test_a_panels_summaries_are_of_the_users_columns():
    table, options = designs.panel(is_staggered=False)
    model = fitted(table, options | {"order": None})
    model = model.with_knowledge(Knowledge(required=[("jobs", "law")]))
    diagnosis = model.diagnose()
    assert f"4 variables and {len(model.graph_.edges)} edges" in str(model) and "steady in a state" in str(model)
    assert [*model.equations()] == [*diagnosis.table.index] == model.order_
    assert "baseline" not in f"{model} {model._repr_html_()} {model.columns_.parents} {model.doubts()} {diagnosis}"
    assert "Added by the design" in str(model.equations())


def test_clusters_do_not_set_off_the_diagnostics():
    rng = np.random.default_rng(0)
    room = np.arange(1200) // 40
    table = pd.DataFrame(rng.normal(size=(30, 4))[room] + 0.3 * rng.normal(size=(1200, 4)), columns=[*"abcd"])
    assert fitted(table.assign(room=room), {"cluster": "room", "graph": []}).diagnose().ok
    table["d"] = table.c + rng.normal(size=1200)
    assert "'c' and 'd'" in fitted(table.assign(room=room), {"cluster": "room", "graph": []}).diagnose().findings[0]


def test_a_censored_outcome_always_shows_its_horizon():
    model = fitted(*designs.follow_up())
    explorer = model.explore(treatment="drug", outcome="days")
    horizon = int(re.search(r"drug on days up to (\d+)<", explorer.html)[1])
    assert explorer.effects.effect[0] == model.effect("days", "drug", horizon=horizon).effect.iloc[0]
    explorer.act("stop", 200)
    assert "up to 200<" in explorer.html and "horizon=200" in explorer.code
    assert explorer.effects.equals(model.explore(treatment="drug", outcome="days", horizon=200).effects)
    assert all(float(mean) < 200 for mean in re.findall(r"mean outcome of ([\d.]+)", explorer.html))
    for late, message in {5000: "not every arm", -1: "positive number"}.items():
        with pytest.raises(ValueError, match=message):
            explorer.act("stop", late)
        assert message in explorer.html and "up to 200<" in explorer.html


def test_an_estimate_does_not_wait_for_an_interval_that_spans_several_orders():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=[*"zty"]).cumsum(axis=1)
    table["y"] += table.z
    model = FiP(progress=False, names=False).fit(table, knowledge=Knowledge(leaves=["y"]))
    explorer = model.explore(treatment="t", outcome="y")
    seen = []
    explorer.observe(lambda change: seen.append('"number">…' in change.new), "html")
    explorer.require("t", "y")
    assert seen == [True, False, False]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"treatment": "tt"}, "table lacks"),
        ({"treatment": "y", "outcome": "y"}, "different columns"),
        ({"treatment": "t", "outcome": "y", "values": [1, 1]}, "different values"),
        ({"values": [0, 1]}, "needs a `treatment`"),
        ({"horizon": 10}, "`horizon` needs a `treatment`"),
        ({"treatment": "t", "outcome": "y", "horizon": 10}, "outcome that is a time"),
        ({"level": 90}, "between 0 and 1"),
    ],
)
def test_bad_arguments_are_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        model.explore(**options)


def test_a_model_without_rows_says_how_to_get_them(model, tmp_path):
    model.save(tmp_path / "model.fip")
    with pytest.raises(ValueError, match="table=table"):
        FiP.load(tmp_path / "model.fip").explore()


def test_the_papers_preset_is_told_to_fit_again():
    paper = FiP(progress=False, preset="paper", max_epochs=1).fit(study()[:200], order=[*"ztyw"])
    with pytest.raises(ValueError, match="Fit it again with `knowledge=`"):
        paper.with_knowledge(Knowledge(forbidden=[("z", "t")]))


@pytest.mark.slow
def test_the_estimator_does_not_import_the_widget():
    script = "import sys; from fip_nb import FiP; print(*{'anywidget', 'ipywidgets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split() == []


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with chromium() as browser, jupyterlab(browser, tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture(scope="module")
def notebook(lab):
    imports = "import numpy as np, pandas as pd\nfrom fip_nb import FiP"
    fit = f"model = FiP(progress=False, names=False).fit(study({MARKUP!r}))"
    return lab.run("\n".join([imports, inspect.getsource(study), fit]), "model.explore()")


@pytest.fixture
def page(notebook):
    """The notebook with a new explorer, whose question is chosen in its menus."""
    from playwright.sync_api import expect

    notebook.locator(".fip-live").evaluate("old => old.className = ''")
    notebook.evaluate("jupyterapp.shell.currentWidget.content.activeCellIndex = 1")
    command(notebook, "notebook:run-cell")
    for name, label in {"treatment": "t", "outcome": "y"}.items():
        notebook.locator(f".fip-live select[name={name}]").select_option(label=label)
        expect(notebook.locator(".fip-live")).to_have_attribute("aria-busy", "false")
    return notebook


def effects(page, count):
    """The figures on the page, once there are so many and the kernel is done."""
    from playwright.sync_api import expect

    figures = page.locator(".fip-live[aria-busy=false] .fip-answers b")
    expect(figures).to_have_count(count)
    return [float(text) for text in figures.all_inner_texts()]


@pytest.mark.slow
def test_in_jupyterlab_by_mouse(lab, page):
    [first] = effects(page, 1)
    page.locator('g[data-columns="0,1"] .head').click()
    page.get_by_text("Its direction rests on the numbers").wait_for()
    page.locator(".fip-live").evaluate(
        "el => new MutationObserver(() => { window.said ||= el.querySelector('.fip-status').innerText })"
        ".observe(el, {attributeFilter: ['aria-busy']})"
    )
    page.get_by_role("button", name="Reverse").click()
    assert effects(page, 2) == pytest.approx([first, 1.5 * first], rel=0.1)
    assert page.evaluate("window.said") == "Working…"
    assert "Knowledge(required=[('t', 'z')])" in page.locator(".fip-code").inner_text()

    page.locator("select[name=cause]").select_option(label="y")
    page.locator("select[name=effect]").select_option(label="z")
    page.get_by_role("button", name="Forbid").click()
    effects(page, 3)
    page.locator("select[name=effect]").select_option(label="t")
    page.get_by_role("button", name="Require").click()
    page.locator(".fip-message.refused", has_text="t → z → y → t").wait_for()
    assert page.locator(".fip-live g.cycle").count() == 3

    page.get_by_role("button", name="Undo").click()
    effects(page, 2)
    assert page.locator(".fip-live #bold, .fip-live mjx-container").count() == 0 and not lab.outside
    assert page.locator("select[name=cause] option").last.inner_text() == MARKUP


@pytest.mark.slow
def test_in_jupyterlab_a_hidden_cause_is_declared_and_taken_back(page):
    [first] = effects(page, 1)
    page.locator('g[data-columns="1,2"] .head').click()
    page.locator(".fip-selection").get_by_role("button", name="Hidden cause").click()
    page.locator(".fip-live[aria-busy=false] .fip-note", has_text="Nothing identifies").wait_for()
    assert (
        page.locator(".fip-live g.fip-box.unseen").is_visible() and not page.locator(".fip-live [type=range]").count()
    )
    page.get_by_role("button", name="No z → y").click()
    assert effects(page, 2) == pytest.approx([first, 2 * first], rel=0.1)
    assert "confounded=[('t', 'y')]" in page.locator(".fip-code").inner_text()
    page.get_by_role("button", name="Undo").click()
    effects(page, 1)
    page.get_by_role("button", name="Undo").click()
    page.locator(".fip-live .fip-frame:visible").wait_for()
    assert page.locator(".fip-live g.unseen").count() == 0


@pytest.mark.slow
def test_in_jupyterlab_by_keyboard(page):
    page.locator("select[name=variable]").focus()
    for key in ["Tab", "Tab", "Enter"]:  # Past Undo, to the first arrow.
        page.keyboard.press(key)
    page.locator(".fip-selection h4", has_text="z → t").wait_for()
    assert page.locator(":focus").get_attribute("data-columns") == "0,1"
    frame = page.locator(".fip-frame:visible")
    page.locator(".fip-live input[type=range]").focus()
    high = frame.locator(".drawn").first.get_attribute("d")
    page.keyboard.press("Home")
    assert frame.locator(".drawn").first.get_attribute("d") != high and "t = -" in frame.inner_text()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    effects(page, 2)
    assert page.locator(":focus").inner_text() == "Undo"
    page.keyboard.press("Enter")
    effects(page, 1)
    assert "t = -" in frame.inner_text()


@pytest.mark.slow
def test_in_jupyterlab_a_horizon_is_typed(lab):
    fit = "table, options = follow_up()\nmodel = FiP(progress=False, names=False, effort=0.1).fit(table, **options)"
    explore = "model.explore(treatment='drug', outcome='days', horizon=200)"
    page = lab.run(f"{inspect.getsource(designs)}\nfrom fip_nb import FiP\n{fit}", explore)
    [first] = effects(page, 1)
    page.get_by_label("horizon").fill("400")
    page.keyboard.press("Enter")
    page.locator(".fip-live h4", has_text="up to 400").wait_for()
    assert effects(page, 1)[0] > 2 * first


@pytest.mark.slow
def test_in_jupyterlab_the_theme_is_followed_and_a_picture_stays(page):
    def brightness():
        colour = page.locator(".fip-live .fip-box text").first.evaluate("text => getComputedStyle(text).fill")
        return np.mean([*map(int, re.findall(r"\d+", colour))])

    assert brightness() < 80
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    page.wait_for_selector("body[data-jp-theme-light=false]", state="attached")
    assert brightness() > 180
    assert page.locator(".fip-graph:visible").count() == 1
    outputs = page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells[1].outputs")
    reader = page.context.browser.new_page(java_script_enabled=False)
    reader.set_content("".join(outputs[-1]["data"]["text/html"]))
    assert reader.locator("g.fip-box:visible").count() == 4 and reader.locator("button").count() == 0
