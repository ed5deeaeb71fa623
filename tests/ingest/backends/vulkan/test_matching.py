"""Matching calls to operators, where order or data flow is all that tells them apart."""

import pytest

from etdb.ingest.backends.base import EventMismatchError
from etdb.ingest.backends.vulkan.matching import match
from etdb.ingest.backends.vulkan.partition import DelegatedGraph
from etdb.ingest.records.ops import Op
from etdb.ingest.records.program import BackendOp

SHAPE = (1, 8)


def graph(*nodes):
    """Operators from (name, op, the names of its producers). A handle is a place, from 0."""
    ops = {}
    for place, (name, op, *reads) in enumerate(nodes):
        inputs = [(ops[read], 0) for read in reads]
        ops[name] = Op(place, name, f"aten.{op}.default", place, 0, sizes=SHAPE, inputs=inputs)
    return list(ops.values())


def matched(operators, handles, *calls):
    """Each call's operators, or None if unsure. A call is (op, the positions that it reads)."""
    ops = [BackendOp(op, shape=SHAPE, inputs=tuple(reads)) for op, *reads in calls]
    sources = match(ops, DelegatedGraph(operators, handles))
    return [
        " ".join(op.name for op in each.operators) if each.is_certain else None for each in sources
    ]


MM, TANH, SIGMOID = "aten.mm.default", "aten.tanh.default", "aten.sigmoid.default"


def test_the_partition_s_order_counts_and_not_the_graph_s():
    assert matched(graph(("q", "mm"), ("k", "mm")), [1, 0], (MM,), (MM,)) == ["k", "q"]


def test_a_call_that_may_be_either_of_two_layers_has_none():
    assert matched(graph(("q", "mm"), ("k", "mm")), [0, 1], (MM,)) == [None]


def test_data_flow_decides_where_the_order_is_broken():
    operators = graph(("a", "mm"), ("b", "mm"), ("tanh", "tanh", "a"), ("gate", "sigmoid", "b"))
    found = matched(operators, range(4), (MM,), (MM,), (TANH, 1), (SIGMOID, 0))
    assert found == ["b", "a", "tanh", "gate"]


def test_calls_that_contradict_the_graph_are_not_matched():
    operators = graph(("a", "mm"), ("tanh", "tanh", "a"), ("gate", "sigmoid", "tanh"))
    with pytest.raises(EventMismatchError):
        matched(operators, range(3), (MM,), (SIGMOID, 0), (TANH, 1))


def test_an_unknown_fused_call_has_the_operators_between_its_neighbours():
    operators = graph(
        ("up", "mm"), ("gate", "sigmoid", "up"), ("mul", "mul", "up", "gate"), ("down", "mm", "mul")
    )
    found = matched(operators, range(4), (MM,), ("et_vk.swish.default", 0), (MM, 1))
    assert found == ["up", "gate mul", "down"]
