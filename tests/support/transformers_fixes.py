"""A one-layer Qwen3 from transformers, exported with the changes that its findings ask for.

Each export is a record and a program, cached on disk. It is a file of its own so that a new change
here does not make the exports of `hugging_face.py` again.
"""

import functools
import json
import tempfile
from importlib.metadata import version
from pathlib import Path

import torch

from tests.support import llm
from tests.support.cache import on_disk

WIDTH, HEADS, VOCABULARY, CONTEXT_LENGTH = 32, 2, 48, 16
PROMPT = [5, 17, 3]


def exported(*statements, context_length=CONTEXT_LENGTH, is_dynamic=True, in_place=False):
    """Export with a static cache, after running Python statements that change `model`."""
    return _with_cache(statements, context_length, is_dynamic, in_place, version("transformers"))


def without_cache():
    return _without_cache(version("transformers"))


def through_export_llama(*flags):
    """Convert the checkpoint for ExecuTorch's exporter. Also returns `PROMPT`'s eager logits."""
    return _converted(flags, version("transformers"))


def _model():
    from transformers import Qwen3Config, Qwen3ForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "head_dim": WIDTH // HEADS}
    sizes |= {"num_attention_heads": HEADS, "num_key_value_heads": HEADS, "num_hidden_layers": 1}
    return Qwen3ForCausalLM(
        Qwen3Config(vocab_size=VOCABULARY, initializer_range=0.2, **sizes)
    ).eval()


@on_disk
def _with_cache(statements, context_length, is_dynamic, in_place, transformers_version):
    from torchao import quantization
    from transformers.integrations.executorch import convert_and_export_with_cache

    model = _model()
    names = {**vars(quantization), "functools": functools, "torch": torch, "model": model}
    for statement in statements:
        exec(statement, names)
    model.generation_config.update(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": context_length},
    )
    example = ()
    if is_dynamic:
        tokens = torch.export.Dim("tokens", max=CONTEXT_LENGTH // 2 - 1)
        shapes = {"input_ids": {1: tokens}, "cache_position": {0: tokens}}
        example = torch.tensor([PROMPT]), torch.arange(len(PROMPT)), shapes
    return _lowered(convert_and_export_with_cache(model, *example), True, in_place)


@on_disk
def _without_cache(transformers_version):
    options = {"use_cache": False, "return_dict": False}
    return _lowered(torch.export.export(_model(), (torch.tensor([PROMPT]),), options), False, False)


def _lowered(program, use_kv_cache, in_place):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower

    manager = to_edge_transform_and_lower(
        program,
        partitioner=[XnnpackPartitioner()],
        constant_methods={"use_kv_cache": use_kv_cache},  # ExecuTorch's runner asks for it.
        generate_etrecord=True,
    ).to_executorch(ExecutorchBackendConfig(run_reinplace_pass=in_place))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        return path.read_bytes(), bytes(manager.buffer)


@on_disk
def _converted(flags, transformers_version):
    model = _model()
    params = {"dim": WIDTH, "hidden_dim": 2 * WIDTH, "n_heads": HEADS, "n_layers": 1}
    params |= {"vocab_size": VOCABULARY, "norm_eps": model.config.rms_norm_eps}
    params |= {"use_hf_rope": True, "use_qk_norm": True, "qk_norm_before_rope": True}
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        model.save_pretrained(folder)
        Path(folder, "params.json").write_text(json.dumps(params))
        files = llm.in_child(_run_exporter, Path(folder), flags)
        return files, model(torch.tensor([PROMPT])).logits[:, -1].numpy()


def _run_exporter(folder, flags):
    from executorch.examples.models.llama import export_llama_lib as exporter
    from executorch.examples.models.qwen3 import convert_weights

    convert_weights(str(folder), str(folder / "weights.pth"))
    arguments = [
        *("-c", folder / "weights.pth", "-p", folder / "params.json", "-d", "fp32", "-X"),
        *("--xnnpack-extended-ops", "--generate_etrecord", "--output_name", folder / "model.pte"),
    ]
    exporter.export_llama(exporter.build_args_parser().parse_args(map(str, [*arguments, *flags])))
    return (folder / "etrecord.bin").read_bytes(), (folder / "model.pte").read_bytes()


@on_disk
def last_logits(program, positions):
    """Run `PROMPT`, and return the logits of its last token."""
    return llm.in_child(_last_logits, program, positions)


def _last_logits(program, positions):
    from executorch.runtime import Runtime

    forward = Runtime.get().load_program(program).load_method("forward")
    [logits] = forward.execute([torch.tensor([PROMPT]), torch.tensor(positions)])
    return logits.numpy().reshape(-1, logits.shape[-1])[-1:].copy()
