"""Each limit in docs/limits.md, against a file that is built to break it."""

import json
import struct
import zipfile

import numpy as np
import pytest

from etdb.ingest.importers.export import graph_json
from etdb.store.folding import Folding
from etdb.values.module_paths import MAX_MODULE_DEPTH
from tests.fuzz import bad_files as bad
from tests.fuzz import outcomes
from tests.fuzz.bad_files import EDGE, WEIGHTS
from tests.fuzz.mutators import zipped
from tests.support.cases import DATA, files
from tests.support.damage import Writer

RECORD = bad.members("addmul_demo/model.etrecord")
DEEP = 200_000
XML = '<debug source="x"><table name="perf">{}</table></debug>'


def assert_refused(outcome, cause):
    assert outcome.startswith("refused:") and cause in outcome, outcome


def assert_left_out(outcome, cause):
    assert outcome.startswith("read:") and "left out" in outcome and cause in outcome, outcome


@pytest.mark.parametrize(
    ("name", "size", "claimed", "cause"),
    [
        (WEIGHTS, 3 << 30, None, "beyond the limit"),
        (WEIGHTS, 3 << 30, 1000, "checksum"),
        (EDGE, 200 << 20, None, "200 times its size"),
    ],
)
@pytest.mark.slow
def test_a_zip_that_inflates_without_end(load, name, size, claimed, cause):
    assert_refused(load(bad.inflating(RECORD, name, size, claimed)), cause)


def test_a_zip_in_a_zip_may_not_inflate(load):
    inner = bad.inflating({}, "a/data.pkl", 100 << 20)
    assert_left_out(load(bad.record({WEIGHTS: inner}, zipfile.ZIP_DEFLATED)), "limit of 0 bytes")


def test_members_that_overlap(load):
    assert load(bad.overlapping(0)).startswith("read:")
    assert_refused(load(bad.overlapping(20_000)), "damaged")


@pytest.mark.parametrize("identifier", [b"ET12", b"BP08", b"ED00", b"TOSA"])
def test_a_vector_that_is_longer_than_its_file(load, identifier):
    out = Writer()
    vector = out.CreateByteVector(b"mark")
    data = out.span(dict.fromkeys(range(1, 4), vector), identifier).read()
    data = data.replace(b"\4\0\0\0mark", struct.pack("<I", 2**30) + b"mark")
    assert_refused(load(data), "damaged")


def test_a_dump_whose_shared_offsets_make_a_billion_events(load):
    out = Writer()
    event = out.table({0: out.table({0: out.CreateString("OPERATOR_CALL")})})
    block = out.table({0: out.CreateString("Execute"), 3: out.offsets([event] * 32_000)})
    assert_refused(load(out.span({1: out.offsets([block] * 32_000)}, b"ED00").read()), "far more")


def test_a_program_whose_shared_offsets_make_a_billion_values(load):
    out = Writer()
    value = out.table({0: ("Uint8", 1), 1: out.table({})})
    plan = out.table({0: out.CreateString("forward"), 2: out.offsets([value] * 32_000)})
    assert_refused(load(out.span({1: out.offsets([plan] * 32_000)}, b"ET12").read()), "far more")


@pytest.mark.parametrize("deep", ["[" * DEEP + "]" * DEEP, '{"a":' * DEEP], ids=["list", "object"])
def test_deep_json(worker, write, deep):
    holders = [
        bad.record({EDGE: deep}),
        bad.record({"delegate_map": deep}),
        zipped(bad.members("addmul_demo/model.pt2") | {"model/models/model.json": deep}),
        '[{"tosa_info":' + deep,
        *(bad.msprobe_dump({}) | {name: deep} for name in bad.msprobe_dump({})),
    ]
    for number, content in enumerate(holders):
        outcome = worker.call(outcomes.of_load, write(content, str(number)))
        assert_refused(outcome, "nested too deeply")


def test_json_that_is_just_shallow_enough_to_parse(load):
    """What the parser took may still be too deep to be written again, further down the stack."""
    output = {"type": "slice", "value": "HERE"}
    for _ in range(60):
        output = [output]
    dump, seen = bad.msprobe_output(output), set()
    for depth in (10, *range(840, 1000, 20), DEEP):
        nested = "[" * depth + "]" * depth
        seen.add(load({name: text.replace('"HERE"', nested) for name, text in dump.items()})[:4])
    assert seen == {"read", "refu"}


def test_deep_values_in_an_msprobe_dump(load):
    assert_refused(load(bad.msprobe_output(json.loads("[" * 70 + "]" * 70))), "more than 64 deep")


_LAUGHS = "a0: &a0 {x: y}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{{', '.join(f'k{k}: *a{n}' for k in range(10))}}}\n" for n in range(30)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * DEEP, "not a layer mapping"),
        ("[" + ("[" * 200 + "]" * 200 + ",") * 2500, "not a layer mapping"),
        ("- " * DEEP, "not a layer mapping"),
        (_LAUGHS, "a name is missing"),
        ("A: &a {b: *a}", "a name is missing"),
        ("#" * 2**20 + "\nA: {b: c}", "over 1 MiB"),
        ("A: !!python/object/apply:builtins.print [x]", "a mapping is"),
    ],
    ids=["flow", "many", "block", "aliases", "cycle", "size", "object"],
)
def test_yaml(worker, write, text, cause):
    assert_refused(worker.call(outcomes.of_mapping, write(text)), cause)


def test_xml_entities(load, write):
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(30))
    outside = f'<!ENTITY e30 SYSTEM "{write("id", "private").as_uri()}">'
    for entities in (f'<!ENTITY e0 "ha">{laughs}', outside):
        assert_refused(load(f"<!DOCTYPE d [{entities}]>" + XML.format("&e30;")), "document type")


def test_deep_xml_is_read_without_recursion(load):
    tables = (DATA / "arm_cnn_u55/extra/vela_tag0").glob("*.csv")
    assert load(XML.format("<a>" * DEEP + "</a>" * DEEP), *tables).startswith("read:")


@pytest.mark.parametrize(
    "make",
    [
        lambda: bad.in_modules(f"m{n}" for n in range(MAX_MODULE_DEPTH + 1)),
        lambda: bad.in_modules(bad.chain(MAX_MODULE_DEPTH + 1)[-1:]),
        lambda: bad.in_branches(30, modules_each=60),
        lambda: bad.in_branches(graph_json.MAX_DEPTH + 1),
        lambda: bad.msprobe_modules(f"m{n}" for n in range(MAX_MODULE_DEPTH + 1)),
        lambda: bad.msprobe_modules(bad.chain(MAX_MODULE_DEPTH + 1)[-1:]),
    ],
    ids=["stack", "path", "both", "branches", "msprobe calls", "msprobe path"],
)
def test_deep_modules_and_branches(load, make):
    assert_refused(load(make()), "nested more than")


@pytest.mark.parametrize(
    ("content", "sound", "question"),
    [
        (bad.in_modules(bad.chain(MAX_MODULE_DEPTH)), files("addmul_demo", "model.pte"), "report"),
        (bad.in_branches(graph_json.MAX_DEPTH, modules_each=3), [], "graph"),
    ],
    ids=["modules", "branches"],
)
def test_the_deepest_that_loads_can_be_asked_about(
    load, worker, tmp_path, content, sound, question
):
    assert load(content, *sound).startswith("read:")
    assert question in worker.call(outcomes.answered, tmp_path)


def test_the_deepest_msprobe_dumps_can_be_compared(db, write):
    for name in "ab":
        paths = [path.replace("a", name, 1) for path in bad.chain(MAX_MODULE_DEPTH)]
        db.load(write(bad.msprobe_modules(paths), name), model=name)
    assert len(db.accuracy("a", "b", match="fuzzy")) == MAX_MODULE_DEPTH


def test_a_weight_with_a_very_deep_name(load, worker, tmp_path):
    def change(module):
        module["signature"]["input_specs"][0]["parameter"]["parameter_name"] = "a." * DEEP + "w"

    sound = files("counter_wrap", "model.pte")
    assert load(bad.edge_graph(change, "counter_wrap"), *sound).startswith("read:")
    assert {"size", "report"} <= worker.call(outcomes.answered, tmp_path)


@pytest.mark.parametrize(
    ("shape", "strides", "cause"),
    [
        ((2**40,), (1,), "cut short"),
        ((2,), (2**50,), "cut short"),
        ((2**20, 2**20), (0, 0), "would expand"),
        ((2**62, 2**62), (0, 0), "impossible shape"),
        ((1,) * 33, (1,) * 33, "impossible shape"),
    ],
)
def test_a_tensor_that_claims_more_than_its_bytes(load, shape, strides, cause):
    weights = bad.saved_dict(bad.tensor_pickle(shape, strides))
    assert_left_out(load(bad.record({WEIGHTS: weights})), cause)


def test_the_pickles_of_one_file_share_the_limit_on_copies(load):
    weights = bad.saved_dict(bad.tensor_pickle((4 << 20,), (0,)), count=15)  # 240 MiB.
    methods = {f"{EDGE}{n}": RECORD[EDGE] for n in range(12)}
    methods |= {f"{name}_state_dict": weights for name in methods}
    assert_left_out(load(bad.record(methods)), "far more tensor data")


def test_one_storage_under_very_many_names(load):
    weights = bad.saved_dict(bad.tensor_pickle((1 << 18,), (1,)), 5000, storage=bytes(1 << 20))
    assert_left_out(load(bad.record({WEIGHTS: weights})), "far more tensor data")


def test_one_segment_of_a_program_under_very_many_names(load):
    out = Writer()
    names = [out.table({0: out.CreateString(f"w{number}")}) for number in range(5000)]
    segment = out.table({1: ("Uint64", 1 << 20)})
    tables = out.span({4: out.offsets([segment]), 7: out.offsets(names)}, b"ET12").read()
    assert_refused(load(bad.with_header(tables, b"eh00", 1 << 20)), "far more tensor data")


def test_one_segment_of_a_ptd_under_very_many_names(load):
    out = Writer()
    names = [out.table({0: out.CreateString(f"w{number}")}) for number in range(5000)]
    segment = out.table({1: ("Uint64", 1 << 20)})
    tables = out.span({1: out.offsets([segment]), 2: out.offsets(names)}, b"FT01").read()
    assert_refused(load(bad.with_header(tables, b"FH01", 1 << 20)), "far more tensor data")


def test_logged_tensors_that_repeat_one_element(worker, write):
    out = Writer()
    sizes, strides = (out.CreateNumpyVector(np.array([number], "i8")) for number in (16 << 20, 0))
    value = out.table({0: ("Int8", 5), 1: out.table({1: sizes, 2: strides, 3: ("Int64", 0)})})
    event = out.table({2: out.table({1: ("Int32", 0), 2: value})})
    block = out.table({0: out.CreateString("Execute"), 3: out.offsets([event] * 300)})
    dump = write(out.span({1: out.offsets([block])}, b"ED00").read())
    write(bytes(64), "input.debug.bin")
    assert_refused(worker.call(outcomes.of_load, dump), "far more tensor data")


def test_one_long_text_at_very_many_places(load):
    text = b"X" + struct.pack("<I", DEEP) + b"a" * DEEP + b"q\0"
    inputs = bad.saved(b"](" + text + b"h\0" * DEEP + b"e")
    assert_left_out(load(bad.record({"representative_inputs": inputs})), "1,000,000 items")


def test_an_array_that_claims_more_than_its_bytes(worker, write):
    huge = bad.npy(str({"descr": "<f4", "fortran_order": False, "shape": (2**40,)}))
    for content in (huge, zipped({"x.npy": huge})):
        assert_refused(worker.call(outcomes.of_array, write(content)), "cut short")
    bomb = write(bad.inflating({}, "x.npy", 3 << 30))
    assert_refused(worker.call(outcomes.of_array, bomb), "beyond the limit")


_HEADER = "│ Node name │ Target │ Torch func │ Reason │\n"
_FAILED = (DATA / "failures/embedding/kernel_index.log").read_text()
_LOG = (DATA / "console_log/console.log").read_text(errors="replace")


@pytest.mark.parametrize(
    "make",
    [
        lambda: bad.msprobe_dump({}, stack={"0": ["File x" + ", line 1, in f" * DEEP]}),
        lambda: bad.msprobe_dump({}, stack={"0": ["File x, line 1, in f" + ", " * DEEP + "x"]}),
        lambda: _HEADER + "│ a │ b │ c │ a cell that goes on and on, and on │\n" * 50_000 + "╘═",
        lambda: "WhyNoPartition: Node a was not partitioned because " + ".a" * DEEP,
        lambda: "[QnnPartitioner] aten.add.Tensor | False " * (DEEP // 10),
        lambda: "[Vulkan Partitioner] Due to [x], skipping " + "=a(torch.b" * DEEP,
        lambda: _FAILED + "Failed to open " + ": " * DEEP + "\n" + "E [a.cpp:1 " * DEEP,
        lambda: "ethosu_pmu_cycle_cntr : 1\nRunning method " + "Execution of method " * DEEP,
        lambda: "No nodes rejected.\n" + "\x1b[0" * DEEP + "Node name " * DEEP,
        lambda: "a:" * DEEP + ' echo "AAAA' + "\n" * DEEP + "done\n" + _LOG,
        lambda: "\x1b]" * DEEP + "echo " * DEEP + '#[RUN THIS"' * DEEP + "\n" + _LOG,
        lambda: _with_metadata("stack_trace", 'File "' + '", line ' * DEEP),
        lambda: _with_metadata("stack_trace", 'File "m.py", line 1, in f\n' + "a" * 5 * DEEP),
        lambda: _with_metadata("from_node", '"name": "\\' * DEEP),
    ],
)
def test_a_long_line_or_cell_is_read_in_linear_time(load, make):
    """A quadratic pass over any of these would run into the cap."""
    assert load(make()).startswith("read:")


@pytest.mark.parametrize("name", ["a" + ".1" * DEEP, "Module." + "a" * DEEP], ids=["dots", "one"])
def test_a_very_long_name_of_a_call_is_refused_in_linear_time(load, name):
    assert_refused(load(bad.msprobe_dump({name: {}})), "longer than 1,000 characters")


def _with_metadata(key, text):
    return bad.edge_graph(
        lambda module: module["graph"]["nodes"][0]["metadata"].update({key: text})
    )


def test_a_pickle_that_inflates_to_very_many_instructions(load):
    lists = b"\x80\2" + b"]" * (60 << 20) + b"."
    assert_left_out(load(bad.record({WEIGHTS: lists}, zipfile.ZIP_DEFLATED)), "pickles inflate")


def test_a_long_name_in_an_msprobe_dump(load):
    entry = {"input_kwargs": {"k" * 300_000: [0] * 50_000}}
    assert_refused(load(bad.msprobe_dump({"Torch.add.0.forward": entry})), "longer than")


def test_one_blob_that_is_called_very_many_times(load):
    assert_refused(load(bad.delegating(bytes(1 << 20), calls=5000)), "far more tensor data")


def test_a_long_compile_spec_that_is_called_very_many_times(load):
    assert load(bad.delegating(b"", calls=3, spec=bytes(90_000))).startswith("read:")
    assert_refused(load(bad.delegating(b"", calls=3000, spec=bytes(90_000))), "far more data")


@pytest.mark.parametrize(("calls", "ops"), [(3, 9000), (3000, 0)])
def test_a_blob_of_many_nodes_is_not_decoded_very_many_times(db, calls, ops):
    out = Writer()
    nodes = [out.table({0: ("Uint8", 1), 1: out.table({})}) for _ in range(3000)]
    db.load(bad.delegating(out.span({1: out.offsets(nodes)}, b"XN01").read(), calls))
    assert len(db.sql("select 1 from backend_op")) == ops
    assert len(db.sql("select 1 from delegate where note like '%not read%'")) == (not ops) * calls


def test_a_blob_whose_constants_all_have_one_id(load):
    out = Writer()
    node = out.table({0: ("Uint8", 1), 1: out.table({})})
    value = out.table({0: ("Uint8", 1), 1: out.table({3: ("Uint32", 1)})})
    fields = {1: out.offsets([node] * 4000), 2: out.offsets([value] * 4000)}
    fields[8] = out.offsets([out.table({2: out.CreateString("key")})] * 2)
    fields[0] = out.CreateString(" " * 60_000)  # So that its tables alone are within the limit.
    assert load(bad.delegating(out.span(fields, b"XN01").read())).startswith("read:")


def test_a_zip_in_a_zip_that_inflates_to_a_very_long_list(load):
    one = zipped({"a": b""})
    start, end = one.index(b"PK\1\2"), one.index(b"PK\5\6")
    listing = one[start:end] * 1_000_000
    inner = one[:start] + listing + one[end : end + 12] + struct.pack("<I", len(listing))
    record = bad.record({WEIGHTS: inner + one[end + 16 :]}, zipfile.ZIP_DEFLATED)
    assert_left_out(load(record), "pickles inflate")


def test_many_graphs_that_each_inflate_almost_to_the_limit(load):
    padded = RECORD[EDGE] + b" " * (7 << 20)
    graphs = {f"extra{number}/forward": padded for number in range(3)}
    assert_refused(load(bad.record(graphs, zipfile.ZIP_DEFLATED)), "200 times its size")


def _long_node(node):
    node["name"] = "n" * 300_000
    node["outputs"] += [{"as_none": True}] * 20_000


def _long_argument(node):
    argument = node["inputs"][0]
    argument.update(name="n" * 300_000, arg={"as_tensors": [argument["arg"]["as_tensor"]] * 20_000})


@pytest.mark.parametrize("change", [_long_node, _long_argument])
def test_a_long_name_that_a_graph_repeats(load, change):
    record = bad.edge_graph(lambda module: change(module["graph"]["nodes"][0]))
    assert_refused(load(record), "longer than")


def test_a_very_deep_name_is_folded_in_linear_time(worker):
    folding, rest = Folding({"layers.0": "layers.*"}), ".a" * 5 * DEEP
    assert worker.call(folding.fold, f"layers.0{rest}") == f"layers.*{rest}"
    assert worker.call(folding.members, f"layers.*{rest}") == [f"layers.0{rest}"]
