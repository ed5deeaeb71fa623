"""The tutorial, followed from an empty folder with a real export."""

import re
from pathlib import Path

import pytest

import etdb
from tests.docs.examples import examples, is_excerpt, run_command
from tests.docs.pages import ROOT, read

#: These commands' figures and order depend on timings, so only the rest is compared.
TIMELESS = {
    "findings": ["forward takes a median of", "aten.convolution.default", "wdsr.py:", "-> fix:"],
    "latency": ["body.0.expand", "body.0.reduce", "body.1.expand", "body.1.reduce", "p50_ms"],
    "compare": ["Pick after-xnnpack", "before-xnnpack", "after-xnnpack-int8", "relative_error"],
    "diff": [
        "From before-xnnpack@host to after-xnnpack@host",
        "delegates in forward: 7 -> 1",
        "fallbacks in forward: 21 -> 0",
        "fallback aten_convolution_default in body.0.expand: 1 -> 0",
    ],
}


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.usefixtures("run_in_process")
def test_it_goes_as_it_is_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("COLUMNS", "90")
    session = {}
    for example in examples(ROOT / "docs" / "tutorial.md"):
        if example.language == "sh":
            check_command(example)
        elif file := re.match(r"# (\w+\.py)\n", example.code):
            Path(file[1]).write_text(example.code, encoding="utf-8")
        else:
            exec(example.code, session)

    with etdb.connect("wdsr.etdb") as db:
        fallback = db.fallbacks("before-xnnpack@host").set_index("module").loc["body.0.expand"]
        errors = db.compare("before-xnnpack", "after-xnnpack", "after-xnnpack-int8").relative_error
        assert Path("wdsr.pte").read_bytes() == db.program("after-xnnpack")
    assert max(errors[:2]) < 1e-5 < errors[2] < 0.05
    assert fallback.reason == "Expected weight to be a static param"
    assert fallback.splits == "1->2"
    assert fallback.source.endswith("wdsr.py:17")
    assert "before-xnnpack@host" in read(tmp_path / "wdsr.html")


def check_command(example):
    status, printed = run_command(example.code)
    assert status == 0, printed
    if facts := TIMELESS.get(example.code.split()[1]):
        assert [fact for fact in facts if fact not in example.shown or fact not in printed] == []
    elif example.shown:
        assert is_excerpt(example.shown, printed), printed
