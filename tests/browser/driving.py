"""Using the browser as a person does: press keys, and read the screen."""

import asyncio
import functools
from contextlib import asynccontextmanager

from etdb.browser.app import Browser
from etdb.queries.outline.viewpoint import Viewpoint
from etdb.store import Store


def in_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), 120))

    return run


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.main = self.app.screen_stack[0]

    async def press(self, *keys):
        await self.pilot.press(*keys)
        await self.wait()

    async def wait(self):
        await self.pilot.pause()
        while any(not worker.is_finished for worker in self.app.workers):
            await asyncio.sleep(0.01)
        await self.pilot.pause()

    async def choose(self, key, words):
        """Open a list with `key`, and take the first line that fits the words."""
        await self.press(key)
        self.app.screen.query_one("Input").value = words
        await self.pilot.pause()
        await self.press("enter")

    def type_query(self, query):
        self.app.screen.query_one("TextArea").text = query

    async def ask(self, query):
        self.type_query(query)
        await self.press("enter")

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        """With each run of spaces as one."""
        return "\n".join(" ".join(line.split()) for line in self.lines)

    @property
    def selected(self):
        return self.main.selected.key

    @property
    def viewpoint(self):
        return self.main.reading.outline.viewpoint

    @property
    def tree(self):
        return [element.key for element in self.main.modules.items]


@asynccontextmanager
async def browsing(path, name=None, method=None, stage=None, size=(140, 60)):
    app = Browser(Store(path), Viewpoint.named(name, method, stage))
    async with app.run_test(size=size) as pilot:
        user = User(pilot)
        await user.wait()
        yield user
