"""Many processes at one database."""

import multiprocessing
import os
import shutil
import tempfile
from pathlib import Path

import pytest

import etdb
from etdb.ingest import load
from tests.docs.pages import SAMPLE

WRITERS = 8
COUNTS = """
select (select count(*) from model) as models, (select count(*) from program) as programs,
       (select count(*) from run) as runs, (select count(*) from sample) as samples,
       (select count(distinct run_id) from summary) as summarised
"""
SAMPLES_A_RUN = 482

# Forking a process that has imported torch is not safe, and importing eight times is slow.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["etdb.ingest.load", "pytest"])


def load_with_the_others(path, barrier, model, fails):
    if fails:
        load.LoadResult = None  # The last step of a load.
    barrier.wait()
    try:
        etdb.connect(path).load(SAMPLE, model=model)
    except TypeError:
        if not fails:
            raise


def start_loads(path, models, failing=()):
    barrier = processes.Barrier(len(models) + 1)
    started = [
        processes.Process(
            target=load_with_the_others, args=(path, barrier, model, model in failing)
        )
        for model in models
    ]
    for process in started:
        process.start()
    barrier.wait(timeout=300)
    return started


def exit_codes(started):
    for process in started:
        process.join()
    return [process.exitcode for process in started]


@pytest.mark.slow
def test_eight_first_loads_all_succeed_and_a_reader_sees_only_whole_ones(db, db_path):
    started = start_loads(db_path, [f"build{number}" for number in range(WRITERS)])
    seen = set()
    while any(process.is_alive() for process in started):
        try:
            seen.add(tuple(db.sql(COUNTS).iloc[0]))
        except etdb.DatabaseError as error:
            assert not seen and "`etdb load`" in str(error)
    assert exit_codes(started) == [0] * WRITERS
    seen.add(tuple(db.sql(COUNTS).iloc[0]))
    assert seen <= {(n, n, n, n * SAMPLES_A_RUN, n) for n in range(1, WRITERS + 1)}
    assert max(seen)[0] == WRITERS


@pytest.mark.slow
def test_eight_loads_of_the_same_files_store_them_once(db, db_path):
    assert exit_codes(start_loads(db_path, ["same"] * WRITERS)) == [0] * WRITERS
    assert tuple(db.sql(COUNTS).iloc[0]) == (1, 1, 1, SAMPLES_A_RUN, 1)


@pytest.mark.slow
def test_first_loads_that_fail_take_no_other_with_them(db, db_path):
    models = [f"build{number}" for number in range(WRITERS)]
    assert exit_codes(start_loads(db_path, models, failing=models[2:])) == [0] * WRITERS
    assert list(db.models().model) == models[:2]


@pytest.mark.sqlite_only
def test_at_rest_it_is_one_file_that_can_be_copied_while_open(db, db_path, tmp_path):
    db.load(SAMPLE)
    latency = db.latency()
    assert list(tmp_path.iterdir()) == [db_path]
    assert etdb.connect(shutil.copy(db_path, tmp_path / "copy")).latency().equals(latency)


def ask_as_a_plain_user(path, results):
    writable = etdb.connect(Path(path).parent.parent / "writable.etdb")
    writable.load(SAMPLE)
    writable.findings()  # Whatever has to be imported, while Python's own files can be read.
    if os.geteuid() == 0:  # Nothing is read-only to root.
        os.setuid(65534)
    db = etdb.connect(path)
    results.put(len(db.findings()) == len(writable.findings()) > 0)
    try:
        db.remove("sample")
    except etdb.DatabaseError as error:
        results.put(str(error))


def test_it_opens_from_a_read_only_folder():
    with tempfile.TemporaryDirectory() as top:
        path = Path(top) / "archive" / "models.etdb"
        path.parent.mkdir()
        etdb.connect(path).load(SAMPLE, model="sample")
        Path(top).chmod(0o755)
        path.chmod(0o444)
        path.parent.chmod(0o555)
        results = processes.Queue()
        asking = processes.Process(target=ask_as_a_plain_user, args=(path, results))
        asking.start()
        assert exit_codes([asking]) == [0]
        assert results.get(timeout=10)
        assert "read-only" in results.get(timeout=10)
        assert list(path.parent.iterdir()) == [path]
