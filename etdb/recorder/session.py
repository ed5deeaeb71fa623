"""Prepare to record, and record a block of Python."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from etdb.errors import EtdbError, explaining_lack_of_memory
from etdb.extras import require
from etdb.ingest.importers.options import LoadOptions
from etdb.ingest.importers.partition_log.collecting import partitioners_by_logger
from etdb.notes import warn
from etdb.output.scratch import scratch_folder
from etdb.recorder.hook.spool import LOGGERS, Spool
from etdb.recorder.hook.watcher import ExportWatcher
from etdb.recorder.storing import store_exports
from etdb.results import LoadResult
from etdb.store import Store

NOTHING_STORED = "nothing was stored"
NO_PROGRAM = "no call of to_executorch() was seen"


@contextmanager
def open_spool(store: Store) -> Iterator[Spool]:
    """Yield an empty spool, after checking that the database can be written."""
    with store.writing(create=True):
        pass
    with scratch_folder() as folder:
        levels = {name: each.level for name, each in partitioners_by_logger().items()}
        (folder / LOGGERS).write_text(json.dumps(levels), encoding="ascii")
        yield Spool(folder)


@contextmanager
def record_block(store: Store, options: LoadOptions) -> Iterator[list[LoadResult]]:
    """Yield a list, and fill it with what the block exported once the block has ended."""
    program_module = require("executorch.exir.program._program", "executorch")
    stored: list[LoadResult] = []
    with open_spool(store) as spool:
        watcher = ExportWatcher(str(spool.folder))

        @explaining_lack_of_memory()
        def finish() -> None:
            watcher.stop()
            stored.extend(store_exports(store, spool, options))

        watcher.start(program_module)
        try:
            yield stored
        except BaseException:
            try:
                finish()
            except EtdbError as error:  # The block's own error matters more.
                warn(f"the exports could not be stored: {error}")
            raise
        finish()
        if not stored:
            warn(f"{NOTHING_STORED}: {NO_PROGRAM}")
