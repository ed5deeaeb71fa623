"""Time the browser's answer to each kind of key, on timed graphs of 50,000 operators.

One graph has nested modules; in the other every operator is a child of the root. The browser runs
without a terminal, at 140 by 40. A key is timed until the screen is drawn and the process is idle.
"""

import argparse
import asyncio
import gc
import json
import statistics
import tempfile
import time
import zipfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import etdb
from benchmarks.graph_size import BLOCK, DELEGATED, write_record
from etdb.__main__ import OBJECTS_BETWEEN_COLLECTIONS
from etdb.browser.app import Browser
from etdb.queries.outline.viewpoint import Viewpoint
from etdb.store import Store

OPERATORS = 50_000
GRAPH = "edge_dialect_exported_program/forward"
#: Each key, and the step that it counts towards.
KEYS = (
    ("end", "move"),
    ("up", "move"),
    ("pageup", "move"),
    ("home", "select the root"),
    ("left", "close or open the root"),
    ("right", "close or open the root"),
    ("s", "sort"),
    ("s", "sort"),
    ("slash", "search"),
    *((letter, "search") for letter in "sum_d"),
    ("down", "search"),
    ("enter", "follow"),
    ("i", "follow"),
    ("t", "follow"),
    ("b", "follow"),
    ("w", "follow"),
)


def without_modules(record: Path) -> None:
    with zipfile.ZipFile(record) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    program = json.loads(members[GRAPH])
    for node in program["graph_module"]["graph"]["nodes"]:
        del node["metadata"]["nn_module_stack"]
    with zipfile.ZipFile(record, "w") as archive:
        for name, content in (members | {GRAPH: json.dumps(program)}).items():
            archive.writestr(name, content)


def write_dump(path: Path) -> None:
    """Make a dump of one iteration, with a time for each instruction of the record."""
    from executorch.devtools.etdump import schema_flatcc as schema
    from executorch.devtools.etdump.serialize import serialize_to_etdump_flatcc

    kernels = ["OPERATOR_CALL"] * (len(BLOCK) - DELEGATED)
    names = ["DELEGATE_CALL", *kernels] * (OPERATORS // len(BLOCK))
    events, now = [], 1
    for instruction, name in enumerate(names):
        start, now = now, now + 1000 + instruction * 7919 % 5000
        events.append(schema.ProfileEvent(name, 0, instruction, -1, None, None, start, now))
    events.append(schema.ProfileEvent("Method::execute", -1, 0, -1, None, None, 1, now))
    block = schema.RunData("Execute", -1, [], [schema.Event(e, None, None) for e in events])
    path.write_bytes(serialize_to_etdump_flatcc(schema.ETDumpFlatCC(0, [block])))


async def seconds_by_step(database: Path) -> dict[str, float]:
    """Return the time of the slowest key press in each step."""
    seconds: dict[str, float] = defaultdict(float)
    app = Browser(Store(database), Viewpoint())
    start = time.perf_counter()
    async with app.run_test(size=(140, 40)) as pilot:
        await app.workers.wait_for_complete()
        await pilot.pause()
        seconds["open"] = time.perf_counter() - start
        outline = app.screen.reading.outline
        if len(outline.arguments) != OPERATORS or outline.slowest is None:
            raise SystemExit("the browser does not show every operator, or shows no times")
        for key, step in (("x", "a key that does nothing"), *KEYS):
            start = time.perf_counter()
            await pilot.press(key)
            seconds[step] = max(seconds[step], time.perf_counter() - start)
    return seconds


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)  # As the command does.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        record, dump = Path(folder, "model.etrecord"), Path(folder, "run.etdp")
        write_record(record, OPERATORS)
        with ProcessPoolExecutor(1) as other:  # Keeps torch out of the process that is timed.
            other.submit(write_dump, dump).result()
        for shape in ("nested", "flat"):
            if shape == "flat":
                without_modules(record)
            database = Path(folder, f"{shape}.etdb")
            etdb.connect(database).load(record, dump)
            rounds = [asyncio.run(seconds_by_step(database)) for _ in range(repeats)]
            for step in rounds[0]:
                print(f"{shape}, {step}: {statistics.median(r[step] for r in rounds):.2f} s")


if __name__ == "__main__":
    main()
