"""`etdb run` on what the runtime's Python API cannot do by itself."""

import pytest
import torch

import etdb
from etdb.runner import intermediates
from tests.runner.exports import half_net, split_weights
from tests.support.device_models import ChannelsLast, Mapped, RunningSum, SplitThenBranched
from tests.support.exports import build
from tests.support.models import MultiOutput
from tests.support.rows import returned

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("run_in_process")]

LOGGED = """
    select i.position, l.instruction_position, l.position as place, l.pass_number, l.role,
        l.value_id, t.dtype, t.shape, t.blob_id, t.literal
    from logged_value l join tensor t on t.id = l.tensor_id
    join iteration i on i.id = t.iteration_id join run r on r.id = i.run_id
    where r.name = '{}' order by t.id
"""


@pytest.mark.parametrize(("dtype", "lowering"), [("float16", "xnnpack"), ("bfloat16", "portable")])
def test_half_precision_inputs_intermediates_and_outputs(db, dtype, lowering):
    made = build(half_net(dtype), lowering)
    db.load(made.record, made.program, model="m")
    [x] = made.inputs["forward"]
    db.run(inputs=[-x], intermediates=True)
    expected = made.modules["forward"](-x).detach().float()
    torch.testing.assert_close(torch.tensor(returned(db)[0]).float(), expected, atol=0.02, rtol=0)
    assert set(db.sql(LOGGED.format("host")).dtype) == {dtype}
    rows = db.accuracy()
    assert rows.attrs["headline"].startswith("No cause: every compared output agrees (all ")
    assert "aten_cumsum_default" in list(rows.node) and len(rows) > 2
    assert not db.latency().empty


@pytest.mark.parametrize(
    ("model", "lowering"),
    [
        (SplitThenBranched, "portable"),
        (Mapped, "portable"),
        (RunningSum, "portable"),
        (ChannelsLast, "portable"),
        (MultiOutput, "xnnpack"),
    ],
)
def test_copies_are_what_the_runtime_itself_logs(db, monkeypatch, model, lowering):
    made = build(model, lowering)
    db.load(made.record, made.program, model="m")
    monkeypatch.setattr(
        intermediates, "_buffer_bytes", lambda *_: 1 << 16
    )  # A full one would abort.
    db.run(intermediates=True, iterations=2, run="logged")
    monkeypatch.setattr(intermediates, "_LOGGABLE", ())
    db.run(intermediates=True, iterations=2, run="copied")
    logged, copied = (db.sql(LOGGED.format(run)) for run in ("logged", "copied"))
    last_passes = logged.drop_duplicates(["position", "instruction_position", "place"], keep="last")
    assert len(copied) > 2
    assert copied.equals(last_passes.reset_index(drop=True))
    assert db.accuracy("m@copied").attrs["headline"].startswith("No cause: ")


@pytest.mark.parametrize("is_delegated", [True, False])
def test_weights_in_several_data_files(db, is_delegated):
    program, (first, second), x, expected = split_weights(is_delegated)
    db.load(program, first, model="m")
    with pytest.raises(etdb.NoDataError, match=r"weights in a \.ptd that is not loaded"):
        db.run()
    db.load(second, model="m")
    db.run(inputs=[x])
    torch.testing.assert_close(torch.tensor(returned(db)[0]), expected)
