import pytest

from tests.support.exports import build
from tests.support.retimed import retimed
from tests.support.stated_times import state_times
from tests.support.work import SOUND_MS, Kernels


def findings(db, dump=None, **times):
    export = build(Kernels)
    db.load(export.record, export.program, dump or retimed(export.dump, (1,) * 5), model="m")
    state_times(db, SOUND_MS | times)
    return db.findings()


def slow(found):
    return found[found.kind == "slow_kernel"]


def test_a_slow_fallback_is_a_symptom_and_no_second_job(db):
    dump = retimed(build(Kernels).dump, (1,) * 5, "convolution", delay=10**10)
    found = findings(db, dump, adaptive=10_000)
    [row] = slow(found).itertuples()
    assert (row.module, row.explained_by, row.unit) == ("adaptive", "fallback", "ms")
    assert row.amount == pytest.approx(10_000, abs=0.01)
    assert "would save an estimated" in row.finding
    assert row.fix == found[found.kind == "fallback"].fix.item()


def test_sound_times_are_quiet(db):
    assert slow(findings(db)).empty


@pytest.mark.parametrize("module", ["depthwise", "grouped", "narrow"])
def test_a_shape_that_cannot_reach_the_rate_is_no_bad_kernel(db, module):
    assert slow(findings(db, **{module: 5})).empty


def test_a_slow_kernel_with_no_known_cause_is_a_fact_in_the_summary(db):
    found = findings(db, second=20 * SOUND_MS["second"])
    assert slow(found)[["module", "stake"]].values.tolist() == [["second", "fact"]]
    assert slow(found).amount.item() == pytest.approx(19 * SOUND_MS["second"])
    assert "second 20 times as slow as its peers" in found.attrs["summary"]


def test_one_cold_call_of_a_delegate_proves_nothing(db):
    assert slow(findings(db, retimed(build(Kernels).dump, (1,)), second=2)).empty


def test_a_layer_that_streams_its_weights_is_judged_by_its_bytes(db):
    found = findings(db, head=0.3)  # That is under 2 GFLOP/s, against its peers' 100.
    assert slow(found).empty
