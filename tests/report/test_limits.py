"""Answers that are too large, or too odd, to draw as they are."""

import math

import pandas as pd
import pytest

from etdb.report import charts
from etdb.report.blocks import MAX_ROWS
from etdb.report.colours import Palette
from etdb.report.icicle import Leaf, icicle
from etdb.report.page import page
from etdb.report.parts import Section, TableBlock
from etdb.report.sections.accuracy import accuracy
from etdb.report.sections.footprint import memory, size
from etdb.report.sections.timeline import timeline
from etdb.results import Answer
from tests.report.viewer import tables

MANY = 3 * charts.MAX_POINTS + 1


def figure_of(section):
    (chart,) = (block for block in section.blocks if hasattr(block, "views"))
    (figure,) = chart.views.values()
    return figure


def test_a_large_icicle_merges_small_parts_and_keeps_the_total():
    leaves = [Leaf(f"layers.{i // 3}", f"op{i}", 1, "CPU", ()) for i in range(MANY)]
    figure = icicle("forward", [*leaves, Leaf("head", "big", 500, "NPU", ())], "ms", Palette())
    (trace,) = figure.data
    assert len(trace["ids"]) < charts.MAX_POINTS
    assert sum(trace["values"]) == MANY + 500
    assert "big" in trace["labels"]
    assert "merged" in figure.notes[0]


def test_a_negative_time_is_left_out_and_mentioned():
    leaves = [Leaf("a", "op", 2, "CPU", ()), Leaf(None, "(overhead)", -1, "CPU", ())]
    figure = icicle("forward", leaves, "ms", Palette())
    assert sum(figure.data[0]["values"]) == 2
    assert "negative" in figure.notes[0]


def long_plan():
    steps = pd.DataFrame({"instruction": range(MANY), "bytes": 8, "at_peak": False})
    steps.loc[4321, ["bytes", "at_peak"]] = 999, True
    answer = Answer(steps.assign(method="forward", name="add", module=None), None)
    tensors = pd.DataFrame(columns=["name", "method", "kind", "bytes", "at_peak", "written_by"])
    return memory({"instruction": answer, "tensor": Answer(tensors), "arena": Answer(None, "none")})


def test_thinning_keeps_the_peak():
    figure = figure_of(long_plan())
    live, peak = figure.data
    assert (len(live["x"]), max(live["y"]), peak["x"]) == (charts.MAX_POINTS, 999, [4321])
    assert f"of {MANY:,} instructions" in figure.notes[0]


def compared(stored, values, cause):
    nodes = stored.accuracy("two_steps_target", "two_steps_reference")
    nodes = nodes.iloc[[0] * len(values)].reset_index(drop=True)
    nodes = nodes.assign(output_error=values, cause=nodes.index == cause)
    nodes["blame"] = nodes["cause"].map({True: "cause", False: None})
    return accuracy(Answer(nodes, with_kinds=nodes.assign(_is_non_finite=False)))


def test_thinning_keeps_a_cause_among_larger_errors(stored):
    values = [1e-3 if i == 4321 else 1.0 for i in range(MANY)]
    figure = figure_of(compared(stored, values, cause=4321))
    assert figure.data[-1]["x"] == [4321]
    assert sum(len(trace["x"]) for trace in figure.data) == charts.MAX_POINTS


def test_errors_with_no_logarithm_get_rows_of_their_own(stored):
    figure = figure_of(compared(stored, [0.0, None, math.inf, 0.01], cause=None))
    scale = figure.layout["yaxis"]
    labels = dict(zip(scale["tickvals"], scale["ticktext"], strict=True))
    assert [labels[height] for height in figure.data[0]["y"]] == [
        "0",
        "no figure",
        "NaN or ∞",
        "1e-2",
    ]


def test_a_browser_draws_what_was_cut_down_and_says_so(stored, view, tmp_path):
    weights = [(f"layers.{i // 3}", f"w{i}", 4) for i in range(MANY)] + [("head", "big", 9000)]
    frame = pd.DataFrame(weights, columns=["module", "tensor", "bytes"])
    sections = [
        long_plan(),
        size({"tensor": Answer(frame, with_kinds=frame.assign(_kind=None, _is_named=True))}),
        compared(stored, [(i + 1) / MANY for i in range(MANY)], cause=4321),
    ]
    path = tmp_path / "report.html"
    path.write_text("".join(page("model", None, sections)), encoding="utf-8")
    viewer = view(path)
    for name, shape, note in [
        ("memory", ".js-line", f"of {MANY:,} instructions"),
        ("size", ".slice", "merged"),
        ("accuracy", ".point", f"of {MANY:,} nodes"),
    ]:
        viewer.page.locator(f"#{name}").scroll_into_view_if_needed()
        viewer.page.locator(f"#{name} {shape}").first.wait_for(state="attached")
        assert viewer.count(f"#{name} {shape}") <= charts.MAX_POINTS
        assert note in viewer.page.locator(f"#{name}").inner_text()


def events(depths, starts, lengths):
    frame = pd.DataFrame({"depth": depths, "start_ms": starts, "duration_ms": lengths})
    frame = frame.assign(is_placed=frame.start_ms.notna(), backend="CPU", name="op")
    answer = Answer(frame.assign(method="m", iteration=0))
    return figure_of(timeline(answer, Answer(None), Palette()))


def test_events_with_no_start_queue_up_in_what_holds_them():
    figure = events([0, 1, 2, 2, 1, 2], [0, 1, None, None, 5, None], [9, 3, 1, 2, 4, 2])
    assert figure.data[0]["base"] == [0, 1, 1, 2, 5, 5]
    assert "no known start" in figure.notes[0]


def test_a_long_timeline_keeps_its_longest_events():
    figure = events(1, range(MANY), range(MANY))
    assert min(figure.data[0]["x"]) == MANY - charts.MAX_POINTS
    assert f"of {MANY:,} events" in figure.notes[0]


@pytest.mark.parametrize("count", [MAX_ROWS, MAX_ROWS + 1])
def test_a_table_says_if_it_is_cut_short(count):
    table = TableBlock("Rows", pd.DataFrame({"error": [math.inf] * count}), "accuracy")
    shown = tables("".join(page("model", None, [Section("Title", "", [table])])))["Rows"]
    assert shown["columns"][0]["cells"] == ["inf"] * MAX_ROWS
    assert bool(shown["notes"]) == (count > MAX_ROWS)
