"""The roofline, the RAM, an LLM's phases and the builds, against the commands' answers."""

import pytest
from click.testing import CliRunner

from etdb import UsageError
from etdb.cli import main
from tests.browser.conftest import SAMPLE
from tests.queries.diff.test_diff import CASE, STEADY, load
from tests.queries.diff.test_gate import scaled
from tests.queries.history.test_llm import load_logs
from tests.queries.memory.test_ram import add_peak
from tests.report.viewer import figures, sections, tables, words
from tests.support.cases import files
from tests.support.exports import build
from tests.support.failures import load_failure
from tests.support.llm_builds import load_build
from tests.support.models import Cnn
from tests.support.phased import load_chat
from tests.support.retimed import retimed


@pytest.fixture
def report(tmp_path):
    return lambda db, *name, **options: sections(
        db.report(*name, **options, output=tmp_path / "r.html")
    )


def labelled(section):
    """The first figure's bars, as {heading: {label: (length, words)}}."""
    figure = next(iter(figures(section).values()))
    [bars], layout = figure["data"], figure["layout"]
    texts = {each["y"]: each["text"] for each in layout["annotations"]}
    found = {}
    for row, length, label in zip(bars["y"], bars["x"], layout["yaxis"]["ticktext"], strict=True):
        heading = texts[max(set(range(row)) - set(bars["y"]))][3:-4]
        found.setdefault(heading, {})[label] = length, texts[row]
    return found


def cells(section, title, name):
    return next(c["cells"] for c in tables(section)[title]["columns"] if c["name"] == name)


def test_the_roofline_has_each_rated_layer_under_the_runs_own_roofs(db, report):
    db.load(SAMPLE)
    section, table = report(db)["roofline"], db.roofline()
    figure = figures(section)["forward"]
    points = [trace for trace in figure["data"] if trace["mode"] == "markers"]
    rated = table.dropna(subset=["gflops_per_s"])
    assert len(rated) > 1
    assert sorted(point for t in points for point in zip(t["x"], t["y"], strict=True)) == sorted(
        zip(rated.flops_per_byte, rated.gflops_per_s, strict=True)
    )
    assert figure["layout"]["xaxis"]["type"] == figure["layout"]["yaxis"]["type"] == "log"
    roofs = {roof["bound"]: roof["rate"] for roof in table.attrs["roofs"]}
    assert roofs["arithmetic"] == pytest.approx(rated.gflops_per_s.max())
    flat, *sloped = (trace for trace in figure["data"] if trace["mode"] == "lines")
    assert flat["y"] == pytest.approx([roofs["arithmetic"]] * 2)
    for line in sloped:
        assert line["y"] == pytest.approx([x * roofs["memory"] for x in line["x"]])
    assert "this run's best rate" in dict(figure["legend"])
    assert "not the device's peaks" in figure["notes"][0]
    assert any(note.startswith("Not drawn") for note in figure["notes"])
    assert figure["where"] == {"method": "forward"}


def test_without_a_run_the_roofline_shows_work_and_no_roof(db, report):
    db.load(*files(CASE, "model.etrecord"))
    flops = db.roofline().query("flops > 0").set_index("module").flops.nlargest(10)
    bars = labelled(report(db)["roofline"])["Work in one call"]
    assert {name: bar[0] for name, bar in bars.items()} == pytest.approx(dict(flops / flops.max()))


def test_estimated_times_get_no_roof(stored, report):
    [figure] = figures(report(stored, "vela")["roofline"]).values()
    assert not any(trace.get("mode") == "lines" for trace in figure["data"])


def test_the_ram_gives_each_parts_basis_and_the_peak_beside_the_estimate(db, report):
    db.load(build(Cnn).program)
    parts = db.memory(by="part")
    assert labelled(report(db)["ram"])["In all"]["measured peak"] == (0, "not measured")
    add_peak(db, 5_000_000)
    bars = labelled(report(db)["ram"])
    assert bars["In all"]["measured peak"] == (1, "5 MB")
    assert bars["In all"]["estimate"][0] == pytest.approx(parts.bytes.sum() / 5e6)
    for row in db.memory(by="part").itertuples():
        length, amount = bars["By part"][row.part]
        assert length == pytest.approx(row.bytes / 5e6)
        assert amount.endswith(row.basis)


def test_an_unknown_part_of_the_ram_is_not_called_zero(db, report):
    db.load(files(CASE, "model.pte")[0].read_bytes().replace(b"aten::native", b"mine::native"))
    bars = labelled(report(db)["ram"])
    assert bars["By part"]["custom kernels' memory"][1] == "unknown"
    assert bars["In all"]["estimate"][1].startswith("at least")


def test_an_llms_phases_are_drawn_in_the_order_they_happen(db, report):
    rates = load_chat(db).llm().set_index("phase")
    found = report(db)
    for name, figure in figures(found["roofline"]).items():
        assert figure["notes"][0].startswith(name)
    section = found["llm"]
    times, speeds = labelled(section).values()
    assert list(times) == ["load", "prefill", "decode"]
    assert times["prefill"][1].endswith("for 40 tokens")
    for bars, column in ((times, rates.time_ms), (speeds, rates.tokens_per_s)):
        ratio = bars["decode"][0] / bars["prefill"][0]
        assert ratio == pytest.approx(column["decode"] / column["prefill"])
    assert list(tables(section)) == ["By phase", "By position"]


def test_a_layer_that_slows_with_position_gets_its_line(db, report):
    [layer] = load_build(db, "after").llm(by="module").query("grows").itertuples()
    section = report(db)["llm"]
    figure = figures(section[section.rindex('<div class="chart"') :])["decode"]
    (first, last), (start, end) = (figure["data"][-1][axis] for axis in "xy")
    assert 100 * (end - start) / (last - first) == pytest.approx(layer.gain_ms, rel=0.2)
    assert f"trend of {layer.module}" in dict(figure["legend"])
    assert cells(section, "Growth by module", "module")[0] == layer.module


def test_a_logs_phases_name_their_clock(db, report):
    load_logs(db, [20])
    assert "Time by the clock" in labelled(report(db)["llm"])


def test_the_baseline_stands_beside_the_run(db, report):
    load(db, "slow", retimed(CASE, scaled(STEADY, 2)))
    load(db, "quick", retimed(CASE, STEADY))
    section = report(db, "m", baseline="m@slow")["builds"]
    assert db.compare("m@quick", "m@slow").attrs["headline"].partition(". ")[0] in words(section)
    times = labelled(section)["Median time"]
    assert [times[name][0] for name in ("m@quick", "m@slow")] == pytest.approx([0.5, 1], rel=1e-3)
    assert "Relative error" not in labelled(section)
    assert list(tables(section)) == ["By build", "By module"]


def test_a_time_from_another_device_gets_no_bar(db, report):
    load(db, "a", retimed(CASE, STEADY), tags={"device": "phone"})
    load(db, "b", retimed(CASE, scaled(STEADY, 2)), tags={"device": "watch"})
    section = report(db, "m@a", compare="m@b")["builds"]
    length, amount = labelled(section)["Median time"]["m@b"]
    assert length == 0
    assert amount.endswith("not comparable")
    assert "Cannot tell which to pick" in words(section)
    assert "device" in figures(section)["all builds"]["notes"][0]


def test_builds_of_the_same_network_are_found_and_named_ones_replace_them(db, db_path, report):
    for name in ("a", "b"):
        db.load(*files(CASE, "model.etrecord", "model.pte"), model=name)
    db.load(*files("control_flow", "model.etrecord", "model.pte"), model="other")
    found = report(db, "a")["builds"]
    assert cells(found, "By build", "name") == ["a", "b"]
    assert "b is here as it has the same" in words(found)

    path = db_path.with_name("named.html")
    result = CliRunner().invoke(
        main, ["report", str(db_path), "a", "--compare", "oth*", "-o", str(path)]
    )
    assert result.exit_code == 0, result.output
    named = sections(path)["builds"]
    assert cells(named, "By build", "name") == ["a", "other"]
    assert named.index("may be different networks") < named.index('class="chart"')
    for wrong in ("nothing*", "a@never"):
        with pytest.raises(UsageError, match=r"nothing|never"):
            report(db, "a", compare=[wrong])


def test_needs_and_failures_read_as_their_commands_do(db, report):
    failure = load_failure(db, "kernel_index")
    found = report(db)
    assert db.needs().attrs["lines"][0] in words(found["needs"])
    assert cells(found["failures"], "Failures", "failed_check")[0] == failure.failed_check
    assert cells(found["failures"], "Failures", "module")[0] == failure.module


def test_the_pictures_fit_a_phone_and_answer_the_keyboard(db, tmp_path, view):
    for name in ("first", "second"):
        db.load(SAMPLE, model=name)
    path = db.report("first", output=tmp_path / "r.html")
    viewer = view(path, width=390, dark=True)
    for anchor, said in (("roofline", "gflops_per_s"), ("ram", "estimate"), ("builds", "first")):
        section = viewer.reach(anchor)
        for text in section.locator(".annotation-text").all():
            box = text.bounding_box()
            assert 0 <= box["x"] <= box["x"] + box["width"] <= 390, text.text_content()
        section.locator(".plot").focus()
        viewer.page.keyboard.press("Home")
        section.get_by_role("status").filter(has_text=said).wait_for(state="attached")
