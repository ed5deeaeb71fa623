"""A fallback that no log explains gets the likeliest reason, which is marked as inferred."""

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from torch import nn

from etdb.ingest.backends.partitioners import partitioner_of
from tests.support.cases import DATA
from tests.support.exports import build


class Refused(nn.Module):
    """Each refusal is in a module of its own, named for its cause."""

    class Call(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def forward(self, x):
            return self.function(x)

    def __init__(self):
        super().__init__()
        self.taken = self.Call(lambda x: (x + x).pow(2).softmax(-1))
        self.unsupported = nn.LayerNorm(4)
        self.integers = self.Call(lambda x: x.long() + x.long())
        self.cubed = self.Call(lambda x: x.pow(3))
        self.pooled = nn.MaxPool2d(1, stride=2)
        self.mean = self.Call(lambda x: x.mean(0))

    def forward(self, x):
        y = self.taken(x)
        return [part(y) for part in list(self.children())[1:]]

    def example_inputs(self):
        return (torch.ones(1, 2, 4, 4),)


def inferred(db):
    rows = db.fallbacks()
    return {(row.module, row.op.split(".")[1]): row.inferred_reason for row in rows.itertuples()}


def test_what_xnnpack_refuses_is_explained_without_its_log(db):
    built = build(Refused, "xnnpack")
    db.load(built.record, built.program)
    assert {key: words.removeprefix("inferred: ") for key, words in inferred(db).items()} == {
        ("unsupported", "native_layer_norm"): "XNNPACK does not support this operator",
        ("integers", "_to_dim_order_copy"): "XNNPACK does not take int64",
        ("integers", "add"): "XNNPACK does not take int64",
        ("cubed", "pow"): "it has exponent=3, unlike every delegated operator of its type",
        ("pooled", "max_pool2d_with_indices"): (
            "XNNPACK refused the aten.max_pool2d.default that it was made from"
        ),
        ("mean", "mean"): (
            "XNNPACK takes this operator only with some arguments, shapes and dtypes"
        ),
    }
    assert set(db.sql("select reason, reason_basis from fallback").itertuples(index=False)) == {
        (None, "inferred")
    }


def test_the_reason_for_a_decomposed_operator_goes_to_its_part(db):
    built = build(Refused, "xnnpack")
    log = b"WhyNoPartition: Node max_pool2d was not partitioned because of its stride."
    db.load(built.record, built.program, log)
    rows = db.fallbacks().dropna(subset="reason")
    assert list(rows.module) == ["pooled"]
    assert list(rows.reason) == [
        "of its stride (said of the aten.max_pool2d.default that it was made from)"
    ]


def test_a_logged_reason_replaces_the_inferred_one(db):
    case = DATA / "reasons" / "vulkan"
    db.load(case / "model.etrecord", model="m")
    found = inferred(db)
    assert found["angle", "atan2"].startswith("inferred: no operator of its type is delegated")
    assert found["wide", "tanh"].startswith("inferred: it has float64, unlike every delegated")
    # It is the same as a delegated one, so nothing in the files explains it.
    assert db.fallbacks().set_index("op").reason_basis.isna()["aten.relu.default"]
    db.load(case / "partitioner.log", model="m")
    assert db.fallbacks().inferred_reason.isna().all()


def test_a_conversion_is_explained_by_what_it_serves(db):
    db.load(DATA / "arm_cnn_u55")
    rows = db.fallbacks()
    rows = rows[rows.op.str.contains("quantize")].sort_values("operator")
    serving = "inferred: it converts for aten.max_pool2d_with_indices.default, which is on the CPU"
    assert list(rows.inferred_reason) == [
        serving,
        "inferred: it dequantizes the model's output",
        "inferred: it quantizes the model's input",
        serving,
    ]


def test_the_list_of_xnnpack_s_operators_is_its_partitioner_s():
    configs = XnnpackPartitioner().target_partitioner_configs
    known = partitioner_of("XnnpackBackend")
    assert known.supported_ops == set(configs)
    preserved = (config.get_original_aten() for config in configs.values())
    assert known.preserved_ops == {str(op) for op in preserved if op}
