"""A merged database is the one that loading all the files into it would have made."""

from functools import partial

import pytest

import etdb
from etdb.notes import collect_notes
from etdb.store.schema import metadata
from tests.support.answers import answer, answers, assert_same_answers
from tests.support.cases import DATA, files
from tests.support.dumps import traced_dump
from tests.support.phased import CHAT
from tests.support.rows import assert_same_rows, canonical_rows, snapshot

CNN, ARM = DATA / "cnn_xnnpack", DATA / "arm_cnn_u55"
RECORD, PTE, DUMP = files("cnn_xnnpack")
SECOND_DUMP = CNN / "extra" / "three_cases.etdp"
VELA = [ARM / "extra" / "vela_tag0", ARM / "extra" / "vela_tag1"]
CASES = sorted(path.parent.name for path in DATA.glob("*/expected.json"))
QUICK = ("cnn_xnnpack", "external_weights", "multi_method", "renamed_method")


def load(*inputs, **options):
    return lambda db: db.load(*inputs, **{"model": "m"} | options)


def machines(folder, loads):
    """A database for each load."""
    paths = [folder / f"machine{number}.etdb" for number in range(len(loads))]
    for path, fill in zip(paths, loads, strict=True):
        fill(etdb.connect(path))
    return paths


def check_against_one_database(db_path, folder, loads, ask=True):
    plain, db = etdb.connect(folder / "plain.etdb"), etdb.connect(db_path)
    for fill in loads:
        fill(plain)
    paths = machines(folder, loads)
    db.merge(*paths)
    assert_same_rows(canonical_rows(db_path), canonical_rows(folder / "plain.etdb"))
    if ask:
        assert_same_answers(answers(db, "m"), answers(plain, "m"))
    before = snapshot(db_path)
    assert set(db.merge(*paths).outcome) == {"already there"}
    assert snapshot(db_path) == before


FARMS = {
    "one build, a run each": [
        load(RECORD, PTE, DUMP, tags={"device": "a"}),
        load(RECORD, PTE, SECOND_DUMP, tags={"device": "b"}),
    ],
    "the build server comes last": [
        load(DUMP),
        load(PTE, SECOND_DUMP),
        load(RECORD, tags={"c": 1}),
    ],
    "a program after a bundle": [load(CNN / "model.bpte", RECORD, DUMP), load(PTE, SECOND_DUMP)],
    "a bundle after a program": [load(PTE, DUMP), load(CNN / "model.bpte", SECOND_DUMP)],
    "only a record, twice": [load(RECORD, DUMP), load(RECORD, SECOND_DUMP)],
    "a debug buffer on one side": [load(RECORD, DUMP.read_bytes(), run="run"), load(PTE, DUMP)],
    "a unit on one side": [load(RECORD, DUMP), load(DUMP, time_unit="cycles", clock_hz=1e6)],
    "a method on one side": [load(DUMP), load(DUMP, method="forward")],
    "one graph at two stages": [load(CNN / "model.pt2"), load(CNN / "model.pt2", stage="mine")],
    "an estimate and its build": [load(*VELA), load(ARM / "model.pte"), load(ARM)],
    "the same estimate twice": [
        load(ARM, [path for folder in VELA for path in sorted(folder.glob("*.csv"))], run="vela"),
        load(ARM, *VELA, *sorted((ARM / "extra" / "arm").iterdir()), run="vela"),
    ],
}


@pytest.mark.parametrize("farm", FARMS)
@pytest.mark.slow
@pytest.mark.matrix
def test_a_farm_gives_what_one_database_would(engine, db, db_path, tmp_path, farm):
    check_against_one_database(db_path, tmp_path, FARMS[farm], ask=engine == "sqlite")


@pytest.mark.parametrize("order", [1, -1], ids=["forwards", "backwards"])
@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[pytest.mark.exhaustive] * (c not in QUICK)) for c in CASES]
)
@pytest.mark.slow
def test_each_file_of_a_case_may_be_on_a_machine_of_its_own(tmp_path, case, order):
    paths = [*(DATA / case).glob("*.*"), *(DATA / case).glob("extra/*partition*")]
    loads = [load(path) for path in sorted(paths) if path.suffix not in (".json", ".bin")]
    check_against_one_database(tmp_path / "all.etdb", tmp_path, loads[::order], ask=False)


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A file that has rows in every table."""
    path = tmp_path_factory.mktemp("merge") / "full.etdb"
    db = etdb.connect(path)
    for case in ("control_flow", "dynamic_shapes", "external_weights", "legacy_bundle_BP04"):
        db.load(DATA / case, tags={"case": case})
    db.load(CNN, model="m")
    db.load(DATA / "multi_method" / "extra" / "xnnpack_partitioner.log", model="m")
    db.load(DATA / "dynamic_shapes", DATA / "dynamic_shapes" / "extra", model="with_reasons")
    db.load(traced_dump(), model="traced")
    db.load(ARM, *VELA)
    db.quantization(ARM.name, target=0.004, save=True)
    db.load(DATA / "arm_select_tosa_int")
    db.load(DATA / "console_log")
    db.load(*CHAT, model="llm", prompt_tokens=40)
    db.load(DATA / "llm" / "extra" / "runner.log", model="llm_log")
    db.load(DATA / "backends" / "arm_runner" / "1.4.1-u85.log", model="board")
    db.load(DATA / "reasons" / "vulkan", model="vulkan")
    failed = ("model.etrecord", "model.pte", "kernel_index.log")
    db.load(*(DATA / "failures" / "embedding" / name for name in failed), model="failed")
    db.accuracy("m", save=True)
    db.run("m", iterations=1)
    db.run("control_flow", iterations=1)
    for side in ("reference", "target"):
        db.load(DATA / "msprobe" / "tensor_mode" / side, model=side)
    db.accuracy("target", "reference", save=True)
    assert [name for name, rows in snapshot(path).items() if not rows] == []
    return path


def load_times(db):
    return db.sql("select sha256, path, loaded_at from artifact order by 3, 1").to_csv()


@pytest.mark.slow
def test_every_table_goes_there_and_back(full, db, db_path, tmp_path):
    db.load(DATA / "multi_output", model="first")  # So that no id stays as it was.
    untouched = full.read_bytes()
    assert set(db.merge(full).outcome) == {"added"}
    db.remove("first")
    back = etdb.connect(tmp_path / "back.etdb")
    back.merge(db_path)
    wanted, original = canonical_rows(full), etdb.connect(full)
    assert wanted.keys() == metadata.tables.keys()
    assert_same_rows(canonical_rows(db_path), wanted)
    assert_same_rows(canonical_rows(tmp_path / "back.etdb"), wanted)
    assert_same_answers(answers(back, "m"), answers(original, "m"))
    assert load_times(back) == load_times(original)
    assert back.program("m") == PTE.read_bytes()
    assert full.read_bytes() == untouched

    before = snapshot(db_path)
    assert set(db.merge(tmp_path / "back.etdb", db_path).outcome) == {"already there"}
    assert snapshot(db_path) == before


@pytest.mark.slow
def test_comparisons_that_are_saved_later_find_their_rows(full, db, db_path):
    db.load(CNN, model="m")
    for side in ("target", "reference"):
        db.load(DATA / "msprobe" / "tensor_mode" / side, model=side)
    outcomes = db.merge(full)
    assert list(outcomes.outcome[outcomes.kind == "comparison"]) == ["added", "added"]
    assert_same_rows(canonical_rows(db_path), canonical_rows(full))


@pytest.mark.slow
@pytest.mark.usefixtures("run_in_process")
def test_test_results_follow_their_cases_into_a_richer_model(db, tmp_path):
    [path] = machines(tmp_path, [load(CNN / "model.bpte")])
    machine = etdb.connect(path)
    machine.run("m", iterations=1)
    db.load(RECORD, PTE, model="m")
    db.merge(path)
    machine.load(RECORD, PTE, model="m")
    assert len(db.sql("select * from test_result")) > 0
    assert_same_answers(answers(db, "m"), answers(machine, "m"))


def test_a_taken_name_gets_a_piece_of_the_hash(db, tmp_path):
    dumps = (DUMP, SECOND_DUMP)
    first, second = machines(tmp_path, [load(RECORD, PTE, dump, run="run") for dump in dumps])
    with collect_notes() as notes:
        outcomes = db.merge(first, second)
    name = f"run-{etdb.connect(second).sql('select sha256 from run').sha256[0][:6]}"
    assert list(notes) == [f"{second}: m@run is stored as m@{name}, as its name was taken"]
    assert outcomes[outcomes.source == str(second)].to_numpy()[:, 1:].tolist() == [
        ["m", "model", "m", "already there"],
        ["m", "file", "model.pte", "already there"],
        ["m", "file", "model.etrecord", "already there"],
        ["m", "run", name, "added"],
    ]
    assert db.latency(f"m@{name}").equals(etdb.connect(second).latency("m@run"))


def test_merged_runs_fall_in_the_order_of_their_loads(db, tmp_path):
    older, newer = machines(tmp_path, [load(PTE, DUMP), load(PTE, SECOND_DUMP)])
    db.merge(newer, older)
    assert db.latency("m").equals(etdb.connect(newer).latency("m"))


def test_what_was_said_of_a_run_is_kept_with_a_warning(db, tmp_path):
    said = {"time_unit": "us", "method": "g", "tags": {"device": "b", "commit": "1"}}
    [other] = machines(tmp_path, [load(DUMP, **said)])
    db.load(DUMP, model="m", time_unit="ms", method="f", tags={"device": "a"})
    before = answer(partial(db.latency, "m"))
    with collect_notes() as notes:
        assert list(db.merge(other).outcome) == ["already there", "updated"]
    assert list(notes) == [
        f"m@run keeps the time unit ms; in {other} it is us",
        f"m@run keeps the method f; in {other} it is g",
        f"m@run keeps the tag device=a; in {other} it is b",
    ]
    assert dict(db.sql("select name, tag_value from tag").values) == {"device": "a", "commit": "1"}
    assert answer(partial(db.latency, "m")) == before


@pytest.mark.parametrize("order", [1, -1])
def test_stored_content_beats_a_path(db, tmp_path, monkeypatch, order):
    [stored] = machines(tmp_path, [load(PTE)])
    moved = tmp_path / "model.pte"
    moved.write_bytes(PTE.read_bytes())
    monkeypatch.setattr("etdb.ingest.rows.tensors.STORED_FILE_BYTES", 0)
    monkeypatch.setattr("etdb.ingest.rows.tensors.STORED_PIECE_BYTES", 0)
    outside = etdb.connect(tmp_path / "outside.etdb")
    outside.load(moved, model="m")
    assert list(outside.sql("select path from blob").path) == [str(moved)]
    moved.unlink()
    db.merge(*[tmp_path / "outside.etdb", stored][::order])
    assert db.program("m") == PTE.read_bytes()


def test_samples_are_the_same_in_batches_of_any_size(db, db_path, tmp_path, monkeypatch):
    monkeypatch.setattr("etdb.merge.copying._ROWS_AT_ONCE", 7)
    monkeypatch.setattr("etdb.merge.shared._BYTES_AT_ONCE", 100)
    check_against_one_database(db_path, tmp_path, [load(CNN)], ask=False)
