"""A toy decoder, exported with the signatures that the stock exporter does not make."""

import tempfile
from pathlib import Path

import torch
from torch import nn

from tests.support.cache import on_disk

VOCABULARY, CONTEXT_LENGTH, CHUNK = 24, 16, 4


class Toy(nn.Module):
    """Its logits depend on every earlier token and on its place, through a cache."""

    def __init__(self, dtype=torch.float32):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.places = nn.Embedding(VOCABULARY, 8), nn.Embedding(CONTEXT_LENGTH, 8)
        self.head = nn.Linear(8, VOCABULARY)
        self.register_buffer("k_cache", torch.zeros(1, CONTEXT_LENGTH, 8))
        self.to(dtype).requires_grad_(False)

    def forward(self, ids, positions):
        self.k_cache[:, positions] = self.embed(ids) * self.places(positions)
        is_seen = torch.arange(CONTEXT_LENGTH)[None, :, None] <= positions[-1:]
        return self.head(torch.where(is_seen, self.k_cache, 0).sum(1).sin())

    def greedy(self, prompt, count):
        """The prompt and `count` more tokens, each from a pass over all that came before."""
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(self(*_inputs(tokens)).argmax()))
        return tokens


class Uncached(Toy):
    def forward(self, ids, positions=None):
        return self.head((self.embed(ids) * self.places(torch.arange(ids.shape[1]))).sum(1).sin())


def _inputs(tokens):
    return torch.tensor([tokens]), torch.arange(len(tokens))


@on_disk
def static_methods(shares_cache=True, dtype="float32", is_nan=False, **token_counts):
    """Return the record and program of methods that each take a fixed number of tokens."""
    model = Toy(getattr(torch, dtype))
    model.places.weight[CHUNK + 1] *= torch.nan if is_nan else 1
    methods = {
        name: torch.export.export(model, _inputs([1] * n)) for name, n in token_counts.items()
    }
    return _lower(methods, {"get_max_context_len": CONTEXT_LENGTH}, shares_cache)


@on_disk
def uncached():
    shapes = ({1: torch.export.Dim("tokens", max=CONTEXT_LENGTH - 1)},)
    exported = torch.export.export(Uncached(), _inputs([1, 2, 3])[:1], dynamic_shapes=shapes)
    return _lower({"forward": exported}, {"use_kv_cache": False}, False)


def _lower(methods, constants, shares_cache):
    from executorch import exir

    planning = exir.passes.MemoryPlanningPass(share_mutable_buffers=shares_cache)
    config = exir.ExecutorchBackendConfig(
        memory_planning_pass=planning, emit_mutable_buffer_names=True
    )
    edge = exir.to_edge(methods, constant_methods=constants, generate_etrecord=True)
    manager = edge.to_executorch(config)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        return path.read_bytes(), bytes(manager.buffer)
