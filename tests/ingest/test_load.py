"""Loading: what is stored, and that it does not depend on how the files arrive."""

import itertools
import json
import logging
import shutil
import subprocess
import sys

import pytest

import etdb
from tests.support import models
from tests.support.cases import DATA, files
from tests.support.exports import build
from tests.support.rows import assert_same_rows, canonical_rows, snapshot


@pytest.fixture
def rows_after(tmp_path):
    """Make a new database by one load for each list of inputs, and give its rows."""
    paths = (tmp_path / f"{number}.etdb" for number in itertools.count())

    def rows_after(*loads):
        path = next(paths)
        with etdb.connect(path) as db:
            for inputs in loads:
                db.load(*inputs, model="m")
        return canonical_rows(path)

    return rows_after


def splits(items):
    """Every way to cut a sequence into consecutive pieces."""
    yield [items]
    for cut in range(1, len(items)):
        for rest in splits(items[cut:]):
            yield [items[:cut], *rest]


def linked(db, query):
    """Rows of a query on the table `node`: the operators of the graph that timings refer to."""
    node = "select operator.* from operator join stage on stage.id = stage_id where is_linked"
    return db.sql(f"with node as ({node}) {query}").to_numpy().tolist()


@pytest.mark.parametrize(
    "case",
    [
        "multi_method",
        *(pytest.param(c, marks=pytest.mark.exhaustive) for c in ("et0.4.0_cnn", "renamed_method")),
    ],
)
@pytest.mark.slow
def test_every_order_and_split_gives_the_same_rows(rows_after, case):
    wanted = rows_after(files(case))

    assert wanted["event_operator"]
    for order in itertools.permutations(files(case)):
        for loads in splits(order):
            assert_same_rows(rows_after(*loads), wanted)


@pytest.mark.parametrize("case", ["control_flow", "dynamic_shapes", "multi_output"])
@pytest.mark.slow
def test_files_loaded_singly_give_the_same_rows_in_any_order(rows_after, case):
    wanted = rows_after(files(case))

    for order in itertools.permutations(files(case)):
        assert_same_rows(rows_after(*([file] for file in order)), wanted)


@pytest.mark.slow
def test_a_split_handle_is_settled_in_any_order(rows_after):
    made = build(models.Attention)
    inputs = [made.record, made.program, made.dump]
    wanted = rows_after(inputs)

    for order in itertools.permutations(inputs):
        assert_same_rows(rows_after(*([file] for file in order)), wanted)


@pytest.mark.parametrize(
    "inputs",
    [
        files("multi_method", "model.etrecord", "model.pte", "model.bpte", "run.etdp"),
        # This release's bundle holds the same instructions as its .pte, in other bytes.
        files("et0.4.0_cnn", "model.pte", "model.bpte", "run.etdp"),
    ],
    ids=["same_bytes", "other_bytes"],
)
@pytest.mark.slow
def test_a_program_and_its_bundle_give_the_same_rows_in_any_order(rows_after, inputs):
    wanted = rows_after(inputs)

    for order in itertools.permutations(inputs):
        assert_same_rows(rows_after(*([file] for file in order)), wanted)


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview])
def test_bytes_give_the_same_rows_as_paths(db, db_path, rows_after, form):
    paths = files("multi_method", "model.etrecord", "model.pte", "model.bpte", "run.etdp")

    db.load(*(form(path.read_bytes()) for path in paths), model="m", run="run")

    assert_same_rows(canonical_rows(db_path), rows_after(paths))


def test_files_are_recognised_by_content(rows_after, tmp_path):
    paths = files("renamed_method")
    misleading = ["a.pte", "b.txt", "run.etrecord"]
    copies = [shutil.copy(p, tmp_path / name) for p, name in zip(paths, misleading, strict=True)]

    assert_same_rows(rows_after(map(str, copies)), rows_after(paths))


def test_loading_again_changes_nothing(db, db_path):
    first = db.load(DATA / "cnn_xnnpack")
    before = snapshot(db_path)

    second = db.load(DATA / "cnn_xnnpack")

    assert snapshot(db_path) == before
    assert {file.is_new for file in first.files} == {True}
    assert {file.is_new for file in second.files} == {False}


def test_a_file_given_twice_is_stored_once(rows_after):
    assert_same_rows(rows_after(files("renamed_method") * 2), rows_after(files("renamed_method")))


def test_a_folder_is_read_at_its_top_level_and_skips_unknown_files(db, tmp_path, caplog):
    folder = tmp_path / "build"
    (folder / "older").mkdir(parents=True)
    shutil.copy(DATA / "renamed_method" / "model.pte", folder)
    shutil.copy(DATA / "cnn_xnnpack" / "model.pte", folder / "older")
    (folder / "notes.txt").write_text("to do")

    with caplog.at_level(logging.INFO, "etdb"):
        result = db.load(folder)

    assert [file.kind for file in result.files] == ["pte"]
    assert "notes.txt" in caplog.text


def test_a_load_reports_its_progress_and_what_can_be_asked(db):
    steps = []

    first = db.load(*files("cnn_xnnpack", "model.etrecord"), model="m", progress=steps.append)
    second = db.load(*files("cnn_xnnpack", "model.bpte", "run.etdp"), model="m")

    assert any("model.etrecord" in step for step in steps)
    assert (first.runs, second.runs) == ((), ("run",))
    assert "delegation" in first.answers
    assert set(second.answers) - set(first.answers) >= {"latency", "tests"}


def test_queries_work_once_the_files_are_gone(db, tmp_path):
    folder = shutil.copytree(DATA / "cnn_xnnpack", tmp_path / "build")
    db.load(folder)
    shutil.rmtree(folder)

    assert db.delegation_info().num_delegated_nodes == 42
    assert db.latency(by="method", warmup=1)["count"].tolist() == [19]
    assert db.tensor("forward/0/input/0").shape == (1, 3, 16, 16)
    assert db.program() == (DATA / "cnn_xnnpack" / "model.pte").read_bytes()


def test_a_load_imports_nothing_heavy(db_path):
    script = "import sys, etdb; etdb.connect(sys.argv[1]).load(sys.argv[2]); print(*sys.modules)"
    command = [sys.executable, "-c", script, db_path, DATA / "cnn_xnnpack"]

    imported = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    assert {"torch", "executorch", "pandas", "alembic"}.isdisjoint(imported)


def test_a_record_gives_modules_shapes_edges_and_source_lines(db):
    db.load(build(models.Cnn).record)

    assert linked(
        db,
        """select op, class_name, dtype, shape, code, node.backend from node
           join graph on graph.id = node.graph_id
           join value on value.operator_id = node.id
           join source on source.id = node.source_id
           where node.module = 'body.1.conv' and debug_handle is not null""",
    ) == [
        [
            "aten.convolution.default",
            "Conv2d",
            "float32",
            "[1, 4, 8, 8]",
            "return self.act(self.conv(x))",
            "XnnpackBackend",
        ]
    ]
    assert linked(
        db,
        """select coalesce(qualified_name, writer.module) from node
           join edge on edge.operator_id = node.id join value on value.id = value_id
           left join node as writer on writer.id = value.operator_id
           where node.module = 'body.1.conv' order by edge.position""",
    ) == [["body.0"], ["body.1.conv.weight"], ["body.1.conv.bias"]]
    assert linked(
        db,
        """select parent.name, parent.class_name from node
           join graph on graph.id = graph_id join graph as parent on parent.id = graph.parent_id
           where node.module = 'body.1.conv'""",
    ) == [["body.1", "ConvBlock"]]


def test_a_record_keeps_every_result_of_an_operator(db):
    db.load(build(models.MultiOutput).record)

    assert linked(
        db,
        """select dtype, shape from node join value on value.operator_id = node.id
           where op = 'aten.topk.default' order by value.position""",
    ) == [["float32", "[3, 2]"], ["int64", "[3, 2]"]]


def test_a_record_keeps_symbolic_shapes(db):
    db.load(build(models.Dynamic).record)

    ((shape, symbol, lower, upper),) = linked(
        db,
        """select shape, symbol.name, lower_bound, upper_bound from node
           join value on value.operator_id = node.id join symbol on symbol.stage_id = node.stage_id
           where op = 'aten.relu.default'""",
    )

    assert (json.loads(shape), lower, upper) == ([symbol, 6], 2, 16)


def test_a_record_keeps_quantized_types(db):
    db.load(build(models.Cnn, "int8").record)

    assert linked(
        db,
        """select distinct dtype from node join value on value.operator_id = node.id
           where op like '%.quantize_per_tensor%'""",
    ) == [["int8"]]


@pytest.mark.parametrize(
    ("case", "file", "methods"),
    [
        ("renamed_method", "model.etrecord", ["predict"]),
        ("multi_method", "model.etrecord", ["decode", "encode"]),
        ("multi_method", "model.pte", ["decode", "encode", "latent_size"]),
    ],
)
def test_methods_keep_their_names(db, case, file, methods):
    db.load(DATA / case / file)

    assert db.sql("select name from method order by name").name.tolist() == methods


def test_a_program_gives_its_instructions_and_delegates(db):
    db.load(build(models.Cnn).program)

    steps = db.sql(
        """select instruction.position, coalesce(kernel, backend) from instruction
           left join delegate on delegate.id = delegate_id order by 1"""
    )

    assert steps.to_numpy().tolist() == [
        [0, "XnnpackBackend"],
        [1, "aten::native_group_norm.out"],
        [2, "XnnpackBackend"],
    ]
