"""Tiny Llamas from ExecuTorch's stock exporter, and real recordings of them, cached on disk.

    model = llm("8da4w")            # .record, .program
    chat = model.record_chat()      # .dump, .calls; with logged=True also .buffer

The work is done in a child process, since loading the LLM kernels would add them to the runtime of
every later test.
"""

import json
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.support.cache import on_disk

LAYERS, DIM, HEADS, KV_HEADS, VOCABULARY = 2, 64, 4, 2, 96
MAX_SEQ_LEN, MAX_CONTEXT_LEN = 16, 64
PROMPT_TOKENS, DECODE_TOKENS = 7, 6

_CUSTOM = ["-kv", "--use_sdpa_with_kv_cache"]
#: The exporter's flags. All are lowered to XNNPACK, and all but one have dynamic shapes.
VARIANTS = {
    "custom_attention": _CUSTOM,
    "plain_attention": ["-kv"],
    "quantized_cache": [*_CUSTOM, "--quantize_kv_cache"],
    "8da4w": [*_CUSTOM, "-qmode", "8da4w", "-G", "32", "-E", "8,0"],
    "static": [*_CUSTOM, "--disable_dynamic_shape"],
}
#: The constant methods that ExecuTorch's runner calls before it generates.
METADATA = ("enable_dynamic_shape", "get_max_seq_len", "get_max_context_len", "use_kv_cache")


class Call(NamedTuple):
    """One call of `forward`."""

    phase: str
    tokens: list
    position: int  # Of the first token in the cache.
    is_warmup: bool
    logits: np.ndarray

    @property
    def inputs(self):
        return np.array([self.tokens], np.int64), np.array([self.position], np.int64)


class Chat(NamedTuple):
    dump: bytes
    buffer: bytes | None  # The debug buffer.
    calls: list


@dataclass(frozen=True)
class Llm:
    record: bytes
    program: bytes
    tokens_per_call: int  # The most that a call takes.

    def record_chat(
        self, turns=((PROMPT_TOKENS, DECODE_TOKENS),), warmup=False, metadata=False, logged=False
    ):
        """Prefill a prompt and decode greedily, for each turn's (prompt tokens, decode calls).

        The turns share one context. `warmup` makes all the calls twice, `metadata` calls the
        `METADATA` methods first, and `logged` logs the intermediate values.
        """
        return _record(self.program, self.tokens_per_call, turns, warmup, metadata, logged)


@cache
def llm(variant="custom_attention", seed=0):
    """A variant's export. Those of one seed have the same weights, before any quantization."""
    # The exporter bounds a call at one token below `get_max_seq_len`.
    return Llm(*_export(variant, seed), 1 if variant == "static" else MAX_SEQ_LEN - 1)


def in_child(function, *arguments):
    """Call a function in a process that has the LLM and quantized kernels."""
    return _child().submit(function, *arguments).result()


@cache
def _child():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _load_kernels)


def _load_kernels():
    from executorch.extension.pybindings import portable_lib  # noqa: F401 # isort: skip
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
    from executorch.kernels import quantized  # noqa: F401


@on_disk
def _export(variant, seed):
    return in_child(_run_exporter, VARIANTS[variant], seed)


@on_disk
def _record(*arguments):
    return in_child(_run_chat, *arguments)


def _run_exporter(flags, seed):
    import torch
    from executorch.examples.models.llama import export_llama_lib as exporter
    from executorch.examples.models.llama.llama_transformer import construct_transformer
    from executorch.examples.models.llama.model_args import ModelArgs

    sizes = {"dim": DIM, "hidden_dim": 2 * DIM, "n_heads": HEADS, "n_kv_heads": KV_HEADS}
    sizes |= {"n_layers": LAYERS, "vocab_size": VOCABULARY}
    torch.manual_seed(seed)
    weights = dict(construct_transformer(ModelArgs(**sizes)).named_parameters())
    # Larger than torch's defaults, so that attention, and so the cache, decides the logits.
    weights = {
        name: w.detach() * (3 if ".attention." in name else 1) for name, w in weights.items()
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        torch.save(weights, folder / "weights.pth")
        (folder / "params.json").write_text(json.dumps(sizes))
        arguments = [
            *("-c", folder / "weights.pth", "-p", folder / "params.json", "-d", "fp32"),
            *("--max_seq_length", MAX_SEQ_LEN, "--max_context_length", MAX_CONTEXT_LEN),
            *("--metadata", '{"get_bos_id": 1, "get_eos_ids": [2]}', "--generate_etrecord"),
            *("-X", "--xnnpack-extended-ops", "--output_name", folder / "model.pte", *flags),
        ]
        exporter.export_llama(exporter.build_args_parser().parse_args(map(str, arguments)))
        return (folder / "etrecord.bin").read_bytes(), (folder / "model.pte").read_bytes()


def _run_chat(program, tokens_per_call, turns, warmup, metadata, logged):
    import torch
    from executorch.runtime import Runtime

    loaded = Runtime.get().load_program(
        program, enable_etdump=True, debug_buffer_size=(1 << 26) * logged
    )
    for name in METADATA * metadata:
        loaded.load_method(name).execute([])
    forward, calls = loaded.load_method("forward"), []

    def call(phase, tokens, position, is_warmup):
        [logits] = forward.execute([torch.tensor([tokens]), torch.tensor([position])])
        calls.append(Call(phase, tokens, position, is_warmup, logits.numpy().copy()))
        return position + len(tokens)

    for is_warmup in [True] * warmup + [False]:
        random, position = np.random.default_rng(0), 0
        for prompt_tokens, decode_tokens in turns:
            prompt = random.integers(VOCABULARY, size=prompt_tokens).tolist()
            for start in range(0, prompt_tokens, tokens_per_call):
                chunk = prompt[start : start + tokens_per_call]
                position = call("prefill", chunk, position, is_warmup)
            for _ in range(decode_tokens):
                position = call("decode", [int(calls[-1].logits.argmax())], position, is_warmup)
    with tempfile.TemporaryDirectory() as folder:
        dump, buffer = Path(folder, "run.etdp"), Path(folder, "debug.bin")
        loaded.write_etdump_result_to_file(str(dump), str(buffer))
        if not logged:
            return Chat(dump.read_bytes(), None, calls)
        # The buffer is far larger than what was logged, and ends in zeros.
        used = len(buffer.read_bytes().rstrip(b"\0"))
        return Chat(dump.read_bytes(), buffer.read_bytes()[: used + (1 << 16)], calls)
