"""Show that load time grows in step with the size of the graph.

Writes synthetic ETRecords of 5,000 and 50,000 operators, with modules, source lines, handles and
delegates, and times `Database.load` on each inside one process, so that start-up hides nothing.
"""

import argparse
import json
import statistics
import tempfile
import time
import zipfile
from pathlib import Path

import etdb

BLOCK = ("linear.default", "relu.default", "add.Tensor", "cumsum.default", "mul.Tensor")
DELEGATED = 3  # Of each block's operators, the first so many are one delegate.
TENSOR = {"dtype": 7, "sizes": [{"as_int": 1}, {"as_int": 64}]}


def tensor(name: str) -> dict[str, object]:
    return {"as_tensor": {"name": name}}


def node(number: int, reads: list[str]) -> dict[str, object]:
    block, place = divmod(number, len(BLOCK))
    op = BLOCK[place]
    name = f"aten_{op.replace('.', '_').lower()}_{block}"
    paths = ["", f"stages.{block // 100}", f"stages.{block // 100}.blocks.{block % 100}"]
    return {
        "name": name,
        "target": f"executorch.exir.dialects.edge.ops.aten.{op}",
        "inputs": [{"name": f"arg{i}", "arg": tensor(read)} for i, read in enumerate(reads)],
        "outputs": [tensor(name)],
        "metadata": {
            "debug_handle": str(number + 1),
            "nn_module_stack": ";".join(f"L__self__{path},{path},model.Block" for path in paths),
            "stack_trace": f'File "model.py", line {place + 10}, in forward\n    x = step(x)',
        },
    }


def write_record(path: Path, operators: int) -> None:
    names, nodes = ["x"], []
    handles: list[int | list[int]] = []
    for number in range(operators):
        nodes.append(node(number, names[-1:]))
        names.append(str(nodes[-1]["name"]))
        place = number % len(BLOCK)
        if place >= DELEGATED:
            handles.append(number + 1)
        elif place == 0:
            handles.append(list(range(number + 1, number + 1 + DELEGATED)))
    graph = {
        "inputs": [tensor("x")],
        "outputs": [tensor(names[-1])],
        "nodes": nodes,
        "tensor_values": dict.fromkeys(names, TENSOR),
    }
    signature = {
        "input_specs": [{"user_input": {"arg": tensor("x")}}],
        "output_specs": [{"user_output": {"arg": tensor(names[-1])}}],
    }
    call = {"name": "XnnpackBackend", "delegate_map": {}}
    members = {
        "edge_dialect_exported_program/forward": {
            "graph_module": {"graph": graph, "signature": signature}
        },
        "debug_handle_map": {"forward": dict(enumerate(handles))},
        "delegate_map": {
            "forward": {i: call for i, h in enumerate(handles) if isinstance(h, list)}
        },
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("ETRECORD_V0", "")
        for name, content in members.items():
            archive.writestr(name, json.dumps(content))


def load_seconds(record: Path, operators: int) -> float:
    with tempfile.TemporaryDirectory() as folder, etdb.connect(Path(folder, "graph.etdb")) as db:
        start = time.perf_counter()
        db.load(record)
        seconds = time.perf_counter() - start
        placed = db.sql("select count(is_delegated) as n from operator").n[0]
        if placed != operators:
            raise SystemExit(f"only {placed} of {operators} operators were stored and placed")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        records = {size: Path(folder, f"{size}.etrecord") for size in (5_000, 50_000)}
        for size, record in records.items():
            write_record(record, size)
        load_seconds(records[5_000], 5_000)  # Pays for the imports.
        rounds = [[load_seconds(records[size], size) for size in records] for _ in range(repeats)]
    small, large = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"5,000 operators: {small:.2f} s; 50,000: {large:.2f} s; {large / small:.1f} times as long"
    )


if __name__ == "__main__":
    main()
