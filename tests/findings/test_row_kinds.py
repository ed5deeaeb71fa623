"""What a row is does not depend on how its label looks."""

import pytest
import torch
from torch import nn

from etdb.report.colours import Palette
from etdb.report.icicle import Leaf, icicle
from tests.support.exports import build


class Bracketed(nn.Module):
    def __init__(self):
        super().__init__()
        self.add_module("(x)", nn.Linear(64, 512, bias=False))

    def forward(self, x):
        return getattr(self, "(x)")(x)

    def example_inputs(self):
        return (torch.randn(8, 64),)


def test_a_module_named_in_parentheses_is_a_module(db):
    built = build(Bracketed, "portable")
    db.load(built.record, built.program, built.dump, model="m")
    modules = db.findings().set_index("kind").module
    assert list(modules[["slowest_layer", "memory_peak", "size"]]) == ["(x)"] * 3


def test_no_answer_shows_its_internal_columns(db):
    built = build(Bracketed, "portable")
    db.load(built.record, built.program, built.dump, model="m")
    frames = [db.latency(), db.size(by="module"), db.size(by="tensor"), db.memory(by="module")]
    frames += [db.fallbacks(), db.diff("m", "m")]
    assert not [name for frame in frames for name in frame if name.startswith("_")]


@pytest.mark.parametrize(
    ("module", "is_shared", "boxes"),
    [("(x).a + b", False, {"(x)", "a + b"}), ("a.b + c.d", True, {"a.b + c.d"})],
)
def test_the_icicle_splits_a_path_but_not_a_list_of_modules(module, is_shared, boxes):
    leaves = [Leaf(module, "w", 1, "CPU", (), is_shared)]
    leaves += [] if is_shared else [Leaf("(x)", "w", 1, "CPU", ())]
    (trace,) = icicle("all", leaves, "bytes", Palette()).data
    assert set(trace["labels"]) == {"all", "w", *boxes}
