"""XNNPACK names its int8 kernels differently on a CPU with SME2."""

from tests.support.cases import DATA


def test_a_packed_int8_kernel_is_not_taken_for_a_float_one(db):
    db.load(DATA / "backends" / "xnnpack_sme2")
    assert db.latency(by="method")["count"].tolist() == [3]
    assert db.latency(by="event")["name"].str.contains("PQS8").sum() == 2
