"""Each scheme from its files to the answers, against the real converted module."""

import pytest
import torch

from tests.support.quantized import SCHEMES, quantized


def load(db, scheme, **fault):
    build = quantized(scheme, **fault)
    db.load(build.record, build.program, model="quantized")
    db.load(build.float_record, model="float")
    return build


def described(op, given):
    """A real dequantizing call's dtype, granularity, group size and greatest fixed scale."""
    given = {name.removeprefix("weight_"): value for name, value in given.items()}
    dtype = f"int{given['quant_max'].bit_length() + 1}"
    scales = torch.as_tensor(given.get("scale", given.get("scales")), dtype=torch.float64)
    if op.endswith("per_tensor.tensor"):
        return dtype, "tensor", None, None
    if len(given.get("block_size", ())) == 3:
        return dtype, "token", None, None
    if scales.dim() == 2 and scales.shape[1] > 1:
        return dtype, "group", 32, float(scales.max())
    return dtype, "channel" if scales.dim() else "tensor", None, float(scales.max())


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_sound_build_is_listed_and_measured_as_the_real_module_is(db, scheme):
    build = load(db, scheme)

    rows = db.quantization("quantized", list_only=True)
    cells = rows[["dtype", "granularity", "group_size", "scale"]].astype(object)
    listed = set(cells.where(cells.notna(), None).itertuples(index=False, name=None))
    assert listed == {described(*call) for call in build.calls}
    assert rows.is_dynamic.equals(rows.scale.isna().astype(rows.is_dynamic.dtype))
    assert rows.module.notna().all() and rows.source.str.contains(r"\.py:\d+").all()
    assert "quantization" not in set(db.findings("quantized").kind)

    [output] = db.quantization("quantized", "float", by="output", inputs=build.inputs).itertuples()
    actual, exact = torch.cat(build.outputs), torch.cat(build.float_outputs)
    error = float((actual - exact).norm() / exact.norm())
    assert output.relative_error == pytest.approx(error, rel=1e-3)


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("scheme", "kind", "layer", "module"),
    [
        ("int8", "activation", "block.conv1", "block.conv1"),
        ("int8", "weight", "block.conv2", "block.conv2"),
        ("int8_per_tensor", "weight", "block.conv2", "block.conv2"),
        ("dynamic_int8", "activation", "block.up", "block.down"),  # Which reads it.
        ("8da4w", "activation", "block.up", "block.down"),
        ("8da4w", "weight", "block.out", "block.out"),
        ("weight_only_int8", "weight", "block.out", "block.out"),
        ("weight_only_int4", "weight", "block.out", "block.out"),
        ("ethos_u", "activation", "block.conv1", "block.conv1"),
        ("a16w8", "weight", "block.conv2", "block.conv2"),
        ("cortex_m", "activation", "block.conv1", "block.conv1"),
    ],
)
def test_a_planted_outlier_comes_first(db, scheme, kind, layer, module):
    build = load(db, scheme, **{f"{kind}_outlier": layer})
    first = db.quantization("quantized", "float", inputs=build.inputs).iloc[0]
    assert (first.kind, first.module) == (kind, module)
    assert first.harm_pct > 50


@pytest.mark.matrix
@pytest.mark.parametrize("scheme", [name for name in SCHEMES if "embedding" in name][::-1])
def test_an_embedding_that_alone_is_quantized_does_all_the_harm(db, scheme):
    build = load(db, scheme)
    [row] = db.quantization("quantized", "float", inputs=build.inputs).itertuples()
    assert (row.module, row.name) == ("embedding", "embedding.weight")
    assert row.harm_pct == pytest.approx(100)
