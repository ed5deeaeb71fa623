"""The inputs of `benchmarks.growth`, each at a usual size or at `scale` times that."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np

from benchmarks.measuring import measure
from tests.support.cases import DATA

LAYERS, EVENTS, LINEARS, CASES, DECODE_STEPS = 5, 5000, 20, 4, 90
WIDTH = 16
LOG_BYTES = 150_000
_RECORD_LLM = """
import sys
from pathlib import Path
from benchmarks.evidence.llm import record_dump
record_dump(Path(sys.argv[1]), layers=4, steps=int(sys.argv[2]))
"""


def transformer(folder: Path, scale: int) -> Path:
    """Return a folder with a record, a program for XNNPACK and a dump of the same iterations."""
    own, layers = folder / f"layers-{LAYERS * scale}", LAYERS * scale
    if not (own / "run.etdp").exists():
        sizes = ("--layers", layers, "--events", EVENTS * scale)
        measure(sys.executable, "-m", "benchmarks.inputs.workload", own, *sizes)
    return own


def perceptron(folder: Path, scale: int) -> Path:
    """Return a folder with three builds of a chain of linear layers: float, int8 and vulkan."""
    own = folder / f"linears-{LINEARS * scale}"
    if not (own / "vulkan").exists():
        _export_perceptron(own, LINEARS * scale)
    return own


def _export_perceptron(folder: Path, linears: int) -> None:
    import torch
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
    from executorch.exir import to_edge_transform_and_lower
    from torch import nn

    from tests.support.quantizing import convert, lower

    torch.manual_seed(0)
    blocks = (nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU()) for _ in range(linears))
    model, inputs = nn.Sequential(*blocks).eval(), (torch.randn(8, WIDTH),)
    for name, module in (("float", model), ("int8", convert(model, "int8", [inputs]))):
        _save(folder / name, *lower(module, inputs))
    program = to_edge_transform_and_lower(
        torch.export.export(model, inputs),
        partitioner=[VulkanPartitioner()],
        generate_etrecord=True,
    ).to_executorch()
    program.get_etrecord().save(str(record := folder / "vulkan.etrecord"))
    _save(folder / "vulkan", record.read_bytes(), program.buffer)
    record.unlink()


def _save(folder: Path, record: bytes, program: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.etrecord").write_bytes(record)
    (folder / "model.pte").write_bytes(program)


def cases(folder: Path, scale: int) -> Path:
    """Return a folder of inputs for the perceptron."""
    own = folder / f"cases-{CASES * scale}"
    own.mkdir(parents=True, exist_ok=True)
    for seed in range(CASES * scale):
        np.save(own / f"{seed}.npy", np.random.default_rng(seed).standard_normal((8, WIDTH)))
    return own


def language_model(folder: Path, scale: int) -> Path:
    """Return a folder with four layers of SmolLM2, and a dump of its decode steps."""
    exported = folder.parent / "smollm2-4"  # As `benchmarks.llm_load` makes it, with 900 steps.
    own = exported if DECODE_STEPS * scale == 900 else folder / f"steps-{DECODE_STEPS * scale}"
    if not (own / "run.etdp").exists():
        if own != exported and exported.exists():
            shutil.copytree(exported, own, ignore=shutil.ignore_patterns("*.etdp"))
        measure(sys.executable, "-c", _RECORD_LLM, own, DECODE_STEPS * scale)
    return own


def repeated(file: str, varying: str, scale: int) -> bytes:
    """Return copies of a log in tests/data, with each copy's number after what `varying` matches.

    That keeps the copies from being taken for repeats of one another.
    """
    text = (DATA / file).read_text(encoding="utf-8")
    copies = range(LOG_BYTES // len(text) * scale)
    return "".join(re.sub(varying, rf"\g<0>{number}", text) for number in copies).encode()


def c_array(program: Path) -> bytes:
    data = program.read_bytes()
    rows = (data[start : start + 12].hex(",") for start in range(0, len(data), 12))
    elements = ",\n".join(f"0x{row.replace(',', ', 0x')}" for row in rows)
    return f"unsigned char model_pte[] = {{\n{elements}\n}};\n".encode()


def operator_list(folder: Path, scale: int) -> Path:
    """Return a selection of 200 operators, or `scale` times as many."""
    names = [f"aten::op{number}.out" for number in range(200 * scale)]
    selection = {
        "operators": {name: {"is_root_operator": True} for name in names},
        "et_kernel_metadata": {name: ["v1/6;0,1|6;0,1"] for name in names},
    }
    (path := folder / f"operators-{len(names)}.yaml").write_text(json.dumps(selection, indent=1))
    return path
