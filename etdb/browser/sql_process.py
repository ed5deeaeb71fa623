"""Run the user's SQL in a child process.

A thread could not be stopped, and would keep its lock and its memory. The two processes exchange
a line of JSON each way for each query.
"""

import asyncio
import json
import os
import re
import sys
import threading
from dataclasses import dataclass
from queue import SimpleQueue

from etdb.errors import EtdbError, UsageError
from etdb.output.readable import Column, readable_columns
from etdb.queries.sql import sql
from etdb.store import Store

MAX_ROWS = 500
_MAX_CHARACTERS = 120  # Of one cell.
_ENDING = re.compile(r";(\s|;|--.*(?!.))*$")  # A last semicolon, and any comments after it.
# The child must import what its parent does, and nothing from the current folder.
_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve()"


@dataclass(frozen=True)
class SqlReply:
    columns: list[Column]
    is_capped: bool


class SqlProcess:
    def __init__(self, store: Store) -> None:
        self._location = store.location
        self._child: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()

    async def ask(self, query: str) -> SqlReply:
        """Run a query. Cancelling this stops the child, and the next query starts another."""
        async with self._turn:
            try:
                reply = json.loads(await self._exchange(json.dumps(query).encode() + b"\n"))
            except (OSError, ValueError) as error:
                await self.stop()
                raise UsageError("the query's process ended without an answer") from error
            except asyncio.CancelledError:
                await self.stop()
                raise
        if "error" in reply:
            raise UsageError(reply["error"])
        return SqlReply([Column(*column) for column in reply["columns"]], reply["is_capped"])

    async def _exchange(self, request: bytes) -> bytes:
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        if self._child is None:  # A URL may hold a password, and anyone can read a command line.
            request = json.dumps(self._location).encode() + b"\n" + request
        self._child = child = self._child or await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", _START, *sys.path),
            stdin=pipe,
            stdout=pipe,
            stderr=nowhere,
            limit=2**30,
        )
        assert child.stdin and child.stdout
        child.stdin.write(request)
        return await child.stdout.readline()

    async def stop(self) -> None:
        child, self._child = self._child, None
        if child and child.stdin:
            child.stdin.close()
            await child.communicate()


def serve() -> None:
    """Answer queries in the child. Exit when stdin closes, even if the browser was killed."""
    store = Store(json.loads(sys.stdin.readline()))
    queries: SimpleQueue[str] = SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            queries.put(json.loads(line))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            reply = _reply(store, queries.get())
        except EtdbError as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


def _reply(store: Store, query: str) -> dict[str, object]:
    try:
        inner = _ENDING.sub("", query)
        frame = sql(store, f"SELECT * FROM (\n{inner}\n) AS asked LIMIT {MAX_ROWS + 1}", None)
    except UsageError:
        # A pragma cannot be a subquery, and an error should be about the user's own words.
        frame = sql(store, query, None)
    columns = [
        (column.name, [_shortened(cell) for cell in column.cells], column.is_numeric)
        for column in readable_columns(frame.head(MAX_ROWS))
    ]
    return {"columns": columns, "is_capped": len(frame) > MAX_ROWS}


def _shortened(cell: str) -> str:
    return cell if len(cell) <= _MAX_CHARACTERS else cell[: _MAX_CHARACTERS - 1] + "…"
