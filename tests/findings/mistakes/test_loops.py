"""Loops that export unrolled, and stacks of layers that look like them."""

import pytest

from tests.findings.mistakes.found import mistake, mistakes, with_slow_kernel
from tests.support import mistaken_models as models
from tests.support.mistaken import export


@pytest.mark.matrix
@pytest.mark.parametrize("lowering", ["portable", "xnnpack"])
def test_one_step_of_an_lstm_is_a_fraction_of_the_file(db, lowering):
    wrong, right = export(models.lstm, lowering), export(models.lstm_step, lowering)
    found = mistake(db, "unrolled_loop", *wrong)
    assert found.finding.startswith("The LSTM in rnn was unrolled over 10 steps.")
    assert (found.module, found.code) == ("rnn", "return self.rnn(x)[0]")
    assert not mistakes(db, *right)
    assert len(right.program) < 0.25 * len(wrong.program)


def test_scan_saves_about_what_a_python_loop_takes(db):
    wrong, right = export(models.Steps), export(models.Scans)
    found = mistake(db, "unrolled_loop", *wrong)
    assert "unrolled over 24 steps" in found.finding
    assert found.code == "state = torch.sigmoid(self.cell(state) + x[step])"
    assert "scan" in found.fix
    assert not mistakes(db, *right)
    saved_pct = 100 * (1 - len(right.program) / len(wrong.program))
    assert 0.7 * found.share_pct < saved_pct < found.share_pct


@pytest.mark.parametrize(("model", "steps"), [(models.Steps, 24), (models.lstm, 10)])
def test_the_program_alone_shows_a_loop_by_its_weights(db, model, steps):
    assert f"over {steps} steps" in mistake(db, "unrolled_loop", export(model).program).finding


def test_layers_with_weights_of_their_own_are_no_loop(db):
    assert not mistakes(db, *export(models.Layers))
    assert not mistakes(db, export(models.Layers).program)


def test_a_loop_that_is_a_small_part_of_the_file_counts_only_if_its_calls_are_short(db):
    made = export(models.wide_lstm, "portable")
    short, long = (
        with_slow_kernel(made.program, models.wide_lstm, "addmm", n) for n in (1000, 10**6)
    )

    def loops(*dump):
        return [found for found in mistakes(db, *made, *dump) if found.kind == "unrolled_loop"]

    assert loops() == loops(long) == []
    [found] = loops(short)
    assert found.share_pct == pytest.approx(100)
    assert "short calls" in found.finding
