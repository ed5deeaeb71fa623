"""A diagram has every operator once, and every edge, in groups that keep the edges true."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from etdb.diagram.grouping import MOST_CHILDREN, Grouping, ModuleInfo
from etdb.diagram.nodes import DiagramNode, Flow
from etdb.errors import NoDataError
from etdb.store.folding import Folding
from tests.diagram.drawing import assert_acyclic, draw, labelled_edges, named, nodes, operators


@pytest.mark.parametrize("model", ["llm", "cnn", "branches", "methods", "vela", "graph"])
def test_its_operators_and_edges_are_those_of_the_graph_command(stored, drawn, model):
    table = stored.graph(model, verbose=True)
    for diagram in drawn(model):
        own = table[table["Method"] == diagram.name] if "Method" in table else table
        own = own[~own["Op (Module if annotated)"].str.startswith("[Sub Module]")]
        found = operators(diagram)
        assert len(nodes(diagram, "operator", "control")) == len(own)
        for name, inputs in zip(own["Name"], own["Input Nodes"], strict=True):
            sources = {flow.node.name for flow in found[name].inputs}
            assert sources <= set(inputs)
            assert sources >= set(inputs) & set(found)
            assert len(sources) + len(found[name].weights) == len(inputs)
        assert_acyclic(diagram.root)


class Shared(nn.Module):
    """`act` is called twice in a row of layers, and `twin` twice side by side."""

    def __init__(self):
        super().__init__()
        self.act, self.middle, self.twin = nn.ReLU(), nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, y):
        return self.twin(self.act(self.middle(self.act(x)))), self.twin(y)


def exported(db, module, *inputs):
    db.load(torch.export.export(module, inputs or (torch.ones(1, 4),)), model="m")
    [diagram] = draw(db)
    return diagram


def test_a_module_that_is_called_twice_is_two_boxes(db):
    diagram = exported(db, Shared(), torch.ones(1, 4), torch.ones(1, 4))
    assert [node.part for node in named(diagram, "act")] == [(1, 2), (2, 2)]
    assert [node.part for node in named(diagram, "twin")] == [(1, 2), (2, 2)]
    assert labelled_edges(diagram.root) == [
        ("act", "middle"),
        ("act", "twin"),
        ("middle", "act"),
        ("twin", "output 0"),
        ("twin", "output 1"),
        ("x", "act"),
        ("y", "twin"),
    ]
    [weight, bias] = named(diagram, "middle")[0].children[0].weights
    assert (weight.name, weight.type, bias.type) == ("middle.weight", "float32[4, 4]", "float32[4]")


class Stack(nn.Module):
    def __init__(self, count):
        super().__init__()
        blocks = (nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(count))
        self.layers = nn.ModuleList(blocks)

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x.softmax(dim=-1)


def test_repeated_blocks_fold_from_three_instances(db, drawn):
    diagram = exported(db, Stack(3))
    _, repeat, softmax, _ = diagram.root.children
    assert (repeat.kind, repeat.name, repeat.label) == ("repeat", "layers.*", "layers.* \xd73")
    assert [block.name for block in repeat.children] == ["layers.0", "layers.1", "layers.2"]
    assert (softmax.arguments, softmax.outputs[0].type) == ("dim=-1", "float32[1, 4]")
    assert (softmax.code, softmax.source.split(":")[0]) == ("return x.softmax(dim=-1)", __file__)
    assert named(drawn("llm")[0], "layers.1")
    assert not nodes(drawn("llm")[0], "repeat")


def test_control_flow_holds_its_branches(drawn):
    cond, loop = nodes(drawn("branches")[0], "control")
    assert [[node.label for node in branch.children] for branch in cond.children] == [
        ["linear", "tan", "sigmoid", "output 0"],
        ["linear", "cumsum", "output 0"],
    ]
    assert [flow.node for flow in loop.inputs if flow.node.kind == "control"] == [cond]


def test_checks_on_sizes_are_gathered_and_updates_stay_in_their_layers(drawn):
    [diagram] = drawn("llm")
    [checks] = [node for node in diagram.root.children if node.kind == "run"]
    assert "_assert_scalar" in {node.label for node in checks.children}
    assert {node.role for node in checks.children} == {"bookkeeping"}
    assert [n.label for n in diagram.root.children if n.kind == "output"] == ["output 0"]
    updates = [node for node in nodes(diagram, "output") if node.parent is not diagram.root]
    assert sorted(node.label for node in updates) == 2 * ["update k_cache"] + 2 * ["update v_cache"]


@pytest.mark.slow
def test_a_lowered_graph_is_drawn_as_it_was_before_lowering(db):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    module = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 2))
    program = torch.export.export(module, (torch.ones(1, 4),))
    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    db.load(lowered.exported_program(), model="m")
    [diagram] = draw(db)
    assert diagram.stage == "lowered"
    assert labelled_edges(diagram.root) == [
        ("0", "1"),
        ("1", "2"),
        ("2", "output 0"),
        ("input_1", "0"),
    ]
    assert [named(diagram, path)[0].partitions for path in "012"] == [[0], [], [1]]


def test_a_program_alone_is_drawn_from_its_instructions(drawn):
    [diagram] = drawn("program")
    assert labelled_edges(diagram.root) == [
        ("XnnpackBackend #0", "native_group_norm"),
        ("XnnpackBackend #1", "output 0"),
        ("input 0", "XnnpackBackend #0"),
        ("native_group_norm", "XnnpackBackend #1"),
    ]
    assert "load its ETRecord" in diagram.warnings[0]


def test_a_programs_views_do_not_break_its_edges(stored, drawn):
    [diagram] = drawn("llm_program")
    pending = nodes(diagram, "output")
    needed = set()
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            pending += (flow.node for flow in node.inputs)
    calls = {node for node in nodes(diagram, "operator") if node.partitions}
    assert len(calls) == len(diagram.partitions) > 20
    assert calls <= needed
    assert_acyclic(diagram.root)


def test_either_branch_of_a_program_may_feed_what_follows(drawn):
    [diagram] = drawn("jumps")
    add = next(node for node in nodes(diagram, "operator") if node.label == "add")
    pending, before = [add], set()
    while pending:
        node = pending.pop()
        before.add(node.label)
        pending += (flow.node for flow in node.inputs)
    assert {"tan", "cumsum"} <= before
    assert "jumps" in diagram.warnings[1]


def test_a_dump_alone_says_which_file_is_needed(drawn):
    with pytest.raises(NoDataError, match=r"load its ETRecord, its \.pt2 or its \.pte"):
        drawn("dump")


def arranged(steps):
    """Arrange operators, each given as its modules' paths and the earlier ones that it reads."""
    made, modules = [], {}
    for number, (paths, reads) in enumerate(steps):
        node = DiagramNode("operator", f"op{number}", "op")
        node.inputs = [made[read % number].outputs[0] for read in reads if number]
        node.outputs = [Flow(node, "float32[1]")]
        modules[node] = [ModuleInfo(path, "Block", 2) for path in paths]
        made.append(node)
    root = DiagramNode("method", "forward", "forward")
    folding = Folding({f"b.{n}": "b.*" for n in range(200)})
    Grouping(modules, folding).fill(root, made)
    for node in made:
        around = [group.name for group in node.ancestors() if group.kind == "module"]
        assert around[::-1] == [module.path for module in modules[node]]
    assert sum(node.kind == "operator" for node in root.walk()) == len(made)
    assert_acyclic(root)
    return root


PATHS = [(), ("a",), ("a", "a.x"), ("a", "a.y"), *((f"b.{n}",) for n in range(4))]


@settings(max_examples=200, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(PATHS), st.lists(st.integers(0, 40), max_size=3)), max_size=25
    )
)
def test_no_edge_leaves_a_group_and_comes_back(steps):
    arranged(steps)


@pytest.mark.parametrize("paths_of", [lambda n: (), lambda n: (f"b.{n // 20}",)])
def test_a_very_large_group_is_cut_into_runs(paths_of):
    root = arranged([(paths_of(n), [n - 1, n - 3]) for n in range(4000)])
    assert max(len(node.children) for node in root.walk()) <= MOST_CHILDREN
    assert any(node.kind == "run" for node in root.walk())
