"""Core ML's layer times are estimates, so they are labelled, and no layer is blamed on them."""

from tests.support.cases import DATA
from tests.support.dumps import block, dump_of, in_backend, timed

CASE = DATA / "backends" / "coreml"
#: The names in the record's delegate map, each with its part of the call in hundredths.
WEIGHTS = {
    "linear_0_cast_fp16:linear": 50,
    "aten_silu_default_cast_fp16:silu": 10,
    "linear_1_cast_fp16:linear": 30,
}
WARNING = "the times of Core ML's layers in m@before are estimates"


def load(db, run, first_layer_factor=1):
    blocks = []
    for number in range(12):
        events, clock = [], 100
        for index, (name, weight) in enumerate(WEIGHTS.items()):
            ticks = (10_000 + number) * weight * (1 if index else first_layer_factor)
            events.append(in_backend(name, clock, clock + ticks))
            clock += ticks
        events += [timed("DELEGATE_CALL", 9, clock + 9, 0), timed("Method::execute", 1, clock + 99)]
        blocks.append(block(events))
    db.load(CASE / "model.etrecord", CASE / "model.pte", dump_of(*blocks), model="m", run=run)


def test_every_answer_calls_them_estimates(db):
    load(db, "before")
    for frame in db.latency(by="module"), db.findings(), db.history(module="first"):
        assert any(WARNING in warning for warning in frame.attrs["warnings"])
    findings = db.findings().set_index("kind")
    assert "by Core ML's estimate" in findings.finding["slowest_layer"]


def test_diff_judges_the_measured_whole_and_blames_no_layer(db):
    load(db, "before")
    load(db, "after", first_layer_factor=3)
    modules = db.diff("m@before", "m@after").set_index("module")
    assert modules.attrs["headline"].endswith(": slower")
    assert modules.verdict["first"] == "cannot tell"
    [where] = modules.attrs["slowdowns"]
    assert where.startswith("Cannot tell which layer slowed forward: Core ML only estimates")
    backends = db.diff("m@before", "m@after", by="backend").set_index("backend")
    assert backends.verdict["CoreMLBackend"] == "slower"
