"""Vela's CSV files as an estimated run."""

import csv
import io
import logging
import shutil
from itertools import permutations

import pytest

from etdb.errors import CheckError, InputError, MismatchError
from etdb.timing.groups import GROUPINGS
from tests.support.cases import DATA

CASE = DATA / "arm_cnn_u55"
EXTRA = CASE / "extra"
TOTAL = 1920 + 6304  # The two summaries' cycles_total.
UNATTRIBUTED = "(EthosUBackend unattributed)"
BY_MODULE = {"stem": 4032, "mix": 1216, "head": 704, UNATTRIBUTED: 2272}


@pytest.fixture
def extra(tmp_path):
    return shutil.copytree(EXTRA, tmp_path / "extra")


def one(folder, pattern):
    [path] = folder.glob(pattern)
    return path


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def cycles(db, by="module", name=None):
    table = db.latency(name, by=by)
    return dict(zip(table[by], table["mean_cycles"], strict=True))


def test_every_grouping_adds_up_to_the_summaries(db, caplog):
    assert db.load(CASE, EXTRA).runs == ("vela",)
    for by in set(GROUPINGS) - {"event"}:
        assert db.latency(by=by)["mean_cycles"].sum() == TOTAL, by
    assert cycles(db) == BY_MODULE
    assert db.models()[["iterations", "estimated"]].values.tolist() == [[1, True]]
    assert "CPU fallbacks" in caplog.text
    assert "DebugMode.TOSA" in caplog.text
    assert db.fallbacks()["p50_cycles"].isna().all()


def test_sets_find_their_delegates_by_size_and_not_by_tag(db):
    db.load(CASE / "model.pte", *EXTRA.glob("*/*.csv"))
    rows = db.sql(
        "select substr(name, 8, 4), position, cycles, sram_used_bytes, mac_count"
        " from vela_partition join delegate on delegate.id = delegate_id order by 1"
    )
    assert rows.values.tolist() == [["tag0", 1, 1920, 256, 9728], ["tag1", 0, 6304, 4096, 55296]]
    assert cycles(db, "op_type") == {
        "(EthosUBackend Conv2D)": 5504,
        "(EthosUBackend Transpose)": 2720,
    }


@pytest.mark.parametrize(
    "order", list(permutations([CASE / "model.pte", CASE / "model.etrecord", EXTRA]))
)
def test_any_order_and_loading_again(db, order):
    for path in (*order, EXTRA):
        db.load(path, model="m")
    assert cycles(db) == BY_MODULE
    assert db.sql("select count(*) from event").iloc[0, 0] == 2 + 11


def test_alone_it_joins_the_model_that_it_fits_and_gains_from_debug_files(db):
    db.load(DATA / "cnn_xnnpack")
    db.load(CASE)
    assert db.load(*EXTRA.glob("*/*.csv")).model == "arm_cnn_u55"
    assert cycles(db, name="arm_cnn_u55") == {UNATTRIBUTED: TOTAL}
    db.load(EXTRA)
    db.load(*EXTRA.glob("*/*.csv"))
    assert cycles(db, name="arm_cnn_u55@vela") == BY_MODULE


def test_without_the_xml_layers_are_followed_by_their_tensors(db, extra):
    for path in extra.glob("*/*.xml"):
        path.unlink()
    db.load(CASE, extra)
    assert cycles(db) == BY_MODULE | {"mix": 1216 - 224, UNATTRIBUTED: 2272 + 224}


def test_a_clock_rate_converts(db):
    db.load(CASE, EXTRA, clock_hz=500e6)
    assert db.latency(by="method")["mean_ms"].tolist() == [pytest.approx(0.00384 + 0.012608)]


@pytest.mark.parametrize("total", [2000, 1900])
def test_a_difference_from_the_total_is_a_row(db, extra, total):
    edit(one(extra, "vela_tag0/*summary*"), ",1472,1920\n", f",1472,{total}\n")
    db.load(CASE, extra)
    assert cycles(db) == BY_MODULE | {"(Vela's total less its layers)": total - 1920}


def test_an_incomplete_set_is_warned_of_whenever_shown(db, caplog):
    db.load(CASE, one(EXTRA, "vela_tag1/*summary*"))
    caplog.clear()
    assert cycles(db) == {UNATTRIBUTED: 6304}
    assert "only 1 of 2" in caplog.text
    assert "--verbose-performance" in caplog.text


def test_what_does_not_fit_is_refused_or_left_unattributed(db, extra, caplog):
    with pytest.raises(MismatchError, match="0 Ethos-U delegates"):
        db.load(DATA / "cnn_xnnpack", EXTRA)
    edit(one(extra, "vela_tag0/*summary*"), ",1.4375,", ",9.5,")
    db.load(CASE, extra)
    assert cycles(db) == {"stem": 4032, UNATTRIBUTED: TOTAL - 4032}
    assert "another build" in caplog.text


def test_comparing_with_a_measurement_warns(db):
    db.load(CASE, EXTRA, model="npu", clock_hz=500e6)
    db.load(DATA / "cnn_xnnpack", model="cpu")
    assert any("with a measurement" in text for text in db.diff("npu", "cpu").attrs["warnings"])


def test_a_measured_run_is_chosen_over_a_later_estimate(db, caplog):
    caplog.set_level(logging.INFO, "etdb")
    db.load(next((DATA / "cnn_xnnpack").glob("*.etdp")), model="m", run="board")
    db.load(EXTRA, model="m")
    assert db.latency(by="method")["mean_ms"].notna().all()
    assert "m@board, the latest measured run" in caplog.text


def resaved(path, delimiter, encoding, number):
    def cell(text):
        return number(text) if text[0].isdigit() else text

    out = io.StringIO()
    rows = [[*map(cell, row), "", ""] for row in csv.reader(path.read_text().splitlines())]
    csv.writer(out, delimiter=delimiter).writerows([*rows, [""] * 5, []])
    path.write_bytes(out.getvalue().encode(encoding))


@pytest.mark.parametrize(
    ("delimiter", "encoding", "number"),
    [
        (",", "utf-8-sig", lambda text: f"{float(text):,.10g}"),
        (";", "cp1252", lambda text: f"{float(text):,.10g}".translate({44: 46, 46: 44})),
        (";", "utf-8", lambda text: f"{float(text):,.10g}".translate({44: 0xA0, 46: 44})),
        ("\t", "utf-16", lambda text: f"{float(text):.8E}"),
    ],
)
def test_a_spreadsheets_copy_is_the_same_run(db, extra, delimiter, encoding, number):
    for path in extra.glob("*/*.csv"):
        resaved(path, delimiter, encoding, number)
    db.load(CASE, extra)
    assert cycles(db) == BY_MODULE
    db.load(EXTRA)
    assert db.models()["run"].tolist() == ["vela"]


@pytest.mark.parametrize(
    ("pattern", "old", "new", "cause"),
    [
        ("*layer.csv", ",768,40.0", ",lots,40.0", "line 4: Op Cycles is 'lots'"),
        ("*layer.csv", ",768,40.0", ",7,68,40.0", "line 4 has 17 cells"),
        ("*layer.csv", "MAC Count", "Other", "one column 'MAC Count'"),
        ("*.xml", "<debug ", '<!DOCTYPE d [<!ENTITY a "b">]><debug ', "document type"),
        ("*.xml", "</debug>", "", "cut short"),
    ],
)
def test_damage_is_named(db, extra, pattern, old, new, cause):
    edit(one(extra / "vela_tag0", pattern), old, new)
    with pytest.raises(InputError, match=cause):
        db.load(extra)


def test_a_fresh_export_finds_its_slow_layer_and_fails_the_gate(db, tmp_path):
    from tests.support.vela import export_for_ethos_u

    for name, kernel in (("base", 3), ("new", 7)):
        (tmp_path / name).mkdir()
        folder = export_for_ethos_u(tmp_path / name, kernel)
        db.load(folder, folder / "arm")
    found = cycles(db, name="new")
    assert set(found) == {"first", "slow", "last", "(top level)"}
    assert found["slow"] > 0.7 * sum(found.values())
    assert db.latency("new", by="source")["code"][0] == "y = self.slow(x)"
    with pytest.raises(CheckError, match="slower"):
        db.diff("base", "new", fail_above=5)
    assert db.diff("base", "new")[["module", "verdict"]].values[0].tolist() == ["slow", "slower"]
    assert db.diff("new", "base", fail_above=5).attrs["headline"].endswith("passes the 5% gate")
