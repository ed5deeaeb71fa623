"""A program's saved output structure says which of its outputs are taps."""

import pytest
from torch.utils import _pytree as pytree

from etdb.ingest.records.taps import count_taps


@pytest.mark.parametrize(
    ("outputs", "taps"),
    [
        ({"outputs": (0, 0), "etdb_taps": {"stem": 0, "head": 0, "x": 0}}, 3),
        ({"logits": 0, "etdb_taps": {"stem": 0}}, 0),
        ((0, 0), 0),
    ],
)
def test_only_the_structure_that_tap_returns_has_taps(outputs, taps):
    assert count_taps(pytree.treespec_dumps(pytree.tree_structure(outputs))) == taps
