"""A disk that fills up gives a plain error, and costs nothing that was there."""

import os
import resource
import shutil
import sys
from functools import partial

import pytest
from click.testing import CliRunner

import etdb
from etdb.cli import main
from etdb.options import EXPORT_TO
from tests.robust.forked import Forked, on_connecting
from tests.robust.soundness import assert_the_next_load_works, contents
from tests.support.cases import DATA, files

PAGE = 4096


def limit_files(size):
    """No file can be written beyond this, be it the database, a journal or a temporary one."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def limit_pages(size):
    """SQLite then fails just as it does when the system says that there is no space."""
    on_connecting(lambda driver: driver.execute(f"pragma max_page_count = {size // PAGE}"))


def succeed(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("write", ["first load", "later load", "migration", "merge"])
@pytest.mark.slow
@pytest.mark.matrix
def test_a_write_changes_nothing(write, filled, path, tmp_path, long_migration):
    command, *rest = "load", DATA / "cnn_xnnpack"
    if write == "migration":
        long_migration()
        command, rest = "upgrade", []
    elif write == "merge":
        command, rest = "merge", [tmp_path / "other.etdb"]
        etdb.connect(*rest).load(files("counter_wrap"))
        etdb.connect(*rest).load(files("cnn_xnnpack"), model="cnn")
    elif write == "first load":
        path.unlink()
    start, before = path.stat().st_size if path.exists() else 0, contents(path)
    succeed(command, path, *rest)
    needed = path.stat().st_size
    sizes = [start + PAGE, (start + needed) // 2, needed - PAGE]
    limits = [partial(limit, size) for limit in (limit_files, limit_pages) for size in sizes]
    # With less than the file already has, even the rollback fails, and is left to the next to open.
    for limit in [*limits, partial(limit_files, needed // 3)]:
        shutil.copy(filled, path) if before else path.unlink()
        status, out, err = Forked(command, path, *rest, prepare=limit).end()
        assert (status, out) == (2, ""), err
        last = err.splitlines()[-1]
        is_of_the_copy = write == "merge" and "Set TMPDIR to use another folder" in last
        assert is_of_the_copy or (last.startswith(f"error: {path}: ") and "full" in last)
        if limit in limits:
            assert list(tmp_path.glob("*-journal")) == []
        assert contents(path) == before
        assert_the_next_load_works(path)


def test_a_removal_holds_even_if_its_space_cannot_be_given_back(filled, path):
    succeed("remove", path, "second")
    removed, size = contents(path), path.stat().st_size
    for room in (PAGE, size // 2, size - PAGE):

        def fill_up(statement, room=room):
            if statement == "VACUUM":
                limit_files(room)

        shutil.copy(filled, path)
        watch = partial(on_connecting, lambda driver: driver.set_trace_callback(fill_up))
        status, _, err = Forked("remove", path, "second", prepare=watch).end()
        assert status == 0
        assert "warning: the rows are gone" in err and "nothing was changed" not in err
        assert contents(path) == removed
        assert_the_next_load_works(path)


OUTPUTS = {to: ["export", "--to", to] for to in EXPORT_TO} | {
    "report": ["report", "first", "-o"],
    "table": ["sql", "select * from operator", "--format", "csv", "-o"],
}


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_earlier_output_is_kept_whole(output, filled, tmp_path):
    command, *options = OUTPUTS[output]
    words = [command, filled, *options, tmp_path / "out"]
    succeed(*words)
    earlier = files_in(tmp_path)
    largest = max(map(len, earlier.values()))
    for room in (2000, largest * 3 // 4):  # The limit also holds for the file behind stderr.
        status, _, err = Forked(*words, prepare=partial(limit_files, room)).end()
        assert status == 2
        assert err.splitlines()[-1].startswith(f"error: {tmp_path / 'out'}"), err
        assert "cannot be written" in err
        assert files_in(tmp_path) == earlier


@pytest.mark.parametrize("buffering", [0, -1])
def test_stdout_is_never_cut_short_in_silence(filled, buffering):
    def prepare():
        limit_files(1000)
        raw = os.fdopen(1, "wb", buffering, closefd=False)
        sys.stdout = type(sys.stdout)(raw, "utf-8")

    ending = Forked("sql", filled, "select * from operator", prepare=prepare).end()
    assert ending.status == 2
    assert "error: stdout: cannot be written" in ending.err
