"""Measure the peak memory of `accuracy` and `run` on a model whose logits take 256 MiB."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import BIN, MIB, measure

TOKENS, VOCABULARY = 2048, 32768
LOGITS_BYTES = TOKENS * VOCABULARY * 4
#: The most that `accuracy` may take beyond its two tensors and what its imports take.
SLACK_BYTES = 100 * MIB


def prepare(folder: Path) -> None:
    """Write the model's files, and a database of two captures. It imports torch."""
    import torch
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.devtools.bundled_program import config, core, serialize
    from executorch.exir import to_edge_transform_and_lower

    import etdb

    torch.manual_seed(0)
    head = torch.nn.Sequential(torch.nn.Linear(8, VOCABULARY)).eval()
    inputs = (torch.randn(TOKENS, 8),)
    program = to_edge_transform_and_lower(
        torch.export.export(head, inputs),
        partitioner=[XnnpackPartitioner()],
        generate_etrecord=True,
    ).to_executorch()
    program.get_etrecord().save(str(folder / "model.etrecord"))
    case = config.MethodTestCase(inputs, head(*inputs).detach())
    bundle = core.BundledProgram(program, [config.MethodTestSuite("forward", [case])])
    serialized = serialize.serialize_from_bundled_program_to_flatbuffer(bundle)
    (folder / "model.bpte").write_bytes(serialized)
    with etdb.connect(folder / "large.etdb") as db:
        db.load(folder / "model.etrecord", folder / "model.bpte", model="graph")
        db.load(folder / "model.bpte", model="outputs")
        for name in ("eager", "again"):
            db.capture(head, inputs, model=name, tensors=True)
            head[0].bias.data += 1e-6


def report(folder: Path) -> bool:
    """Print each command's cost, and return whether all are within their limits."""
    measure(sys.executable, "-m", "benchmarks.large_tensors", "--prepare", folder)
    etdb, db = BIN / "etdb", folder / "large.etdb"
    print(f"run: {measure(etdb, 'run', db, 'outputs', '--iterations=1')}")
    logging = measure(etdb, "run", db, "graph", "--intermediates", "--iterations=3")
    print(f"run, logging three iterations: {logging}")
    is_met = True
    for names in (["eager", "again"], ["graph", "eager"], ["outputs"], ["graph"]):
        imports = "import pandas, sqlalchemy" + ", torch" * (names == ["graph"])
        idle = measure(sys.executable, "-c", imports).peak_bytes
        cost = measure(etdb, "accuracy", db, *names)
        print(f"accuracy {' '.join(names)}: {cost}, of which imports {idle / MIB:,.0f} MiB")
        is_met &= cost.peak_bytes <= idle + 2 * LOGITS_BYTES + SLACK_BYTES
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prepare", type=Path, help=argparse.SUPPRESS)
    if folder := parser.parse_args().prepare:
        prepare(folder)
        return
    with tempfile.TemporaryDirectory() as scratch:
        if not report(Path(scratch)):
            sys.exit("accuracy took more than its two tensors and a little")


if __name__ == "__main__":
    main()
