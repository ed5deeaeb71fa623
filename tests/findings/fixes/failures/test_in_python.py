"""The fix of a failure in the runtime's Python API, applied, makes the same call succeed."""

import re

import pytest
import torch
from executorch.runtime import Runtime

from tests.support import missing_kernels
from tests.support.device_models import Lookup
from tests.support.exports import build


def execute(program, *inputs):
    return Runtime.get().load_program(program).load_method("forward").execute(inputs)[0]


@pytest.fixture
def failure_of(db, capfd):
    """Make a call that fails, load what the runtime said, and return the first finding."""

    def fail(record, program, *inputs):
        capfd.readouterr()
        with pytest.raises(RuntimeError) as raised:
            execute(program, *inputs)
        log = f"{capfd.readouterr().err}RuntimeError: {raised.value}\n"
        db.load(record, program, log.encode(), model="m", tags={"device": "phone"})
        first = db.findings("m").iloc[0]
        assert first.kind == "failure"
        return first

    return fail


def test_keeping_an_index_within_the_table(db, failure_of):
    made, indices = build(Lookup, "portable"), torch.tensor([0, 99])
    found = failure_of(made.record, made.program, indices)
    assert found.module == "table"
    assert found.fix.startswith("Keep the indices within the table")

    rows = int(re.search(r"weight\.size\(0\) (\d+)", found.finding)[1])
    assert execute(made.program, indices.clamp(max=rows - 1)).shape == (2, 2)
    db.load(made.dump, model="m", tags={"device": "phone"})
    assert "failure" not in set(db.findings("m").kind)


def test_converting_an_input_to_the_exported_type(failure_of):
    made, indices = build(Lookup, "portable"), torch.tensor([0, 3])
    found = failure_of(made.record, made.program, indices.int())
    converted = eval("x" + re.search("`(.+?)`", found.fix)[1], {"torch": torch, "x": indices.int()})
    assert torch.equal(execute(made.program, converted), execute(made.program, indices))


def test_padding_an_input_to_the_exported_shape(failure_of):
    made, indices = build(Lookup, "portable"), torch.tensor([3])
    found = failure_of(made.record, made.program, indices)
    assert found.fix.startswith("Pad or resize the input")

    length = int(re.search(r"takes int64 \[(\d+)\]", found.finding)[1])
    padded = torch.nn.functional.pad(indices, (0, length - len(indices)))
    assert execute(made.program, padded).shape == (length, 2)


def test_decomposing_an_operator_that_has_no_kernel(db, failure_of):
    x = missing_kernels.operands()[0]
    found = failure_of(*missing_kernels.histogram(), x)
    assert found.module == "bins"

    record, program = missing_kernels.histogram(re.search("`(.+?)`", found.fix)[1])
    assert torch.equal(execute(program, x), missing_kernels.Histogram()(x))
    db.load(record, program, model="fixed")
    assert "does_not_run" not in set(db.findings("fixed").stake)
