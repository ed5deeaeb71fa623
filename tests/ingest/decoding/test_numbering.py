import numpy as np
import pytest

from etdb.ingest.decoding import numbering
from etdb.ingest.decoding.numbering import Numbering, number_items


@pytest.mark.parametrize("size", [3, 8, 13, 20, 64, 70])
@pytest.mark.parametrize("bucket_bits", [2, 16], ids=["colliding", "roomy"])
def test_items_get_the_numbers_that_a_dict_gives(monkeypatch, size, bucket_bits):
    monkeypatch.setattr(numbering, "_BUCKET_BITS", bucket_bits)
    random = np.random.default_rng(size)
    kinds = (random.random((200, size)) < 0.05).astype(np.uint8)  # Many differ in one byte.
    items = kinds[random.integers(0, len(kinds), 3000)].ravel().view(f"V{size}")
    assert list(number_items(Numbering(), items)) == list(Numbering().numbers(items.tolist()))
