"""One 3-layer Llama, exported with several sets of options, and a real profile of each.

The files are checked in, so that tests and docs see the same times on every machine.
`tests/data/llm_builds/README.md` gives each build's options.
"""

import json
import tarfile
from functools import cache

from tests.support.cases import DATA

PROMPT_TOKENS = 32


@cache
def build_files():
    """Every file's contents, by its path: `after/model.pte`, `runner.log`."""
    with tarfile.open(DATA / "llm_builds" / "builds.tar.xz") as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def load_build(db, name, files=("model.etrecord", "model.pte", "run.etdp")):
    """Load a build as a model of that name."""
    contents = [build_files()[f"{name}/{file}"] for file in files]
    options = {"prompt_tokens": PROMPT_TOKENS, "run": "run"} if "run.etdp" in files else {}
    db.load(*contents, model=name, **options)
    return db


def runner_log(folder, *generations):
    """Write a log of each (prompt tokens, prefill ms, steps, decode ms, sampling ms)."""
    lines, clock = [], 2000
    for prompt, prefill_ms, steps, decode_ms, sampling_ms in generations:
        report = {"prompt_tokens": prompt, "generated_tokens": steps}
        report |= {"model_load_start_ms": 1000, "model_load_end_ms": 1800}
        report |= {"inference_start_ms": clock, "aggregate_sampling_time_ms": sampling_ms}
        report |= dict.fromkeys(["prompt_eval_end_ms", "first_token_ms"], clock + prefill_ms)
        clock += prefill_ms + decode_ms
        report |= {"inference_end_ms": clock, "SCALING_FACTOR_UNITS_PER_SECOND": 1000}
        lines.append(f"PyTorchObserver {json.dumps(report)}\n")
    path = folder / "runner.log"
    path.write_text("".join(lines), encoding="utf-8")
    return path
