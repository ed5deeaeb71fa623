import numpy as np
import pytest
import torch
from executorch.exir.serde.export_serialize import _SERIALIZE_TO_TORCH_DTYPE as RECORD_TYPES
from executorch.exir.tensor import scalar_type_table
from hypothesis import given, settings
from hypothesis import strategies as st
from torch._export.serde.serialize import _SERIALIZE_TO_TORCH_DTYPE as PT2_TYPES

from etdb.ingest.decoding.layout import (
    flatbuffer_dtype,
    pt2_dtype,
    record_dtype,
    strided_tensor,
    strides_of,
)
from etdb.ingest.decoding.span import FormatError, Span
from etdb.values.dtypes import item_size, to_array

FLOAT8 = [f"float8_{kind}" for kind in ("e5m2", "e4m3fn", "e5m2fnuz", "e4m3fnuz", "e8m0fnu")]
NATIVE = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NATIVE += ["float16", "float32", "float64", "complex64", "complex128"]
PATTERNS = np.arange(1 << 16, dtype="<u2").tobytes()
STORAGE = torch.arange(400, dtype=torch.int16)
SPAN = Span.of_bytes(STORAGE.numpy().tobytes())


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", [*NATIVE, *FLOAT8, "bfloat16", "complex32"])
def test_bit_patterns_decode_as_in_torch(dtype):
    tensor = torch.frombuffer(bytearray(PATTERNS), dtype=getattr(torch, dtype))
    assert item_size(dtype) == tensor.element_size()
    if dtype not in NATIVE:
        tensor = tensor.to(torch.complex64 if tensor.is_complex() else torch.float32)
    np.testing.assert_array_equal(to_array(PATTERNS, dtype), tensor.numpy(), strict=True)


def test_any_nonzero_byte_is_true():
    assert to_array(b"\0\1\2\xff", "bool").tobytes() == b"\0\1\1\1"


def test_quantized_types_give_their_integers():
    decoded = [to_array(b"\xff" * 4, dtype).tolist() for dtype in ("qint8", "quint8", "qint32")]
    assert decoded == [[-1] * 4, [255] * 4, [-1]]


def test_unknown_types_are_named_but_not_decoded():
    assert flatbuffer_dtype(99) == record_dtype(99) == pt2_dtype(99) == "unknown(99)"
    assert item_size("unknown(99)") is None
    with pytest.raises(ValueError, match="unknown"):
        to_array(b"", "unknown(99)")


@pytest.mark.parametrize(
    ("name_of", "upstream"),
    [
        (flatbuffer_dtype, {number: dtype for dtype, number in scalar_type_table.items()}),
        (record_dtype, RECORD_TYPES),
        (pt2_dtype, PT2_TYPES),
    ],
)
def test_numberings_match_upstream(name_of, upstream):
    assert {number: getattr(torch, name_of(int(number))) for number in upstream} == upstream
    for number, dtype in upstream.items():
        assert item_size(name_of(int(number))) == dtype.itemsize


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 20)), max_size=4), st.integers(0, 9))
def test_strides_are_followed_as_in_torch(axes, offset):
    shape, strides = [size for size, _ in axes], [stride for _, stride in axes]
    tensor = strided_tensor(SPAN, "int16", shape, strides, offset)
    assert tensor.shape == tuple(shape)
    assert tensor.data.read() == STORAGE.as_strided(shape, strides, offset).numpy().tobytes()


@pytest.mark.parametrize("strides", [None, (3, 77, 1)])
def test_a_row_major_tensor_is_not_copied(strides):
    data = strided_tensor(SPAN, "int16", (2, 1, 3), strides, 5).data
    assert data.buffer is SPAN.buffer
    assert (data.offset, data.size) == (10, 12)


@pytest.mark.parametrize(
    ("dtype", "shape", "strides", "offset", "cause"),
    [
        ("int16", (401,), None, 0, "cut short"),
        ("int16", (400,), None, 1, "cut short"),
        ("int16", (2,), None, -1, "cut short"),
        ("int16", (2,), (2**70,), 0, "cut short"),
        ("int16", (2,), (-1,), 5, "impossible strides"),
        ("int16", (2, 2), (1,), 0, "impossible strides"),
        ("int16", (-1,), None, 0, "impossible shape"),
        ("int16", (0, 2**70), None, 0, "impossible shape"),
        ("int16", (1,) * 99, None, 0, "99 dimensions"),
        ("int16", (2**40,), (0,), 0, "would expand"),
        ("unknown(99)", (1,), None, 0, "does not know"),
    ],
)
def test_impossible_tensors_are_refused(dtype, shape, strides, offset, cause):
    with pytest.raises(FormatError, match=cause):
        strided_tensor(SPAN, dtype, shape, strides, offset)


def test_a_dim_order_gives_strides():
    tensor = torch.empty(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert strides_of(tensor.shape, tensor.dim_order()) == tensor.stride()
    with pytest.raises(FormatError, match="dim order"):
        strides_of((2, 3), (0, 0))
