"""Findings about a quantized model: what is likely to cost accuracy, and what was left in float."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

import pandas as pd
import sqlalchemy as sa

from etdb.findings.finding import Finding, Stake, details, rows_in
from etdb.output.cells import Cells
from etdb.overview import Overview
from etdb.queries.quantization.float_weights import (
    FloatWeight,
    float_weights,
    has_quantized_weights,
)
from etdb.queries.quantization.listing import listing
from etdb.queries.quantization.saved import saved_outputs, saved_ranking
from etdb.queries.quantization.suspects import SMALL_ERROR
from etdb.results import Answer
from etdb.store import schema as s
from etdb.store.constant_methods import is_from_llm_exporter, read_constants
from etdb.store.folding import Folding
from etdb.store.labels import TOP_LEVEL
from etdb.store.rows import grouped
from etdb.text.arguments import option
from etdb.text.numbers import counted, percent
from etdb.text.words import sentence
from etdb.values import dtypes

#: Weights in float are reported from this share of the model, and this size, on.
_FLOAT_PCT, _FLOAT_BYTES = 10, 16 << 10
_key = itemgetter("method", "kind", "name")


def is_quantized(overview: Overview) -> bool:
    return overview.ask(_quantizers, overview.model).frame is not None


def _quantizers(connection: sa.Connection, name: str) -> pd.DataFrame:
    return listing(connection, name, with_kinds=True)


def saved_harm(overview: Overview) -> Answer:
    return overview.ask(saved_ranking, overview.model)


def measured_error(overview: Overview) -> Iterator[Finding]:
    """Report the saved ranking of each method whose outputs quantization changes by much."""
    outputs = rows_in(overview.ask(saved_outputs, overview.model))
    rankings = grouped((row["method"], row) for row in rows_in(saved_harm(overview)))
    for method, ranking in rankings.items():
        error = max(row["relative_error"] or 0 for row in outputs if row["method"] == method)
        if error < SMALL_ERROR:
            continue
        verdict = _saved_verdict(overview, method)
        causes = [row for row in ranking if row["is_cause"]]
        cause = dict(causes[0]) if causes else {}
        listed = {_key(row): row for row in rows_in(overview.ask(_quantizers, overview.model))}
        folding = overview.folding
        folded = folding.fold(cause["module"]) if cause else ""
        if {row["module"] for row in causes}.issuperset(folding.members(folded)):
            cause["module"] = folded
        yield Finding(
            "quantization",
            " ".join(verdict[:2]),
            method,
            cause.get("module"),
            cause.get("source"),
            amount=error,
            unit="relative L2 error",
            details=details("quantization", overview.model),
            fix=_how_to_mend(listed.get(_key(causes[0])) if causes else None),
            stake=Stake.WRONG_OUTPUT,
        )


def _how_to_mend(quantizer: Cells | None) -> str:
    """Return the fix for a harmful quantizer, or for an error that no one quantizer causes."""
    options = f"`{option('inputs', flag='--input')}` and `{option('target', SMALL_ERROR)}`"
    advice = f"with {options}, `etdb quantization` prints the lines that do that."
    if quantizer is None:
        return (
            "Calibrate between `prepare_pt2e` and `convert_pt2e` on data like the real data. If "
            f"that is not enough, keep the most harmful layers in float: {advice}"
        )
    if quantizer["kind"] == "weight" and quantizer["granularity"] == "tensor":
        return (
            "Give each channel its own scale, with `is_per_channel=True` in the quantizer's "
            f"config. If that is not enough, keep the layer in float: {advice}"
        )
    readers = " and those that read its result" * (quantizer["kind"] != "weight")
    return f"Keep the layer{readers} in float: {advice}"


def _saved_verdict(overview: Overview, method: str) -> list[str]:
    query = sa.select(s.quantization_result.c.headline).select_from(
        s.quantization_result.join(s.stage).join(s.method)
    )
    query = query.where(s.method.c.model_id == overview.model_id, s.method.c.name == method)
    return str(overview.connection.scalar(query)).split("\n")


def suspect_quantizer(overview: Overview) -> Iterator[Finding]:
    """Report the quantizer that is most out of line, of those whose harm was not measured."""
    measured = {_key(row) for row in rows_in(saved_harm(overview)) if row["harm_pct"] is not None}
    listed = rows_in(overview.ask(_quantizers, overview.model))
    suspects = [row for row in listed if row["suspicion"] and _key(row) not in measured]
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
        + " This is a suspicion, which `etdb quantization` can measure on real data.",
        first["method"],
        None if first["module"] == TOP_LEVEL else first["module"],
        first["source"],
        first["_code"],
        amount=first["levels_used"] if is_by_levels else first["range_ratio"],
        unit="levels" if is_by_levels else "times its peers' range",
        details=details("quantization", overview.model),
        fix=_how_to_mend(first),
        stake=Stake.WRONG_OUTPUT,
    )


def left_in_float(overview: Overview) -> Iterator[Finding]:
    """Report the float weights of a quantized model, if they are a good part of it."""
    if not has_quantized_weights(overview.connection, overview.model_id):
        return
    sizes = overview.size("tensor").with_kinds
    weights, total, is_from_files = float_weights(overview.connection, overview.model_id, sizes)
    size = sum(each.bytes for each in weights)
    if size < _FLOAT_BYTES or 100 * size < _FLOAT_PCT * total:
        return
    first, count = _largest(weights, overview.folding)
    is_llm = is_from_llm_exporter(read_constants(overview.connection, overview.model_id))
    share = f"{percent(100 * size / total)} of {'its size' if is_from_files else 'its weights'}"
    if len(weights) == 1:
        what = f"{first.name} is still {first.dtype}: {size:,} bytes, {share}."
    else:
        repeats = f" in {count:,} instances" * (count > 1)
        what = (
            f"{len(weights):,} weights are still in float: {size:,} bytes, {share}. "
            f"The largest is {first.name} ({first.dtype}, {first.bytes:,} bytes{repeats})."
        )
    yield Finding(
        "float_weights",
        f"The model is quantized, but {what} {_consequence(first)}",
        module=first.module,
        amount=size,
        unit="bytes",
        details=details("size", overview.model, "--by", "tensor")
        if is_from_files
        else details("graph", overview.model, "--table", "values"),
        fix=_how_to_quantize(first, is_llm),
        share_pct=100 * size / total,
    )


def _largest(weights: Sequence[FloatWeight], folding: Folding) -> tuple[FloatWeight, int]:
    """Return the largest weight, with those of a repeated block added up, and its instances."""
    groups = grouped((folding.fold(each.name), each) for each in weights)
    name, own = max(groups.items(), key=lambda group: sum(each.bytes for each in group[1]))
    if len(own) == 1 or name == own[0].name:
        return own[0], 1
    module, size = own[0].module and folding.fold(own[0].module), sum(each.bytes for each in own)
    return own[0]._replace(name=name, module=module, bytes=size), len(own)


def _consequence(weight: FloatWeight) -> str:
    if weight.is_dequantized:
        return (
            "The graph quantizes it, but the program stores it dequantized, so it loses accuracy "
            "and saves nothing."
        )
    saved = weight.bytes - weight.bytes // (dtypes.item_size(weight.dtype) or 1)
    gain = f"In int8 it would take about {saved:,} bytes less."
    if weight.is_named:
        return gain
    return f"{gain} It may also be a table or a quantizer's scales; the ETRecord tells which."


def _how_to_quantize(weight: FloatWeight, is_llm: bool) -> str:
    if weight.is_dequantized:
        return (
            "Use a scheme that the backend has a kernel for. XNNPACK needs the layer's activations "
            "quantized too, as torchao's `Int8DynamicActivationIntxWeightConfig` does."
        )
    if weight.is_embedding and is_llm:
        return "Export with `--embedding-quantize 8,0`."
    if weight.is_embedding:
        return (
            "Backends' quantizers often skip embeddings. Apply torchao's `quantize_` with "
            "`IntxWeightOnlyConfig` and a `filter_fn` that takes `nn.Embedding`, and export with "
            "`ExecutorchBackendConfig(do_quant_fusion_and_const_prop=True)`."
        )
    return (
        "Unless it is in float on purpose, add its layer to the quantizer's configuration: with "
        "`set_global` or `set_module_name`, or in the `filter_fn` of torchao's `quantize_`."
    )
