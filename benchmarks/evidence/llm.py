"""Check etdb's token rates on SmolLM2 against a wall clock, and measure what profiling costs.

Run it from the top of the checkout, on an idle machine: python -m benchmarks.evidence.llm
It exports the model unless the folder already has model.pte and model.etrecord.
"""

import argparse
import tempfile
import time
from importlib import import_module
from pathlib import Path

import pandas as pd
import torch
from executorch.runtime import Runtime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import etdb
from benchmarks.inputs.llm import MODEL, export

PROMPT = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n<|im_start|>user\nI am planning a week of walking in the Scottish Highlands in "
    "late October with two friends who have never camped before. Write a long, detailed day-by-day "
    "plan, with what to pack, where to sleep, what to eat and what to do if the weather turns bad."
    "<|im_end|>\n<|im_start|>assistant\n"
)
KERNELS = ("executorch.extension.llm.custom_ops.custom_ops", "executorch.kernels.quantized")
WALL_CLOCK, FROM_DUMP = "wall clock, profiled", "etdb llm, the same calls"

Rates = dict[str, float]  # Tokens a second, by phase.


def wall_clock(program: Path, prompt: list[int], steps: int, dump: Path | None = None) -> Rates:
    """Time each call from outside, in a newly loaded program. With a `dump`, profile them too."""
    loaded = Runtime.get().load_program(program, enable_etdump=dump is not None)
    forward = loaded.load_method("forward")
    tokens, position, seconds = prompt, 0, []
    for _ in range(1 + steps):
        inputs = [torch.tensor([tokens]), torch.tensor([position])]
        start = time.perf_counter()
        [logits] = forward.execute(inputs)
        seconds.append(time.perf_counter() - start)
        tokens, position = [int(logits.numpy().argmax())], position + len(tokens)
    if dump:
        loaded.write_etdump_result_to_file(str(dump), str(dump.with_suffix(".bin")))
    return {"prefill": len(prompt) / seconds[0], "decode": steps / sum(seconds[1:])}


def stock_runner(program: Path, tokenizer: str, steps: int) -> Rates:
    """Return what ExecuTorch's own runner reports, with tokenizing and sampling."""
    from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

    rates = {}

    def read(stats) -> None:
        prefill_ms = stats.prompt_eval_end_ms - stats.inference_start_ms
        decode_ms = stats.inference_end_ms - stats.prompt_eval_end_ms
        rates["prefill"] = 1000 * stats.num_prompt_tokens / prefill_ms
        rates["decode"] = 1000 * stats.num_generated_tokens / decode_ms

    config = GenerationConfig(echo=False, max_new_tokens=1 + steps, temperature=0)
    TextLLMRunner(str(program), tokenizer).generate(PROMPT, config, stats_callback=read)
    return rates


def etdb_rates(db: etdb.Database, run: str) -> Rates:
    return db.llm(f"m@{run}").set_index("phase").tokens_per_s.to_dict()


def named_pct(db: etdb.Database, run: str) -> float:
    """Return the share of decode time that is on a module other than the model's root."""
    rows = db.latency(f"m@{run}", by="module", phase="decode")
    paths = db.sql("select distinct path from module where path != ''").path
    return 100 * rows.mean_ms[rows.module.isin(paths)].sum() / rows.mean_ms.sum()


def prepare(folder: Path, layers: int | None) -> None:
    """Register the model's kernels, and export it unless the folder has it."""
    for library in KERNELS:
        import_module(library)
    if not all((folder / name).exists() for name in ("model.etrecord", "model.pte")):
        export(folder, layers)


def prompt_ids() -> list[int]:
    return Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).encode(PROMPT).ids


def record_dump(folder: Path, layers: int, steps: int) -> None:
    """Write run.etdp beside the model: a prefill, and this many decode steps."""
    prepare(folder, layers)
    wall_clock(folder / "model.pte", prompt_ids(), steps, folder / "run.etdp")


def measure(folder: Path, scratch: Path, rounds: int, steps: int) -> None:
    program, tokenizer = folder / "model.pte", hf_hub_download(MODEL, "tokenizer.json")
    prompt = prompt_ids()
    rates, shares = {}, []
    with etdb.connect(scratch / "llm.etdb") as db:
        db.load(folder / "model.etrecord", program, model="m")
        for turn in range(rounds):  # They take turns, since the machine's speed drifts.
            dump, run = scratch / f"dump{turn}.etdp", f"run{turn}"
            rates[WALL_CLOCK, turn] = wall_clock(program, prompt, steps, dump)
            rates["wall clock, not profiled", turn] = wall_clock(program, prompt, steps)
            rates["ExecuTorch's runner", turn] = stock_runner(program, tokenizer, steps)
            db.run(prompt_ids=prompt, decode_tokens=steps, run=run)
            rates["etdb run, after its warm-up", turn] = etdb_rates(db, run)
            db.load(dump, model="m", run=dump.stem, prompt_tokens=len(prompt))
            rates[FROM_DUMP, turn] = etdb_rates(db, dump.stem)
            shares += [named_pct(db, run), named_pct(db, dump.stem)]
    table = pd.DataFrame(rates).T
    print(f"\nTokens a second, for {len(prompt)} tokens and {steps} steps, in {rounds} rounds:")
    print(table.groupby(level=0, sort=False).agg(["median", "min", "max"]).round(1))
    errors = 100 * (table.loc[FROM_DUMP] / table.loc[WALL_CLOCK] - 1).abs().max()
    for phase, error in errors.items():
        print(f"{phase}: etdb's rate is within {error:.2f}% of the wall clock's in every round")
    print(f"{min(shares):.1f}% to {max(shares):.1f}% of decode time is on named layers")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(".bench/smollm2"))
    parser.add_argument("--layers", type=int, help="export only this many; by default all 30")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--decode-tokens", type=int, default=128)
    options = parser.parse_args()
    prepare(options.folder, options.layers)
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.folder, Path(scratch), options.rounds, options.decode_tokens)


if __name__ == "__main__":
    main()
