"""The inputs of `etdb quantization`, what it does without any, and what it prints."""

import json

import numpy as np
import pytest
import torch

import etdb
from etdb import InputError, NoDataError, UsageError
from tests.quantization import builds
from tests.quantization.builds import cases, load_build, load_chain


def forbid_evaluating(monkeypatch):
    def fail(*arguments, **keywords):
        raise AssertionError("the graph was evaluated")

    monkeypatch.setattr("etdb.accuracy.device.evaluate.evaluate", fail)


def test_the_command_prints_the_verdict_and_then_the_worst_rows(run, tmp_path):
    load_chain(etdb.connect(tmp_path / "a.etdb"))
    np.save(tmp_path / "x.npy", cases(builds.Chain)[0][0])
    command = ("quantization", "a.etdb", "--input", "x.npy")
    lines = run(*command).stdout.splitlines()
    assert lines[0].startswith("Quantization hurts most in b: about")
    first = lines[1 + next(n for n, line in enumerate(lines) if line.startswith("---"))]
    assert first.split()[:3] == ["b", "activation", "int8"]
    data = run(*command, "--format", "json")
    assert {row["inputs"] for row in json.loads(data.stdout)} == {"1 input"}
    assert lines[0] in data.stderr
    assert "logits" in run(*command, "--by", "output").stdout
    assert "harm_" in run(*command, "--by", "module").stdout
    assert run("quantization", "a.etdb", "--list").stdout.startswith("Harm is not measured")


def test_files_folders_and_tensors_give_the_same_cases(db, tmp_path):
    load_chain(db, builds.Counting)
    given = [(torch.randn(rows, 16), torch.rand(1)) for rows in (2, 9)]
    for name in ("archives", "nested/2", "nested/10"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "archives" / "README").touch()
    loose = [tmp_path / "nested" / case / f"{n}.npy" for case in ("2", "10") for n in (9, 10)]
    for path, tensor in zip(loose, sum(given, ()), strict=True):
        np.save(path, tensor)
    for number, case in enumerate(given):
        np.savez(tmp_path / "archives" / f"{number}.npz", *case)
    frames = [
        db.quantization("quantized", inputs=inputs, by="output")
        for inputs in (given, loose, tmp_path / "archives", [tmp_path / "nested"])
    ]
    assert frames[0]["inputs"][0] == "2 inputs"
    assert all(frame.equals(frames[0]) for frame in frames)


def test_a_bad_input_is_named_before_anything_is_evaluated(db, tmp_path, monkeypatch):
    load_chain(db, builds.Counting)
    forbid_evaluating(monkeypatch)
    (folder := tmp_path / "inputs").mkdir()
    with pytest.raises(UsageError, match=r"inputs holds no \.npy or \.npz file"):
        db.quantization("quantized", inputs=folder)
    np.savez(folder / "0.npz", np.ones((4, 16)), np.ones(1))
    np.savez(folder / "1.npz", np.ones((10, 16)), np.ones(1))
    with pytest.raises(UsageError, match=r"1\.npz: input 0 of forward must be at most \[9, 16\]"):
        db.quantization("quantized", inputs=folder)
    with pytest.raises(UsageError, match=r"input 0 of forward must be \[\w+, 16\], not \[4, 8\]"):
        db.quantization("quantized", inputs=[np.ones((4, 8)), np.ones(1)])
    with pytest.raises(UsageError, match="forward takes 2 tensors, not 1"):
        db.quantization("quantized", inputs=[np.ones((4, 16))])
    with pytest.raises(InputError, match=r"missing\.npy"):
        db.quantization("quantized", inputs=[tmp_path / "missing.npy"])


def test_the_example_input_is_used_by_default_and_labelled_everywhere(db):
    load_build(db, activation_outlier="block.conv1")
    for by in ("quantizer", "module", "output"):
        frame = db.quantization("quantized", by=by)
        assert "(possibly made up)" in frame.attrs["headline"]
        assert set(frame["inputs"]) == {"1 example input (possibly made up)"}
        assert "often random" in frame.attrs["warnings"][0]


def test_without_torch_the_quantizers_are_listed_with_the_same_columns(db, monkeypatch):
    load_build(db)
    ranked = db.quantization("quantized")
    monkeypatch.setattr("etdb.quantization.answer.find_spec", lambda name: None)
    forbid_evaluating(monkeypatch)
    listed = db.quantization("quantized")
    assert listed.shape == ranked.shape
    assert listed["harm_pct"].isna().all()
    assert "takes torch" in listed.attrs["warnings"][0]
    assert db.quantization("quantized", by="module")["harm_pct"].isna().all()


def test_the_report_and_the_workbook_evaluate_nothing(db, tmp_path, monkeypatch):
    load_build(db)
    forbid_evaluating(monkeypatch)
    assert "block.conv1.weight" in db.report("quantized", output=tmp_path / "r.html").read_text()
    db.export(tmp_path / "book.xlsx", "quantized")
    assert db.quantization("quantized", list_only=True)["harm_pct"].isna().all()
    with pytest.raises(UsageError, match="evaluates nothing"):
        db.quantization("quantized", list_only=True, by="output")


def test_one_of_several_methods_is_evaluated(db):
    content, _ = builds.exported(builds.Chain, "int8")
    inputs = cases(builds.Chain, 1)
    for method in ("encode", "decode"):
        db.load(content, model="m", method=method)
    with pytest.raises(NoDataError, match="method= chooses among decode, encode"):
        db.quantization(inputs=inputs)
    assert set(db.quantization(inputs=inputs, method="decode")["method"]) == {"decode"}
    db.load(content, model="m", method="forward")
    frame = db.quantization(inputs=inputs)
    assert set(frame["method"][frame["harm_pct"].notna()]) == {"forward"}
    assert frame["method"].nunique() == 3


def test_progress_is_shown_for_each_input(db):
    load_chain(db)
    steps = []
    db.quantization("quantized", inputs=cases(builds.Chain, 2), progress=steps.append)
    assert "[##########----------] Ranking quantizers: input 2 of 2" in steps
