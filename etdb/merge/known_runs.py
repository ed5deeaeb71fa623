"""A run that both databases hold. One may have been told more about it than the other."""

from __future__ import annotations

import sqlalchemy as sa

from etdb.ingest.importers.etdump.rows import has_logged
from etdb.ingest.importers.vela.rows import add_origins
from etdb.ingest.records.vela import Layer, Origin
from etdb.merge.copying import Copy
from etdb.merge.counterparts import Counterparts
from etdb.merge.sides import Sides
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Columns


def complete_run(sides: Sides, theirs: Row, ours: Row) -> bool:
    """Copy run details found only in the source database. Return whether any were copied."""
    steps = (_take_units, _take_stated_methods, _take_logged_values, _take_layer_origins)
    taken = [step(sides, theirs, ours) for step in steps]
    return any(taken)


def _take_units(sides: Sides, theirs: Row, ours: Row) -> bool:
    units: Columns = {}
    # Both assume nanoseconds by default, so any other assumption rests on a console log.
    if ours.time_unit_is_assumed and (not theirs.time_unit_is_assumed or theirs.time_unit != "ns"):
        units = {"time_unit": theirs.time_unit, "time_unit_is_assumed": theirs.time_unit_is_assumed}
    elif not theirs.time_unit_is_assumed and theirs.time_unit != ours.time_unit:
        _warn_of_kept(sides, ours, "time unit", ours.time_unit, theirs.time_unit)
        return False  # Their clock rate goes with their unit.
    if ours.clock_hz is None:
        units["clock_hz"] = theirs.clock_hz
    elif theirs.clock_hz not in (None, ours.clock_hz):
        _warn_of_kept(sides, ours, "clock rate", f"{ours.clock_hz} Hz", f"{theirs.clock_hz} Hz")
    changes = {name: value for name, value in units.items() if getattr(ours, name) != value}
    if changes:
        sides.writer.update(s.run, ours.id, **changes)
    return bool(changes)


def _take_stated_methods(sides: Sides, theirs: Row, ours: Row) -> bool:
    stated = {
        pattern.position: pattern.stated_method
        for pattern in sides.their_rows(s.pattern.c.run_id, theirs.id)
        if pattern.stated_method
    }
    changes = []
    for pattern in sides.our_rows(s.pattern.c.run_id, ours.id) if stated else ():
        name = stated.get(pattern.position, pattern.stated_method)
        if name != pattern.stated_method and pattern.stated_method is None:
            changes.append({"id": pattern.id, "stated_method": name})
        elif name != pattern.stated_method:
            _warn_of_kept(sides, ours, "method", pattern.stated_method, name)
    sides.writer.update_many(s.pattern, changes)
    return bool(changes)


def _warn_of_kept(sides: Sides, run: Row, what: str, ours: str, theirs: str) -> None:
    name = f"{sides.ours.name}@{run.name}"
    warn(f"{name} keeps the {what} {ours}; in {sides.source_name} it is {theirs}")


def _take_logged_values(sides: Sides, theirs: Row, ours: Row) -> bool:
    [their_file] = sides.their_rows(s.artifact.c.run_id, theirs.id)
    [our_file] = sides.our_rows(s.artifact.c.run_id, ours.id)
    if has_logged(sides.writer.connection, our_file.id):
        return False
    if not has_logged(sides.source, their_file.id):
        return False
    ids = sides.ids() | {s.run: {theirs.id: ours.id}, s.artifact: {their_file.id: our_file.id}}
    logged = (s.tensor.c.artifact_id == their_file.id) & (s.tensor.c.kind == "logged")
    lookup = Counterparts(sides.source, sides.writer, ids)
    Copy(sides.source, sides.writer, lookup).take({s.tensor: logged})
    return True


def _take_layer_origins(sides: Sides, theirs: Row, ours: Row) -> bool:
    """Vela's debug files say where an estimate's layers came from."""
    if not ours.is_estimated:
        return False
    query = sa.select(s.vela_layer).join(s.vela_partition)
    query = query.where(s.vela_partition.c.run_id == theirs.id).order_by(s.vela_layer.c.id)
    layers = [_as_layer(row) for row in sides.source.execute(query)]
    return add_origins(sides.writer, ours.id, layers)


def _as_layer(row: Row) -> Layer:
    """Without its figures, which both sides have."""
    origin = Origin(*(getattr(row, name) for name in Origin._fields))
    return Layer(row.name, row.source_op, row.op, {}, origin, row.note)
