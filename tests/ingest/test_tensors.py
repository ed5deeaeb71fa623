"""The statistics and hashes that a load stores for large tensors."""

import math
from pathlib import Path

import numpy as np
import pytest

import etdb
from etdb.ingest.decoding.span import Span, Tensor
from etdb.ingest.rows.tensors import statistics, write_tensor
from etdb.store import schema as s

ELEMENTS = 300_000
SAMPLE = Path(etdb.__file__).with_name("sample")


def tensor_of(numbers):
    return Tensor(numbers.dtype.name, numbers.shape, Span.of_bytes(numbers.tobytes()))


@pytest.mark.parametrize(
    ("dtype", "value"), [("uint8", 255), ("int8", -128), ("bool", 1), ("int16", -32768)]
)
def test_the_largest_integers_add_up_exactly(dtype, value):
    numbers = np.full(ELEMENTS, value, dtype)
    numbers[-1] = 0
    assert statistics(tensor_of(numbers)) == {
        "min_value": min(value, 0),
        "max_value": max(value, 0),
        "mean_value": value * (ELEMENTS - 1) / ELEMENTS,
        "l2_norm": math.sqrt(value**2 * (ELEMENTS - 1)),
        "nan_count": 0,
        "infinity_count": 0,
    }


def test_equal_bytes_share_statistics_only_within_a_type(db):
    db.load(SAMPLE / "model.pte")
    signed = np.full(ELEMENTS, -1, np.int8)
    with db._store.writing() as writer:
        artifact_id = writer.connection.scalar(s.artifact.select())
        for numbers in (signed, signed.view(np.uint8), signed):
            write_tensor(
                writer, tensor_of(numbers), artifact_id=artifact_id, name="twin", kind="weight"
            )
    found = db.sql("select mean_value from tensor where name = 'twin' order by id")
    assert found.mean_value.tolist() == [-1, 255, -1]
