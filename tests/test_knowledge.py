"""Knowledge, orders and graphs as constraints."""

import dataclasses
import itertools

import networkx as nx
import numpy as np
import pytest
import torch

from fip_nb.table.knowledge import Constraints, Knowledge, graph_constraints, order_constraints

LABELS = ["age", "sex", "bmi", "bp"]


def pairs(matrix, labels=LABELS):
    return {(labels[cause], labels[effect]) for cause, effect in matrix.nonzero().tolist()}


def test_nothing_known():
    for known in [Knowledge().constraints(LABELS), Constraints.unconstrained(4)]:
        assert not known.before.any() and not known.required.any()
        assert pairs(known.allowed) == set(itertools.permutations(LABELS, 2))


def test_partial_tiers():
    known = Knowledge(tiers=[["age"], [], ["bmi", "bp"]], forbidden=[("sex", "bp")]).constraints(LABELS)
    assert pairs(known.before) == {("age", "bmi"), ("age", "bp")}
    assert pairs(~known.allowed) == {("bmi", "age"), ("bp", "age"), ("sex", "bp"), *zip(LABELS, LABELS)}


def test_roots_and_leaves():
    known = Knowledge(roots=["age", "sex"], leaves=["bp"]).constraints(LABELS)
    expected = {("age", "bmi"), ("sex", "bmi"), ("age", "bp"), ("sex", "bp"), ("bmi", "bp")}
    assert pairs(known.before) == pairs(known.allowed) == expected
    assert not Knowledge(leaves=["bmi", "bp"]).constraints(LABELS).allowed[2:].any()


@pytest.mark.parametrize("seed", range(5))
def test_before_is_the_transitive_closure(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(12).tolist()
    edges = [edge for edge in itertools.combinations(order, 2) if rng.random() < 0.15]
    tiers, labels = [order[:2], order[5:7]], list(range(12))
    known = Knowledge(tiers=tiers, required=edges).constraints(labels)
    closure = nx.transitive_closure(nx.DiGraph([*edges, *itertools.product(*tiers)]))
    assert pairs(known.before, labels) == set(closure.edges) and pairs(known.required, labels) == set(edges)
    assert torch.equal(~known.allowed, known.before.T | torch.eye(12, dtype=torch.bool))


def test_knowledge_is_a_frozen_copy():
    tiers = [["age"], ["bmi"]]
    knowledge = Knowledge(tiers)
    tiers[0].append("bp")
    assert {knowledge} == {Knowledge((("age",), ("bmi",)))}
    with pytest.raises(dataclasses.FrozenInstanceError):
        knowledge.tiers = ()


def test_integer_and_tuple_labels():
    labels = [2, 0, ("a", 1)]
    known = Knowledge(tiers=[np.array([0]), [("a", 1)]], required=[(("a", 1), 2)]).constraints(labels)
    assert pairs(known.before, labels) == {(0, ("a", 1)), (("a", 1), 2), (0, 2)}


@pytest.mark.parametrize(
    "given, message",
    [
        ({"required": [("age", "bmi"), ("bmi", "bp"), ("bp", "age")]}, "'age' -> 'bmi' -> 'bp' -> 'age'"),
        ({"required": [("bp", "bp")]}, "'bp' -> 'bp'"),
        ({"tiers": [["age"], ["bp"]], "required": [("bp", "age")]}, "earlier tier.*is required"),
        ({"tiers": [["age"], ["bp"]], "roots": ["bp"]}, "'bp' is a root"),
        ({"leaves": ["age"], "required": [("age", "bp")]}, "'age' is a leaf"),
        ({"required": [("age", "bp")], "forbidden": [("age", "bp")]}, "'age' -> 'bp' is both"),
        ({"tiers": [["age"], ["age", "bp"]]}, "'age' more than once"),
        ({"roots": ["age"], "leaves": ["age"]}, "'age' is among both"),
        ({"tiers": ["age", "bp"]}, "`tiers`.*in place of a list"),
        ({"roots": "age"}, "`roots`.*in place of a list"),
        ({"roots": [["age"]]}, "`roots`.*in place of a label"),
        ({"required": ("bp", "age")}, "`required`.*in place of a list"),
        ({"forbidden": [("age", "bmi", "bp")]}, "`forbidden`.*pairs"),
        ({"forbidden": [{"age", "bp"}]}, "`forbidden`.*pairs"),
    ],
)
def test_bad_knowledge_fails_without_a_table(given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Knowledge(**given)


@pytest.mark.parametrize(
    "argument, value",
    [("tiers", [["BMI"]]), ("required", [("age", "BMI")]), ("forbidden", [("BMI", "age")]), ("leaves", ["BMI"])],
)
def test_unknown_labels(argument, value):
    with pytest.raises(ValueError, match=f"`{argument}`.*'BMI' .did you mean 'bmi'"):
        Knowledge(**{argument: value}).constraints(LABELS)


def test_order():
    order = ["bp", "age", "bmi", "sex"]
    known = order_constraints(order, LABELS)
    assert pairs(known.before) == pairs(known.allowed) == set(itertools.combinations(order, 2))
    assert pairs(order_constraints(["bp", "age"], LABELS, optional=["sex", "bmi"]).before) == {("bp", "age")}


@pytest.mark.parametrize(
    "order, message",
    [
        (["age", "sex", "bmi"], "lacks 'bp'"),
        ([*LABELS, "age"], "'age' more than once"),
        (["age", "sex", "bmi", "BP"], "did you mean 'bp'"),
        (set(LABELS), "no order"),
        ("age", "in place of a list"),
    ],
)
def test_bad_order(order, message):
    with pytest.raises((ValueError, TypeError), match=message):
        order_constraints(order, LABELS)


@pytest.mark.parametrize("form", [list, set, iter, nx.DiGraph, lambda edges: nx.DiGraph(edges).edges])
def test_graph(form):
    edges = [("bp", "bmi"), ("bmi", "age")]
    known = graph_constraints(form(edges), LABELS)
    assert pairs(known.required) == pairs(known.allowed) == set(edges)
    assert pairs(known.before) == {*edges, ("bp", "age")}
    assert not graph_constraints(form([]), LABELS).allowed.any()


@pytest.mark.parametrize(
    "graph, message",
    [
        ([("age", "bp"), ("bp", "age")], "'age' -> 'bp' -> 'age'"),
        ([("Age", "bp")], "did you mean 'age'"),
        (nx.empty_graph(["height"], nx.DiGraph), "'height'"),
        (nx.Graph([("age", "bp")]), "directed"),
        (np.zeros((4, 4)), "adjacency matrix"),
    ],
)
def test_bad_graph(graph, message):
    with pytest.raises((ValueError, TypeError), match=message):
        graph_constraints(graph, LABELS)


def test_combining():
    first, second = (Knowledge(required=[edge]).constraints(LABELS) for edge in [("age", "bmi"), ("bmi", "bp")])
    both = Constraints.unconstrained(4) & first & second
    assert both.before[0, 3] and not both.allowed[3, 0] and both.required.sum() == 2
    with pytest.raises(ValueError, match="'age' -> 'bmi' is both"):
        first & graph_constraints([("bmi", "bp")], LABELS)
    with pytest.raises(ValueError, match="'age' -> 'bmi' -> 'age'"):
        first & order_constraints(LABELS[::-1], LABELS)
    with pytest.raises(ValueError, match="same columns"):
        first & first.select([1, 0, 2, 3])


def test_select_keeps_what_was_implied():
    known = graph_constraints([("age", "bmi"), ("bmi", "bp")], LABELS).select([3, 0])
    assert pairs(known.before, known.labels) == {("age", "bp")} and not known.required.any()
