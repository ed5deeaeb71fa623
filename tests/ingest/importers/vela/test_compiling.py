"""Completing an export's estimate with the installed Vela."""

import json
import shutil
from types import SimpleNamespace

import pytest

from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.program.reader import read_program
from etdb.ingest.importers.vela import compiling
from etdb.ingest.link.runs.vela_matching import VelaDelegate, match
from etdb.notes import collect_notes
from tests.ingest.importers.vela.test_estimate import BY_MODULE, CASE, EXTRA, cycles, one


@pytest.fixture
def build(tmp_path):
    """What an export leaves by default: each .tosa file, and the summary of the last."""
    folder = tmp_path / "build"
    shutil.copytree(EXTRA / "arm", folder / "arm")
    for name in ("model.pte", "model.etrecord"):
        shutil.copy(CASE / name, folder)
    shutil.copy(one(EXTRA, "arm/*tag1*"), folder / "arm" / "out.tosa")
    (folder / "arm" / "output").mkdir()
    summary = one(EXTRA, "vela_tag1/*summary*")
    text = summary.read_text().replace(summary.name.partition("_summary")[0], "out")
    (folder / "arm" / "output" / "out_summary_Ethos_U55_High_End_Embedded.csv").write_text(text)
    return folder


def loaded(db, *paths):
    with collect_notes() as notes:
        db.load(*paths, model="m")
    return "\n".join(notes)


def test_the_estimate_is_that_of_running_vela_by_hand(db, build):
    assert "ran Vela again to estimate the layers of 2 partitions" in loaded(
        db, build, build / "arm"
    )
    assert cycles(db) == BY_MODULE
    assert "ran Vela" not in loaded(db, CASE, EXTRA)
    assert db.models()["run"].tolist() == ["vela"]


def test_a_graph_that_does_not_compile_to_the_program_s_bytes_is_left_out(db, build, caplog):
    program = (build / "model.pte").read_bytes()
    at = program.rindex(b"weight_data") + 40
    (build / "model.pte").write_bytes(program[:at] + bytes([program[at] ^ 1]) + program[at + 1 :])
    assert "did not reproduce 1 of 2 Ethos-U delegates" in loaded(db, build, build / "arm")
    assert cycles(db)["stem"] == BY_MODULE["stem"]
    assert "covers only 1 of 2 Ethos-U delegates, and not instruction 5" in caplog.text


def test_without_vela_or_the_files_it_says_what_is_missing(db, build, monkeypatch):
    assert f"load {build / 'arm'} as well" in loaded(db, build)
    monkeypatch.setattr(compiling, "find_spec", lambda name: None)
    said = loaded(db, build, build / "arm")
    assert "cannot complete it without ethos-u-vela" in said
    assert "covers only 1 of 2" in said


def test_only_options_that_shape_the_code_are_taken_from_a_program():
    delegate = read_program(Span.of_file(CASE / "model.pte")).methods[0].delegates[0]
    flags = (
        b"--output-dir=/x --optimise Size --supported-ops-report --disable-fwd --conf=a.ini b.tosa"
    )
    delegate.compile_specs = [("compile_flags", flags)]
    assert compiling._stream_of(delegate).options == ("--optimise=Size", "--disable-fwd")


def test_delegates_with_the_same_bytes_each_get_one_partition():
    targets = [
        VelaDelegate(SimpleNamespace(id=at, method_name="forward", instruction_position=at))
        for at in (1, 3, 5)
    ]
    calls = json.dumps([["forward", 3], ["forward", 5]])
    partitions = [SimpleNamespace(id=id_, compiled_calls=calls) for id_ in (7, 8)]
    found = match(partitions, {7: [], 8: []}, targets)
    assert {id_: target.row.id for id_, target in found.items()} == {7: 3, 8: 5}
