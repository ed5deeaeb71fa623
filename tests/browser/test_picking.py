"""Choosing what to look at, and what is said where files are missing."""

import sqlite3
from contextlib import closing

import pytest

from tests.browser.conftest import SAMPLE
from tests.browser.driving import browsing, in_loop


@in_loop
@pytest.mark.slow
async def test_model_run_method_and_stage_are_picked(zoo):
    async with browsing(zoo) as user:
        assert "Pick a model" in user.screen
        await user.press("c", "n", "enter")
        assert user.viewpoint == ("cnn", "three_cases", "forward", "edge", None)
        await user.choose("slash", "stem")
        await user.choose("r", "run")
        await user.choose("g", "aten")
        assert (user.viewpoint, user.selected) == (("cnn", "run", "forward", "aten", None), "stem")
        await user.choose("m", "methods")
        await user.choose("f", "encode")
        assert "m model methods r run run f method encode g stage edge" in user.screen
        await user.press("b", "b")
        assert (user.viewpoint.name, user.selected) == ("cnn@run", "stem")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("program", ["load an ETRecord", "load an ETDump"]),
        ("record", ["load an ETDump", "Xnnpack+CPU"]),
        ("dump", ["load an ETRecord", "(runtime overhead)", "p50 ms"]),
        ("unlinked", ["did not time forward"]),
        ("cycles", ["p50 cycles", "--clock-hz"]),
        ("msprobe", ["records only values", "stage step0"]),
        ("branches", ["submodule_0 branch"]),
    ],
)
@pytest.mark.matrix
@in_loop
async def test_what_is_missing_is_said_and_every_key_still_works(zoo, name, said):
    async with browsing(zoo, name, size=(200, 50)) as user:
        seen = user.screen
        await user.press("n")
        seen += user.screen
        assert [text for text in said if text not in seen] == []
        await user.press("escape", *"jlstpeiowbB", "r", "enter")
        assert user.viewpoint.model == name


@in_loop
async def test_no_lock_is_held_and_a_removed_model_is_reported(db, db_path):
    db.load(SAMPLE, model="old")
    async with browsing(db_path) as user:
        await user.press("colon", "enter")
        assert "11 rows" in user.screen
        with closing(sqlite3.connect(db_path, timeout=0)) as writer:
            writer.execute("begin exclusive")
        db.remove("old")
        db.load(SAMPLE, model="new")
        await user.press("escape", "p")
        assert user.selected == "backbone.context"
        await user.press("R")
        assert "error: no model is called 'old'" in user.screen
        await user.press("R")
        assert user.viewpoint.model == "new"


@in_loop
async def test_a_locked_database_does_not_stop_the_keys(db, db_path):
    db.load(SAMPLE)
    with closing(sqlite3.connect(db_path)) as writer:
        async with browsing(db_path) as user:
            writer.execute("begin exclusive")
            await user.pilot.press("R")
            assert "Reading" in user.screen
            await user.pilot.press("up")
            assert user.selected == "backbone.context"
            await user.pilot.press("q")
        assert user.app.return_code == 0
