"""Read an outline and its notes in a background thread."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeVar

from etdb.browser.search import SearchIndex
from etdb.notes import collect_notes
from etdb.queries.outline.elements import Outline
from etdb.queries.outline.viewpoint import Viewpoint
from etdb.store import Store

#: Each message, with its level of logging.
Notes = dict[str, int]

T = TypeVar("T")


@dataclass(frozen=True)
class Reading:
    outline: Outline
    search_index: SearchIndex
    notes: Notes


async def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """Call a function in a thread of its own, so that the screen stays responsive."""
    result: Future[T] = Future()

    def work() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(function(*arguments))
            except Exception as error:
                result.set_exception(error)

    # Python waits for a pool's threads as it exits, and this one may be waiting for a lock.
    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(result)


def read(store: Store, wanted: Viewpoint) -> Reading:
    with collect_notes() as notes, store.reading() as connection:
        outline = Outline(connection, wanted)
    warnings_first = dict(sorted(notes.items(), key=lambda item: -item[1]))
    return Reading(outline, SearchIndex(outline), warnings_first)
