"""The memory plan, against what ExecuTorch's planner left on the live program."""

import random
from types import SimpleNamespace

import pytest

import etdb
from etdb.ingest.link.derived.memory import live_bytes
from etdb.text.quantities import parse_bytes
from tests.support.cases import DATA, cases_with, expected
from tests.support.exports import build
from tests.support.hard_models import KvCache, NestedBranches, Scan
from tests.support.models import Attention, Cnn, Dynamic, Lstm, MultiOutput
from tests.support.quantized import quantized


@pytest.mark.parametrize("lowering", ["portable", "xnnpack"])
@pytest.mark.parametrize("model", [Cnn, Attention, Lstm, Dynamic, MultiOutput, KvCache])
def test_places_and_live_bytes_equal_the_planner_s(db, model, lowering):
    built = build(model, lowering)
    db.load(built.program)
    live, places = built.memory_plan
    tensors = db.memory(by="tensor")
    assert sorted(zip(tensors.arena, tensors.offset, tensors.bytes, strict=True)) == places
    steps = db.memory(by="instruction")
    assert steps[~steps.name.str.contains("et_view")].bytes.tolist() == live
    [arena] = db.memory().to_dict("records")
    assert arena["peak_bytes"] == max(live) == arena["bytes"] - arena["gap_bytes"]
    assert db.memory(by="module").bytes.sum() == tensors[tensors.at_peak].bytes.sum() == max(live)


@pytest.mark.parametrize("case", cases_with("planned_memory_bytes"))
def test_arenas_are_as_recorded_and_hold_their_peak(db, case):
    db.load(DATA / case / "model.pte")
    arenas = db.memory()
    for method, sizes in expected(case)["planned_memory_bytes"].items():
        assert arenas[arenas.method == method].bytes.sum() == sum(sizes)
    assert (arenas.gap_bytes >= 0).all()
    assert (arenas.peak_bytes > 0).all()


def test_the_peak_is_named_by_module(db, caplog):
    caplog.set_level("INFO", "etdb")
    built = build(Cnn)
    db.load(built.record, built.program)
    tensors = db.memory(by="tensor").set_index("name")
    assert tensors.module["x"] == "(inputs)"
    assert tensors.module["aten_relu_default"] == "stem.act"
    assert tensors.module["aten_linear_default"] == "head"
    assert set(db.memory(by="module").module) == {"stem.act", "body.0"}
    assert "the memory inside XnnpackBackend delegates" in caplog.text


def test_a_cache_is_state_and_has_its_name(db):
    built = build(KvCache)
    db.load(built.record, built.program)
    [cache] = db.memory(by="tensor").query("kind == 'state'").to_dict("records")
    assert (cache["name"], cache["bytes"], cache["first_instruction"]) == ("cache", 128, 0)


def test_what_a_loop_reads_lives_to_its_end(db):
    built = build(NestedBranches, "portable")
    db.load(built.record, built.program)
    loop_end = db.sql("select position from instruction where jump_target < position").position[0]
    tensors = db.memory(by="tensor").set_index("name")
    assert tensors.last_instruction.filter(like="aten_tan").tolist() == [loop_end]
    assert db.memory().gap_bytes[0] >= 0


@pytest.mark.parametrize(("model", "loop"), [(NestedBranches, "map_impl"), (Scan, "scan")])
def test_what_a_loop_fills_is_its_result_and_not_state(db, model, loop):
    built = build(model, "portable")
    db.load(built.record, built.program)
    [(start, end)] = db.sql(
        "select jump_target, position from instruction where jump_target < position"
    ).to_numpy()
    tensors = db.memory(by="tensor")
    assert "state" not in set(tensors.kind)
    own = tensors[tensors.name.str.endswith(loop, na=False) & (tensors.last_instruction >= end)]
    assert len(own) == (2 if model is Scan else 1)
    assert own.first_instruction.between(1, start).all()
    assert db.memory().gap_bytes[0] >= 0


def test_a_record_alone_has_no_plan(db):
    db.load(DATA / "cnn_xnnpack" / "model.etrecord")
    with pytest.raises(etdb.UsageError, match=r"load its \.pte"):
        db.memory()
    with pytest.raises(etdb.CheckError, match="unknown"):
        db.check(max_memory="1GB")


def test_limits_on_size_and_memory(db):
    db.load(DATA / "cnn_xnnpack")
    size = (DATA / "cnn_xnnpack" / "model.pte").stat().st_size
    db.check(max_size=size, max_memory=3904)
    for limit in ({"max_size": size - 1}, {"max_memory": "3.9kB"}):
        with pytest.raises(etdb.CheckError, match="bytes"):
            db.check(**limit)


@pytest.mark.parametrize(
    ("text", "size"), [("12", 12), ("2MB", 2 * 10**6), ("512K", 2**19), ("1.5 MiB", 3 * 2**19)]
)
def test_sizes_as_people_write_them(text, size):
    assert parse_bytes(text) == size


@pytest.mark.parametrize("text", ["", "-1", "1,000", "big", "1TB"])
def test_what_is_not_a_size(text):
    with pytest.raises(etdb.UsageError):
        parse_bytes(text)


def test_diff_reports_size_and_memory(db):
    builds = {"base": build(Cnn, "portable"), "new": build(Cnn)}
    for name, built in builds.items():
        db.load(built.program, model=name)
    changes = {what: rest for what, *rest in db.diff("base", "new").attrs["changes"]}
    assert changes["size in bytes"] == [len(built.program) for built in builds.values()]
    planned = [db.memory(name).bytes.sum() for name in builds]
    assert changes["planned memory of forward in bytes"] == planned


def test_a_model_lists_its_signature_backends_runs_and_files(db):
    db.load(DATA / "dynamic_shapes", tags={"device": "host"})
    db.load(DATA / "multi_method" / "model.pte", model="bare")
    items = db.models("dynamic_shapes").set_index(["kind", "name"])
    assert items["shape"]["input", "x"] == '[1, "s27", 16]'
    assert items.detail["input", "x"] == "at most [1, 64, 16]"
    assert items.detail["backend", "XnnpackBackend"] == "2 delegates"
    assert items.detail["run", "run"] == "6 iterations, device=host"
    assert str(DATA / "dynamic_shapes" / "model.pte") in items.loc["file"].index
    inputs = db.models("bare").query("method == 'decode' and kind == 'input'")
    assert inputs.dtype.tolist() == ["float32", "int", "bool", "float"]


def test_live_bytes_equal_a_count_of_the_bytes_covered():
    draw = random.Random(0).randrange
    for _ in range(200):
        tensors = [
            SimpleNamespace(
                offset_bytes=draw(20),
                size_bytes=draw(9),
                first_instruction=(first := draw(6)),
                last_instruction=draw(first, 6),
            )
            for _ in range(draw(8))
        ]
        covered = [set() for _ in range(6)]
        for t in tensors:
            for step in range(t.first_instruction, t.last_instruction + 1):
                covered[step].update(range(t.offset_bytes, t.offset_bytes + t.size_bytes))
        assert live_bytes(tensors, 6) == list(map(len, covered))


def test_a_numbered_module_is_not_read_as_a_size(db, caplog):
    caplog.set_level("INFO", "etdb")
    db.load(DATA / "counter_wrap")
    db.memory(by="arena")
    assert "held by module 2 (80), module 1 (64)" in caplog.text


def test_a_cortex_m_kernel_s_scratch_buffer_is_no_state(db):
    db.load(quantized("cortex_m").program, model="m")
    planned = db.sql(
        "select kind, first_instruction, last_instruction from planned_tensor"
        " join program_tensor on program_tensor.id = program_tensor_id where dtype = 'uint8'"
    )
    assert set(planned.kind) == {"intermediate"}
    assert planned.first_instruction.eq(planned.last_instruction).all()
