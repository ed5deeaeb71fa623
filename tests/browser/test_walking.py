"""The tree, the details, the search and the history."""

import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import etdb
from tests.browser.conftest import SAMPLE
from tests.browser.driving import browsing, in_loop

ROOT = Path(__file__).resolve().parents[2]
SLOWEST, CONV = "backbone.context.conv", "aten_convolution_default_1"


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
@in_loop
async def test_it_opens_at_the_slowest_layers_source_line(demo, size):
    layer = etdb.connect(demo).latency(by="module").iloc[0]
    line = etdb.connect(demo).latency(by="source").iloc[0]
    async with browsing(demo, size=size) as user:
        assert user.selected == layer.module
        assert f"conv Conv2d {layer.p50_ms:.4f} {layer.typical_share_pct:.1f}" in user.screen
        for text in (line.source, line.code, "Xnnpack+CPU", "? Keys", "ticks are assumed"):
            assert text in user.screen


@in_loop
async def test_the_tree_opens_closes_and_sorts(demo):
    async with browsing(demo) as user:
        assert CONV not in user.tree
        await user.press("right", "right")
        assert user.selected == CONV
        await user.press("left", "left")
        assert (user.selected, CONV in user.tree) == (SLOWEST, False)
        assert user.tree.index("backbone") < user.tree.index("stem")
        await user.press("s")
        assert user.tree.index("stem") < user.tree.index("backbone")
        assert user.tree[user.main.modules.cursor] == SLOWEST
        await user.pilot.click("ModuleTree", offset=(8, user.tree.index("head")))
        await user.wait()
        assert (user.selected, "head.pool" in user.tree) == ("head", True)


@in_loop
async def test_neighbours_are_followed_and_the_history_retraces_them(demo):
    node = etdb.connect(demo).node(CONV)
    async with browsing(demo) as user:
        await user.choose("slash", CONV)
        assert "stride [1, 1]" in user.screen
        await user.press("i", "enter")
        assert user.selected == node.inputs[0] == user.tree[user.main.modules.cursor]
        await user.press("b", "o")
        assert user.selected == node.consumers[0]
        await user.press("B")
        assert "the history ends here" in user.screen
        await user.press("p", "t")
        assert "ReLU module class" in user.screen
        await user.press("b", "b", "b")
        assert user.selected == CONV
        await user.press("B")
        assert user.selected == node.consumers[0]


@in_loop
async def test_a_walk_is_one_step_of_the_history(demo):
    async with browsing(demo) as user:
        await user.press("up", "up", "b")
        assert user.selected == SLOWEST
        await user.press("B")
        assert user.selected == "backbone"
        await user.press("w")
        assert user.selected == SLOWEST


@in_loop
async def test_an_origin_leads_to_its_stage_and_back(demo):
    [(stage, name)] = etdb.connect(demo).node(CONV).origins
    async with browsing(demo) as user:
        await user.choose("slash", CONV)
        await user.press("tab", "end", "enter")
        assert (user.viewpoint.stage, user.selected) == (stage, name)
        assert "timings belong to the stage" in user.screen
        await user.press("b")
        assert (user.viewpoint.stage, user.selected) == ("edge", CONV)


@in_loop
async def test_search_finds_each_kind_of_thing(demo):
    summary = etdb.connect(demo).graph(table="summary").set_index("Op (Module if annotated)")
    async with browsing(demo) as user:
        for words, key in (
            ("no such thing", SLOWEST),
            ("head", "head"),
            ("Head", "Head"),
            ("STEM", "stem"),
            ("stem.conv.weight", "p_stem_conv_weight"),
            ("default convolution", "aten.convolution.default"),
        ):
            await user.choose("slash", words)
            await user.press("escape")
            assert user.selected == key
        assert f"mean {summary.loc[key, 'Mean (ms)']:.4f}" in user.screen
        assert f"Elements {summary.loc[key, 'Instance Count']}" in user.screen


@in_loop
async def test_only_the_lines_in_view_are_drawn(db, db_path, tmp_path):
    record = tmp_path / "large.etrecord"
    runpy.run_path(str(ROOT / "benchmarks/graph_size.py"))["write_record"](record, 1000)
    db.load(record)
    async with browsing(db_path, size=(80, 24)) as user:
        drawn, draw = set(), user.main.modules.draw
        user.main.modules.draw = lambda item, width: drawn.add(item) or draw(item, width)
        await user.choose("slash", "aten_mul_tensor_199")
        assert any("aten_mul_tensor_199" in line for line in user.lines[2:10])
        assert len(drawn) < 30 < len(user.tree)


@in_loop
async def test_names_are_only_text(db, db_path):
    odd, shown = "[red]\x1b[2J[/x]\n", r"[red]\x1b[2J[/x]\n"
    db.load(SAMPLE)
    with closing(sqlite3.connect(db_path)) as connection, connection:
        connection.execute("update model set name = ?", [odd])
        connection.execute("update source set code = ?, file = ?", [f"c{odd}", f"f{odd}"])
        connection.execute("update graph set class_name = ?", [f"k{odd}"])
        connection.execute("update pattern set note = ?", [f"n{odd}"])
    async with browsing(db_path) as user:
        for before in ("model ", "c", "f", "k", "n"):
            assert before + shown in user.screen
        for key in ("m", "slash", "n"):
            await user.press(key)
            assert shown in "".join(user.lines[5:-5])
            assert all(line.isprintable() for line in user.lines)
            await user.press("escape")
        await user.press("colon")
        await user.ask(f'select name as "h{odd}" from model')
        assert f"h{shown}\n{shown}" in user.screen
        await user.ask(f'select * from "{odd}"')
        assert f"no such table: {shown}" in user.screen


@in_loop
async def test_the_keys_are_listed_and_a_tiny_terminal_is_survived(demo):
    async with browsing(demo, size=(80, 24)) as user:
        await user.press("question_mark")
        assert "m r f g P Pick the model, run, method, stage or an LLM's phase" in user.screen
        await user.press("escape")
        await user.pilot.resize_terminal(12, 5)
        await user.press("down", "e")
        await user.pilot.resize_terminal(140, 40)
        await user.press("w")
        assert "x = self.conv(x)" in user.screen


def test_the_screenshot_script_shows_the_source_line_and_no_path(tmp_path):
    runpy.run_path(str(ROOT / "scripts/screenshot_browser.py"))["main"](tmp_path / "made.svg")
    svg = (tmp_path / "made.svg").read_text(encoding="utf-8")
    assert "self.conv(x)" in svg
    assert not any(text in svg for text in (str(ROOT), 'url("http', "tmp"))
