"""torch.select and torch.select_copy, from export to program, on each of Arm's targets."""

from itertools import product

import pytest
import torch
from numpy.testing import assert_allclose

from tests.support.arm import TARGETS, Select, lower
from tests.support.cases import DATA
from tests.support.rows import returned

#: Shape, dim and index: for each rank one case that counts forwards and one backwards.
CASES = [
    ((10,), 0, 3),
    ((10,), -1, -2),
    ((5, 20), 1, 4),
    ((5, 20), -2, -1),
    ((5, 3, 20), 0, 2),
    ((5, 3, 20), -1, -7),
    ((2, 5, 3, 20), 2, 1),
    ((2, 5, 3, 20), -3, -5),
]


def matrix():
    """By default each case runs once, and each target meets both functions and both signs."""
    pairs = list(product(TARGETS, ["select", "select_copy"]))
    for (row, pair), (column, (shape, dim, index)) in product(enumerate(pairs), enumerate(CASES)):
        is_covering = column == (0, 7, 3, 4, 6, 1, 5, 2)[row]
        marks = () if is_covering else pytest.mark.exhaustive
        name = f"{'-'.join(pair)}-rank{len(shape)}[{dim},{index}]"
        yield pytest.param(*pair, shape, dim, index, marks=marks, id=name)


@pytest.mark.parametrize(("target", "function", "shape", "dim", "index"), list(matrix()))
@pytest.mark.slow
def test_select_becomes_one_delegate(db, request, target, function, shape, dim, index):
    if function != "select" or request.node.get_closest_marker("exhaustive"):  # Some start a child.
        request.getfixturevalue("run_in_process")
    torch.manual_seed(0)
    model = Select(getattr(torch, function), dim, index)
    made = lower(model, (torch.randn(shape),), TARGETS[target])
    for stage in ("aten", "quantized", "lowered", "final"):
        if (live := getattr(made, stage)) is not None:
            db.load(live, model="m", stage=stage)

    db.check(stage="aten", count={f"torch.ops.aten.{function}.int": 1})
    db.check(stage="aten", has_not="torch.ops.quantized_decomposed")
    if target == "tosa_fp":
        db.check(stage="lowered", has_not="torch.ops.quantized_decomposed")
    else:
        both = [f"quantized_decomposed.{op}_per_tensor" for op in ("quantize", "dequantize")]
        db.check(stage="quantized", has=both)
        db.check(stage="lowered", has=both)
    for stage in ("lowered", "final"):
        db.check(stage=stage, count={"executorch_call_delegate": 1}, has_not="aten.select")
    assert list(db.delegation(by="delegate").target) == [TARGETS[target]]
    if target.startswith("tosa"):
        db.check(stage="tosa:0", count={"tosa.SLICE": 1})
        assert_runs_as_eager(db, made, is_quantized=target == "tosa_int")


def assert_runs_as_eager(db, made, is_quantized):
    [x] = made.inputs
    db.run(inputs=[x], iterations=1)
    [output] = returned(db)
    # Quantizing rounds to the nearest of 256 steps, which span the input and zero.
    step = float(x.max().clamp(min=0) - x.min().clamp(max=0)) / 255 if is_quantized else 0
    assert_allclose(output, made.module(x).numpy(), rtol=0, atol=step, strict=True)


@pytest.mark.slow
def test_a_run_without_timings_leaves_the_other_answers_as_they_were(db):
    db.load(DATA / "arm_select_tosa_int", model="m")
    fallbacks = db.fallbacks()
    db.run(iterations=1)
    assert db.fallbacks().equals(fallbacks)
    assert db.diff("m", "m").attrs["headline"].endswith("not timed")
