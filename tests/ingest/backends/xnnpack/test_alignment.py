"""XNNPACK's events on emulated Arm CPUs, against the nodes that its runtime says it ran."""

import random
from functools import cache
from unittest.mock import patch

import pytest
from msgspec.structs import replace

import etdb
from etdb.ingest.backends.base import BackendCall
from etdb.ingest.backends.xnnpack import Xnnpack
from etdb.ingest.records.ops import Op
from etdb.ingest.records.program import BackendOp
from tests.support.cases import DATA, expected, files
from tests.support.recordings import edited

CASES = {
    path.name: f"backends/xnnpack_arm/{path.name}"
    for path in sorted((DATA / "backends" / "xnnpack_arm").iterdir())
}
#: For each case, CPU and delegate call, the node behind each event; None if the runtime added it.
NODES = {name: expected(case)["nodes"] for name, case in CASES.items()}
RECORDINGS = [(name, cpu) for name in NODES for cpu in NODES[name]]


@cache
def calls_of(name, cpu):
    """What a load gives the backend for each delegate call."""
    spy = patch.object(Xnnpack, "link_events", autospec=True, side_effect=Xnnpack.link_events)
    with etdb.connect(":memory:") as db, spy as link_events:
        db.load(*files(CASES[name], "model.etrecord", "model.pte", f"{cpu}.etdp"))
    return [call for (_, call), _ in link_events.call_args_list if call.operators]


def operators(call):
    """The names of each event's operators, or None for a conversion."""
    links = Xnnpack().link_events(call)
    return [None if link.is_conversion else {op.name for op in link.operators} for link in links]


def renamed(call, chosen):
    names = [f"New Kernel {i} (NC, Z9) #1" if i in chosen else n for i, n in enumerate(call.names)]
    return replace(call, names=names)


@pytest.mark.parametrize(("name", "cpu"), RECORDINGS)
def test_each_event_is_on_the_node_that_ran(name, cpu):
    for call, nodes in zip(calls_of(name, cpu), NODES[name][cpu], strict=True):
        for event, link, node in zip(call.names, Xnnpack().link_events(call), nodes, strict=True):
            op = None if node is None else call.ops[node]
            if link.is_conversion:
                assert op is None or op.debug_handle is None or op.op == "Convert", event
                continue
            assert op is not None, event
            # Only a lookup table, or a node beside a fused one of its kind, has several operators.
            assert len(link.operators) == 1 or event.startswith(("Invalid", "Clamp", "Convert"))
            # A clamp that the runtime splits from a sum is the activation that reads the sum.
            readers = link.operators if event.startswith("Clamp") else []
            tied = [*link.operators, *(producer for each in readers for producer, _ in each.inputs)]
            assert op.debug_handle in (None, *(each.handle for each in tied)), event


@pytest.mark.parametrize(("name", "cpu"), RECORDINGS)
def test_unknown_names_move_no_event_to_a_wrong_layer(name, cpu):
    rng = random.Random(f"{name} {cpu}")
    for call in calls_of(name, cpu):
        true, places = operators(call), range(len(call.names))
        several = [rng.sample(places, rng.randint(1, min(len(places), 8))) for _ in range(12)]
        for chosen in (*([place] for place in places), *several, places):
            changed = renamed(call, chosen)
            assert Xnnpack().contradiction(changed.names, call.ops) is None
            for place, found in enumerate(operators(changed)):
                if found:  # Its operator is still among those that it may be.
                    assert found >= (true[place] or set()), (chosen, place)
                    assert true[place] is not None, (chosen, place)
                if len(chosen) == 1 and place not in chosen and "GEMM" in call.names[place]:
                    assert found == true[place], (chosen, place)


def test_an_unknown_name_costs_at_most_its_own_event(db, caplog):
    names = {"GELU (NC) #1": "Smooth (NC, Z9) #1", "Static Reshape (NC) #1": "Recast (NC) #1"}

    def rename(events):
        for event in events:
            name = event.delegate_debug_id_str
            event.delegate_debug_id_str = names.get(name, name)

    *model, dump = files(CASES["float"], "model.etrecord", "model.pte", "sme2.etdp")
    db.load(*model, dump, model="known")
    db.load(*model, edited(dump.read_bytes(), rename), model="new")
    known, new = (
        db.latency(m, by="operator").set_index("operator").mean_ms for m in ("known", "new")
    )
    # No other event can be the GELU's, but a reshape may have none.
    lost = {"aten_view_copy_default": "(XnnpackBackend Recast (NC))"}
    assert new.to_dict() == known.rename(lost).to_dict()
    assert "'Recast (NC)'" in caplog.text


def chain(*nodes):
    """A call without events, of nodes that each read the one before, with an operator each."""
    ops = [BackendOp(op, at, "fp32", inputs=(at - 1,) * bool(at)) for at, op in enumerate(nodes)]
    return BackendCall(
        [], ops, [Op(at, f"n{at}", "aten.any.default", at, 0) for at in range(len(ops))]
    )


FC = "FullyConnected"


@pytest.mark.parametrize(
    ("nodes", "kernels", "tied"),
    [
        # A new kernel that does the work of several nodes.
        (
            (FC, "BatchMatrixMultiply", "Softmax", "BatchMatrixMultiply", FC),
            ("Fully Connected", "Attention", "Fully Connected"),
            [{"n0"}, set(), {"n4"}],
        ),
        # A known one that no node is known to run as.
        (
            (FC, "Square", FC),
            ("Fully Connected", "Normalize", "Fully Connected"),
            [{"n0"}, set(), {"n2"}],
        ),
        ((FC, "unknown(48)"), ("Fully Connected", "Sum"), [{"n0"}, {"n1"}]),
        ((FC, "Tanh"), ("Pack LH", "Fully Connected", "TanH"), [None, {"n0"}, {"n1"}]),
        # As ExecuTorch 0.5 and 0.6 name them.
        (("Add", "Tanh"), ("Binary Elementwise", "Unary Elementwise"), [{"n0"}, {"n1"}]),
        ((FC, "Maximum", "Tanh"), ("Fully Connected", "TanH"), [{"n0"}, {"n2"}]),
    ],
)
def test_events_that_no_recording_here_has(nodes, kernels, tied):
    assert operators(replace(chain(*nodes), names=[f"{k} (NC) #1" for k in kernels])) == tied
