"""Stored graphs evaluate to what the modules that they were exported from give."""

import subprocess
import sys

import pytest
import sqlalchemy as sa
import torch
from torch import nn

from etdb.accuracy.device.evaluate import Unknown, evaluate
from etdb.accuracy.device.replay import Replayer
from etdb.accuracy.device.stored_graph import read_graph
from etdb.store import schema as s
from tests.support.custom_kernels import real_kernels
from tests.support.quantized import SCHEMES, quantized
from tests.support.quantized_models import ConvNet, examples, make

pytestmark = pytest.mark.sqlite_only


def stages(db):
    """By stage, a function that evaluates it on one input and returns the user's output."""
    with db._store.reading() as connection:
        rows = connection.execute(sa.select(s.stage)).all()
        graphs = {row: read_graph(connection, row.id) for row in rows}
        weights = {row: Replayer(connection, graphs[row], row.id).weights for row in rows}

    def function(graph, stored):
        declared = graph.top_level("input", "parameter", "buffer", "constant")

        def call(x, observe=lambda _, results: results, **options):
            inputs = [
                x if each.kind == "input" else stored[each.qualified_name] for each in declared
            ]
            return evaluate(graph.graph, inputs, observe, **options)[-1]

        return call

    return {row.name: function(graphs[row], weights[row]) for row in rows}


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def stored(db, function, x, functionalize=False):
    exported = torch.export.export(Function(function), (x.clone(),))
    db.load(exported.run_decompositions({}) if functionalize else exported, model="m")
    [call] = stages(db).values()
    return call


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_stage_of_each_scheme_gives_what_the_converted_module_does(db, scheme):
    build = quantized(scheme)
    db.load(build.record, model="m")
    found = stages(db)
    assert set(found) == {"aten" if scheme.startswith("llm") else "quantized", "edge"}
    if scheme.startswith(("8da4w", "weight_only", "embedding")):
        # Until the edge stage, torchao's weights are pickled objects, which etdb does not read.
        assert found.pop("quantized")(*build.inputs[0]).why.endswith(".weight is not stored")
    for call in found.values():
        for (x,), expected in zip(build.inputs, build.outputs, strict=True):
            torch.testing.assert_close(call(x), expected)


@pytest.mark.exhaustive
def test_the_integer_operators_of_the_cortex_m_passes_are_evaluated(db):
    from tests.support import quantizing

    images = [(x.to(memory_format=torch.channels_last),) for (x,) in examples(ConvNet, 4, seed=0)]
    module = make(ConvNet).to(memory_format=torch.channels_last)
    exported = torch.export.export(quantizing.convert(module, "cortex_m", images), images[0])
    program = quantizing._for_cortex_m(exported).exported_program()
    db.load(program, model="m")
    assert "cortex_m.quantized_conv2d.default" in set(db.sql("select op from operator").op)
    [call] = stages(db).values()
    torch.testing.assert_close(call(*images[1]), program.module()(*images[1]))


def test_cached_attention_reads_what_was_written_and_passes_gradients(db):
    real = real_kernels()
    db.load(real["record"], model="m")
    found = stages(db)
    assert set(found) == {"aten", "edge"}  # The first writes in place, and the second is wrapped.
    x, step = real["input"], torch.randn(real["input"].shape) / 100
    for call in found.values():
        torch.testing.assert_close(call(x), real["output"])
        leaf = x.clone().requires_grad_()
        call(leaf, with_gradients=True).sum().backward()
        slope = (call(x + step).sum() - call(x - step).sum()) / 2
        torch.testing.assert_close((leaf.grad * step).sum(), slope, rtol=0.01, atol=1e-4)


def write_through_views(x):
    row, doubled = x[0], x * 2
    x[:, 1:].add_(doubled[:, :-1])
    doubled.t()[0] = 7
    return x + row + doubled


def test_a_write_reaches_every_view_but_no_input_or_observed_value(db):
    x, seen = torch.arange(6.0).reshape(2, 3), []

    def observe(_, results):
        seen.extend((result, result.clone()) for result in results)
        return results

    output = stored(db, write_through_views, x)(x, observe)
    assert x.flatten().tolist() == list(range(6))
    assert output.equal(write_through_views(x.clone()))
    assert all(result.equal(copy) for result, copy in seen)


def under_wrappers(x):
    with torch.no_grad():
        y = x.sin()
    with torch.autocast("cpu", torch.bfloat16):
        rounded = x @ y
        with torch.autocast("cpu", enabled=False):
            exact = y @ x
    with torch.no_grad():
        return rounded + exact


def test_autocast_and_no_grad_blocks_are_followed(db):
    x = torch.linspace(-2, 3, 16).reshape(4, 4)
    call = stored(db, under_wrappers, x)
    assert call(x).equal(under_wrappers(x))
    replaced = call(x, kernels={"aten.sin.default": lambda self: torch.zeros_like(self)})
    assert not replaced.any()


@torch.library.custom_op("etdb_tests::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def doubles_parts(x):
    y = x + 1
    double_(y[1:])
    double_(y[:, 0])
    double_(y)
    return y + 1


@pytest.mark.parametrize("functionalize", [False, True])
def test_a_custom_operator_that_writes_is_followed_or_else_named(db, monkeypatch, functionalize):
    x = torch.arange(6.0).reshape(3, 2)
    call = stored(db, doubles_parts, x, functionalize)
    assert call(x).equal(doubles_parts(x))
    monkeypatch.setattr("etdb.accuracy.device.operators._FORBIDDEN", ("etdb_tests",))
    why = "etdb_tests.double_.default could not be evaluated: etdb does not call it"
    assert call(x) == Unknown(why)


@pytest.mark.slow
def test_common_schemes_need_neither_executorch_nor_torchao(db, db_path):
    records = {name: quantized(name).record for name in ("int8", "8da4w", "llm_embedding_int4")}
    for name, record in {**records, "attention": real_kernels()["record"]}.items():
        db.load(record, model=name)
    ops = set(db.sql("select op from operator").op)
    ops = {op for op in ops if not op.startswith(("higher_order.", "export."))}
    script = (
        "import sys; from etdb.accuracy.device.operators import find_kernel;"
        "sys.modules.update(executorch=None, torchao=None); [*map(find_kernel, sys.argv[1:])]"
    )
    subprocess.run([sys.executable, "-c", script, *ops], check=True)
