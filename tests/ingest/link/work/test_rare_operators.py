"""Operators that few exports have, each alone in a graph."""

import io

import pytest
import torch
from executorch.exir.passes import _quant_patterns_and_replacements  # noqa: F401 (defines mixed_*)
from torch.nn import functional

from tests.support.exports import build
from tests.support.models import Dynamic
from tests.support.quantized import quantized
from tests.support.work import Call, torch_flops

M, K, N = 3, 32, 16
X, SCALES = torch.ones(M, K), torch.ones(N)
PACKED = torch.ones(N * K // 2, dtype=torch.int8)


def int8(*shape):
    return torch.ones(shape, dtype=torch.int8)


def work_of(db, function, *operands):
    torch.export.save(torch.export.export(Call(function), operands), file := io.BytesIO())
    db.load(file.getvalue(), model="m")
    return db.roofline().iloc[0]


@pytest.fixture
def kernels():
    """Declare the kernels of C++ libraries, with no more than their results' shapes."""
    scoped = torch.library._scoped_library
    with scoped("torchao", "FRAGMENT") as torchao, scoped("quantized_decomposed", "IMPL") as mixed:
        packed = "Tensor packed_weights, int group_size, int n, int k"
        torchao.define(f"_linear_8bit_act_4bit_weight(Tensor activations, {packed}) -> Tensor")
        torchao.define(f"_shared_embedding_4bit({packed}, Tensor indices) -> Tensor")
        torchao.impl("_linear_8bit_act_4bit_weight", lambda x, *_: x.new_empty(M, N), "Meta")
        torchao.impl("_shared_embedding_4bit", lambda *_: torch.empty(M, K, device="meta"), "Meta")
        for name in ("mixed_mm", "mixed_linear"):
            mixed.impl(name, lambda x, *_: x.new_empty(M, N), "Meta")
        yield


#: Each multiplies [M, K] by [K, N].
PRODUCTS = {
    "int_mm": (torch._int_mm, int8(M, K), int8(K, N)),
    "int8pack": (torch._weight_int8pack_mm, X, int8(N, K), SCALES),
    "int4pack": (
        lambda x, w, scales: torch._weight_int4pack_mm_for_cpu(x, w, K, scales),
        *(X, torch.ones(N, K // 2, dtype=torch.uint8), torch.ones(1, N, 2)),
    ),
    "mixed_mm": (
        lambda *all: torch.ops.quantized_decomposed.mixed_mm(*all, None),
        *(X, int8(K, N), torch.ones(K)),
    ),
    "mixed_linear": (
        lambda *all: torch.ops.quantized_decomposed.mixed_linear(*all, None),
        *(X, int8(N, K), SCALES),
    ),
    "torchao": (
        lambda x, w: torch.ops.torchao._linear_8bit_act_4bit_weight(x, w, K, N, K),
        *(X, PACKED),
    ),
    "linalg": (torch.linalg.matmul, X, torch.ones(K, N)),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_packed_product_has_the_flops_of_a_plain_one_and_its_own_bytes(db, kernels, name):
    function, *operands = PRODUCTS[name]
    found = work_of(db, function, *operands)
    assert found.flops == torch_flops(Call(torch.mm), X, torch.ones(K, N))[""]
    assert found.bytes == sum(each.nbytes for each in operands) + 4 * M * N


def test_a_table_that_a_packed_linear_layer_shares_is_read_by_its_rows(db, kernels):
    def look_up(table, indices):
        return torch.ops.torchao._shared_embedding_4bit(table, K, N, K, indices)

    found = work_of(db, look_up, PACKED, torch.zeros(M, dtype=torch.int64))
    assert (found.flops, found.bytes) == (0, M * (8 + K // 2 + 4 * K))


@pytest.mark.parametrize("pick", [lambda t, i: functional.embedding(i, t), lambda t, i: t[i]])
def test_rows_that_are_picked_many_times_are_read_once(db, pick):
    indices = torch.zeros(100, dtype=torch.int64)
    assert work_of(db, pick, X, indices).bytes == X.nbytes + 100 * (8 + 4 * K)


@pytest.mark.parametrize(
    ("function", "unknown"), [(torch.logdet, 1), (torch.pinverse, 1), (functional.normalize, 0)]
)
def test_linear_algebra_is_unknown_and_a_norm_is_not(db, function, unknown):
    assert work_of(db, function, torch.eye(4)).unknown_operators == unknown


def test_moving_axes_moves_no_bytes(db):
    assert work_of(db, lambda x: x.movedim(0, 1).swapaxes(0, 1).unfold(1, 4, 4), X).bytes == 0


def test_a_kernel_outside_a_delegate_pays_for_rearranging_a_weight(db):
    export = build(Dynamic, "portable")
    db.load(export.record, export.program, model="m")
    rows = db.roofline(by="op_type").set_index("op_type")
    assert rows.bytes["aten_permute_copy_default"] == 2 * 4 * 4 * 6


@pytest.mark.parametrize("has_program", [True, False])
def test_a_table_that_its_lookup_dequantizes_is_not_read_whole(db, has_program):
    export = quantized("embedding_int4")
    db.load(export.record, *[export.program] * has_program, model="m")
    rows = db.roofline(by="op_type").set_index("op_type")
    assert rows.bytes["torchao_dequantize_affine_default"] == 0
