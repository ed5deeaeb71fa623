"""Each fix for an unrolled loop removes its finding, and computes what the loop did.

The tests of `scan` and of one direction of an LSTM are in mistakes/test_loops.py.
"""

import pytest
import torch

from tests.findings.fixes import loop_models as models
from tests.findings.mistakes.found import (
    agrees_with_eager,
    load_method,
    mistake,
    mistakes,
    with_slow_kernel,
)
from tests.support.mistaken import export, make
from tests.support.mistaken_models import Steps


@pytest.mark.exhaustive
def test_a_step_and_a_loop_for_each_direction(db):
    def loop(step, items):
        made = export(step, "portable")
        assert not mistakes(db, *made)
        method, state = load_method(made.program), make(step)[1][1:]
        for item in items:
            output, *state = (each.clone() for each in method.execute([item, *state]))
            yield output

    found = mistake(db, "unrolled_loop", *export(models.BothWays, "portable"))
    assert "a step and a loop for each direction" in found.fix
    module, (x,) = make(models.BothWays)
    forward = torch.cat(list(loop(models.ForwardStep, x.split(1, 1))), 1)
    backward = torch.cat(list(loop(models.BackwardStep, x.flip(1).split(1, 1))), 1).flip(1)
    torch.testing.assert_close(torch.cat([forward, backward], 2), module(x))


@pytest.mark.exhaustive
def test_one_step_and_a_loop_in_the_application(db):
    assert "export one step" in mistake(db, "unrolled_loop", *export(Steps)).fix
    step = export(models.SingleStep)
    assert not mistakes(db, *step)
    module, (x,) = make(Steps)
    method, state = load_method(step.program), torch.zeros(1, 4)
    for item in x:
        state = method.execute([item, state])[0].clone()
    torch.testing.assert_close(state, module(x))


def test_one_call_on_the_whole_tensor(db):
    found = mistake(db, "unrolled_loop", *export(models.RowByRow, "portable"))
    assert "one call on the whole tensor" in found.fix
    whole = export(models.AllRows, "portable")
    assert not mistakes(db, *whole)
    assert agrees_with_eager(whole.program, models.RowByRow)


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("model", "words", "fixed", "lowering"),
    [
        (models.wide_row_by_row, "on the whole tensor", models.wide_all_rows, "portable"),
        (models.WideSteps, "pass a `partitioner`", models.ProjectsFirst, "xnnpack"),
    ],
    ids=["independent steps", "dependent steps"],
)
def test_fewer_calls_for_a_loop_that_takes_the_time(db, model, words, fixed, lowering):
    def loops(model, made):
        dump = with_slow_kernel(made.program, model, "_CALL", 1000)  # Each instruction takes 1 us.
        return [each for each in mistakes(db, *made, dump) if each.kind == "unrolled_loop"]

    [found] = loops(model, export(model, "portable"))
    assert "short calls" in found.finding
    assert words in found.fix
    after = export(fixed, lowering)
    assert not loops(fixed, after)
    assert agrees_with_eager(after.program, model)
