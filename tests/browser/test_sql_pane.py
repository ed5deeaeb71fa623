import asyncio
import sqlite3
from contextlib import closing

import pytest

import etdb
from etdb import UsageError
from etdb.browser.sql_process import MAX_ROWS, SqlProcess
from etdb.store import Store
from tests.browser.driving import browsing, in_loop
from tests.docs.pages import SAMPLE
from tests.support.server import PASSWORD

NUMBERS = "with recursive n(i) as (select 1 union all select i + 1 from n) "
ENDLESS = NUMBERS + "select count(*) from model, n"


def is_locked(path):
    with closing(sqlite3.connect(path, timeout=0)) as connection:
        try:
            connection.execute("begin exclusive")
        except sqlite3.OperationalError:
            return True
    return False


async def start_endless_query(user, path):
    user.type_query(ENDLESS)
    await user.pilot.press("enter")
    while not is_locked(path):
        await asyncio.sleep(0.02)


@in_loop
async def test_rows_errors_and_the_cap_are_shown_in_place(demo):
    async with browsing(demo, size=(80, 24)) as user:
        await user.press("colon")
        await user.ask("delete from model")
        assert "error: sql is read-only" in user.screen
        await user.ask(NUMBERS + "select i from n; -- without end")
        assert f"Only the first {MAX_ROWS} rows" in user.screen
        user.type_query("select 'aten_mean_dim' as")
        await user.press("end", "ctrl+j", *"name", "enter")
        await user.press("tab", "enter")
        assert user.selected == "aten_mean_dim"
        await user.press("colon")
        assert "1 row\nname\naten_mean_dim" in user.screen


@in_loop
async def test_a_slow_query_is_stopped_by_escape_and_by_quitting(demo):
    async with browsing(demo) as user:
        await user.press("colon")
        await start_endless_query(user, demo)
        await user.press("escape")
        assert "Stopped" in user.screen
        assert not is_locked(demo)
        await start_endless_query(user, demo)
        await user.pilot.press("ctrl+q")
    assert not is_locked(demo)


@in_loop
async def test_the_cap_changes_no_answer(demo):
    process = SqlProcess(Store(demo))
    try:
        for query, cells in (
            ("select ';--' ;", [";--"]),
            ("select id from graph where id < 4 order by id desc -- last first", ["3", "2", "1"]),
            ("pragma quick_check", ["ok"]),
            ("select 'é' where 0", []),
        ):
            answer = await process.ask(query)
            assert (answer.columns[0].cells, answer.is_capped) == (cells, False)
        for query, cause in (("", "empty"), ("selec 1", '"selec"'), ("select 1; select 2", "one")):
            with pytest.raises(UsageError, match=cause):
                await process.ask(query)
    finally:
        await process.stop()


@pytest.mark.postgresql
@in_loop
async def test_it_works_on_a_server_without_showing_the_password(server_url):
    etdb.connect(server_url).load(SAMPLE, model="demo")
    async with browsing(server_url) as user:
        assert "backbone.context.conv" in user.screen
        await user.press("colon")
        await user.ask("select upper(name) from model")
        assert "DEMO" in user.screen
        assert PASSWORD not in user.screen
