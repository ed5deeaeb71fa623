"""A fallback that no log explains gets the likeliest reason, which is marked as inferred."""

from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

from etdb.ingest.backends.partitioners import partitioner_of
from tests.support.cases import DATA

CASES = DATA / "reasons"
OTHERS = "every delegated operator of its type"


def inferred(db):
    rows = db.fallbacks()
    return {(row.module, row.op.split(".")[1]): row.inferred_reason for row in rows.itertuples()}


def test_what_xnnpack_refuses_is_explained_without_its_log(db):
    db.load(CASES / "xnnpack" / "model.etrecord")
    unsupported, integers = "XNNPACK does not support this operator", "XNNPACK does not take int64"
    expected = {
        ("unsupported", "native_layer_norm"): unsupported,
        ("integers", "_to_dim_order_copy"): integers,
        ("integers", "add"): integers,
        ("cubed", "pow"): f"it has exponent=3, unlike {OTHERS}",
        ("pooled", "max_pool2d_with_indices"): (
            "XNNPACK refused the aten.max_pool2d.default that it was made from"
        ),
        ("dynamic", "slice_copy"): f"its shape is dynamic, unlike that of {OTHERS}",
        ("computed", "full"): f"{unsupported}, which comes from ones",
        ("computed", "_to_dim_order_copy"): integers,
        ("computed", "convolution"): f"its weight is no constant, unlike that of {OTHERS}",
        ("wide", "mean"): f"it has 5 dimensions, more than {OTHERS}",
        ("first", "_softmax"): (
            "XNNPACK takes this operator only with some arguments, shapes, dtypes and "
            "partitioner options"
        ),
    }
    assert inferred(db) == {key: f"inferred: {words}" for key, words in expected.items()}
    counts = db.sql("select count(reason) as logged, max(reason_basis) as basis from fallback")
    assert counts.to_numpy().tolist() == [[0, "inferred"]]


def test_the_reason_for_a_decomposed_operator_goes_to_its_part(db):
    db.load(CASES / "xnnpack")
    assert db.fallbacks().set_index("module").reason["pooled"] == (
        "stride ([2, 2]) must be less than or equal to kernel size ([1, 1]) "
        "(said of the aten.max_pool2d.default that it was made from)"
    )


def test_a_layer_that_was_not_quantized_for_an_npu(db):
    db.load(CASES / "arm" / "model.etrecord")
    assert (
        inferred(db)["floats", "convolution"] == f"inferred: it is not quantized, unlike {OTHERS}"
    )


def test_a_logged_reason_replaces_the_inferred_one(db):
    case = CASES / "vulkan"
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
