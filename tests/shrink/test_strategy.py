"""The strategy, against faults that are simply sets of nodes."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ort_bisect.shrink.graph import NodeGraph
from ort_bisect.shrink.strategy import Leads, fewest_items, reduce


def layers(count, kinds=6):
    """A chain with a skip connection round every few nodes."""
    producers = [frozenset({node - 1, node - 5} if node % 6 == 5 else {node - 1}) - {-1} for node in range(count)]
    return NodeGraph(producers, [node % kinds for node in range(count)])


def reduced(graph, fault, leads=Leads()):  # noqa: B008
    trials = []
    cut = reduce(graph, leads, lambda cut: trials.append(cut) or cut >= set(fault))
    assert len(set(trials)) == len(trials)
    return cut, len(trials)


def located(*nodes, **more):
    return Leads([frozenset(nodes)], is_located=True, **more)


def test_a_node_that_the_findings_name_takes_one_trial():
    assert reduced(layers(500), {317}, located(317)) == ({317}, 1)


def test_a_guess_that_is_small_enough_is_cut_no_further_and_a_larger_one_is():
    small, large = frozenset({3, 20, 21}), frozenset({3, 4, 20, 21, 22, 23})
    leads = Leads([small, large], small_enough=[small])
    assert reduced(layers(30), {3, 20}, leads) == (small, 1)
    assert reduced(layers(30), {23}, leads)[0] == {23}


def test_a_fusion_of_two_is_not_tried_node_by_node():
    assert reduced(layers(500), {20, 21}, located(20, 21, is_fusion=True)) == ({20, 21}, 1)


def test_a_long_fusion_is_tried_only_at_its_ends():
    cut, trials = reduced(layers(500), range(100, 125), located(*range(100, 125)))
    assert cut == set(range(100, 125))
    assert trials <= 4


@pytest.mark.parametrize("fault", [{199, 200}, {200, 201}, {199, 200, 201}])
def test_the_neighbours_that_a_fusion_needs_are_kept(fault):
    cut, trials = reduced(layers(500), fault, located(200))
    assert cut == fault
    assert trials <= 6


def test_a_wrong_guess_is_left_out():
    assert reduced(layers(500), {40}, located(300))[0] == {40}


def test_without_a_lead_repeated_layers_cost_nothing():
    graph = layers(500)
    graph.kinds[316:318] = ["MatMul", "BatchNormalization"]
    cut, trials = reduced(graph, {316, 317})
    assert cut == {316, 317}
    assert trials < math.log2(500)


def test_a_loss_that_needs_two_stages_keeps_a_node_of_each():
    stage = layers(30).producers
    graph = NodeGraph([*stage, *(frozenset(each + 30 for each in own) for own in stage)], range(60))
    assert reduced(graph, {7, 44})[0] == {7, 44}


def test_nodes_that_cannot_matter_are_never_tried():
    among, trials = frozenset(range(50)), []
    reduce(layers(500), Leads(among=among), lambda cut: trials.append(cut) or 33 in cut)
    assert all(cut < among for cut in trials)


def test_where_nothing_can_be_cut_it_soon_says_so():
    cut, trials = reduced(layers(500), range(500))
    assert len(cut) == 500
    assert trials < 25


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.data())
def test_the_result_shows_the_fault_and_has_nothing_beyond_its_paths(data):
    count = data.draw(st.integers(1, 25))
    producers = [
        data.draw(st.frozensets(st.integers(0, n - 1), max_size=2)) if n else frozenset() for n in range(count)
    ]
    graph, nodes = NodeGraph(producers, [node % 3 for node in range(count)]), st.integers(0, count - 1)
    fault = data.draw(st.frozensets(nodes, min_size=1, max_size=3))
    guesses = data.draw(st.lists(st.frozensets(nodes, min_size=1, max_size=4), max_size=2))
    cut, _ = reduced(graph, fault, Leads(guesses, is_located=bool(guesses) and data.draw(st.booleans())))
    assert fault <= cut <= graph.with_paths(fault, graph.nodes)


@pytest.mark.parametrize("needed", [{0}, {11}, {19}, {12, 13}, {0, 19}])
def test_items_that_are_not_needed_go(needed):
    items = fewest_items(range(20), lambda items: needed <= set(items))
    assert needed <= set(items)
    assert len(items) <= 1 + 2 * (max(needed) - min(needed))
