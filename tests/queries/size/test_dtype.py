import math

import pytest

from etdb.values.literals import parse_shape
from tests.support.quantized import quantized

BITS = {"int4": 4, "int8": 8, "int32": 32, "float32": 32}


@pytest.mark.parametrize(
    ("scheme", "wanted"),
    [
        ("int8", {"head.weight": "int8", "head.bias": "int32", "head.weight (scales)": "float32"}),
        ("8da4w", {"head.weight": "int4", "head.weight (scales)": "bfloat16"}),
        # The graph has integers, and the file does not.
        ("weight_only_int4", {"head.weight": "float32"}),
    ],
)
def test_dtype_is_what_the_file_stores(db, tmp_path, scheme, wanted):
    files = quantized(scheme).write(tmp_path)
    db.load(files.quantized, model="whole")
    table = db.size("whole", by="tensor")
    assert wanted.items() <= dict(zip(table.tensor, table["dtype"], strict=True)).items()
    for row in table[table["shape"].notna() & table["dtype"].isin(list(BITS))].itertuples():
        assert math.prod(parse_shape(row.shape)) * BITS[row.dtype] == 8 * row.bytes
    db.load(files.quantized / "model.pte", model="bare")
    bare = db.size("bare", by="tensor")
    assert bare.groupby("dtype").bytes.sum().equals(table.groupby("dtype").bytes.sum())


def test_a_packed_embedding_is_int4(db, tmp_path):
    db.load(quantized("llm_embedding_int4").write(tmp_path).quantized / "model.pte")
    assert db.size(by="tensor").groupby("dtype").bytes.sum()["int4"] == 48 * 64 // 2
