"""Export SmolLM2-135M-Instruct in 8da4w with ExecuTorch's stock exporter.

The weights are downloaded from Hugging Face. This needs `pip install transformers`.
"""

import json
import tempfile
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLAGS = [
    *("--model", "smollm2", "-d", "fp32", "-qmode", "8da4w", "-G", "32", "-E", "8,0"),
    *("-kv", "--use_sdpa_with_kv_cache", "--max_seq_length", "128", "--max_context_length", "1024"),
    *("-X", "--xnnpack-extended-ops", "--generate_etrecord"),
    *("--metadata", '{"get_bos_id": 1, "get_eos_ids": [2]}'),
]
#: The exporter's names for the keys of the model's configuration, and for the modules of a layer.
SIZES = {
    "dim": "hidden_size",
    "hidden_dim": "intermediate_size",
    "n_heads": "num_attention_heads",
    "n_kv_heads": "num_key_value_heads",
    "n_layers": "num_hidden_layers",
    "norm_eps": "rms_norm_eps",
    "rope_theta": "rope_theta",
    "vocab_size": "vocab_size",
}
MODULES = {
    **{f"attention.w{letter}": f"self_attn.{letter}_proj" for letter in "qkvo"},
    "attention_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "feed_forward.w1": "mlp.gate_proj",
    "feed_forward.w2": "mlp.down_proj",
    "feed_forward.w3": "mlp.up_proj",
}


def export(folder: Path, layers: int | None = None) -> None:
    """Write model.pte and model.etrecord, of all the layers or of the first few."""
    from executorch.examples.models.llama.export_llama_lib import build_args_parser, export_llama

    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    sizes = {ours: config[theirs] for ours, theirs in SIZES.items()}
    sizes["n_layers"] = layers or sizes["n_layers"]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint, params = Path(scratch, "weights.pth"), Path(scratch, "params.json")
        torch.save(_weights(sizes), checkpoint)
        params.write_text(json.dumps(sizes))
        files = ["-c", checkpoint, "-p", params, "--output_name", folder.resolve() / "model.pte"]
        export_llama(build_args_parser().parse_args([*FLAGS, *map(str, files)]))
    (folder / "etrecord.bin").replace(folder / "model.etrecord")


def _weights(sizes: dict[str, int]) -> dict[str, torch.Tensor]:
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = dict.fromkeys(("tok_embeddings", "output"), stored["model.embed_tokens.weight"])
    weights["norm"] = stored["model.norm.weight"]
    half_head = sizes["dim"] // sizes["n_heads"] // 2
    for layer in range(sizes["n_layers"]):
        for ours, theirs in MODULES.items():
            weight = stored[f"model.layers.{layer}.{theirs}.weight"]
            # Hugging Face rotates the two halves of a head, and the exporter neighbouring pairs.
            if ours in ("attention.wq", "attention.wk"):
                weight = weight.unflatten(0, (-1, 2, half_head)).transpose(1, 2).flatten(0, 2)
            weights[f"layers.{layer}.{ours}"] = weight
    return {f"{name}.weight": weight.float() for name, weight in weights.items()}
