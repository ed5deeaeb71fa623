"""What a kill or a full disk leaves in the spool costs a warning, and no other export."""

import shutil

import pytest

from etdb.ingest.importers.options import LoadOptions
from etdb.notes import collect_notes
from etdb.recorder.hook.spool import Spool
from etdb.recorder.lines import read_lines
from etdb.recorder.storing import store_exports
from etdb.store import Store
from tests.fuzz.targets import SEEDS
from tests.support.cases import DATA


@pytest.fixture
def spool(tmp_path):
    """A spool with one program and one failed lowering."""
    folder = shutil.copytree(SEEDS / "spool", tmp_path / "spool")
    for name in ("model.etrecord", "model.pte", "model.ptd"):
        shutil.copy(DATA / "external_weights" / name, folder)
    return Spool(folder)


def store(spool):
    """Return the models' names, and the warnings."""
    database = Store(spool.folder.parent / "db.etdb")
    with database.writing(create=True):
        pass
    with collect_notes() as notes:
        results = store_exports(database, spool, LoadOptions(model="m"))
        return [result.model for result in results], "\n".join(notes)


def test_a_cut_line_costs_neither_the_next_nor_a_path_that_is_not_utf_8(tmp_path):
    spool = Spool(tmp_path)
    (tmp_path / "a").write_text('"first"\n"cu')
    spool.append("a", "caf\udce9")
    with collect_notes() as notes:
        assert read_lines(spool, "a", str, "paths") == ["first", "caf\udce9"]
    assert "left out 1 damaged line of the recorded paths" in "".join(notes)


@pytest.mark.parametrize(
    ("file", "value"),
    [
        ("1.export", {"step": 1}),
        ("1.export", {"step": "", "graphs": [], "logs": [], "program": "../db.etdb"}),
        ("1.log", []),
        ("1.written", 7),
        ("1.problems", {}),
    ],
)
def test_a_line_of_another_shape_is_left_out(spool, file, value):
    spool.append(file, value)
    models, warnings = store(spool)
    assert models == ["m", "m-failed"]
    assert "left out 1 damaged line" in warnings


def test_a_program_that_is_gone_costs_only_its_export(spool):
    (spool.folder / "model.pte").unlink()
    models, warnings = store(spool)
    assert models == ["m-failed"]
    assert "an export was left out: <program>: no such file" in warnings
