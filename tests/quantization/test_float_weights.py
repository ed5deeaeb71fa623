"""Where the float weights come from, and that wrong ones are not trusted."""

import pytest
import torch

from etdb import NoDataError, UsageError
from tests.quantization import builds
from tests.quantization.builds import cases, load_build, load_chain, make, relative_error


def weights_of(frame):
    return frame[frame["kind"] == "weight"].set_index("name")


def load_float(db, module):
    db.load(torch.export.export(module, cases(builds.Chain)[0]), model="float")


def test_the_float_build_ranks_weights_that_the_record_lacks(db):
    build = load_build(db, "8da4w")
    alone = db.quantization("quantized", inputs=build.inputs)
    assert weights_of(alone)["harm_pct"].isna().all()
    assert "give the float build as a second name" in alone.attrs["warnings"][0]
    assert "activations alone" in alone.attrs["headline"]
    both = db.quantization("quantized", "float", inputs=build.inputs)
    assert weights_of(both)["harm_pct"].sum() > 90
    assert both.attrs["warnings"] == []
    wanted = relative_error(build.outputs, build.float_outputs)
    assert both.attrs["relative_error"] == pytest.approx(wanted, rel=0.01)


def test_batch_norms_are_folded_as_the_quantizer_folded_them(db, monkeypatch):
    build = load_build(db)
    own = weights_of(db.quantization("quantized", inputs=build.inputs))
    monkeypatch.setattr("etdb.quantization.prepare._take_own_weights", lambda *arguments: None)
    folded = weights_of(db.quantization("quantized", "float", inputs=build.inputs))
    assert len(own) == 5
    assert dict(folded["sqnr_db"]) == pytest.approx(dict(own["sqnr_db"]), abs=0.01)


def test_another_checkpoint_is_refused(db):
    load_chain(db)
    db.load(builds.exported(builds.Chain, seed=5)[0], model="other")
    with pytest.raises(UsageError, match="'other' is not the float build of 'quantized'"):
        db.quantization("quantized", "other", inputs=cases(builds.Chain))


def test_a_weight_that_is_only_close_is_warned_of(db):
    load_chain(db)
    module = make(builds.Chain)
    module.c.weight.data += 0.001 * torch.randn(16, 16)
    load_float(db, module)
    frame = db.quantization("quantized", "float", inputs=cases(builds.Chain))
    assert frame.attrs["warnings"][0].endswith("counts as harm: c.weight")


def test_a_float_build_that_computes_something_else_is_warned_of(db):
    load_chain(db)
    module = make(builds.Chain)
    module.b.bias.data += 1
    load_float(db, module)
    frame = db.quantization("quantized", "float", inputs=cases(builds.Chain))
    [warning] = frame.attrs["warnings"]
    assert "the outputs still differ from those of 'float' by" in warning


def test_renamed_layers_of_one_shape_are_told_apart_by_their_values(db, monkeypatch):
    actual, exact = load_chain(db)
    load_float(db, torch.nn.Sequential(make(builds.Chain)))
    monkeypatch.setattr("etdb.quantization.prepare._take_own_weights", lambda *arguments: None)
    frame = db.quantization("quantized", "float", inputs=cases(builds.Chain))
    assert frame.attrs["warnings"] == []
    assert frame.attrs["relative_error"] == pytest.approx(relative_error(actual, exact), rel=1e-3)


def test_quantized_weights_alone_cannot_be_measured_without_float_ones(db):
    build = load_build(db, "weight_only_int4")
    with pytest.raises(NoDataError, match="give the float build as a second name"):
        db.quantization("quantized", inputs=build.inputs)
    with pytest.raises(UsageError, match="both names are 'quantized'"):
        db.quantization("quantized", "quantized")


def test_a_folded_constant_is_computed_from_the_float_build(db):
    actual, exact = load_chain(db, builds.Positioned)
    db.load(builds.exported(builds.Positioned)[0], model="float")
    inputs = cases(builds.Positioned)
    assert (
        "left out of the error" in db.quantization("quantized", inputs=inputs).attrs["warnings"][0]
    )
    frame = db.quantization("quantized", "float", inputs=inputs)
    assert frame.attrs["warnings"] == []
    assert frame.attrs["relative_error"] == pytest.approx(relative_error(actual, exact), rel=1e-3)


def test_a_packed_embedding_in_a_nested_graph_is_ranked(db):
    build = load_build(db, "llm_embedding_int4")
    frame = db.quantization("quantized", "float", inputs=build.inputs)
    assert dict(weights_of(frame)["harm_pct"]) == {"embedding.weight": 100}
    wanted = relative_error(build.outputs, build.float_outputs)
    assert frame.attrs["relative_error"] == pytest.approx(wanted, rel=0.01)
