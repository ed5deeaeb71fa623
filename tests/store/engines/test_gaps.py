"""Where the first release's rows cannot give an answer, it names the file that closes the gap."""

import gzip
import lzma
import re
import shlex
from functools import partial

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.notes import collect_notes
from tests.releases import gaps
from tests.support.answers import answer
from tests.support.cases import DATA
from tests.support.first_format import execute, install
from tests.support.rows import assert_same_rows, canonical_rows, snapshot

TENSORS = "etdb.ingest.rows.tensors"
#: The commands whose answers each gap changes.
AFFECTED = {
    "steps": ("latency", "history"),
    "reasons": ("fallbacks",),
    "counters": ("counters",),
    "program": ("needs", "size", "memory", "latency"),
    "no_buffer": ("latency", "history"),
}


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "first.etdb"
    path.write_bytes(gzip.decompress(gaps.STORED.read_bytes()))
    return path


def said(db, command, model):
    return "\n".join(answer(partial(getattr(db, command), model)))


def test_each_file_is_named_and_then_gives_the_rows_of_a_fresh_load(
    stored, engine, db_path, tmp_path
):
    with collect_notes() as notes:
        db = etdb.connect(install(stored, engine, db_path))
    advice = {
        model: f"{files[-1].name} again into model {model!r}"
        for model, files in gaps.files(tmp_path).items()
    }
    advice["no_buffer"] = "the etdump from memory again into model 'no_buffer'"
    for model, commands in AFFECTED.items():
        assert advice[model] in "\n".join(notes)
        assert [each for each in commands if advice[model] not in said(db, each, model)] == []

    gaps.fill(db, tmp_path, TENSORS)
    gaps.fill(etdb.connect(tmp_path / "fresh.etdb"), tmp_path, TENSORS)
    assert_same_rows(canonical_rows(db_path), canonical_rows(tmp_path / "fresh.etdb"))
    for model, commands in AFFECTED.items():
        assert [each for each in commands if advice[model] in said(db, each, model)] == []
    assert "logged values as it ran" in said(db, "latency", "no_buffer")


def suggested(messages, location):
    """Return the words of each etdb command in the messages, for this database."""
    commands = re.findall(r"`etdb (\w+) DB ([^`]+)`", "\n".join(messages))
    return [[name, str(location), *shlex.split(rest)] for name, rest in commands]


def follow(words):
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0, result.output


def test_a_saved_comparison_names_the_command_that_completes_it(old):
    execute(old, "delete from tensor_result")
    execute(old, "delete from node_result")
    execute(old, "delete from comparison where reference_run_id is null")  # It would need torch.
    execute(old, "update comparison set match_rule = 'exact', rtol = 1e-7, atol = 0")
    with collect_notes() as upgrading:
        db = etdb.connect(old)

    def commands(query):
        return suggested(answer(partial(db.sql, query)), old)

    [command] = commands("select * from comparison")
    assert [command] == commands("select 1 from node_result where blame = 'cause'")
    assert [command] == suggested(upgrading, old)
    assert commands("select verdict from node_result") == []
    follow(command)
    [headline] = db.sql("select headline from comparison").headline
    assert headline.startswith("Cause")
    assert "cause" in set(db.sql("select blame from node_result").blame)
    assert commands("select * from comparison") == []


@pytest.mark.sqlite_only
def test_an_llm_s_run_names_the_command_that_gives_its_tokens(tmp_path):
    path = tmp_path / "released.etdb"
    path.write_bytes(lzma.decompress((DATA / "llm" / "extra" / "released.etdb.xz").read_bytes()))
    db = etdb.connect(path)
    [command] = suggested(answer(db.llm), path)
    follow(["40" if word == "N" else word for word in command])
    assert list(db.llm().tokens) == [12, 40]
    assert suggested(answer(db.llm), path) == []


@pytest.mark.sqlite_only
def test_a_unit_that_the_user_gave_is_known_to_be_stated(stored):
    units = etdb.connect(stored).sql("select stated_time_unit as unit from run").unit
    assert list(units.dropna()) == ["us"]


@pytest.mark.sqlite_only
def test_reading_a_run_anew_never_loses_its_values(stored, tmp_path):
    db, [dump] = etdb.connect(stored), gaps.files(tmp_path)["steps"]
    before = snapshot(stored)
    with pytest.raises(etdb.InputError, match="would lose its stored values"):
        db.load(dump.read_bytes(), model="steps")
    assert snapshot(stored) == before


@pytest.mark.sqlite_only
def test_a_gap_goes_along_in_a_merge_and_spoils_no_run_that_was_read_right(db, stored, tmp_path):
    db.load(*gaps.files(tmp_path)["steps"], model="steps")
    before = said(db, "latency", "steps")
    db.merge(stored)
    assert said(db, "latency", "steps") == before
    assert "model.pte again into model 'program'" in said(db, "needs", "program")
