import numpy as np
import pytest

from etdb.errors import NoDataError
from tests.support.quantized import quantized


def load(db, tmp_path, scheme="int8", **faults):
    build = quantized(scheme, **faults)
    db.load(build.write(tmp_path).quantized, model="m")
    return build, db.quantization(list_only=True)


def test_scales_and_ranges_are_those_of_the_converted_module(db, tmp_path):
    build, table = load(db, tmp_path)
    real = {
        (float(np.float32(call["scale"])), call["zero_point"])
        for op, call in build.calls
        if "per_tensor" in op
    }
    activations = table[table.kind == "activation"]
    scales = activations.scale.astype("float32").astype(float)
    assert set(zip(scales, activations.zero_point, strict=True)) == real
    assert list(activations.range_max - activations.range_min) == pytest.approx(list(255 * scales))
    weights = table[table.kind == "weight"].set_index("name")
    assert set(weights.module) == {"stem", "down", "block.conv1", "block.conv2", "head"}
    assert list(weights.loc["head.weight", ["dtype", "granularity", "elements", "bytes"]]) == [
        *("int8", "channel", 640, 640)
    ]
    assert table.suspicion.isna().all()
    assert table.attrs["headline"].startswith("Harm is not measured; give inputs=")
    assert "None looks out of line" in table.attrs["headline"]
    # Two stages hold each quantizer, and the view lists it once.
    assert 2 * len(db.sql("select * from quantization")) == len(db.sql("select * from quantizer"))
    assert len(db.sql("select * from quantization")) == len(table)


@pytest.mark.parametrize(
    ("fault", "kind", "module"),
    [
        ({"activation_outlier": "block.conv1"}, "activation", "block.conv1"),
        ({"weight_outlier": "block.conv2"}, "weight", "block.conv2"),
    ],
)
def test_a_planted_outlier_comes_first_and_alone(db, tmp_path, fault, kind, module):
    _, table = load(db, tmp_path, **fault)
    assert table.kind[0] == kind
    assert table.module[0] == module
    assert list(table.suspicion.notna()) == [True] + [False] * (len(table) - 1)
    assert table.suspicion[0] in table.attrs["headline"]


def test_levels_used_are_counted_in_the_real_integers(db, tmp_path):
    build, table = load(db, tmp_path)
    [head] = [call["input"] for _, call in build.calls if call["input"].shape == (10, 64)]
    counts = np.sort(np.unique(head.numpy(), return_counts=True)[1])[::-1]
    used = table.set_index("name").levels_used["head.weight"]
    assert counts[: used - 1].sum() < 0.8 * 640 <= counts[:used].sum()


def test_weights_in_tensor_subclasses_are_listed_with_their_scales(db, tmp_path):
    _, table = load(db, tmp_path, "8da4w")
    weights = table[table.kind == "weight"].set_index("name")
    assert weights.scale.notna().all()
    columns = ["dtype", "granularity", "group_size", "bytes"]
    assert list(weights.loc["block.query.weight", columns]) == ["int4", "group", 32, 64 * 64 // 2]
    assert table[table.kind == "activation"].is_dynamic.all()
    assert table.suspicion.isna().all()


def test_a_float_model_and_a_bare_program_say_why_there_is_no_list(db, tmp_path):
    files = quantized().write(tmp_path)
    db.load(files.float, model="float")
    db.load(files.quantized / "model.pte", model="bare")
    with pytest.raises(NoDataError, match="'float' is not quantized"):
        db.quantization("float")
    with pytest.raises(NoDataError, match="load its ETRecord"):
        db.quantization("bare")


@pytest.mark.parametrize("is_gone", [True, False])
def test_weights_whose_file_has_gone_or_changed_are_not_judged(
    db, tmp_path, monkeypatch, caplog, is_gone
):
    monkeypatch.setattr("etdb.ingest.rows.tensors.STORED_FILE_BYTES", 0)
    monkeypatch.setattr("etdb.ingest.rows.tensors.STORED_PIECE_BYTES", 0)
    record = quantized().write(tmp_path).quantized / "model.etrecord"
    db.load(record)
    assert db.quantization(list_only=True).levels_used.notna().sum() == 5
    if is_gone:
        record.unlink()
    else:
        record.write_bytes(bytes(record.stat().st_size))
    table = db.quantization(list_only=True)
    assert table.levels_used.isna().all()
    assert f"5 weights could not be checked for outliers: {record}" in caplog.text
