"""Every figure of a diagram is that of the matching command."""

from collections import Counter

import pytest

from etdb.output.cells import rows_of
from tests.diagram.drawing import draw, named, nodes, operators, rows
from tests.support.exports import build
from tests.support.models import Mlp, SigmoidMlp
from tests.support.quantized import quantized
from tests.support.repeated_blocks import ThreeLayers

TIMED = ["llm", "cnn", "branches", "methods", "vulkan", "vela"]


def each_timing(diagrams):
    for diagram in diagrams:
        for number, timing in enumerate(diagram.timings):
            yield diagram, number, timing.phase, f"p50_{timing.unit}"


@pytest.mark.parametrize("model", TIMED)
def test_modules_have_the_own_and_total_times_of_latency(stored, drawn, model):
    table, checked = stored.latency(model, by="module"), 0
    for diagram, number, phase, median in each_timing(drawn(model)):
        [whole] = rows(stored.latency(model, by="method"), diagram, phase)
        assert diagram.root.total[number].value == pytest.approx(whole[median])
        for row in rows(table, diagram, phase):
            for module in named(diagram, row["module"]):
                if module.kind != "module":
                    continue
                total = (module.whole or module.total)[number]
                assert (total.value or 0) == pytest.approx(row[f"total_{median}"])
                assert (total.basis == "at least") == bool(
                    row["total_is_lower_bound"] and total.value
                )
                if not module.whole:
                    assert module.own[number].value == pytest.approx(row[median])
                checked += 1
    assert checked


@pytest.mark.parametrize("model", TIMED)
def test_each_row_of_latency_by_operator_is_on_its_operator_or_among_the_others(
    stored, drawn, model
):
    table = stored.latency(model, by="operator")
    for diagram, number, phase, median in each_timing(drawn(model)):
        times = {node.name: node.total[number] for node in nodes(diagram, "operator")}
        found = {name: time.value for name, time in times.items() if time.value is not None}
        found |= {other.name: other.time.value for other in diagram.other_times[number]}
        wanted = {row["operator"]: row[median] for row in rows(table, diagram, phase)}
        assert found == pytest.approx(wanted)
        assert all(time.note and time.basis for time in times.values() if time.value is None)


@pytest.mark.parametrize("model", ["llm", "program"])
def test_delegate_calls_have_their_instructions_times(stored, drawn, model):
    table = stored.latency(model, by="instruction")
    for diagram, number, phase, median in each_timing(drawn(model)):
        wanted = {row["instruction"]: row[median] for row in rows(table, diagram, phase)}
        assert diagram.partitions
        for call in diagram.partitions:
            assert call.times[number].value == pytest.approx(wanted[call.instruction])
        if diagram.stage is None:
            kernel = named(diagram, "(instruction 1)")[0]
            assert kernel.total[number].value == pytest.approx(wanted[1])


def test_an_llm_has_a_time_for_each_phase_and_an_estimate_is_marked(drawn):
    assert [timing.phase for timing in drawn("llm")[0].timings] == ["decode", "prefill"]
    [diagram] = drawn("vela")
    assert diagram.timings[0].label == "estimated"
    times = [node.total[0] for node in diagram.root.walk() if node.total and node.total[0].value]
    assert times
    assert all("≈" in time.text and "estimate" in time.note for time in times)
    [on_cpu] = named(diagram, "reduce")  # Vela times only the NPU.
    assert (on_cpu.total[0].value, on_cpu.total[0].basis) == (None, "unknown")


def test_a_repeat_has_the_figures_of_the_folded_row(db):
    built = build(ThreeLayers, "portable")
    db.load(built.record, built.program, built.dump, model="m")
    [diagram] = draw(db)
    [repeat] = nodes(diagram, "repeat")
    times = db.latency(by="module", depth=2, fold=True)
    [row] = rows_of(times[times["module"] == "layers.*"])
    assert repeat.total[0].value == pytest.approx(row["total_p50_ms"])
    sizes = db.size(by="module", fold=True)
    assert (
        repeat.bytes.value == sizes[sizes["module"].str.startswith("layers.*")]["bytes"].sum() > 0
    )


@pytest.mark.parametrize("model", ["llm", "branches", "vela"])
def test_placement_and_reasons_are_those_of_delegation_and_fallbacks(stored, drawn, model):
    [diagram] = drawn(model)
    found = operators(diagram)
    placed = rows_of(stored.delegation(model, by="operator"))
    assert diagram.root.backends == Counter(row["backend"] for row in placed)
    for row in placed:
        if not found[row["operator"]].children:
            assert list(found[row["operator"]].backends) == [row["backend"]]
    assert sum(call.operators for call in diagram.partitions) == sum(
        row["backend"] != "CPU" for row in placed
    )
    listed = {row["operator"]: row for row in rows_of(stored.fallbacks(model))}
    assert diagram.root.fallbacks == sum(row["kind"] == "ordinary" for row in listed.values()) > 0
    for name, row in listed.items():
        if row["kind"] != "ordinary":
            assert found[name].role == row["kind"]
        elif reason := row["reason"] or row["inferred_reason"]:
            assert (found[name].reason, found[name].source) == (reason, row["source"])
        else:
            assert found[name].reason


@pytest.mark.parametrize("model", ["llm", "cnn"])
def test_a_modules_bytes_are_those_of_size(stored, drawn, model):
    [diagram] = drawn(model)
    table = stored.size(model, by="module")
    assert diagram.root.bytes.value == table["bytes"].sum()
    alone = table[table["shared_by"].isna()]
    leaves = [m for m in nodes(diagram, "module") if m.name in set(alone["module"]) and not m.part]
    assert len(leaves) > 5
    for module in leaves:
        within = (alone["module"] + ".").str.startswith(f"{module.name}.")
        assert module.bytes.value == alone[within]["bytes"].sum()
        assert module.bytes.basis in (None, "at least")


def test_without_a_program_or_a_run_each_measure_says_what_is_missing(drawn):
    [diagram] = drawn("graph")
    missing = {name for name, measure in diagram.measures.items() if measure.missing}
    assert missing == {"time", "backend", "error"}
    assert not any(node.total or node.backends for node in diagram.root.walk())
    [conv] = named(diagram, "stem.conv")
    assert (conv.bytes.value, conv.bytes.basis) == (8 * 3 * 3 * 3 * 4, "estimated")


def test_errors_are_those_of_accuracy(stored, drawn):
    [diagram] = drawn("cnn")
    table = stored.accuracy("cnn")
    errors = table[table["iteration"] == 0].set_index("node")["output_error"]
    found = {node.name: node.error.value for node in nodes(diagram, "operator") if node.error}
    assert sorted(found.values()) == pytest.approx(sorted(errors.dropna()))
    assert found["aten_native_group_norm_default"] == errors["aten_native_group_norm_default"]
    assert diagram.root.error.value == errors.max()


@pytest.mark.slow
def test_the_cause_of_a_mismatch_is_marked(db):
    for module, model in ((Mlp, "good"), (SigmoidMlp, "bad")):
        built = build(module, "portable")
        dump, buffer = built.logged([build(Mlp, "portable").inputs["forward"]])
        db.load(built.record, built.program, dump, debug_buffer=buffer, model=model)
    [diagram] = draw(db, "bad", baseline="good")
    [row] = rows_of(db.accuracy("bad", "good").query("cause"))
    [cause] = [node for node in diagram.root.walk() if node.is_cause]
    assert (cause.name, cause.error.value) == (row["node"], row["output_error"])


@pytest.mark.slow
def test_a_saved_ranking_gives_each_module_its_harm(db, tmp_path):
    saved = quantized("int8", activation_outlier="block.conv1").write(tmp_path)
    db.load(saved.quantized, model="q")
    ranking = db.quantization(inputs=[saved.inputs], save=True)
    [diagram] = draw(db)
    for path in ("block", "block.conv1"):
        within = (ranking["module"] + ".").str.startswith(f"{path}.")
        assert named(diagram, path)[0].error.value == pytest.approx(
            ranking[within]["harm_pct"].sum()
        )
    causes = {node.name for node in diagram.root.walk() if node.is_cause}
    assert causes == set(ranking[ranking["is_cause"].fillna(False)]["module"]) != set()


def test_a_finding_is_on_every_instance_of_its_module(stored, drawn):
    [diagram] = drawn("llm")
    folded = {
        number: row
        for number, row in enumerate(rows_of(stored.findings("llm")), 1)
        if "*" in (row["module"] or "")
    }
    assert folded
    for number, row in folded.items():
        paths = {node.name for node in diagram.root.walk() if number in node.findings}
        assert {path.split(".")[1] for path in paths} == {"0", "1"}
        assert all(row["module"].replace("*", p.split(".")[1]).startswith(p) for p in paths)
        assert diagram.findings[number].text == row["finding"]
