"""What `etdb quantization` says of wrong names, and of inputs and outputs that could mislead."""

import numpy as np
import pytest
import torch

import etdb
from etdb import DatabaseError, NoDataError, UsageError
from tests.quantization import builds
from tests.quantization.builds import cases, load_build, load_chain, relative_error
from tests.support.quantized import quantized


def test_masked_scores_do_not_hide_the_error_of_the_others(db):
    actual, exact = ([each[:, :12] for each in side] for side in load_chain(db, builds.Masked))
    frame = db.quantization("quantized", inputs=cases(builds.Masked))
    assert frame.attrs["relative_error"] == pytest.approx(relative_error(actual, exact), rel=1e-3)
    assert frame.attrs["headline"].startswith("Quantization hurts most in b")


def test_nan_in_the_float_outputs_is_warned_of(db):
    load_chain(db, builds.PartlyNaN)
    for by in ("quantizer", "output"):
        frame = db.quantization("quantized", inputs=cases(builds.Chain), by=by)
        assert "25% of the values of output 1 are NaN" in frame.attrs["warnings"][0]


def test_an_input_with_nan_is_named(db, tmp_path):
    load_chain(db)
    np.save(tmp_path / "bad.npy", np.where(np.eye(4, 16), np.nan, 1))
    with pytest.raises(UsageError, match=r"bad\.npy: input 0 holds NaN"):
        db.quantization("quantized", inputs=[*cases(builds.Chain), tmp_path / "bad.npy"])


def test_a_part_of_the_error_is_never_called_small(db):
    build = load_build(db, "8da4w")
    for by in ("quantizer", "output"):
        headline = db.quantization("quantized", inputs=build.inputs, by=by).attrs["headline"]
        assert "small" not in headline
        assert "whole error is unknown, since this leaves out 7 quantized tensors" in headline


def test_all_of_the_error_is_worded_as_an_estimate(db):
    build = load_build(db, "embedding_int4")
    frame = db.quantization("quantized", "float", inputs=build.inputs)
    assert "in embedding: over 99% of the error" in frame.attrs["headline"]


def test_swapped_names_are_pointed_out(db):
    load_build(db)
    with pytest.raises(NoDataError, match="Name the quantized build first"):
        db.quantization("float", "quantized")


def test_a_second_name_that_is_no_true_float_build_is_warned_of(db):
    build = load_build(db, activation_outlier="block.conv1")
    db.load(quantized().float_record, model="other")
    db.load(build.record, model="twin")
    for name, said in (("other", "looks like another checkpoint"), ("twin", "is quantized too")):
        [warning] = db.quantization("quantized", name, inputs=build.inputs).attrs["warnings"]
        assert said in warning


def test_a_quantized_number_is_found_in_the_float_build(db):
    load_chain(db, builds.ManyOutputs)
    db.load(builds.exported(builds.ManyOutputs)[0], model="float")
    frame = db.quantization("quantized", "float", inputs=cases(builds.Chain))
    assert frame["harm_pct"].notna().all()


def test_random_inputs_stand_in_for_floats_and_are_labelled(db):
    load_chain(db)
    frame = db.quantization("quantized")
    assert frame.attrs["headline"].startswith("Quantization hurts most in b")
    assert "4 random inputs (made up)" in frame.attrs["headline"]
    assert set(frame["inputs"]) == {"4 random inputs (made up)"}
    assert frame.equals(db.quantization("quantized"))


def test_a_list_says_why_it_is_not_ranked(db, monkeypatch):
    load_chain(db, builds.Counting)  # No size is made up for its rows.
    assert "no inputs of forward are stored" in db.quantization("quantized").attrs["headline"]
    monkeypatch.setattr("etdb.quantization.answer.find_spec", lambda name: None)
    headline = db.quantization("quantized").attrs["headline"]
    assert headline.startswith("Harm is not measured: that takes torch")
    assert "Quantized: " in headline


def test_made_up_inputs_do_not_convict_the_calibration(db):
    load_build(db, narrow=True)
    assert "so try real inputs" in db.quantization("quantized").attrs["headline"]


def test_clipping_of_the_input_itself_may_be_from_its_preprocessing(db):
    build = load_build(db)
    pixels = (build.inputs[0][0].abs() * 50).to(torch.uint8)
    assert "preprocessed" in db.quantization("quantized", inputs=[pixels]).attrs["warnings"][0]


def test_saving_evaluates_no_more_than_ranking_does(db):
    load_chain(db)
    steps = {False: [], True: []}
    for save, seen in steps.items():
        db.quantization("quantized", inputs=cases(builds.Chain), save=save, progress=seen.append)
    assert steps[True] == steps[False]


def test_a_read_only_database_is_refused_before_any_work(tmp_path):
    path, steps = tmp_path / "a.etdb", []
    with etdb.connect(path) as db:
        load_chain(db)
    content = bytearray(path.read_bytes())
    content[18] = 3  # SQLite only reads a file with this write version, even as root.
    path.write_bytes(content)
    with etdb.connect(path) as db:
        assert len(db.quantization("quantized", list_only=True))
        with pytest.raises(DatabaseError, match=r"read.?only|writ"):
            db.quantization("quantized", save=True, progress=steps.append)
    assert steps == []


def test_an_outlier_channel_is_named_rather_than_its_few_clipped_peaks(db):
    load_chain(db, builds.Peaked)
    inputs = [(1.5 * x,) for (x,) in cases(builds.Chain)] + 3 * cases(builds.Chain)
    frame = db.quantization("quantized", inputs=inputs)
    assert 0 < frame["clipped_pct"][0] < 1
    measured, cause, _ = frame.attrs["lines"]
    assert "With the quantizers of b off" in measured
    assert cause.startswith("Channel 3 of the output of b")
