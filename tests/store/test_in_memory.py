"""`connect(":memory:")` behaves as a file does, and writes none."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pandas.testing import assert_frame_equal

import etdb
from tests.support.cases import DATA


@pytest.fixture
def memory(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cwd")
    monkeypatch.chdir(folder)
    db = etdb.connect(":memory:")
    db.load(DATA / "cnn_xnnpack", model="cnn")
    yield db
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("question", ["delegation", "latency", "size", "findings"])
def test_it_gives_the_answers_of_a_file(memory, cnn, question):
    assert_frame_equal(getattr(memory, question)(), getattr(etdb.connect(cnn), question)())


def test_each_one_is_private(memory):
    with pytest.raises(etdb.DatabaseError, match="empty"):
        etdb.connect(":memory:").models()


def test_a_failed_load_stores_nothing(memory):
    before = memory.models()
    with pytest.raises(etdb.InputError):
        memory.load(DATA / "multi_output" / "run.etdp", model="cnn", run="other")
    assert_frame_equal(memory.models(), before)


def test_it_can_be_changed_but_not_through_sql(memory, cnn):
    with pytest.raises(etdb.UsageError, match="read-only"):
        memory.sql("delete from model")
    memory.remove("cnn")
    assert memory.sql("select * from operator").empty
    memory.merge(cnn)
    assert not memory.latency("cnn").empty


def test_threads_take_turns(memory):
    def load_and_ask(name):
        memory.load(DATA / "counter_wrap", model=name)
        return len(memory.latency(name))

    with ThreadPoolExecutor(3) as pool:
        [rows] = set(pool.map(load_and_ask, "abc"))
    assert rows and memory.sql("select count(*) as n from model").n[0] == 4


def test_a_command_refuses_it(run):
    assert "give a path" in run("load", ":memory:", DATA / "counter_wrap", status=2).stderr


def test_a_callback_is_told_why_it_cannot_read_during_a_load(memory):
    before = memory.models()
    with pytest.raises(etdb.DatabaseError, match="a callback cannot use"):
        memory.load(DATA / "counter_wrap", progress=lambda step: memory.models())
    assert_frame_equal(memory.models(), before)
