"""Merge LLM runners' logs. One database may hold a log with its dump, and the other alone."""

from collections.abc import Sequence

import sqlalchemy as sa

from etdb.ingest.link.model import link_any_run
from etdb.ingest.link.runs.phases.pairing import Pair, pair_logs
from etdb.ingest.naming import free_name
from etdb.ingest.records.phases import RUNNER_LOG
from etdb.ingest.runs import run_holding
from etdb.merge.copying import Copy
from etdb.merge.pair import ADDED, PRESENT, UPDATED, ModelPair, Outcome
from etdb.store import schema as s
from etdb.store.rows import Row


class LogMerger:
    """Copies each log as a run of its own, and then pairs logs with dumps as a load does."""

    def __init__(self, pair: ModelPair, taken_names: set[str]) -> None:
        self._pair = pair
        self._taken = taken_names
        a = s.artifact.c
        query = sa.select(s.artifact).where(a.model_id == pair.theirs.id, a.kind == RUNNER_LOG)
        self._theirs = {file.run_id: file for file in pair.source.execute(query)}
        self._given: list[Pair] = []
        self._added: list[tuple[int, Outcome]] = []

    def came_with(self, theirs: Row) -> bool:
        """Return whether their run is a dump with a log."""
        return theirs.id in self._theirs and self._theirs[theirs.id].sha256 != theirs.sha256

    def dump_holding(self, theirs: Row) -> Row | None:
        """Return our dump's run, if their run is only a log and we hold that log with the dump."""
        run = self._run_holding(theirs.sha256) if theirs.id in self._theirs else None
        return run if run and run.sha256 != theirs.sha256 else None

    def copy_log_of(self, theirs: Row, ours: Row) -> None:
        """Copy the log of their dump if we lack it, and note that it goes with our dump."""
        if not self.came_with(theirs):
            return
        file = self._theirs[theirs.id]
        log = self._run_holding(file.sha256) or self._add(file, f"{ours.name}-log")
        self._given.append((log.id, ours.id))

    def join(self, outcomes: Sequence[tuple[int, Outcome]]) -> list[Outcome]:
        """Pair the logs, and return the outcomes, given by our run's id, as that leaves them."""
        pair = self._pair
        joined, _ = pair_logs(pair.writer, pair.ours.id, None, self._given, {})
        names = {run.id: run.name for run in pair.our_rows(s.run.c.model_id, pair.ours.id)}
        final = []
        for run_id, each in [*outcomes, *(row for row in self._added if row[0] not in joined)]:
            is_changed = run_id in joined or (each.outcome == PRESENT and run_id in joined.values())
            name = names[joined.get(run_id, run_id)]
            final.append(each._replace(name=name, outcome=UPDATED if is_changed else each.outcome))
        return final

    def _run_holding(self, sha256: str) -> Row | None:
        run_id = run_holding(self._pair.writer.connection, self._pair.ours.id, sha256)
        return self._pair.our_rows(s.run.c.id, run_id)[0] if run_id else None

    def _add(self, file: Row, name: str) -> Row:
        pair = self._pair
        name = free_name(name, self._taken, file.sha256)
        self._taken.add(name)
        units = {"time_unit": "ms", "time_unit_is_assumed": False, "is_estimated": False}
        run_id = pair.writer.add(
            s.run, model_id=pair.ours.id, name=name, sha256=file.sha256, **units
        )
        ids = {s.run: run_id, s.model: pair.ours.id}
        copy = Copy(pair.source, pair.writer, lambda table, _: ids.get(table))
        copy.run({s.artifact: s.artifact.c.id == file.id})
        [run] = pair.our_rows(s.run.c.id, run_id)
        link_any_run(pair.writer, run, ())
        self._added.append((run_id, Outcome(pair.ours.name, "run", name, ADDED)))
        return run
