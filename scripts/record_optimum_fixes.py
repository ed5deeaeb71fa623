"""Export a tiny Qwen3 with optimum-executorch, before and after each fix that names it.

optimum-executorch pins another version of transformers than the tests use, so it goes in a folder:

    pip install --no-deps --target build/optimum optimum-executorch==1.1.0 "optimum~=2.0.0" \\
        transformers==5.0.0rc1 "tokenizers<0.23" "huggingface-hub<2" \\
        "kernels<0.11" httpx httpcore accelerate psutil
    PYTHONPATH=build/optimum python scripts/record_optimum_fixes.py

It rewrites tests/data/llm_fixes/optimum.tar.xz.
"""

import functools
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import torch
from optimum.commands import optimum_cli
from optimum.exporters.executorch.recipes.xnnpack import export_to_executorch_with_xnnpack
from optimum.exporters.executorch.tasks.causal_lm import load_causal_lm_model
from transformers import Qwen3Config, Qwen3ForCausalLM

ARCHIVE = Path(__file__).resolve().parents[1] / "tests/data/llm_fixes/optimum.tar.xz"
COMMAND = "optimum-cli export executorch --model checkpoint --task text-generation --recipe xnnpack"
BUILDS = {
    "static": "--max_seq_len 64 --disable_dynamic_shapes",
    "plain": "--max_seq_len 64",
    "custom": "--max_seq_len 64 --use_custom_sdpa --use_custom_kv_cache",
    "short": "--max_seq_len 32 --use_custom_sdpa --use_custom_kv_cache",
}
LAST_LOGITS = "module.model.forward = functools.partial(module.model.forward, logits_to_keep=1)"


def write_checkpoint():
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "head_dim": 16, "vocab_size": 48}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "num_hidden_layers": 1}
    Qwen3ForCausalLM(Qwen3Config(initializer_range=0.2, **sizes)).save_pretrained("checkpoint")


def new_folder(name, options):
    folder = Path("out", name)
    folder.mkdir(parents=True)
    (folder / "options.txt").write_text(f"{options}\n")
    return folder


def main():
    write_checkpoint()
    for name, options in BUILDS.items():
        sys.argv = f"{COMMAND} {options} --output_dir {new_folder(name, options)}".split()
        optimum_cli.main()
    module = load_causal_lm_model("checkpoint", max_seq_len=64)
    exec(LAST_LOGITS, {"module": module, "functools": functools})
    program = export_to_executorch_with_xnnpack(module)["model"]
    (new_folder("last_logits", LAST_LOGITS) / "model.pte").write_bytes(program.buffer)
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(Path("out").glob("*/*")):
            archive.add(path, path.relative_to("out").as_posix())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        main()
