"""`accuracy` needs its two tensors and little more, and a few comparisons for each iteration."""

import math
import tracemalloc

import numpy as np
import pytest
import sqlalchemy as sa
import torch
from torch import nn

from etdb.accuracy.compare.metrics import measure
from etdb.accuracy.compare.results import REAL_DATA
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.accuracy.compare.values import Judge
from etdb.accuracy.device import against_run, evaluate
from etdb.accuracy.device.operators import Kernel, find_kernel
from etdb.accuracy.device.shortlist import Shortlist
from etdb.accuracy.device.values import computed
from etdb.errors import OutOfMemoryError
from etdb.ingest.decoding.span import Span, Tensor
from etdb.queries.catalog.contents import ArrayReader, array_of
from etdb.runner.cases import Case
from etdb.runner.verdicts import judge
from etdb.store import schema as s
from etdb.values.slices import SLICE_ELEMENTS
from tests.support.exports import build
from tests.support.in_process import run_in_process  # noqa: F401
from tests.support.models import Mlp

LOGITS_BYTES = 16 << 20


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(2, 4096)

    def forward(self, x):
        return self.head(x)

    def example_inputs(self):
        return (torch.randn(1024, 2),)


def peak_of(function):
    """The most that Python and numpy hold at once during a call, once its imports are done."""
    function()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("scale", [1, 1e200])
def test_slices_add_up_to_the_whole(scale):
    random = np.random.default_rng(0)
    expected = random.standard_normal((3, SLICE_ELEMENTS + 5))
    expected[0] = 0
    actual = expected + 0.1 * random.standard_normal(expected.shape) * (expected > 0)
    errors, norm = np.abs(actual - expected), np.linalg.norm
    relative = errors / np.where(expected == 0, 1, np.abs(expected))
    metrics = measure(np.asfortranarray(actual * scale), expected * scale).metrics
    assert metrics._asdict() == pytest.approx(
        {
            "cosine": (actual * expected).sum() / norm(actual) / norm(expected),
            "max_abs_err": errors.max() * scale,
            "max_relative_err": relative.max(),
            "one_thousandth_ratio": (relative < 0.001).mean(),
            "five_thousandths_ratio": (relative < 0.005).mean(),
            "euclidean_distance": norm(errors) * scale,
            "mse": (errors**2).mean() if scale == 1 else math.inf,
            "l1_distance": errors.sum() * scale,
            "snr_db": 20 * math.log10(norm(expected) / norm(errors)),
        },
        rel=1e-10,
    )
    actual[-1, -1] = np.nan
    assert measure(actual, expected) is None


def test_a_shortlist_finds_a_shuffled_iteration_despite_a_fault():
    random = np.random.default_rng(0)

    def values_of(arrays):
        values = [computed(array, "float64") for array in arrays]
        for number, value in enumerate(values):
            value.name = str(number)
        return values

    constant = np.ones(4)
    runs = {n: [constant, *random.standard_normal((9, 4))] for n in range(200)}
    shortlist = Shortlist(runs, values_of)
    for position, wanted in enumerate(random.permutation(200)):
        target = [constant, runs[wanted][1] * (1 + 1e-6), *random.standard_normal((8, 4))]
        tried = list(shortlist(target, position))
        assert len(tried) <= 4 and any(each is runs[wanted] for each in tried)


def test_checking_an_output_copies_nothing():
    expected = np.ones(LOGITS_BYTES // 4, np.float32)
    actual = expected.copy()
    actual[[0, -1]] = 2, 4
    got, wanted = (
        Tensor("float32", a.shape, Span.of_bytes(a.tobytes())) for a in (actual, expected)
    )

    def check():
        [result] = judge(Case("forward", "bundle", 0, [], [wanted]), [got], None, None)
        assert result[1:5] == ("failed", 2, 3, 3)

    assert peak_of(check) < LOGITS_BYTES / 4


@pytest.mark.slow
@pytest.mark.usefixtures("run_in_process")
def test_every_mode_holds_two_tensors_at_most(db, monkeypatch):
    made = build(Head, "xnnpack")
    inputs, module = made.inputs["forward"], made.modules["forward"]
    bundle = made.bundle({"forward": [inputs]})
    db.load(made.record, bundle, model="graph")
    db.load(bundle, model="outputs")
    db.run("graph", intermediates=True, run="once")
    db.run("graph", intermediates=True, iterations=3)
    db.run("outputs", iterations=1)
    db.capture(module, inputs, model="eager", tensors=True)
    db.capture(module, (inputs[0] * (1 + 1e-6),), model="again", tensors=True)

    # torch's memory is not traced, so have numpy hold each operator's result.
    def traced(op):
        call = find_kernel(op).function
        return Kernel(lambda **given: torch.from_numpy(call(**given).numpy().copy()))

    monkeypatch.setattr(evaluate, "find_kernel", traced)
    for names in (
        ["eager", "again"],
        ["graph", "eager"],
        ["graph", "graph@once"],
        ["outputs"],
        ["graph"],
    ):

        def compare(names=names):
            assert "agrees" in set(db.accuracy(*names).verdict)

        # PostgreSQL's driver adds a chunk, which is as large as these tensors.
        chunks = 2 if "postgresql" in repr(db) else 0
        assert 2 <= peak_of(compare) / LOGITS_BYTES < 2.4 + chunks, names


def test_runs_pair_in_any_order_and_in_linear_time(db, monkeypatch):
    made, count = build(Mlp, "portable"), 20
    random = torch.Generator().manual_seed(0)
    cases = [(torch.randn(made.inputs["forward"][0].shape, generator=random),) for _ in range(40)]
    runs = {"first": cases[:count], "reversed": cases[:count][::-1], "other": cases[count:]}
    for name, own in runs.items():
        dump, buffer = made.logged(own)
        db.load(made.program, made.record, dump, debug_buffer=buffer, model="m", run=name)
    compared, compare = [], against_run._compare
    monkeypatch.setattr(
        against_run, "_compare", lambda *a, **k: compared.append(1) or compare(*a, **k)
    )
    assert db.accuracy("m@first", "m@other").empty
    assert count <= len(compared) <= 4 * count
    rows = db.accuracy("m@first", "m@reversed")
    assert rows.iteration.nunique() == count and set(rows.verdict) == {"agrees"}


def test_small_tensors_are_read_together(db):
    layers = nn.Sequential(*(nn.Linear(3, 3) for _ in range(40)), nn.Linear(3, 8192))
    db.capture(layers.bfloat16(), (torch.ones(2, 3, dtype=torch.bfloat16),), tensors=True)
    with db._store.reading() as connection:
        rows, queries = connection.execute(sa.select(s.tensor)).all(), []
        expected = [array_of(connection, row) for row in rows]
        sa.event.listen(connection, "before_cursor_execute", lambda *_: queries.append(1))
        found = list(map(ArrayReader(connection), rows))
    assert len(rows) > 160 and len(queries) < 10
    for array, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(array, other, strict=True)
        assert array.flags.writeable


def test_a_view_is_measured_once_unless_it_is_0_d():
    judge, actual, expected = Judge(REAL_DATA, Tolerance()), np.array([3.0]), np.array([1.0])
    flat, square, scalar = (
        judge(*(computed(side.reshape(shape), "float64") for side in (actual, expected))).metrics
        for shape in [(1,), (1, 1), ()]
    )
    assert square is flat and flat.euclidean_distance == 2
    assert (scalar.max_abs_err, scalar.euclidean_distance) == (2, None)


def test_an_operator_that_runs_out_of_memory_is_not_skipped(db, monkeypatch):
    made = build(Mlp, "portable")
    dump, buffer = made.logged([made.inputs["forward"]])
    db.load(made.program, made.record, dump, debug_buffer=buffer)
    monkeypatch.setattr(evaluate, "find_kernel", lambda _: Kernel(lambda **_: torch.empty(1 << 55)))
    with pytest.raises(OutOfMemoryError, match="ran out of memory"):
        db.accuracy()
