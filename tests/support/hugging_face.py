"""A tiny transformers Llama with a static cache, exported through transformers' own integration.

`forward` takes token ids, [1, N], and the cache position of each, [N]. Exports and dumps are cached
on disk, and transformers is imported only for what the cache does not hold.
"""

import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path

import torch

from tests.support.cache import on_disk

LAYERS, KV_HEADS, HEAD_DIM, CONTEXT_LENGTH, VOCABULARY = 2, 2, 8, 16, 48
PROMPT, REPLY = (5, 17, 3, 29, 11), (7, 40, 23)


@dataclass(frozen=True)
class HuggingFaceBuild:
    record: bytes
    program: bytes
    #: The token ids and cache positions of a prefill of `PROMPT`, and of each step of `REPLY`.
    calls: list
    #: What the eager model, with no cache, gives for each call.
    logits: list

    @cached_property
    def dump(self):
        """A profile of the calls."""
        return _run(self.program, with_values=False)

    @cached_property
    def logged(self):
        """A dump of the calls that logs their values, and its debug buffer."""
        return _run(self.program, with_values=True)


@cache
def hugging_face(lowering="xnnpack"):
    """Export the model with dynamic shapes. `lowering` is "xnnpack" or "portable"."""
    return HuggingFaceBuild(
        calls=calls_of(PROMPT, REPLY), **_export(lowering, version("transformers"))
    )


def calls_of(prompt, reply):
    """The inputs of a prefill, and of a decode step for each token of the reply."""
    calls, position = [], 0
    for tokens in (prompt, *([token] for token in reply)):
        calls.append((torch.tensor([tokens]), torch.arange(position, position + len(tokens))))
        position += len(tokens)
    return calls


def export_with_static_cache(model, context_length, lowering="xnnpack"):
    """Return the ETRecord and the program of a transformers model."""
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from transformers.integrations.executorch import convert_and_export_with_cache

    model.generation_config.update(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": context_length},
    )
    tokens = torch.export.Dim("tokens", max=context_length - 1)
    shapes = {"input_ids": {1: tokens}, "cache_position": {0: tokens}}
    exported = convert_and_export_with_cache(model, *calls_of((1, 2, 3), ())[0], shapes)
    partitioners = [XnnpackPartitioner()] if lowering == "xnnpack" else []
    edge = to_edge_transform_and_lower(exported, partitioner=partitioners, generate_etrecord=True)
    manager = edge.to_executorch()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        return path.read_bytes(), bytes(manager.buffer)


@on_disk
def _export(lowering, transformers_version):  # The version is only a part of the cache's key.
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=4 * HEAD_DIM,
        intermediate_size=64,
        num_hidden_layers=LAYERS,
        num_attention_heads=4,
        num_key_value_heads=KV_HEADS,
        max_position_embeddings=CONTEXT_LENGTH,
        initializer_range=0.2,  # With the default, attention is nearly uniform and hides faults.
    )
    model = LlamaForCausalLM(config).eval()
    with torch.no_grad():
        logits = model(torch.tensor([PROMPT + REPLY]), use_cache=False).logits
    record, program = export_with_static_cache(model, CONTEXT_LENGTH, lowering)
    by_call = logits.split([len(PROMPT), *[1] * len(REPLY)], dim=1)
    return {"record": record, "program": program, "logits": [each.clone() for each in by_call]}


@on_disk
def _run(program, with_values):
    from tests.support import runtime

    calls = [("forward", inputs) for inputs in calls_of(PROMPT, REPLY)]
    return (runtime.log_values if with_values else runtime.profile)(program, calls)
