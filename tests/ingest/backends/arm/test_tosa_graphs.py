"""TOSA graphs from real lowerings, against what ExecuTorch's Arm tester reads from them."""

from collections import Counter

import pytest
import torch
from executorch.backends.arm.test.runner_utils import dbg_tosa_fb_to_json
from executorch.backends.arm.test.tester.arm_tester import _get_tosa_operator_distribution

from tests.support.arm import lower


class Layers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3)

    def forward(self, x):
        return self.conv(x).relu().flatten(1)


class Branches(torch.nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos() + x, (x,))


class Loop(torch.nn.Module):
    def forward(self, x):
        loop = torch.ops.higher_order.while_loop
        return loop(lambda x: x.sum() < 100, lambda x: (x + x,), (x.abs(),), ())[0]


@pytest.mark.parametrize(
    ("model", "target", "blocks"),
    [
        (Layers, "TOSA-1.0+INT", 1),
        (Layers, "TOSA-1.1+FP", 1),
        (Branches, "TOSA-1.0+FP+cf", 3),
        (Loop, "TOSA-1.0+FP+cf", 3),
    ],
)
@pytest.mark.slow
@pytest.mark.matrix
def test_the_graph_and_the_distribution_are_upstreams(db, tmp_path, model, target, blocks):
    made = lower(model(), (torch.rand(1, 3, 8, 8),), target, debug_folder=tmp_path)
    module = made.lowered.exported_program().graph_module
    db.load(made.program, model="program")
    db.load(module.lowered_module_0.processed_bytes, model="file")

    wanted = _get_tosa_operator_distribution(module, include_dtypes=True)
    for name in ("program", "file"):
        table = db.delegation(name, by="backend_op")
        assert [((op, dtype), n) for op, dtype, n, *_ in table.to_numpy()] == wanted

    db.remove("file")
    tosa = dbg_tosa_fb_to_json(module.lowered_module_0.processed_bytes)
    operators = [op for r in tosa["regions"] for b in r["blocks"] for op in b["operators"]]
    edges = db.sql(
        "select o.name as reader, v.name as source from edge e "
        "join operator o on o.id = e.operator_id join value v on v.id = e.value_id"
    )
    assert Counter(zip(edges.reader, edges.source, strict=True)) == Counter(
        (op["outputs"][0], name) for op in operators for name in op.get("inputs", ())
    )
    assert len(db.sql("select * from graph where kind in ('root', 'branch')")) == blocks
    if model is Layers:
        assert list(db.sql("select module from operator where op = 'tosa.CONV2D'").module) == [
            "conv"
        ]
