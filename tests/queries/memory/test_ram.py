"""`memory --by part`: all the RAM that a program needs."""

import pytest
import sqlalchemy as sa

import etdb
from etdb.ingest.link.derived.ram import derive_ram
from etdb.store import schema as s
from etdb.store.ram import PEAK_NAME, PEAK_ORIGIN, PEAK_RESOLUTION_BYTES
from tests.support.cases import DATA
from tests.support.exports import build
from tests.support.kv_caches import stateful
from tests.support.models import Cnn, Mlp
from tests.support.ram_models import BigLinear, TopK, WideDynamicImage, WideImage, WideTile
from tests.support.views import select, shown

WIDE_TENSOR = 256 * 256 * 64 * 4
LINEAR = (2048 + 1) * 1024 * 4


def parts(db, name=None, **options):
    return db.memory(name, by="part", **options).set_index("part")


def sizes(db, name=None, **options):
    return parts(db, name, **options)["bytes"]


def add_peak(db, peak, run="host", caveat=None):
    """Store a run of Cnn with a measured peak."""
    db.load(build(Cnn).profile(["forward"]), run=run)
    with db._store.writing() as writer:
        run_id = writer.connection.scalar(sa.select(s.run.c.id).where(s.run.c.name == run))
        row = {"run_id": run_id, "position": 0, "value": peak, "note": caveat}
        names = {"origin": PEAK_ORIGIN, "name": PEAK_NAME, "unit": "bytes"}
        writer.add(s.run_counter, **row, **names, is_main=True)


def test_the_tensors_inside_a_delegate_are_counted(db):
    db.load(build(WideImage).program)
    found = parts(db)
    assert found.index[0] == "XNNPACK workspace"
    assert found["bytes"].iloc[0] == pytest.approx(2 * WIDE_TENSOR, rel=0.01)
    assert found.loc["XNNPACK indirection buffers", "bytes"] == 256 * 256 * 9 * 8
    assert found.loc["arenas", "bytes"] == db.memory()["bytes"].sum()
    assert list(found.loc[["arenas", "XNNPACK workspace"], "basis"]) == ["stated", "estimated"]
    assert found["share_pct"].sum() == pytest.approx(100)
    assert f"about {found['bytes'].sum():,} bytes" in found.attrs["headline"]


def test_an_npu_s_scratch_is_shared_and_its_weights_stay_in_flash(db):
    db.load(DATA / "arm_cnn_u55" / "model.pte")
    scratch = list(db.sql("select scratch_bytes from delegate")["scratch_bytes"])
    found = parts(db)
    assert len(scratch) == 2
    assert list(found.loc["Ethos-U scratch", ["bytes", "basis"]]) == [max(scratch), "stated"]
    assert found.loc["weights", "bytes"] == 0
    assert "flash" in found.loc["weights", "reason"]
    assert "program" not in found.index
    assert "assumed to stay in flash" in db.check(max_ram="1MB")["found"][0]


@pytest.mark.matrix
@pytest.mark.parametrize(
    ("model", "lowering"),
    [(WideImage, "xnnpack"), (BigLinear, "xnnpack"), (WideImage, "int8"), (BigLinear, "portable")],
)
def test_the_estimate_is_near_the_real_runtime_s_peak(tmp_path, model, lowering):
    with etdb.connect(tmp_path / "ram.etdb") as db:
        db.load(build(model, lowering).program)
        estimate = sizes(db).sum()
        peak = db.run(iterations=1).attrs["peak_ram_bytes"]
        assert estimate == pytest.approx(peak, rel=0.2)
        assert f"{peak:,}" in parts(db).attrs["headline"]


def test_weights_count_twice_while_they_are_packed(db):
    db.load(build(BigLinear).program, model="delegated")
    db.load(build(BigLinear, "portable").program, model="portable")
    delegated, portable = sizes(db, "delegated"), sizes(db, "portable")
    assert delegated["XNNPACK packed weights"] == LINEAR
    assert delegated["XNNPACK loading"] == pytest.approx(LINEAR, rel=0.001)
    assert portable["weights"] == LINEAR


def test_a_dynamic_shape_counts_at_its_bound(db):
    db.load(build(WideDynamicImage).program)
    assert sizes(db)["XNNPACK workspace"] == pytest.approx(2 * WIDE_TENSOR, rel=0.01)


@pytest.mark.parametrize(
    ("order", "blocks"), [((WideImage, WideTile), 1), ((WideTile, WideImage), 17 / 16)]
)
def test_methods_share_the_workspace_and_nothing_else(db, order, blocks):
    db.load(build(**dict(zip("ab", order, strict=True))).program)
    whole, first, second = (sizes(db, method=method) for method in (None, "a", "b"))
    for part in ("arenas", "XNNPACK packed weights", "XNNPACK indirection buffers"):
        assert whole[part] == first[part] + second[part]
    # A block that grows is replaced, and both exist for a moment.
    largest = max(first["XNNPACK workspace"], second["XNNPACK workspace"])
    assert whole["XNNPACK workspace"] == pytest.approx(blocks * largest, rel=0.001)


def test_shared_state_counts_once(db):
    db.load(stateful(methods=("prefill", "decode"), share_mutable_buffers=True)[1])
    arenas = db.memory()
    shared = arenas[arenas["shared"]]["bytes"]
    assert len(shared) == 2
    assert sizes(db)["arenas"] == arenas["bytes"].sum() - shared.iloc[0]


def test_what_the_application_provides_is_counted(db):
    unplanned = dict.fromkeys(("alloc_graph_input", "alloc_graph_output"), False)
    db.load(stateful()[1], model="planned")
    db.load(stateful(**unplanned)[1], model="unplanned")
    tensors = db.memory("planned", by="tensor")
    assert not sizes(db, "planned").index.str.startswith("unplanned").any()
    inputs = tensors[tensors["kind"] == "input"]["bytes"].sum()
    assert sizes(db, "unplanned")["unplanned inputs"] == inputs
    assert sizes(db, "unplanned")["unplanned outputs"] > 0


def test_weights_in_a_ptd_count_whether_or_not_it_is_loaded(db):
    db.load(DATA / "external_weights" / "model.pte", model="m")
    alone = sizes(db)
    db.load(DATA / "external_weights" / "model.ptd", model="m")
    assert sizes(db).equals(alone)
    stored = db.sql("select sum(size_bytes) as n from named_data")["n"][0]
    assert alone.filter(like="weights").sum() >= stored > 0


def test_topk_s_temporary_memory_is_one_row_of_values_and_indices(db):
    db.load(build(TopK, "portable").program)
    assert sizes(db)["kernels' temporary memory"] == 1000 * 16


@pytest.mark.parametrize(
    ("case", "unknown"),
    [
        ("backends/coreml", "Core ML memory"),
        ("backends/qnn", "QNN memory"),
        ("backends/vulkan/int8", "Vulkan driver memory"),
        ("arm_select_tosa_int", "TOSABackend memory"),
    ],
)
def test_a_backend_that_does_not_say_leaves_a_lower_bound(db, case, unknown):
    db.load(DATA / case / "model.pte")
    found = parts(db)
    assert list(found.index[found["basis"] == "unknown"]) == [unknown]
    assert found["bytes"].isna().sum() == 1
    assert "at least" in found.attrs["headline"]
    assert unknown in found.attrs["warnings"][0]
    with pytest.raises(etdb.CheckError, match=f"{unknown} is unknown, and could be large"):
        db.check(max_ram="100GB")


def test_vulkan_s_weights_are_those_in_the_file(db):
    db.load(DATA / "backends/vulkan/assorted/model.pte")
    in_file = db.size().set_index("section")["bytes"]["named data"]
    assert sizes(db)["Vulkan weights"] == pytest.approx(in_file, rel=0.1)
    assert sizes(db)["Vulkan tensors"] > 0


@pytest.mark.parametrize(
    ("excess", "added"),
    [(-9000, 0), (PEAK_RESOLUTION_BYTES, 0), (PEAK_RESOLUTION_BYTES + 1, 1_000_001)],
)
def test_a_measured_peak_adds_only_what_the_estimate_lacks(db, db_path, excess, added):
    db.load(build(Cnn).program)
    estimate = int(sizes(db).sum())
    add_peak(db, estimate + excess)
    found = parts(db)
    assert list(found[found["basis"] == "measured"]["bytes"]) == [added]
    assert found["bytes"].sum() == estimate + added
    assert f"{estimate + excess:,}" in found.attrs["headline"]
    columns = "part bytes basis reason"
    in_view = select(db, db_path, f"select {columns.replace(' ', ', ')} from memory_part")
    assert sorted(in_view) == sorted(shown(db.memory, columns, by="part"))
    assert list(db.sql("select ram_bytes from build_run").ram_bytes) == [estimate + added]


def test_the_highest_peak_is_used_unless_a_run_is_named(db):
    db.load(build(Cnn).program, model="m")
    add_peak(db, 5_000_000, "low")
    add_peak(db, 9_000_000, "high")
    assert [sizes(db, name).sum() for name in ("m", "m@low")] == [9_000_000, 5_000_000]


def test_the_gate_is_on_the_sum_and_says_when_it_is_close(db):
    db.load(build(WideImage).program)
    total = int(sizes(db).sum())
    with pytest.raises(etdb.CheckError, match="the largest part is XNNPACK workspace"):
        db.check(max_ram=total - 1)
    assert "within the estimate's error" in db.check(max_ram=total).attrs["warnings"][0]
    assert db.check(max_ram=2 * total).attrs["warnings"] == []


def test_a_measured_peak_can_fail_the_gate_or_confirm_it(db):
    db.load(build(Cnn).program, model="m")
    total = int(sizes(db).sum())
    add_peak(db, total, "same")
    add_peak(db, total, "small", caveat="its inputs were below their bounds")
    add_peak(db, 9_000_000, "high")
    with pytest.raises(etdb.CheckError, match="9,000,000 bytes, measured in run high"):
        db.check(max_ram="8MB")
    assert db.check("m@same", max_ram=total).attrs["warnings"] == []
    close, caveat = db.check("m@small", max_ram=total).attrs["warnings"]
    assert "estimate's error" in close
    assert "below their bounds" in caveat


def test_a_peak_just_above_the_limit_does_not_confirm_the_estimate(db):
    db.load(build(Cnn).program)
    total = int(sizes(db).sum())
    add_peak(db, total + 900_000)
    [warning] = db.check(max_ram=total + 500_000).attrs["warnings"]
    assert f"measured {total + 900_000:,} bytes, which is above the limit" in warning


def test_an_unknown_kernel_needs_room_for_its_operands(db):
    program = build(TopK, "portable").program.replace(b"aten::topk", b"mine::topk")
    db.load(program)
    total, operands = int(sizes(db).sum()), 3 * 1000 * 4
    with pytest.raises(etdb.CheckError, match="custom kernels' memory is unknown"):
        db.check(max_ram=total + operands - 1)
    assert "mine::topk" in db.check(max_ram=total + 2 * operands).attrs["warnings"][0]


def test_without_a_program_there_is_no_answer(db):
    db.load(build(Mlp).record)
    with pytest.raises(etdb.NoDataError, match=r"load its \.pte"):
        db.memory(by="part")
    with pytest.raises(etdb.CheckError, match=r"load the \.pte"):
        db.check(max_ram="1GB")


def test_the_first_line_gives_the_total(run):
    run("load", "ram.etdb", DATA / "cnn_xnnpack" / "model.pte", "--model", "cnn")
    lines = run("memory", "ram.etdb", "--by", "part").stdout.splitlines()
    assert lines[0].startswith("Peak RAM of cnn: about ")
    assert "arenas: the memory plan" in lines


def test_a_delegate_whose_blob_was_not_read_is_unknown(db):
    db.load(build(Cnn).program)
    with db._store.writing() as writer:
        writer.connection.execute(s.delegate_memory.delete())
        derive_ram(writer, writer.connection.scalar(sa.select(s.model.c.id)))
    assert parts(db).loc["XNNPACK memory", "basis"] == "unknown"
