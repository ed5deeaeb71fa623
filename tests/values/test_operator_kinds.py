import pytest

from etdb.values.operator_kinds import operator_kind


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            "ordinary",
            "aten.add.Tensor aten::mean.out dim_order_ops::_to_dim_order_copy.out "
            "higher_order.cond executorch_prim::et_view.default "
            "quantized_decomposed::dequantize_per_tensor.out "
            "torchao.dequantize_affine.default torchao::choose_qparams_affine.out aten.select.int",
        ),
        (
            "custom",
            "llama.custom_sdpa.default llama::update_cache.out "
            "torchao::_linear_8bit_act_4bit_weight "
            "quantized_decomposed.embedding_byte.dtype cortex_m::quantize_per_tensor.out mine.push",
        ),
        (
            "bookkeeping",
            "aten._assert_scalar.default aten::sym_size.int aten::_local_scalar_dense operator.le "
            "executorch_prim::add.Scalar aten.sym_constrain_range.default torch.sym_max math.ceil",
        ),
    ],
)
def test_operators_and_kernels_are_classified_by_name(kind, names):
    assert {name: operator_kind(name) for name in names.split()} == dict.fromkeys(
        names.split(), kind
    )


def test_reading_one_number_is_bookkeeping_but_computing_one_is_not():
    assert operator_kind("aten.select_copy.int", is_single_number=True) == "bookkeeping"
    assert operator_kind("aten.sum.dim_IntList", is_single_number=True) == "ordinary"
