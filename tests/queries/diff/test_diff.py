import logging

import pytest

import etdb
from tests.support.cases import files
from tests.support.exports import build
from tests.support.models import Cnn
from tests.support.retimed import retimed

CASE = "cnn_xnnpack"
STEADY = (40, *(1 + step / 500 for step in range(12)))  # After a slow cold start.


def load(db, run, dump, model="m", **options):
    db.load(*files(CASE, "model.etrecord", "model.pte"), dump, model=model, run=run, **options)


@pytest.fixture
def pair(db):
    """Two runs of a model, in the second of which one layer takes a millisecond more."""
    load(db, "base", retimed(CASE, STEADY))
    load(db, "new", retimed(CASE, STEADY, "group_norm", 1_000_000))
    return db


def slowed_module(db):
    return db.sql("select module from operator where op like '%group_norm%'")["module"][0]


def test_the_slowed_layer_comes_first_and_alone(pair):
    table = pair.diff("m@base", "m@new")
    first = table.iloc[0]
    assert (first["module"], first["verdict"]) == (slowed_module(pair), "slower")
    assert first["change_low_ms"] < first["change_ms"] == pytest.approx(1)
    assert first["change_pct"] == pytest.approx(100 / first["base_ms"])
    assert set(table["verdict"][1:]) == {"within noise"}
    assert table.attrs["warnings"] == []
    assert table.attrs["headline"] == "From m@base to m@new: slower"


@pytest.mark.parametrize(
    "options", [{"by": "op_type"}, {"by": "backend"}, {"by": "method"}, {"depth": 1}]
)
def test_medians_are_those_of_latency(pair, options):
    options = {"by": "module", **options}
    table = pair.diff("m@base", "m@new", **options).set_index(options["by"])
    for side in ("base", "new"):
        medians = pair.latency(f"m@{side}", warmup=1, **options).set_index(options["by"])["p50_ms"]
        assert table[f"{side}_ms"].to_dict() == pytest.approx(medians.to_dict())


def test_the_gate_judges_the_whole_method(pair):
    whole = pair.diff("m@base", "m@new", by="method")["change_pct"][0]
    with pytest.raises(etdb.CheckError, match=r"forward is .*% slower") as failure:
        pair.diff("m@base", "m@new", fail_above=whole - 1)
    assert failure.value.results["change_pct"][0] > whole + 1
    assert "passes" in pair.diff("m@base", "m@new", fail_above=whole + 1).attrs["headline"]
    assert "faster; passes" in pair.diff("m@new", "m@base", fail_above=0).attrs["headline"]


def test_one_stall_does_not_hide_a_slowdown(db):
    load(db, "base", retimed(CASE, (*STEADY, 500)))
    load(db, "new", retimed(CASE, tuple(1.25 * factor for factor in STEADY)))
    base, new = (db.latency(f"m@{run}", by="method")["mean_ms"][0] for run in ("base", "new"))
    assert new < base / 5
    with pytest.raises(etdb.CheckError, match=r"2\d\.\d% slower"):
        db.diff("m@base", "m@new", fail_above=10)


def test_units(db):
    dump = retimed(CASE, STEADY)
    load(db, "r", dump, "ns")
    load(db, "r", dump, "clocked", time_unit="cycles", clock_hz=5e8)
    load(db, "r", dump, "cycles", time_unit="cycles")
    table = db.diff("ns", "clocked", by="method")
    assert table["change_pct"][0] == pytest.approx(100)
    assert "differ in unit" in table.attrs["warnings"][0]
    with pytest.raises(etdb.UsageError, match="cannot be compared"):
        db.diff("ns", "cycles")
    cycles = db.diff("cycles", "cycles", by="method")
    assert cycles.filter(like="_ms").isna().all(axis=None)
    assert cycles["base_cycles"][0] == pytest.approx(1e6 * table["base_ms"][0])
    assert "both sides are cycles@r" in cycles.attrs["warnings"][0]


def test_a_runs_device_tag_overrides_its_models(pair):
    pair.load(*files(CASE, "model.pte"), model="m", tags={"device": "pixel"})
    assert pair.diff("m@base", "m@new").attrs["warnings"] == []
    load(pair, "base", retimed(CASE, STEADY), tags={"device": "mac"})
    assert pair.diff("m@base", "m@new").attrs["warnings"] == [
        "the runs differ in device tag: m@base has mac, m@new has pixel"
    ]


def test_methods_pair_by_name_unless_each_side_has_one(db, caplog):
    caplog.set_level(logging.INFO, "etdb")
    for case in (CASE, "renamed_method", "multi_method"):
        db.load(*files(case), model=case)
    for method in (None, "forward", "predict"):
        (row,) = db.diff(CASE, "renamed_method", by="method", method=method).itertuples()
        assert (row.method, row.base_ms > 0, row.new_ms > 0) == ("predict", True, True)
    assert caplog.text.count("comparing forward with predict") == 3
    verdicts = db.diff(CASE, "multi_method", by="method").set_index("method")["verdict"]
    assert (verdicts["forward"], verdicts["encode"]) == ("removed", "added")
    assert set(db.diff("multi_method", "multi_method", method="decode")["method"]) == {"decode"}
    with pytest.raises(etdb.UsageError, match="nothing to judge"):
        db.diff(CASE, "multi_method", fail_above=10)


def load_builds(db, *lowerings, timed=True):
    for lowering in lowerings:
        built = build(Cnn, lowering)
        dumps = [built.profile(["forward"] * 8)] if timed else []
        db.load(built.record, built.program, *dumps, model=lowering)


def test_float_and_int8_align_by_module(db):
    load_builds(db, "xnnpack", "int8")
    rows = db.diff("xnnpack", "int8", depth=1).set_index("module")
    assert not {"added", "removed"} & set(rows["verdict"][["stem", "body"]])
    assert rows["change_ms"].is_monotonic_decreasing


def test_rows_hidden_in_a_delegate_get_a_warning(db):
    load_builds(db, "portable")
    built = build(Cnn, "xnnpack")
    db.load(built.record, built.dump, model="opaque")  # Only the .pte tells what XNNPACK ran.
    table = db.diff("portable", "opaque")
    row = table.set_index("module").loc["stem.conv"]
    assert (row["verdict"], row["new_ms"], row["change_ms"]) == (
        "no longer timed",
        0,
        -row["base_ms"],
    )
    for each in (table, db.diff("opaque", "portable")):
        [line] = [line for line in each.attrs["warnings"] if "only one run timed" in line]
        assert "unattributed delegate time of opaque@" in line


def test_builds_without_runs_compare_their_delegation(db):
    load_builds(db, "xnnpack", "portable", timed=False)
    table = db.diff("xnnpack", "portable")
    assert table.empty
    delegates = build(Cnn, "xnnpack").delegation["forward"].num_delegated_subgraphs
    assert table.attrs["changes"][0] == ("delegates in forward", delegates, 0)
    assert "fallback aten_convolution_default in stem.conv: 0 -> 1" in table.attrs["lines"]
    assert not any("group_norm" in line for line in table.attrs["lines"])
    with pytest.raises(etdb.UsageError, match="no timed run"):
        db.diff("xnnpack", "portable", fail_above=10)
    with pytest.raises(etdb.UsageError, match="choices are: forward"):
        db.diff("xnnpack", "portable", method="decode")


def test_programs_alone_compare_their_kernels(db):
    for lowering in ("xnnpack", "portable"):
        db.load(build(Cnn, lowering).program, model=lowering)
    lines = db.diff("xnnpack", "portable").attrs["lines"]
    assert "fallbacks in forward: unknown -> unknown" in lines
    assert any("convolution" in line and line.endswith(": 0 -> 2") for line in lines)


@pytest.mark.parametrize(
    "options",
    [
        {"by": "event"},
        {"warmup": -1},
        {"by": "backend", "depth": 1},
        {"fail_above": -1},
        {"fail_above": float("nan")},
        {"method": "decode"},
    ],
)
def test_bad_options_are_refused(pair, options):
    with pytest.raises(etdb.UsageError):
        pair.diff("m@base", "m@new", **options)
