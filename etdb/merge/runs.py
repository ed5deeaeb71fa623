"""Merging a model's runs, each of which is known by its hash."""

from __future__ import annotations

from functools import cache, partial

from etdb.ingest.link.facts import read_facts
from etdb.ingest.link.model import link_any_run
from etdb.ingest.naming import free_name
from etdb.merge.copying import Copy, Lookup
from etdb.merge.counterparts import Counterparts
from etdb.merge.known_runs import complete_run
from etdb.merge.outcomes import ADDED, THERE, UPDATED, ClashError, Outcome
from etdb.merge.references import owned_by
from etdb.merge.sides import Sides
from etdb.merge.structure import stored_parts
from etdb.merge.tags import merge_tags, settle_inherited_tags
from etdb.store import names
from etdb.store import schema as s
from etdb.store.rows import Row


def merge_runs(sides: Sides) -> list[Outcome]:
    """Call it once the structure is merged."""
    writer, model = sides.writer, sides.ours
    ours = {run.sha256: run for run in sides.our_rows(s.run.c.model_id, model.id)}
    taken = {run.name for run in ours.values()}
    # If both sides have the same files, their links are the ones that we would derive.
    is_alike = stored_parts(sides.source, sides.theirs.id) == stored_parts(
        writer.connection, model.id
    )
    in_structure = Counterparts(sides.source, writer, sides.ids())
    facts = cache(partial(read_facts, writer.connection, model.id))
    outcomes = []
    for theirs in names.runs_of(sides.source, sides.theirs.id):
        if run := ours.get(theirs.sha256):
            needs_linking = complete_run(sides, theirs, run)
            is_tagged = merge_tags(sides, theirs.id, run.id, f"{model.name}@{run.name}")
            outcome = UPDATED if needs_linking or is_tagged else THERE
        else:
            run = _add_run(sides, theirs, taken, in_structure)
            settle_inherited_tags(sides, run)
            taken.add(run.name)
            needs_linking, outcome = not is_alike, ADDED
        if needs_linking:
            [run] = sides.our_rows(s.run.c.id, run.id)
            if misfit := link_any_run(writer, run, facts()):
                raise ClashError(f"its run {theirs.name} does not fit that one: {misfit}")
        outcomes.append(Outcome(model.name, "run", run.name, outcome))
    return outcomes


def _add_run(sides: Sides, theirs: Row, taken: set[str], in_structure: Lookup) -> Row:
    name = free_name(theirs.name, taken, theirs.sha256)
    if name != theirs.name:
        said = f"{sides.source_name}: {sides.theirs.name}@{theirs.name}"
        said += f" is stored as {sides.ours.name}@{name}, as its name was taken"
        sides.remarks.add("runs were renamed, which `etdb list` shows", said)
    run_id = sides.writer.add(s.run, **theirs._asdict() | {"model_id": sides.ours.id, "name": name})
    copy = Copy(
        sides.source,
        sides.writer,
        lambda table, id_: run_id if table is s.run else in_structure(table, id_),
    )
    # A comparison waits until both of its runs are there.
    copy.take(owned_by(s.run, theirs.id, but=()), but=[s.comparison])
    [run] = sides.our_rows(s.run.c.id, run_id)
    return run
