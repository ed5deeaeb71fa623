"""Small models for the findings to be about, and their exports before and after a fix."""

import json
import tempfile
from functools import partial
from pathlib import Path

import torch
from torch import nn

from tests.support import hugging_face, llm
from tests.support.cache import on_disk
from tests.support.quantized import calibration
from tests.support.quantized_models import make


class Gate(nn.Module):
    def forward(self, x):
        opened = x.sigmoid()
        return opened * x


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Linear(4, 4), nn.GELU())
        self.rnn = nn.LSTM(4, 4)
        self.encoder = nn.TransformerEncoderLayer(4, 1, 4)
        self.gate = Gate()

    def forward(self, x):
        x = self.front(x)
        x, _ = self.rnn(x)
        x = self.encoder(x)
        return self.gate(x)

    def example_inputs(self):
        return (torch.ones(1, 1, 4),)


class Packaged(nn.Module):
    def __init__(self):
        from executorch.examples.models.llama.norm import RMSNorm

        super().__init__()
        self.norm = RMSNorm(4)

    def forward(self, x):
        return self.norm(x)

    def example_inputs(self):
        return (torch.ones(1, 4),)


@on_disk
def only_torch():
    from tests.support.quantizing import lower

    return lower(nn.Sequential(nn.Linear(4, 4)), (torch.ones(1, 4),))


class Filter(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(32, 32, 3)

    def forward(self, x):
        return self.conv(x)

    @staticmethod
    def example():
        return (torch.randn(1, 32, 48, 48),)


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(256, 256) for _ in range(5)))

    def forward(self, x):
        return self.layers(x)

    @staticmethod
    def example():
        return (torch.randn(32, 256),)


class LoudChannel(nn.Module):
    """One output channel of `loud` is 100 times the others, and adds nothing to the result."""

    def __init__(self):
        super().__init__()
        self.first, self.loud, self.last = (nn.Linear(64, 64, bias=False) for _ in range(3))
        self.loud.weight.data[0] = -100 * self.loud.weight.data[0].abs()

    def forward(self, x):
        return self.last(self.loud(self.first(x).relu()).relu())

    @staticmethod
    def example():
        return (torch.randn(4, 64),)


@on_disk
def exported(model, *schemes, code="", is_run=False, **faults):
    """Apply the schemes in turn, after running `code` on the quantizer."""
    from tests.support import runtime
    from tests.support.quantizing import convert, lower, pt2e_quantizer

    module, seen = make(model, **faults), calibration(model)[:4]
    for scheme in schemes:
        quantizer = pt2e_quantizer(scheme)
        exec(code, {"quantizer": quantizer})
        module = convert(module, scheme, seen, quantizer)
    files = lower(module, seen[0], " ".join(schemes))
    return (*files, runtime.profile(files[1], [("forward", seen[0])] * 5)) if is_run else files


@on_disk
def pruned():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kept.json")
        path.write_text(json.dumps({str(token): token for token in range(8)}))
        flags = [*llm.VARIANTS["custom_attention"], "--output_prune_map", str(path)]
        return llm.Llm(*llm.in_child(llm._run_exporter, flags, 0), llm.MAX_SEQ_LEN)


@on_disk
def keeping_one_logit():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=48, num_hidden_layers=1, **sizes)).eval()
    model.forward = partial(model.forward, logits_to_keep=1)
    return hugging_face.export_with_static_cache(model, hugging_face.CONTEXT_LENGTH)
