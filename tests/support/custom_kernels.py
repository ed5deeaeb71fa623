"""What ExecuTorch's compiled LLM and embedding kernels compute, cached on disk.

They run in a child process, since loading them would add them to the runtime of every later test.
"""

import itertools
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from tests.support.cache import on_disk


class Call(NamedTuple):
    op: str
    arguments: dict
    result: torch.Tensor
    arguments_after: dict


class CachedAttention(nn.Module):
    """Calls the operators as the LLM exporter's attention does."""

    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 8)
        self.register_buffer("keys", torch.randn(1, 6, 2, 8))
        self.register_buffer("values", torch.randn(1, 6, 2, 8))

    def forward(self, x):
        torch.ops.llama.update_cache(self.project(x), self.keys, 2)
        torch.ops.llama.update_cache(x, self.values, 2)
        return torch.ops.llama.custom_sdpa(x, self.keys, self.values, 2, None, 0.0, True)


@cache
@on_disk
def real_kernels():
    """Return the `calls`, and the `record` of CachedAttention with its `input` and `output`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(_run).result()


@torch.no_grad()
def _run():
    from executorch import exir
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
    from executorch.kernels import quantized  # noqa: F401

    torch.manual_seed(0)
    calls = [*itertools.starmap(_call_llm, _llm_cases()), *_embedding_calls()]
    module, x = CachedAttention(), torch.randn(1, 3, 2, 8)
    edge = exir.to_edge(torch.export.export(module, (x,)), generate_etrecord=True)
    with tempfile.TemporaryDirectory() as folder:
        edge.to_executorch().get_etrecord().save(path := str(Path(folder, "model.etrecord")))
        return {"calls": calls, "record": Path(path).read_bytes(), "input": x, "output": module(x)}


def _call_llm(name, arguments):
    after = {
        key: each.clone() if torch.is_tensor(each) else each for key, each in arguments.items()
    }
    result = getattr(torch.ops.llama, name).default(**after)
    return Call(f"llama.{name}.default", arguments, result, after)


def _llm_cases():
    def tensor(length, heads=2):
        return torch.randn(2, length, heads, 8)

    mask = torch.randn(3, 7).masked_fill(torch.rand(3, 7) < 0.3, -torch.inf)
    attention = [{}, {"is_causal": True}, {"is_causal": True, "scale": 0.9}, {"attn_mask": mask}]
    for start, heads, options in itertools.product((0, 4), (2, 6), attention):
        common = {"query": tensor(3, heads), "start_pos": start, **options}
        whole = {"key": tensor(7), "value": tensor(7), **common}
        yield "custom_sdpa", whole
        new = {"key": tensor(3), "value": tensor(3), "seq_len": 3, **common}
        yield "sdpa_with_kv_cache", {"key_cache": tensor(7), "value_cache": tensor(7), **new}
        for is_seq_at_dim_2 in (False, True):
            yield "custom_quantized_sdpa", _in_int8(whole, is_seq_at_dim_2)
    update = {"value": tensor(3), "cache": tensor(7), "start_pos": 4}
    yield "update_cache", update
    yield "update_cache_with_indices", {**update, "indices": torch.tensor([[6, 0, 1], [2, 5, 3]])}


def _in_int8(arguments, is_seq_at_dim_2):
    arguments = {**arguments, "is_seq_at_dim_2": is_seq_at_dim_2}
    for name in ("query", "key", "value"):
        shape = (arguments[name].transpose(1, 2) if is_seq_at_dim_2 else arguments[name]).shape
        arguments[name] = torch.randint(-128, 128, shape, dtype=torch.int8)
        arguments[f"{name[0]}_scales"] = 0.005 + torch.rand(*shape[:3], 1) / 100
        arguments[f"{name[0]}_zero_points"] = torch.randint(-9, 9, (*shape[:3], 1)).to(torch.int8)
    return arguments


def _embedding_calls():
    """These kernels are compiled only for the runtime, so one program makes all the calls."""
    from executorch import exir
    from executorch.runtime import Runtime

    cases, indices = list(_embedding_cases()), torch.tensor([[4, 0, 4], [1, 2, 3]])

    class Lookups(nn.Module):
        def forward(self, indices):
            return [attrgetter(op)(torch.ops)(**given, indices=indices) for op, given in cases]

    config = exir.EdgeCompileConfig(_check_ir_validity=False)
    edge = exir.to_edge(torch.export.export(Lookups(), (indices,)), compile_config=config)
    program = Runtime.get().load_program(bytes(edge.to_executorch().buffer))
    results = program.load_method("forward").execute([indices])
    for (op, given), result in zip(cases, results, strict=True):
        arguments = {**given, "indices": indices}
        yield Call(op, arguments, result.clone(), arguments)


def _embedding_cases():
    sizes, dtypes = {"byte": 8, "4bit": 4, "2bit": 2}, (torch.float32, torch.float16)
    for name, groups, dtype, has_zeros in itertools.product(sizes, ((), (2,)), dtypes, (0, 1)):
        bits = sizes[name]
        packed = torch.randint(256, (5, 2 * bits), dtype=torch.uint8)
        arguments = {
            "weight": packed.view(torch.int8) if bits == 8 else packed,
            "weight_scales": torch.rand(5, *groups).to(dtype),
            "weight_zero_points": torch.randint(-2, 2, (5, *groups)).to(dtype)
            if has_zeros
            else None,
            "weight_quant_min": -(2 ** (bits - 1)),
            "weight_quant_max": 2 ** (bits - 1) - 1,
        }
        op = f"quantized_decomposed.embedding_{name}"
        yield f"{op}.dtype", {**arguments, "dtype": dtype if has_zeros else torch.float32}
        if bits == 8 or dtype == torch.float32:  # Export takes the others' results for float32.
            yield f"{op}.default", arguments
