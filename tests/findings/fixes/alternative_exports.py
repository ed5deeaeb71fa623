"""Exports before and after the changes that a fallback's fix offers as its second choice."""

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from torch import nn
from torch._higher_order_ops.while_loop import while_loop

from tests.findings.fixes import fallback_exports as backends
from tests.findings.fixes.fallback_cases import ceil_pool, seeded
from tests.findings.fixes.fallback_exports import Layer, SideBySide, X
from tests.support.cache import on_disk
from tests.support.refusals import Call, files_of, lower

IMAGES = X.view(4, 1, 4, 4)


class Encoder(nn.Module):
    def __init__(self, **options):
        from transformers import BertConfig, BertModel

        super().__init__()
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
        config = BertConfig(num_hidden_layers=1, vocab_size=8, **sizes, **options)
        self.bert = BertModel(config, add_pooling_layer=False).eval()

    def forward(self, x):
        return self.bert(inputs_embeds=x).last_hidden_state


@on_disk
def bert(backend, is_eager):
    options = {"attn_implementation": "eager"} if is_eager else {}
    model = SideBySide({"layer": Layer(seeded(lambda: Encoder(**options)), X[0, :1])})
    return (
        backends.xnnpack(model, passes=is_eager) if backend == "xnnpack" else backends.vulkan(model)
    )


@on_disk
def pool_of_any_batch():
    return backends.xnnpack(SideBySide({"pool": Layer(ceil_pool, IMAGES, 0)}))


@on_disk
def pool_for_each_batch():
    return _lowered(
        {f"batch_{n}": torch.export.export(Call(ceil_pool), (IMAGES[:n],)) for n in (3, 4)}
    )


def looped(x):
    count = torch.zeros((), dtype=torch.int64)
    return while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y.sin()), (count, x))[1]


def unrolled(x):
    for _ in range(2):
        x = x.sin()
    return x


def lowered_graph(function):
    """ExecuTorch makes no program of a `while_loop` that is left on the CPU."""
    edge, _ = lower(SideBySide({"loop": Layer(function)}).exported(), [XnnpackPartitioner()])
    return edge.exported_program()


def _lowered(exported):
    edge, log = lower(exported, [XnnpackPartitioner()])
    return files_of(edge.to_executorch(), log)
