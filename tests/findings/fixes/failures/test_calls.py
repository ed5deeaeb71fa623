"""The fixes for a call that is refused: at an input, in a kernel or in a delegate."""

import re

import pytest
import torch
import torch.nn.functional as F

from etdb.values.failures import FailureCause as Cause
from etdb.values.failures import FailureKind as Kind
from tests.findings.fixes.failures.cases import (
    INDICES,
    ON_DEVICE,
    UP_TO_8,
    VALUES,
    applies,
    delegated_sum,
    lookup,
    quoted,
)
from tests.findings.fixes.failures.device.linking import shared
from tests.findings.fixes.failures.device.programs import export

pytestmark = ON_DEVICE


@applies(Cause.INDEX)
def test_keeping_an_index_within_the_table_or_enlarging_that(device):
    indices = torch.tensor([0, 5])
    found = device.fails(lookup(), indices)
    assert re.search("Keep the indices within the table.* larger table", found.fix)
    rows = int(re.search(r"weight\.size\(0\) (\d+)", found.finding)[1])
    device.works(lookup(), indices.clamp(max=rows - 1))
    device.works(lookup(rows=6), indices)


@applies(Cause.COUNT)
def test_passing_every_input(device):
    build = export("x * y", "torch.ones(4)", "torch.tensor(3)")
    assert device.fails(build, VALUES).fix.startswith("Pass every input")
    device.works(build, VALUES, torch.tensor(3))


@applies("input_dtype")
def test_converting_an_input(device):
    fix = device.fails(lookup(), INDICES.int()).fix
    device.works(lookup(), eval("x" + quoted(fix), {"torch": torch, "x": INDICES.int()}))


@applies(Cause.RANK)
def test_adding_a_batch_dimension(device):
    build = export("x.sin()", "torch.ones(1, 4)")
    fix = device.fails(build, VALUES).fix
    device.works(build, eval("x." + quoted(fix), {"x": VALUES}))


@applies(Cause.STATIC_SHAPE)
def test_padding_an_input_or_making_its_length_dynamic(device):
    indices = torch.tensor([3])
    found = device.fails(lookup(), indices)
    assert re.search("Pad or resize the input.*`dynamic_shapes`", found.fix)
    length = int(re.search(r"takes int64 \[(\d+)\]", found.finding)[1])
    device.works(lookup(), F.pad(indices, (0, length - len(indices))))
    device.works(lookup(dims=(UP_TO_8,)), indices)


@applies(Cause.BOUND)
def test_passing_a_smaller_input_or_raising_the_bound(device):
    build, indices = lookup(dims=(UP_TO_8,)), INDICES.repeat(5)
    fix = device.fails(build, indices).fix
    assert fix.startswith("Pass a smaller input")
    device.works(build, indices[:8])
    bound = quoted(fix).replace("name", "'n'").replace("N", str(len(indices)))
    device.works(lookup(dims=(bound,)), indices)


@applies(Kind.INPUT)
def test_passing_the_exported_shape_when_the_log_has_lost_the_check(device):
    found = device.fails(lookup(), INDICES[:1], last_lines=2)
    assert found.fix.startswith("Pass an input of the shape and dtype")
    device.works(lookup(), INDICES)


@applies(Cause.FIXED_VALUE)
def test_passing_the_exported_scalar_or_exporting_it_as_a_tensor(device):
    build = export("x * y", "torch.ones(4)", "3")
    fix = device.fails(build, VALUES, 4).fix
    assert re.search("Pass the value that it was exported with.* as a tensor", fix)
    device.works(build, VALUES, 3)
    device.works(export("x * y", "torch.ones(4)", "torch.tensor(3)"), VALUES, torch.tensor(4))


@applies(Cause.DIM_ORDER)
def test_making_an_input_and_its_example_contiguous(device):
    example = "torch.rand(1, 3, 2, 2).to(memory_format=torch.channels_last)"
    call = quoted(device.fails(export("x.softmax(1)", example), eval(example)).fix)
    device.works(export("x.softmax(1)", example + call), eval(example + call))


@applies("operand_dtype")
def test_casting_an_operand(device):
    examples = ("torch.ones(4)", "torch.tensor([0, 3]).int()")
    fix = device.fails(export("x.gather(0, y)", *examples), VALUES, INDICES.int()).fix
    cast = re.search(r"`(\S+)` for indices", fix)[1]
    device.works(export(f"x.gather(0, y{cast})", *examples), VALUES, INDICES.int())


@applies("result_shape")
def test_keeping_to_the_declared_shapes(device):
    build = export("x[:4].sin()", "torch.ones(6)", dims=("Dim('n', min=5, max=8)",))
    fix = device.fails(build, VALUES[:3]).fix
    assert re.search("Pass inputs of the shapes that were exported.*`dynamic_shapes`", fix)
    device.works(build, VALUES.repeat(2))


@applies(Kind.KERNEL)
def test_correcting_inputs_on_which_the_eager_model_fails_too(device):
    build = export("x % y", "torch.tensor([0, 3])", "torch.tensor([1, 2])")
    assert "If it fails too, correct the inputs" in device.fails(build, INDICES, INDICES).fix
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        build.eager(INDICES, INDICES)
    device.works(build, INDICES, INDICES + 2)


@applies(Kind.KERNEL)
def test_rewriting_a_call_that_only_the_kernel_refuses(device):
    build = export("F.pad(x, (-1, 1))", "torch.ones(4)")
    assert "if not, rewrite that call" in device.fails(build, VALUES).fix
    device.works(
        export("F.pad(x[1:], (0, 1))", "torch.ones(4)"), VALUES, expected=build.eager(VALUES)
    )


@applies(Kind.DELEGATE)
def test_giving_a_delegate_the_exported_shapes(device):
    link = shared("xnnpack_backend")
    found = device.fails(delegated_sum(), VALUES, VALUES[:3], link=link)
    assert found.fix.startswith("Check that the inputs have the shapes")
    device.works(delegated_sum(), VALUES, VALUES, link=link)
