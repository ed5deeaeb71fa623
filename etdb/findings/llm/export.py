"""Advice on an LLM's export: the options that it was made with, or without."""

import json
import re
from collections.abc import Iterator

from etdb.findings.finding import Finding, details, layer, rows_in
from etdb.findings.llm.facts import LlmFacts, share_of
from etdb.findings.time import slowest_line, time_of
from etdb.output.cells import Cells
from etdb.store.constant_methods import constant_integer
from etdb.store.labels import TOP_LEVEL, shared_label
from etdb.store.rows import Row
from etdb.text.numbers import counted, number, whole_percent
from etdb.timing.phases import DECODE, PREFILL

_LINEAR = re.compile(r"aten\.(linear|addmm|mm)\.")
_ATTENTION = re.compile(r"aten\.(_?softmax|_safe_softmax|scaled_dot_product_attention)\.")
_CACHE_UPDATE = re.compile(r"aten\.(index_put|index_copy|slice_scatter)_?\.")
_CUSTOM_ATTENTION = re.compile(r"llama\..*sdpa")
_CUSTOM_UPDATE = re.compile(r"llama\.(update_cache|sdpa_with_kv_cache)")
_FLOATS = ("float32", "float16", "bfloat16")
#: The exporter refuses dynamic shapes for these.
_STATIC_BACKENDS = {"CoreMLBackend", "QnnBackend"}

#: A part of a phase is worth changing from this share of it on.
_NOTABLE_PCT = 10


def no_kv_cache(facts: LlmFacts) -> Iterator[Finding]:
    if constant_integer(facts.constants, "use_kv_cache") == 0 and not facts.caches:
        words = (
            "The program has no KV cache, so every decode step computes the whole sequence again."
        )
        more, fix = details("list", facts.overview.model), facts.exporter.kv_cache
        yield Finding("no_kv_cache", words, details=more, fix=fix, share_pct=100)


def serial_prefill(facts: LlmFacts) -> Iterator[Finding]:
    """Report a prompt that goes in one token a call, or a program that can take it no other way."""
    prefill, exporter = facts.phase(PREFILL), facts.exporter
    # The first input is [batch, tokens], or [batch, tokens, width] after an embedding.
    lengths = [shape[1] for shape in facts.first_shapes("input").values() if len(shape) in (2, 3)]
    most = max(lengths, default=None) if facts.caches else None
    fix = f"export with dynamic shapes: {exporter.dynamic_shapes}"
    if facts.backends & _STATIC_BACKENDS:
        fix = (
            "give `to_edge_transform_and_lower` a second method that takes a fixed number of them. "
            "Both methods must use one cache: keep it out of the delegate, and plan with "
            "`MemoryPlanningPass(share_mutable_buffers=True)`."
        )
    if "CoreMLBackend" in facts.backends:
        # Core ML's converter fails on an `index_put` of several positions.
        fix += (
            " To keep it out, give the partitioner `take_over_mutable_buffer=False` and "
            '`skip_ops_for_coreml_delegation=["aten.index_put.default"]`.'
        )
    fix = f"To prefill many tokens in one call, {fix}"
    tokens = (prefill and prefill["tokens"]) or 0
    if prefill and 1 < tokens == prefill["calls"] and tokens > prefill["generations"]:
        words = f"The whole prompt is prefilled one token a call: {counted(tokens, 'call')}"
        if prefill["tokens_per_s"]:
            words += f", at {number(prefill['tokens_per_s'], 3)} tokens a second"
        if most and most > 1:
            fix = f"The program takes up to {most:,} tokens a call, so pass it that many at once."
        words += "."
    elif most == 1:
        words = "The program takes one token a call, so all of a prompt is as slow as a reply."
    else:
        return
    more = details("list", facts.overview.model)
    finding = Finding("serial_prefill", words, details=more, phase=PREFILL, fix=fix, share_pct=100)
    if prefill is not None:
        more, rate = details("llm", prefill["_run"]), prefill["tokens_per_s"]
        figure: Cells = {"amount": rate, "unit": rate and "tokens/s"}
        finding = finding._replace(method=prefill["method"], **figure, details=more)
    yield finding


def plain_attention(facts: LlmFacts) -> Iterator[Finding]:
    """Report attention or cache updates that the CPU runs without the custom kernels."""
    if not facts.caches or not facts.calls or facts.backends - {"XnnpackBackend"}:
        return
    lacking = {
        what: plain
        for what, plain, custom in (
            ("attention", _ATTENTION, _CUSTOM_ATTENTION),
            ("the KV cache's updates", _CACHE_UPDATE, _CUSTOM_UPDATE),
        )
        if not any(map(custom.match, facts.calls))
    }
    if not lacking:
        return
    modules = {
        facts.folded(row)
        for row in facts.operators
        if any(plain.match(row.op) for plain in lacking.values())
    }
    rows = facts.layers(DECODE, modules - {TOP_LEVEL})
    words = f"The program does not use ExecuTorch's custom kernels for {' or '.join(lacking)}"
    if "attention" in lacking:
        words += ", so each step works on the whole cache, however little of it is filled"
    fix = facts.exporter.custom_kernels
    if not rows:
        more = details("fallbacks", facts.overview.model)
        explains = tuple(sorted(modules - {TOP_LEVEL}))
        yield Finding("plain_attention", f"{words}.", details=more, fix=fix, explains=explains)
    elif (share := share_of(rows)) >= _NOTABLE_PCT:
        names = shared_label([row["module"] for row in rows]) if rows[2:] else None
        names = names or " and ".join(row["module"] for row in rows)
        words += f". In this run, {whole_percent(share)} of a decode step is in {names}."
        yield _about_layers(facts, "plain_attention", words, fix, rows)


def float_linear_layers(facts: LlmFacts) -> Iterator[Finding]:
    """Report linear layers that decode in float, where reading the weights sets the pace."""
    linear = [row for row in facts.operators if _LINEAR.match(row.op)]
    quantized = {facts.folded(row) for row in linear if row.precision not in (None, *_FLOATS)}
    in_float = {facts.folded(row) for row in linear if row.precision in _FLOATS} - quantized
    rows, exporter = facts.layers(DECODE, in_float - {TOP_LEVEL}), facts.exporter
    if facts.backends - {"XnnpackBackend"}:
        return
    fix = exporter.quantize
    if in_float and not quantized and not facts.has_layer_times(DECODE):
        yield _untimed_float_layers(facts, in_float, fix)
    if (share := share_of(rows)) < _NOTABLE_PCT:
        return
    if quantized:
        names = shared_label([row["module"] for row in rows])
        words = (
            f"Linear layers that were left in float take {whole_percent(share)} of a decode step: "
            f"{names}."
        )
        fix = exporter.quantize_the_rest
    else:
        words = (
            f"Linear layers in float take {whole_percent(share)} of a decode step, which reads all "
            "their weights."
        )
    yield _about_layers(facts, "float_linear_layers", words, fix, rows)


def _untimed_float_layers(facts: LlmFacts, modules: set[str], fix: str) -> Finding:
    """With no times to go by, give the layers' share of the size."""
    rows = rows_in(facts.overview.size("module", fold=True))
    share = sum(row["share_pct"] for row in rows if row["module"] in modules) or None
    part = f", which are {whole_percent(share)} of the model's size" if share else ""
    return Finding(
        "float_linear_layers",
        f"The linear layers are in float, and each decode step reads all their weights{part}.",
        details=details("size", facts.overview.model, "--by", "tensor"),
        fix=fix,
        share_pct=share,
        explains=tuple(modules),
    )


def full_logits(facts: LlmFacts) -> Iterator[Finding]:
    """Report a prefill that computes the logits of every token, where generating needs the last."""
    prefill, fix = facts.phase(PREFILL), facts.exporter.last_logits
    words = (
        "Prefill computes logits for every token of the prompt, and generating needs only the last"
    )
    for method, shape in facts.first_shapes("output").items():
        if (
            len(shape) != 3
            or shape[1] == 1
            or (prefill and prefill["method"] not in (method, None))
        ):
            continue
        layers = _output_layers(facts, shape[-1])
        if share_of(rows := facts.layers(PREFILL, layers)) >= _NOTABLE_PCT:
            words += f": {layer(rows[0]['module'])} takes {time_of(facts.overview, rows[0])}."
            yield _about_layers(facts, "full_logits", words, fix, rows[:1])
            return
        gives_logits = layers or shape[-1] == constant_integer(facts.constants, "get_vocab_size")
        if gives_logits and facts.caches and not facts.has_layer_times(PREFILL):
            words += f": {method} returns up to {shape}, which costs time and memory."
            more = details("memory", facts.overview.model, "--by", "tensor")
            yield Finding("full_logits", words, method, details=more, phase=PREFILL, fix=fix)
            return


def output_projection(facts: LlmFacts) -> Iterator[Finding]:
    rows = facts.layers(DECODE, _output_layers(facts, _vocabulary(facts)))[:1]
    if share_of(rows) < _NOTABLE_PCT:
        return
    words = (
        f"In decode, {layer(rows[0]['module'])} takes {time_of(facts.overview, rows[0])} to score "
        f"all {_vocabulary(facts):,} tokens."
    )
    fix = facts.exporter.fewer_logits.format(module=rows[0]["module"])
    yield _about_layers(facts, "output_projection", words, fix, rows)


def _vocabulary(facts: LlmFacts) -> int | None:
    """Return the number of logits that the method with the phases gives for a token."""
    shape = facts.first_shapes("output").get(facts.phases[0]["method"]) if facts.phases else None
    return shape[-1] if shape else None


def _output_layers(facts: LlmFacts, size: int | None) -> set[str]:
    """Return the module whose linear layer gives `size` logits. One that is pruned gives fewer."""

    def gives_logits(row: Row) -> bool:
        return bool(_LINEAR.match(row.op) and row.shape and json.loads(row.shape)[-1:] == [size])

    modules = {facts.folded(row) for row in facts.operators if gives_logits(row)} - {TOP_LEVEL}
    return {module for module in modules if facts.overview.folding.instances(module) == 1}


def _about_layers(facts: LlmFacts, kind: str, words: str, fix: str, rows: list[Cells]) -> Finding:
    """Make a finding that points at the slowest of the rows. Its amount is their share."""
    first, overview, share = rows[0], facts.overview, share_of(rows)
    module, phase = first["module"], first["phase"]
    options = ["--by", "module", "--phase", phase, *["--fold"] * ("instances" in first)]
    more = details("latency", overview.name, *options)
    where = first["method"], module, slowest_line(overview, first, module)
    explains = tuple(row["module"] for row in rows)
    return Finding(
        kind, words, *where, None, share, "%", more, phase, fix, share, explains=explains
    )
