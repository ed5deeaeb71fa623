"""Exports keep an LLM's phases apart."""

import openpyxl
import pandas as pd
import pytest

import etdb
from tests.support.phased import CHAT, load_chat
from tests.support.traces import read_trace


@pytest.mark.parametrize("name", ["trace.pftrace", "trace.json"])
def test_a_trace_names_each_call_after_its_phase(db, tmp_path, name):
    slices = read_trace(load_chat(db).export(tmp_path / name)[0]).slices
    calls = sorted((each for each in slices if each.cat == "method"), key=lambda each: each.start)
    assert [each.name for each in calls] == ["forward (prefill)"] + ["forward (decode)"] * 12
    assert [each.args["position"] for each in calls] == [0, *range(40, 52)]
    assert calls[0].args["tokens"] == 40


def test_the_workbook_has_each_phase_s_rows_and_a_folded_sheet(db, tmp_path):
    book = openpyxl.load_workbook(load_chat(db).export(tmp_path / "a.xlsx")[0], read_only=True)
    header, *rows = book["Latency by method"].values
    assert header[1:4] == ("method", "phase", "count")
    assert [row[1:4] for row in rows] == [("forward", "decode", 12), ("forward", "prefill", 1)]
    names = [row[1] for row in book["Latency folded"].values]
    assert names.count("layers.*.attention.SDPA") == 2


def test_a_data_set_has_the_phases_and_keeps_them(db, tmp_path):
    load_chat(db).export(tmp_path / "farm", to="parquet")
    unsplit = etdb.connect(tmp_path / "other.etdb")
    unsplit.load(*CHAT, model="llama")
    unsplit.export(tmp_path / "farm", to="parquet")
    calls = pd.read_parquet(tmp_path / "farm/iteration").query("phase == 'decode'")
    assert list(calls.token_position) == list(range(40, 52))
    methods = pd.read_parquet(tmp_path / "farm/phase_summary").query("grouped_by == 'method'")
    assert list(methods.p50_ms) == list(db.latency(by="method").p50_ms)
    assert list(pd.read_parquet(tmp_path / "farm/generation").prompt_tokens) == [40]
