"""Time `accuracy` on runs that logged 6,000 values each, against the first release.

    python -m benchmarks.logged_values FOLDER

A narrow transformer runs on portable kernels, so that every operator's result is logged. A second
program has one wrong weight in its first layer, so that nearly all values differ. It is compared
with the right program's run, and with the exported graph. Each release makes its own database.

The target is held on the call alone, in CPU time. A command also imports pandas, and torch for the
graph, which costs the same for any number of values.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
from pathlib import Path

from benchmarks.measuring import (
    FIRST_RELEASE,
    compile_etdb,
    etdb_in,
    first_release,
    measure,
    typical,
)
from benchmarks.targets import Targets

LAYERS, INPUTS = 25, 4
FAULT = "1.qkv"
MIN_VALUES, MIN_SPEEDUP = 6_000, 3
COMPARISONS = {"a run against a run": ["wrong", "right"], "a run against the graph": ["wrong"]}
#: Writes the CPU time of a second call, for which everything has been imported.
CALL = """
import json, sys, time
sys.path[0], result, database, *names = sys.argv[1:]
import etdb

for _ in range(2):
    with etdb.connect(database) as db:
        start = time.process_time()
        rows = db.accuracy(*names)
        seconds = time.process_time() - start
with open(result, "w") as file:
    json.dump([seconds, len(rows), sorted(set(rows.module[rows.cause]))], file)
"""


def export(folder: Path) -> None:
    """Write the record, and each program in a bundle with the inputs. It imports torch."""
    import torch
    from executorch.devtools.bundled_program import config, core, serialize
    from executorch.exir import to_edge_transform_and_lower

    from benchmarks.inputs.workload import TOKENS, VOCABULARY, WIDTH, Layer

    torch.manual_seed(0)
    layers = (Layer() for _ in range(LAYERS))
    model = torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, WIDTH), *layers).eval()
    inputs = [(torch.randint(VOCABULARY, (1, TOKENS)),) for _ in range(INPUTS)]
    exported = torch.export.export(model, inputs[0])
    program = to_edge_transform_and_lower(exported, generate_etrecord=True).to_executorch()
    program.get_etrecord().save(str(folder / "model.etrecord"))
    weight = model.get_submodule(FAULT).weight.detach().numpy()
    suite = config.MethodTestSuite("forward", list(map(config.MethodTestCase, inputs)))
    bundle = core.BundledProgram(program, [suite])
    right = serialize.serialize_from_bundled_program_to_flatbuffer(bundle)
    (folder / "right.bpte").write_bytes(right)
    (folder / "wrong.bpte").write_bytes(right.replace(weight.tobytes(), (weight * 1.5).tobytes()))


def make_database(etdb: list[object], folder: Path, database: Path) -> None:
    etdb = ["env", f"PYTHONPATH={etdb[-1]}", *etdb]  # For the child process of `run`.
    unfinished = database.with_suffix(".part")
    unfinished.unlink(missing_ok=True)
    for name in ("right", "wrong"):
        files = folder / "model.etrecord", folder / f"{name}.bpte"
        measure(*etdb, "load", unfinished, *files, "--model", name)
        measure(*etdb, "run", unfinished, name, "--intermediates")
    shutil.move(unfinished, database)


def time_call(etdb: list[object], database: Path, names: list[str]) -> tuple[float, int]:
    """Return the call's CPU time and its number of rows. Exit if its answer is wrong."""
    result, checkout = database.with_suffix(".json"), etdb[-1]
    measure(sys.executable, "-c", CALL, checkout, result, database, *names)
    seconds, rows, causes = json.loads(result.read_bytes())
    if causes != [FAULT] or rows < MIN_VALUES:
        sys.exit(f"{checkout} names {causes} as the cause, among {rows:,} rows")
    return seconds, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--export", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    folder = options.folder.resolve() / "logged_values"
    folder.mkdir(parents=True, exist_ok=True)
    if options.export:
        export(folder)
        return
    if not (folder / "wrong.bpte").exists():
        measure(sys.executable, "-m", "benchmarks.logged_values", options.folder, "--export")
    compile_etdb()
    old, new = folder / f"{FIRST_RELEASE}.etdb", folder / "current.etdb"
    releases = {old: first_release(options.folder), new: etdb_in()}
    if not old.exists():
        make_database(releases[old], folder, old)
    make_database(releases[new], folder, new)
    # On tensors this small torch's other threads only spin, which would count as CPU time.
    os.environ["OMP_NUM_THREADS"] = "1"
    targets = Targets()
    for what, names in COMPARISONS.items():
        calls, commands = {old: [], new: []}, {old: [], new: []}
        for _ in range(options.repeats):
            for database, etdb in releases.items():
                seconds, rows = time_call(etdb, database, names)
                calls[database].append(seconds)
                commands[database].append(measure(*etdb, "accuracy", database, *names))
        before, now = (statistics.median(calls[each]) for each in releases)
        slow, quick = (typical(commands[each]).cpu_seconds for each in releases)
        print(f"{what}, {rows:,} nodes, in CPU time at {FIRST_RELEASE} and now:")
        print(f"  the command: {slow:.2f} and {quick:.2f} s, {slow / quick:.2f} times as fast")
        print(f"  the call: {before:.2f} and {now:.2f} s, {1000 * now / rows:.2f} ms a node")
        targets.hold(f"{what}, times as fast", before / now, least=MIN_SPEEDUP)
    targets.exit()


if __name__ == "__main__":
    main()
