"""Record a small Llama before and after each fix whose finding depends on times.

    python scripts/record_llm_fixes.py

It rewrites tests/data/llm_fixes/export_llama.tar.xz. Run it on an idle machine.
"""

import base64
import json
import os
import shlex
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from executorch.examples.models.llama import export_llama_lib as exporter
from executorch.examples.models.llama.llama_transformer import construct_transformer
from executorch.examples.models.llama.model_args import ModelArgs
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner
from executorch.extension.pybindings import portable_lib
from executorch.runtime import Runtime

ARCHIVE = Path(__file__).resolve().parents[1] / "tests/data/llm_fixes/export_llama.tar.xz"
VOCABULARY, SPECIAL_TOKENS, PROMPT_TOKENS, STEPS, TRIES = 8192, 256, 32, 128, 12
SIZES = {"dim": 128, "hidden_dim": 256, "n_heads": 4, "n_layers": 1, "vocab_size": VOCABULARY}
COMMON = (
    "-c weights.pth -p params.json -d fp32 -X --xnnpack-extended-ops -kv --use_sdpa_with_kv_cache "
    "--max_seq_length 64 --max_context_length 512 --generate_etrecord "
    """--metadata '{"get_bos_id": 8192, "get_eos_ids": [8193]}'"""
)
QUANTIZED = "--quantization_mode 8da4w --group_size 32"
BUILDS = {
    "plain": QUANTIZED,
    "window": f'{QUANTIZED} --local_global_attention "[64]"',
}


def write_inputs():
    """Write the weights, which repeat 61 numbers so that they compress, and the other inputs."""
    torch.manual_seed(0)
    numbers, model = torch.randn(61) / 50, construct_transformer(ModelArgs(**SIZES))
    weights = {
        name: numbers[torch.arange(w.numel()) % 61].view(w.shape)
        for name, w in model.named_parameters()
    }
    weights |= {name: torch.ones_like(w) for name, w in weights.items() if "norm" in name}
    torch.save(weights, "weights.pth")
    Path("params.json").write_text(json.dumps(SIZES))
    # A token for each byte, so that a prompt has as many tokens as letters, and then numbers.
    # The runner adds the special tokens.
    tokens = [bytes([n]) if n < 256 else b"<%d>" % n for n in range(VOCABULARY - SPECIAL_TOKENS)]
    lines = (f"{base64.b64encode(token).decode()} {n}\n" for n, token in enumerate(tokens))
    Path("tokenizer.model").write_text("".join(lines))


def export(folder, options):
    folder.mkdir(parents=True)
    (folder / "options.txt").write_text(f"{options}\n")
    words = [*shlex.split(f"{COMMON} {options}"), "--output_name", str(folder / "model.pte")]
    exporter.export_llama(exporter.build_args_parser().parse_args(words))
    (folder / "etrecord.bin").rename(folder / "model.etrecord")


def profile(folder, name, prompt_tokens):
    """Keep the dump of the fastest of several replies."""
    best = float("inf")
    for _ in range(TRIES):
        program = Runtime.get().load_program(folder / "model.pte", enable_etdump=True)
        forward, start = program.load_method("forward"), time.perf_counter()
        calls = [(at, PROMPT_TOKENS) for at in range(0, prompt_tokens, PROMPT_TOKENS)]
        for position, count in calls + [(prompt_tokens + step, 1) for step in range(STEPS)]:
            forward.execute([torch.ones(1, count, dtype=torch.long), torch.tensor([position])])
        if (seconds := time.perf_counter() - start) < best:
            best = seconds
            program.write_etdump_result_to_file(str(folder / name), "debug.bin")


def generate(log, temperature, callback=None):
    """Keep the report that ExecuTorch's runner prints, of the fastest of several replies."""
    runner = TextLLMRunner(str(log.with_name("model.pte")), "tokenizer.model")
    config = GenerationConfig(echo=False, max_new_tokens=1 + STEPS, temperature=temperature)
    stdout = os.dup(1)
    with Path("printed.txt").open("w") as printed:
        sys.stdout.flush()
        os.dup2(printed.fileno(), 1)
        for _ in range(TRIES):
            runner.generate("a" * PROMPT_TOKENS, config, token_callback=callback)
            runner.reset()
        os.dup2(stdout, 1)
    marker, text = "PyTorchObserver ", Path("printed.txt").read_text(errors="replace")
    reports = [part.splitlines()[0] for part in text.split(marker)[1:]]
    best = max(reports, key=lambda report: json.loads(report)["decode_token_per_sec"])
    log.write_text(f"{marker}{best}\n")


def draw(token):
    time.sleep(0.002)  # As an app waits for its screen.


def main():
    portable_lib._unsafe_reset_threadpool(1)
    write_inputs()
    for name, options in BUILDS.items():
        export(Path("out", name), options)
        profile(Path("out", name), "run.etdp", PROMPT_TOKENS)
    plain = Path("out", "plain")
    profile(plain, "long_history.etdp", 11 * PROMPT_TOKENS)
    generate(plain / "sampling.log", 0.8)
    generate(plain / "greedy.log", 0)
    generate(plain / "drawing.log", 0, draw)
    with ThreadPoolExecutor(1) as thread:
        generate(plain / "drawing_on_a_thread.log", 0, lambda token: thread.submit(draw, token))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(Path("out").glob("*/*")):
            archive.add(path, path.relative_to("out").as_posix())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        main()
