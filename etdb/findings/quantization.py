"""Findings about a quantized model: what is likely to cost accuracy, and what was left in float."""

from collections.abc import Iterator

import pandas as pd
import sqlalchemy as sa

from etdb.findings.finding import Finding, details, rows_in
from etdb.overview import Overview
from etdb.queries.quantization.float_weights import FloatWeight, float_weights
from etdb.queries.quantization.listing import listing
from etdb.store.labels import TOP_LEVEL
from etdb.text.arguments import option
from etdb.text.numbers import counted, percent
from etdb.text.words import sentence
from etdb.values import dtypes

#: Weights in float are reported from this share of the model, and this size, on.
_FLOAT_PCT, _FLOAT_BYTES = 10, 16 << 10


def is_quantized(overview: Overview) -> bool:
    return overview.ask(_quantizers, overview.model).frame is not None


def _quantizers(connection: sa.Connection, name: str) -> pd.DataFrame:
    return listing(connection, name, with_kinds=True)


def harmful_quantizer(overview: Overview) -> Iterator[Finding]:
    """Report the quantizer that is most out of line."""
    suspects = [
        row for row in rows_in(overview.ask(_quantizers, overview.model)) if row["suspicion"]
    ]
    if not suspects:
        return
    first = suspects[0]
    # A reshaped copy has its source's scale, and is no second suspect.
    others = len({row["scale"] for row in suspects}) - 1
    is_by_levels = first["levels_used"] is not None
    yield Finding(
        "quantization",
        sentence(f"{first['_subject']} may be costing accuracy: {first['suspicion']}")
        + " An outlier does that, and leaves little precision for the other values."
        + (f" The same goes for {counted(others, 'other quantizer')}." if others else "")
        + f" This is a suspicion; `etdb quantization` measures the harm, given real data with "
        + f"{option('inputs', flag='--input')}.",
        first["method"],
        None if first["module"] == TOP_LEVEL else first["module"],
        first["source"],
        first["_code"],
        amount=first["levels_used"] if is_by_levels else first["range_ratio"],
        unit="levels" if is_by_levels else "times its peers' range",
        details=details("quantization", overview.model),
    )


def left_in_float(overview: Overview) -> Iterator[Finding]:
    """Report the float weights of a quantized model, if they are a good part of it."""
    sizes = overview.size("tensor").with_kinds
    weights, total, is_from_files = float_weights(overview.connection, overview.model_id, sizes)
    size = sum(each.bytes for each in weights)
    if size < _FLOAT_BYTES or 100 * size < _FLOAT_PCT * total:
        return
    first = weights[0]
    share = f"{percent(100 * size / total)} of {'its size' if is_from_files else 'its weights'}"
    if len(weights) == 1:
        what = f"{first.name} is still {first.dtype}: {size:,} bytes, {share}."
    else:
        what = (
            f"{len(weights):,} weights are still in float: {size:,} bytes, {share}. "
            f"The largest is {first.name} ({first.dtype}, {first.bytes:,} bytes)."
        )
    yield Finding(
        "float_weights",
        f"The model is quantized, but {what} {_advice(first)}",
        module=first.module,
        amount=size,
        unit="bytes",
        details=details("size", overview.model, "--by", "tensor")
        if is_from_files
        else details("graph", overview.model, "--table", "values"),
    )


def _advice(weight: FloatWeight) -> str:
    saved = weight.bytes - weight.bytes // (dtypes.item_size(weight.dtype) or 1)
    gain = f"In int8 it would take about {saved:,} bytes less"
    if weight.is_embedding:
        return (
            f"{gain}. Backends' quantizers often skip embeddings: before export, apply torchao's "
            "quantize_ with IntxWeightOnlyConfig and a filter_fn that takes nn.Embedding."
        )
    return (
        f"{gain}. Unless it is in float on purpose, add its layer to the quantizer's "
        "configuration, or check that the quantizer supports its operator."
    )
