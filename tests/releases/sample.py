"""A database of each released format, and the answers that it gave when it was written.

To add that of a new format: python -m tests.releases.sample
Once its format is released, a file here is never changed or removed, since users hold others like
it. Until then, delete the format's three files and write them again whenever its tables change.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

import etdb
from etdb.store import version
from tests.support.answers import QUESTIONS
from tests.support.cases import DATA

FOLDER = Path(__file__).parent
ROOT = FOLDER.parents[1]
_ROWS_KEPT = 3


def released():
    return sorted(FOLDER.glob("*.etdb"))


def open_copy(path, folder):
    """Opening an older format upgrades it."""
    return etdb.connect(shutil.copy(path, folder))


def questions(db):
    """Each as the name of a method, its arguments and its options."""
    for name in db.models().model.unique():
        for method, option, choices in QUESTIONS:
            yield from ((method, [name], {option: choice}) for choice in choices)
    yield "models", [], {}
    yield "history", [], {}
    yield "llm", ["llm"], {}
    yield "counters", ["board"], {}
    yield "latency", ["llm"], {"by": "module", "phase": "decode", "fold": True}
    yield "tag", ["cnn@run"], {}
    yield "findings", ["demo"], {}
    yield "check", ["cnn"], {"max_delegates": 2}
    yield "diff", ["cnn@run", "cnn@rerun"], {}
    for by in ("node", "tensor", "unmatched"):
        yield "accuracy", ["msprobe@target", "msprobe@reference"], {"by": by}


def ask(db, method, arguments, options):
    frame = getattr(db, method)(*arguments, **options)
    frame = frame.drop(columns=["finding"], errors="ignore")  # Wording is not promised.
    first = json.loads(frame.head(_ROWS_KEPT).to_json(orient="values", double_precision=15))
    return {"columns": list(frame.columns), "count": len(frame), "first": first}


def recorded(path):
    lines = path.with_suffix(".jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def fill(db):
    """With every kind of input."""
    import torch

    from tests.docs.pages import SAMPLE
    from tests.support.dumps import traced_dump
    from tests.support.phased import CHAT

    arm, methods = DATA / "arm_cnn_u55", DATA / "multi_method"
    db.load(SAMPLE, model="demo", tags={"commit": "1a2b3c"})
    db.load(DATA / "cnn_xnnpack", model="cnn", tags={"device": "x86"})
    db.run("cnn", run="rerun")
    db.accuracy("cnn@run", save=True)
    db.load(methods, methods / "extra" / "xnnpack_partitioner.log", model="methods")
    db.load(arm, arm / "extra" / "vela_tag0", arm / "extra" / "vela_tag1", model="arm")
    db.quantization("arm", target=0.004, save=True)
    db.load(min(DATA.rglob("*.tosa")), model="tosa")
    for case in ("console_log", "control_flow", "dynamic_shapes", "external_weights"):
        db.load(DATA / case)
    db.load(DATA / "legacy_bundle_BP04", model="bundle")
    db.load(traced_dump(), model="traced")
    db.load(*CHAT, model="llm", prompt_tokens=40)
    db.load(DATA / "llm" / "extra" / "runner.log", model="llm_log")
    db.load(DATA / "backends" / "arm_runner" / "1.4.1-u85.log", model="board")
    db.load(DATA / "reasons" / "vulkan", model="vulkan")
    failed = ("model.etrecord", "model.pte", "kernel_index.log")
    db.load(*(DATA / "failures" / "embedding" / name for name in failed), model="failed")
    for side in ("reference", "target"):
        db.load(DATA / "msprobe" / "tensor_mode" / side, model="msprobe", run=side)
    db.accuracy("msprobe@target", "msprobe@reference", save=True)
    torch.manual_seed(0)
    layers, inputs = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU()), (torch.ones(2),)
    db.load(torch.export.export(layers, inputs), model="live")
    db.capture(layers, inputs, model="live", tensors=True)


def _forget_this_machine(path):
    columns = (("artifact", "path"), ("source", "file"), ("source", "stack_trace"))
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        for table, column in columns:
            for folder in (sys.prefix, sys.base_prefix, ROOT):
                statement = f"update {table} set {column} = replace({column}, ?, '')"
                connection.execute(statement, [f"{folder}/"])
        connection.execute("update tag set tag_value = 'host' where name = 'host'")
        connection.execute("vacuum")


def main():
    path = FOLDER / f"{version.CURRENT}.etdb"
    if path.exists():
        sys.exit(f"{path} exists, and is never written again")
    db = etdb.connect(path)
    fill(db)
    _forget_this_machine(path)
    with path.with_suffix(".jsonl").open("w", encoding="utf-8") as file:
        for question in questions(db):
            with suppress(etdb.UsageError):  # The model lacks what it would need.
                print(json.dumps({"question": question, **ask(db, *question)}), file=file)
    with closing(sqlite3.connect(path)) as connection:
        tables = connection.execute("select name from sqlite_master where type = 'table'")
        count = "select count(*) from {}".format
        counts = {n: connection.execute(count(n)).fetchone()[0] for (n,) in tables.fetchall()}
    path.with_suffix(".counts.json").write_text(json.dumps(counts, indent=1) + "\n")


if __name__ == "__main__":
    main()
