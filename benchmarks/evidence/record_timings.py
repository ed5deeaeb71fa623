"""Time programs on ExecuTorch's runtime, in a new process for each run, for `gate.py`.

The result is JSON: for each program's folder, its runs, each a list of its iterations' times in
milliseconds. The first time of a run is its cold start.
"""

import argparse
import json
import multiprocessing
import tempfile
from pathlib import Path

import executorch.kernels.quantized  # noqa: F401  It registers the kernels.
import torch
from executorch.exir.scalar_type import ScalarType
from executorch.exir.tensor import get_scalar_type
from executorch.runtime import Runtime

import etdb


def write_dump(program: Path, iterations: int, dump: Path) -> None:
    """Run `forward` on tensors of ones."""
    loaded = Runtime.get().load_program(program, enable_etdump=True)
    method = loaded.load_method("forward")
    described = map(method.metadata.input_tensor_meta, range(method.metadata.num_inputs()))
    inputs = [
        torch.ones(each.sizes(), dtype=get_scalar_type(ScalarType(each.dtype())))
        for each in described
    ]
    for _ in range(iterations):
        method.execute(inputs)
    loaded.write_etdump_result_to_file(str(dump), str(dump.with_suffix(".bin")))


def time_run(program: Path, iterations: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, etdb.connect(":memory:") as db:
        dump = Path(folder, "run.etdp")
        process = multiprocessing.get_context("fork").Process(
            target=write_dump, args=(program, iterations, dump)
        )
        process.start()
        process.join()
        db.load(dump)
        times = db.latency(by="iteration").sort_values("iteration")["p50_ms"]
    return [float(f"{time:.4g}") for time in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, nargs="+", help=".pte files")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--iterations", type=int, default=31)
    arguments = parser.parse_args()
    runs: dict[str, list[list[float]]] = {path.parent.name: [] for path in arguments.programs}
    for _ in range(arguments.runs):
        for path in arguments.programs:
            runs[path.parent.name].append(time_run(path, arguments.iterations))
    print(json.dumps(runs, separators=(",", ":")))


if __name__ == "__main__":
    main()
