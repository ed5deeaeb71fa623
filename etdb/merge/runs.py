"""Merge a model's runs. A run that both databases hold, going by its hash, gains what it lacks."""

from functools import cache, partial

import sqlalchemy as sa

from etdb.ingest.importers import importers
from etdb.ingest.importers.base import RunImporter
from etdb.ingest.link.facts import read_facts
from etdb.ingest.link.model import link_any_run
from etdb.ingest.link.runs.phases.stated import state_phases, stated_calls, stated_prompts
from etdb.ingest.naming import free_name
from etdb.ingest.records.counters import FROM_CONSOLE
from etdb.ingest.rows.counters import has_counters
from etdb.ingest.rows.tensors import has_logged
from etdb.merge.copying import Copy, Lookup
from etdb.merge.pair import ADDED, PRESENT, UPDATED, ModelPair, OtherBuildError, Outcome
from etdb.merge.references import Counterparts, owned_by
from etdb.merge.runner_logs import LogMerger
from etdb.merge.structure import stored_parts
from etdb.merge.tags import keep_inherited_tags, merge_tags
from etdb.notes import warn
from etdb.store import gaps, names
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Columns


def merge_runs(pair: ModelPair) -> list[Outcome]:
    """Add or complete each of their runs. Call it after `merge_structure`."""
    writer, model = pair.writer, pair.ours
    ours = {run.sha256: run for run in pair.our_rows(s.run.c.model_id, model.id)}
    taken = {run.name for run in ours.values()}
    # If both databases have the same files, their links are the ones that we would derive.
    their_parts = stored_parts(pair.source, pair.theirs.id)
    has_same_files = their_parts == stored_parts(writer.connection, model.id)
    in_structure = Counterparts(pair.source, writer, pair.ids())
    facts = cache(partial(read_facts, writer.connection, model.id))
    outcomes = []
    logs = LogMerger(pair, taken)
    for theirs in names.runs_of(pair.source, pair.theirs.id):
        if run := logs.dump_holding(theirs):
            needs_linking = False
            is_tagged = merge_tags(pair, theirs.id, run.id, f"{model.name}@{run.name}")
            outcome = UPDATED if is_tagged else PRESENT
        elif run := ours.get(theirs.sha256):
            needs_linking = _complete_run(pair, theirs, run)
            is_tagged = merge_tags(pair, theirs.id, run.id, f"{model.name}@{run.name}")
            outcome = UPDATED if needs_linking or is_tagged else PRESENT
        else:
            run = _add_run(pair, theirs, taken, in_structure)
            keep_inherited_tags(pair, run)
            taken.add(run.name)
            needs_linking, outcome = not has_same_files or logs.came_with(theirs), ADDED
        if needs_linking:
            [run] = pair.our_rows(s.run.c.id, run.id)
            if cause := link_any_run(writer, run, facts()):
                raise OtherBuildError(f"its run {theirs.name} does not fit that one: {cause}")
        logs.copy_log_of(theirs, run)
        outcomes.append((run.id, Outcome(model.name, "run", run.name, outcome)))
    return logs.join(outcomes)


def _add_run(pair: ModelPair, theirs: Row, taken: set[str], in_structure: Lookup) -> Row:
    name = free_name(theirs.name, taken, theirs.sha256)
    if name != theirs.name:
        message = f"{pair.source_name}: {pair.theirs.name}@{theirs.name}"
        message += f" is stored as {pair.ours.name}@{name}, as its name was taken"
        pair.notes.add("runs were renamed, which `etdb list` shows", message)
    run_id = pair.writer.add(s.run, **theirs._asdict() | {"model_id": pair.ours.id, "name": name})
    copy = Copy(
        pair.source,
        pair.writer,
        lambda table, id_: run_id if table is s.run else in_structure(table, id_),
    )
    # A comparison waits until both of its runs are there.
    owned = owned_by(s.run, theirs.id)
    owned[s.artifact] &= s.artifact.c.sha256 == theirs.sha256  # `LogMerger` copies a dump's log.
    copy.run(owned, skip=[s.comparison])
    [run] = pair.our_rows(s.run.c.id, run_id)
    return run


def _complete_run(pair: ModelPair, theirs: Row, ours: Row) -> bool:
    """Copy run details found only in the source database. Return whether any were copied."""
    steps = (
        _copy_units,
        _copy_stated_methods,
        _copy_stated_phases,
        _copy_logged_values,
        _copy_printed_counters,
        _copy_format_details,
    )
    if _is_misread(pair.source, theirs) != _is_misread(pair.writer.connection, ours):
        return _copy_units(pair, theirs, ours)  # The two do not have the same iterations.
    copied = [step(pair, theirs, ours) for step in steps]
    return any(copied)


def _is_misread(connection: sa.Connection, run: Row) -> bool:
    return bool(gaps.advice(connection, gaps.STEPS, run_id=run.id))


def _copy_units(pair: ModelPair, theirs: Row, ours: Row) -> bool:
    units: Columns = {}
    # Both assume nanoseconds by default, so any other assumption comes from a console log.
    if ours.time_unit_is_assumed and (not theirs.time_unit_is_assumed or theirs.time_unit != "ns"):
        units = {"time_unit": theirs.time_unit, "time_unit_is_assumed": theirs.time_unit_is_assumed}
        units["stated_time_unit"] = theirs.stated_time_unit
    elif not theirs.time_unit_is_assumed and theirs.time_unit != ours.time_unit:
        _warn_differs(pair, ours, "time unit", ours.time_unit, theirs.time_unit)
        return False  # Their clock rate goes with their unit.
    if ours.clock_hz is None:
        units["clock_hz"] = theirs.clock_hz
    elif theirs.clock_hz not in (None, ours.clock_hz):
        _warn_differs(pair, ours, "clock rate", f"{ours.clock_hz} Hz", f"{theirs.clock_hz} Hz")
    changes = {name: value for name, value in units.items() if getattr(ours, name) != value}
    if changes:
        pair.writer.update(s.run, ours.id, **changes)
    return bool(changes)


def _copy_stated_methods(pair: ModelPair, theirs: Row, ours: Row) -> bool:
    stated = {
        pattern.position: pattern.stated_method
        for pattern in pair.their_rows(s.pattern.c.run_id, theirs.id)
        if pattern.stated_method
    }
    changes = []
    for pattern in pair.our_rows(s.pattern.c.run_id, ours.id) if stated else ():
        name = stated.get(pattern.position, pattern.stated_method)
        if name != pattern.stated_method and pattern.stated_method is None:
            changes.append({"id": pattern.id, "stated_method": name})
        elif name != pattern.stated_method:
            _warn_differs(pair, ours, "method", pattern.stated_method, name)
    pair.writer.update_many(s.pattern, changes)
    return bool(changes)


def _copy_stated_phases(pair: ModelPair, theirs: Row, ours: Row) -> bool:
    prompts = []
    if ours.prompt_tokens is None:
        prompts = stated_prompts(theirs)
    elif theirs.prompt_tokens not in (None, ours.prompt_tokens):
        _warn_differs(pair, ours, "prompt tokens", ours.prompt_tokens, theirs.prompt_tokens)
    calls = stated_calls(pair.source, theirs.id)
    if calls and stated_calls(pair.writer.connection, ours.id):
        calls = []
    return state_phases(pair.writer, ours.id, prompts, calls)


def _warn_differs(pair: ModelPair, run: Row, what: str, ours: str, theirs: str) -> None:
    name = f"{pair.ours.name}@{run.name}"
    warn(f"{name} keeps the {what} {ours}; in {pair.source_name} it is {theirs}")


def _copy_logged_values(pair: ModelPair, theirs: Row, ours: Row) -> bool:
    their_file, our_file = _file_of(pair.source, theirs), _file_of(pair.writer.connection, ours)
    if has_logged(pair.writer.connection, our_file.id):
        return False
    if not has_logged(pair.source, their_file.id):
        return False
    ids = pair.ids() | {s.run: {theirs.id: ours.id}, s.artifact: {their_file.id: our_file.id}}
    logged = (s.tensor.c.artifact_id == their_file.id) & (s.tensor.c.kind == "logged")
    lookup = Counterparts(pair.source, pair.writer, ids)
    Copy(pair.source, pair.writer, lookup).run({s.tensor: logged})
    pair.writer.update(s.run, ours.id, lacks_logged_values=None)
    if our_file.upgrade_gap == gaps.LOGGING:
        gaps.close(pair.writer, our_file.id)
    return True


def _copy_printed_counters(pair: ModelPair, theirs: Row, ours: Row) -> bool:
    """Copy the counters of a dump's console log, if we hold that dump without its log."""
    if has_counters(pair.writer.connection, ours.id, FROM_CONSOLE):
        return False
    if not has_counters(pair.source, theirs.id, FROM_CONSOLE):
        return False
    printed = (s.run_counter.c.run_id == theirs.id) & (s.run_counter.c.origin == FROM_CONSOLE)
    Copy(pair.source, pair.writer, lambda *_: ours.id).run({s.run_counter: printed})
    return True


def _copy_format_details(pair: ModelPair, theirs: Row, ours: Row) -> bool:
    file = _file_of(pair.writer.connection, ours)
    importer = importers().get(file.kind)  # None for the outputs of `etdb run`.
    return isinstance(importer, RunImporter) and importer.merge(
        pair.writer, ours.id, pair.source, theirs.id
    )


def _file_of(connection: sa.Connection, run: Row) -> Row:
    """Return the file that identifies a run. A runner's log may lie beside it."""
    a = s.artifact.c
    return connection.execute(
        sa.select(s.artifact).where(a.run_id == run.id, a.sha256 == run.sha256)
    ).one()
