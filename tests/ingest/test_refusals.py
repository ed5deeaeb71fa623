"""Bad input is refused by name and cause, and the database stays as it was."""

import shutil
from contextlib import contextmanager

import pytest

import etdb
from tests.support import models
from tests.support.cases import DATA, files
from tests.support.exports import build
from tests.support.rows import assert_same_rows, canonical_rows, snapshot

KINDS = ["model.etrecord", "model.pte", "model.bpte", "run.etdp"]
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 54192\n" % 0


@pytest.fixture
def refused(db_path):
    """Like `pytest.raises`, and checks that the database is unchanged."""

    @contextmanager
    def refused(error, match=None):
        before = snapshot(db_path)
        with pytest.raises(error, match=match) as caught:
            yield caught
        assert snapshot(db_path) == before

    return refused


@pytest.fixture
def cnn(db):
    db.load(*files("cnn_xnnpack"), model="cnn")
    return db


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write


def mlp(seed=0):
    return build(models.Mlp, "portable", seed)


def sigmoid_mlp():
    """`mlp`, but instruction 2 is a sigmoid, not a relu."""
    return build(models.SigmoidMlp, "portable")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (LFS_POINTER, "LFS"), (b"some notes on the model\n" * 9, "kind")],
    ids=["empty", "lfs", "text"],
)
def test_a_file_that_holds_no_model(cnn, refused, write, content, cause):
    with refused(etdb.InputError) as caught:
        cnn.load(write("bad.pte", content), model="new")

    assert caught.value.file.endswith("bad.pte")
    assert cause in caught.value.cause


def test_a_missing_file(cnn, refused, tmp_path):
    with refused(etdb.InputError, "absent.pte"):
        cnn.load(tmp_path / "absent.pte")


def test_a_folder_with_nothing_to_load(cnn, refused, tmp_path):
    (tmp_path / "bare").mkdir()

    with refused(etdb.InputError, "bare"):
        cnn.load(tmp_path / "bare")

    shutil.copytree(DATA / "renamed_method", tmp_path / "bare" / "build")
    with refused(etdb.InputError, "subfolders are read only if named: build"):
        cnn.load(tmp_path / "bare")


@pytest.mark.parametrize("inputs", [(), (42,)])
def test_no_file_at_all(cnn, refused, inputs):
    with refused(etdb.EtdbError):
        cnn.load(*inputs)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_was_cut_short(cnn, refused, write, kind):
    whole = (DATA / "cnn_xnnpack" / kind).read_bytes()

    for size in (3, 16, len(whole) // 10, len(whole) // 2, len(whole) - 8):
        with refused(etdb.InputError, kind):
            cnn.load(write(kind, whole[:size]), model="new")


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_was_overwritten(cnn, refused, write, kind):
    whole = (DATA / "cnn_xnnpack" / kind).read_bytes()

    with refused(etdb.InputError, kind):
        cnn.load(write(kind, whole[:64] + b"\xff" * 2000 + whole[2064:]), model="new")


def test_a_dump_that_the_runtime_damaged(cnn, refused):
    with refused(etdb.InputError, "damaged.etdp"):
        cnn.load(DATA / "multi_output_half" / "extra" / "damaged.etdp")


@pytest.mark.parametrize("size", [100, 0])
def test_a_damaged_file_in_a_folder_is_not_skipped(cnn, refused, tmp_path, size):
    folder = shutil.copytree(DATA / "renamed_method", tmp_path / "build")
    (folder / "run.etdp").write_bytes((folder / "run.etdp").read_bytes()[:size])

    with refused(etdb.InputError, "run.etdp"):
        cnn.load(folder)


def test_one_bad_file_undoes_the_whole_load(cnn, refused):
    good = files("multi_output", "model.etrecord", "model.pte")

    with refused(etdb.MismatchError):
        cnn.load(*good, DATA / "cnn_xnnpack" / "run.etdp", model="new", tags={"a": "b"})


def test_an_interrupted_load_stores_nothing(cnn, refused):
    steps = []
    cnn.load(DATA / "multi_output", model="counted", progress=steps.append)

    def interrupt_at_the_last_step(step):
        steps.pop()
        if not steps:
            raise KeyboardInterrupt

    with refused(KeyboardInterrupt):
        cnn.load(DATA / "multi_output", model="new", progress=interrupt_at_the_last_step)


@pytest.mark.sqlite_only
def test_a_first_load_of_an_unreadable_input_creates_no_file(db, db_path):
    with pytest.raises(etdb.InputError):
        db.load(b"")

    assert list(db_path.parent.iterdir()) == []


@pytest.mark.parametrize(
    ("held", "given"),
    [
        ("program", "dump"),
        ("record", "dump"),
        ("dump", "program"),
        ("dump", "record"),
        ("record", "program"),
        ("program", "record"),
    ],
)
def test_another_models_file_is_refused_at_the_first_difference(db, refused, write, held, given):
    db.load(getattr(mlp(), held), model="m")

    with refused(etdb.MismatchError, r"instruction 2\b") as caught:
        db.load(write("foreign", getattr(sigmoid_mlp(), given)), model="m")

    assert caught.value.file.endswith("foreign")
    assert "relu" in caught.value.cause
    assert "sigmoid" in caught.value.cause


@pytest.mark.parametrize("held", ["record", "program"])
def test_a_dump_of_the_same_model_lowered_differently(db, refused, held):
    db.load(getattr(build(models.Cnn), held), model="m")

    with refused(etdb.MismatchError, r"instruction 0\b"):
        db.load(build(models.Cnn, "portable").dump, model="m")


@pytest.mark.parametrize("case", ["control_flow", "multi_method", "multi_output", "renamed_method"])
def test_recorded_dumps_of_other_models(cnn, refused, case):
    with refused(etdb.MismatchError, "run.etdp"):
        cnn.load(DATA / case / "run.etdp", model="cnn")


def test_a_method_that_the_dump_did_not_run_cannot_be_named(db, refused):
    made = build(encode=models.Mlp, decode=models.MultiOutput)
    db.load(made.record, made.program, model="m")

    for method in ("decode", "absent"):
        with refused(etdb.EtdbError, method):
            db.load(made.profile(["encode"]), model="m", method=method)


@pytest.mark.parametrize(
    "options",
    [{"time_unit": "minutes"}, {"time_unit": "cycles", "clock_hz": 0}, {"model": ""}],
    ids=str,
)
def test_bad_options(cnn, refused, options):
    with refused(etdb.UsageError):
        cnn.load(DATA / "renamed_method", **options)


@pytest.mark.parametrize("kind", ["record", "program"])
def test_different_content_for_a_filled_place(db, refused, kind):
    db.load(mlp().record, mlp().program, model="m")

    with refused(etdb.ConflictError) as caught:
        db.load(getattr(mlp(seed=1), kind), model="m")

    assert "model=" in caught.value.cause
    assert "replace=True" in caught.value.cause


def test_a_bundle_of_another_program(db, refused):
    other = sigmoid_mlp()
    db.load(mlp().program, model="m")

    with refused(etdb.InputError, r"instruction 2\b|replace=True"):
        db.load(other.bundle({"forward": [other.inputs["forward"]]}), model="m")


def test_replacing_a_build_drops_its_runs_and_says_so(db, db_path, tmp_path, caplog):
    old, new = mlp(), sigmoid_mlp()
    db.load(old.record, old.program, old.dump, model="m", run="on_phone")
    with etdb.connect(tmp_path / "fresh.etdb") as fresh:
        fresh.load(new.record, new.program, model="m")

    db.load(new.record, new.program, model="m", replace=True)

    assert_same_rows(canonical_rows(db_path), canonical_rows(tmp_path / "fresh.etdb"))
    assert "on_phone" in caplog.text


def test_replace_drops_nothing_if_nothing_conflicts(cnn, db_path):
    before = snapshot(db_path)

    cnn.load(*files("cnn_xnnpack", "model.pte"), model="cnn", replace=True)

    assert snapshot(db_path) == before


def test_replace_does_not_let_in_files_that_disagree_with_each_other(db, refused):
    db.load(mlp().record, mlp().program, mlp().dump, model="m")

    with refused(etdb.MismatchError):
        db.load(sigmoid_mlp().program, build(models.Cnn).dump, model="m", replace=True)
