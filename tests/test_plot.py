"""The geometry of drawn graphs."""

import itertools

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon

from fip_nb.plot import draw_graph


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def patches(ax, kind):
    return [patch for patch in ax.patches if isinstance(patch, kind)]


def boxes(ax):
    """Each label's box, in pixels."""
    drawn = patches(ax, FancyBboxPatch)
    return {text.get_text(): box.get_window_extent() for text, box in zip(ax.texts[-len(drawn) :], drawn)}


def random_graph(d, density):
    rng = np.random.default_rng(d)
    labels = [f"{'long ' * rng.integers(3)}x{number}" for number in range(d)]
    graph = nx.empty_graph([*labels, "alone", "two\nlines"], nx.DiGraph)
    graph.add_edges_from(edge for edge in itertools.combinations(labels, 2) if rng.random() < density)
    return graph


@pytest.mark.parametrize("d, density", [(3, 0), (11, 0.7), (50, 0.08)])
@pytest.mark.parametrize("own_axes", [False, True])
def test_nothing_overlaps(d, density, own_axes):
    graph = random_graph(d, density)
    given = Figure(figsize=(9, 6), dpi=200).add_subplot() if own_axes else None
    ax = draw_graph(graph, ax=given)
    assert ax is given or not own_axes
    box = boxes(ax)
    assert set(box) == set(graph)
    assert not any(first.overlaps(second) for first, second in itertools.combinations(box.values(), 2))
    for text in ax.texts:
        for corner in text.get_window_extent().corners():
            assert box[text.get_text()].contains(*corner) and ax.bbox.contains(*corner)

    drawn = []
    for line, head in zip(patches(ax, PathPatch), patches(ax, Polygon), strict=True):
        curves = [curve(np.linspace(0, 1, 20)) for curve, _ in line.get_path().iter_bezier()]
        points, tip = ax.transData.transform(np.vstack(curves)), ax.transData.transform(head.get_xy()[0])
        assert not any(one.padded(-0.5).count_contains(points) for one in box.values())
        assert points[0, 0] < tip[0]
        drawn.append(tuple(next(n for n in box if box[n].padded(0.5).contains(*end)) for end in (points[0], tip)))
    assert sorted(drawn) == sorted(graph.edges)
    assert all(box["alone"].y1 < box[node].y0 for node in graph if graph.degree(node))


def test_crossings_are_removed():
    graph = nx.empty_graph("abcxyz", nx.DiGraph)
    graph.add_edges_from(["az", "by", "cx"])
    box = boxes(draw_graph(graph))
    assert "".join(sorted("abcxyz", key=lambda node: (-round(box[node].y0), node))) == "azbycx"


def test_order_breaks_ties():
    box = boxes(draw_graph(nx.DiGraph(["ac", "bc"]), order=["b", "a", "c"]))
    assert box["b"].y0 > box["a"].y0


def test_labels_are_plain_text():
    labels = [r"$\notacommand$", "a $b$ <c>", 'it\'s "größe"', 3, ("a", 1)]
    settings = dict(plt.rcParams)
    ax = draw_graph(nx.path_graph(labels, nx.DiGraph))
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == [str(label) for label in labels]
    assert {name for name in settings if plt.rcParams[name] != settings[name]} <= {"backend"}


def test_width_grows_with_the_score():
    graph = nx.DiGraph((0, effect, {"score": score}) for effect, score in enumerate([0, 0.1, 3, 100, np.inf], 1))
    widths = [line.get_linewidth() for line in patches(draw_graph(graph), PathPatch)]
    assert 0.5 < widths[0] < widths[1] < widths[2] < widths[3] == widths[4] < 4


def test_frequencies():
    graph = nx.DiGraph(["ab", "ac"])
    graph.add_node("d")
    frequencies = nx.to_pandas_adjacency(graph)
    for (cause, effect), share in {"ab": 0.3, "ba": 0.7, "cd": 0.6, "bc": 0.1}.items():
        frequencies.loc[cause, effect] = share
    ax = draw_graph(graph, frequencies=frequencies.iloc[::-1])
    assert [text.get_text() for text in ax.texts[:-4]] == ["30%", "100%", "70%", "60%"]
    lines = patches(ax, PathPatch)
    assert [line.get_linestyle() in ("-", "solid") for line in lines] == [True, True, False, False]
    assert lines[0].get_alpha() < lines[1].get_alpha()
    assert boxes(ax)["a"].padded(0.5).contains(*ax.transData.transform(patches(ax, Polygon)[2].get_xy()[0]))
    assert set(graph.edges) == {("a", "b"), ("a", "c")}


def test_bad_input_opens_no_figure():
    graph = nx.DiGraph(["ab"])
    frequencies = nx.to_pandas_adjacency(graph)
    for given, options, message in [
        (nx.Graph(graph), {}, "DiGraph"),
        (nx.DiGraph(), {}, "no nodes"),
        (nx.DiGraph(["ab", "ba"]), {}, "cycle"),
        (graph, {"order": ["A"]}, "did you mean 'a'"),
        (graph, {"frequencies": frequencies * 100}, "between 0 and 1"),
        (graph, {"frequencies": frequencies.drop("b")}, "'b'"),
        (graph, {"frequencies": frequencies.to_numpy()}, "DataFrame"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            draw_graph(given, **options)
    assert not plt.get_fignums()
