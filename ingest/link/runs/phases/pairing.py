"""Make one run of a runner's log and the dump that it describes, whichever was stored first.

They pair if the log's counts account for the dump's calls, and its times are those of the calls.
If the user gave the two together, the counts are enough.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache

import sqlalchemy as sa

from etdb.ingest.link.runs.phases import relink_phases
from etdb.ingest.link.runs.phases.from_log import fit_log, read_reports
from etdb.ingest.link.runs.phases.steps import DecoderCalls
from etdb.ingest.link.runs.phases.turns import MisfitError
from etdb.ingest.records.phases import FROM_RUN, RUNNER_LOG, Report
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.samples import Samples
from etdb.store.tags import Tags, set_tags
from etdb.store.writer import Writer

#: The ids of two runs: one that is only a log, and a dump.
Pair = tuple[int, int]
OTHER_TIMES = "its counts fit, but its times are not the dump's"


def pair_logs(
    writer: Writer,
    model_id: int,
    changed: Collection[int] | None,
    given: Collection[Pair],
    samples: dict[int, dict[int, Samples] | None],
) -> tuple[dict[int, int], dict[Pair, str]]:
    """Move each log that is a run of its own into the run of its dump, if that is stored.

    Only pairs with a run in `changed` are tried, or all if that is None. `given` are those that the
    user put together. Return the dump that each log joined, and why other pairs do not fit.
    """
    connection = writer.connection
    logs = {run.id: run for run in _lone_logs(connection, model_id)}
    dumps = {run.id: run for run in _dumps_without_log(connection, model_id)} if logs else {}
    reports = cache(lambda log: read_reports(connection, log))
    ranked, misfits = [], {}
    for dump in dumps:
        tried = [log for log in logs if changed is None or log in changed or dump in changed]
        if not tried or not (steps := DecoderCalls(connection, dumps[dump], samples.get(dump))):
            continue
        for log in tried:
            try:
                error_ms = fit_log(steps, reports(log)).error_ms
            except MisfitError as error:
                misfits[log, dump] = str(error)
                continue
            is_given = (log, dump) in given
            if error_ms is None and not is_given:
                misfits[log, dump] = OTHER_TIMES
            else:
                ranked.append((error_ms is None, not is_given, error_ms or 0, log, dump))
    joined: dict[int, int] = {}
    for *_, log, dump in sorted(ranked):
        if log not in joined and dump not in joined.values():
            joined[log] = dump
            _join(writer, logs[log], dumps[dump], samples.get(dump))
    return joined, misfits


def describes_a_dump(connection: sa.Connection, model_id: int, reports: Sequence[Report]) -> bool:
    """Return whether the reports have the counts and times of one of a model's dumps."""
    for run in _dumps_without_log(connection, model_id):
        steps = DecoderCalls(connection, run)
        with suppress(MisfitError):
            if steps and fit_log(steps, reports).error_ms is not None:
                return True
    return False


def _lone_logs(connection: sa.Connection, model_id: int) -> Sequence[Row]:
    """Return a model's runs that are only a runner's log."""
    query = sa.select(s.run).where(s.run.c.model_id == model_id)
    is_own_file = _has_log().where(s.artifact.c.sha256 == s.run.c.sha256)
    return connection.execute(query.where(is_own_file).order_by(s.run.c.id)).all()


def _dumps_without_log(connection: sa.Connection, model_id: int) -> Sequence[Row]:
    r, i = s.run.c, s.iteration.c
    is_timed = sa.exists().where(s.event.c.run_id == r.id) & r.is_estimated.is_not(True)
    is_stated = sa.exists().where(i.run_id == r.id, i.phase_basis == FROM_RUN)
    query = sa.select(s.run).where(r.model_id == model_id, is_timed, ~is_stated, ~_has_log())
    return connection.execute(query.order_by(r.id)).all()


def _has_log() -> sa.Exists:
    return sa.exists().where(s.artifact.c.run_id == s.run.c.id, s.artifact.c.kind == RUNNER_LOG)


def _join(writer: Writer, log: Row, dump: Row, samples: dict[int, Samples] | None) -> None:
    """Give the dump's run the log and its tags, and delete the log's run."""
    tags = Tags(writer.connection)
    own = tags.own(dump.model_id, dump.id)
    set_tags(writer, dump.model_id, [dump.id], tags.own(log.model_id, log.id) | own)
    move = sa.update(s.artifact).where(s.artifact.c.run_id == log.id).values(run_id=dump.id)
    writer.connection.execute(move)
    writer.delete(s.run, s.run.c.id == log.id)
    # Where the two files have one name, the dump has had to add part of its hash to it.
    stem, _, suffix = dump.name.rpartition("-")
    if stem == log.name and len(suffix) >= 6 and dump.sha256.startswith(suffix):
        writer.update(s.run, dump.id, name=stem)
    relink_phases(writer, dump, samples)
