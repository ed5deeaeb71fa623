import numpy as np
import pytest

from etdb.ingest.decoding import numbering
from etdb.ingest.decoding.numbering import Numbering, RowNumbering


@pytest.mark.parametrize("width", [1, 3, 12])
@pytest.mark.parametrize("bucket_bits", [2, 16], ids=["colliding", "roomy"])
def test_rows_get_the_numbers_that_a_dict_gives(monkeypatch, width, bucket_bits):
    monkeypatch.setattr(numbering, "_BUCKET_BITS", bucket_bits)
    random = np.random.default_rng(width)
    kinds = (random.random((200, 8 * width)) < 0.02).astype(np.uint8)  # Many differ in one byte.
    kinds[7] = 0
    rows = kinds[random.integers(0, len(kinds), 3000)].view(np.uint64)
    numbers = RowNumbering(Numbering(), width).numbers
    found = np.concatenate([numbers(batch) for batch in np.split(rows, [0, 1, 50, 400, 2000])])
    assert list(found) == list(Numbering().numbers([row.tobytes() for row in rows]))
