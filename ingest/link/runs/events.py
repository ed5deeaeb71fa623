"""Link a run's events to methods, instructions and operators."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from etdb.ingest.backends import name_from_events
from etdb.ingest.link.facts import MethodFacts, Step
from etdb.ingest.link.runs.delegates import note_raw_values, split_call
from etdb.ingest.link.runs.method_names import name_patterns
from etdb.ingest.link.runs.recognition import Observed, recognise
from etdb.ingest.link.runs.totals import Totals, keep_runtime_unit, write_counters
from etdb.ingest.link.structure.unmapped import pair_unmapped
from etdb.ingest.records import kernels
from etdb.ingest.records.dump import INSTRUCTION_KINDS
from etdb.ingest.records.ops import Op
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.labels import OTHER, PROFILING, UNATTRIBUTED
from etdb.store.rows import Row, grouped, quick_rows, rows_with
from etdb.store.writer import Columns, Writer
from etdb.timing.groups import RUNTIME, UNKNOWN_BACKEND

#: An event, its derived columns, and its operators.
Linked = tuple[Row, Columns, Sequence[Op]]

_BARE_KERNEL = re.compile(r"(?!Method::|Program::)\w+::\w+(\.\w+)?")
#: Linking writes every column from `time_unit` on.
_DERIVED = s.event.c.keys()[s.event.c.keys().index("time_unit") :]
_RECORDED = [column for column in s.event.c if column.key not in _DERIVED]


def link_run(
    writer: Writer, run: Row, methods: Sequence[MethodFacts], stated: Sequence[str]
) -> str | None:
    """Write the run's links. If it does not fit the model, change nothing and return why."""
    connection = writer.connection
    patterns = rows_with(connection, s.pattern.c.run_id, run.id)
    events = grouped((event.pattern_id, event) for event in read_events(writer, run))
    observed = {p.id: Observed.of(events[p.id]) for p in patterns if p.kind == "execute"}
    matches = dict(zip(observed, recognise(list(observed.values()), methods), strict=True))
    if mismatch := next((match.mismatch for match in matches.values() if match.mismatch), None):
        return mismatch

    run = keep_runtime_unit(writer, run)
    rows = name_patterns(patterns, matches, methods, stated)
    writer.update_many(s.pattern, rows)
    own_events = sa.select(s.event.c.id).where(s.event.c.run_id == run.id)
    writer.delete(s.event_operator, s.event_operator.c.event_id.in_(own_events))
    by_id = {method.id: method for method in methods}
    totals: list[tuple[str, Totals]] = []
    for row in rows:
        if row["id"] in observed:
            linker = _Linker(
                writer, run, by_id.get(row["method_id"]), matches[row["id"]].candidates
            )
            linker.write(events[row["id"]], observed[row["id"]])
            totals += ((row["method_name"], own) for own in linker.totals)
            if row["note"] and matches[row["id"]].candidates and observed[row["id"]].steps:
                warn(f"in the run {run.name}, {row['note']}")
    write_counters(writer, run, totals)
    note_raw_values(connection, run, methods)
    return None


def read_events(writer: Writer, run: Row) -> Sequence[Row]:
    """Return the run's events, after marking as kernels those that logged a bare name.

    Most kernels log `native_call_` and their name. One that is registered with EXECUTORCH_LIBRARY
    logs only its name, so its event is known by being the outermost in a kernel's instruction.
    """
    m = s.sample_metadata.c
    metadata = sa.select(m.content).where(m.event_id == s.event.c.id)
    first = metadata.order_by(m.iteration_id, m.pass_number).limit(1).label("metadata")
    query = sa.select(*_RECORDED, first).where(s.event.c.run_id == run.id).order_by(s.event.c.id)
    events = quick_rows(writer.connection, query)
    bare = {
        (event.pattern_id, event.instruction_position): event.id
        for event in events
        if event.kind == "other" and _BARE_KERNEL.fullmatch(event.name)
    }
    calls = {}
    for event in events if bare else ():
        key = (event.pattern_id, event.instruction_position)
        if event.kind == "kernel":
            bare.pop(key, None)
        elif event.kind == "instruction" and INSTRUCTION_KINDS[event.name] == "kernel":
            calls[key] = event.id
    rows = [
        {"id": id_, "kind": "kernel", "parent_id": calls[key]}
        for key, id_ in bare.items()
        if key in calls
    ]
    writer.update_many(s.event, rows)
    return quick_rows(writer.connection, query) if rows else events


class _Linker:
    """Links the events of one pattern, whose method may not be known."""

    def __init__(
        self,
        writer: Writer,
        run: Row,
        method: MethodFacts | None,
        candidates: Sequence[MethodFacts],
    ) -> None:
        self.writer = writer
        self.connection = writer.connection  # Asking for it again would send the queued rows.
        self.run = run
        self.method = method
        self.steps = method.steps if method else _shared_delegates(candidates)
        self.instruction_ids: dict[int | None, int] = {}
        self.operators: dict[int, list[Op]] = defaultdict(list)  # By instruction.
        self.totals: list[Totals] = []  # Of the delegate calls that it has linked.
        if method is not None:
            self._read_links(method)

    def _read_links(self, method: MethodFacts) -> None:
        ops = {op.id: op for op in method.root.all_ops()}
        i, link = s.instruction.c, s.instruction_operator.c
        query = sa.select(i.position, i.id, link.operator_id).outerjoin(s.instruction_operator)
        rows = self.connection.execute(query.where(i.method_id == method.id))
        for position, instruction_id, operator_id in sorted(rows, key=lambda row: row[2] or 0):
            self.instruction_ids[position] = instruction_id
            if operator_id is not None:
                self.operators[position].append(ops[operator_id])

    def _link_unmapped(self, method: MethodFacts, observed: Observed) -> None:
        """Find the operators of the kernels that a record omits, and that only the dump shows."""
        placed = grouped((op, at) for at, ops in self.operators.items() for op in ops)
        steps = [self.steps.get(at, seen) for at, seen in sorted(observed.steps.items())]
        unmapped = [step for step in steps if step.kernel and not step.handles]
        for op, pairing in pair_unmapped(method.root.ops, placed, steps, unmapped).items():
            self.operators[pairing.chosen].append(op)

    def write(self, events: Sequence[Row], observed: Observed) -> None:
        if self.method and self.method.program is None and not self.method.has_branches:
            self._link_unmapped(self.method, observed)
        by_instruction = grouped((event.instruction_position, event) for event in events)
        updates = []
        for position, own in by_instruction.items():
            seen = None if position is None else observed.steps.get(position)
            defaults = {"instruction_id": self.instruction_ids.get(position), "is_part": False}
            for event, columns, operators in self._link(own, seen):
                updates.append({"id": event.id, **defaults, **columns})
                for op in operators:
                    self.writer.add_keyed(s.event_operator, event_id=event.id, operator_id=op.id)
        self.writer.update_many(s.event, updates, cleared=_DERIVED)

    def _link(self, events: Sequence[Row], seen: Step | None) -> Iterator[Linked]:
        """Link the events of one instruction, or those that are in none."""
        if seen is None:
            return ((e, _part(RUNTIME) if e.kind == "method" else {}, ()) for e in events)
        return (self._link_delegate if seen.kind == "delegate" else self._link_cpu)(events, seen)

    def _link_cpu(self, events: Sequence[Row], seen: Step) -> Iterator[Linked]:
        kernel = self.steps.get(seen.position, seen).kernel or seen.kernel
        # Without a program, only the dump's kernel name tells apart operators that share a handle.
        candidates = self.operators[seen.position]
        family = seen.kernel and kernels.kernel_family(seen.kernel)
        operators = [op for op in candidates if kernels.op_family(op.op) == family] or candidates
        part_name = {"kernel": None, "free": RUNTIME}.get(seen.kind, "(control flow)")
        for event in events:
            columns = _part(part_name) if event.kind == "instruction" else {}
            is_own = event.kind in ("instruction", "kernel")
            yield event, columns | {"kernel": kernel, "backend": "CPU"}, operators if is_own else ()

    def _link_delegate(self, events: Sequence[Row], seen: Step) -> Iterator[Linked]:
        step = self.steps.get(seen.position)
        inner = [event for event in events if event.kind == "backend"]
        split = split_call(self.connection, self.run, inner, step, self.operators[seen.position])
        self.totals += [split.totals] if split.totals else []
        name = (step.backend if step else None) or name_from_events(split.backend)

        def part(what: str, kind: str = OTHER) -> Columns:
            return _part(f"({name or 'delegate'} {what})", kind)

        for event in events:
            link = split.links.get(event.id)
            columns: Columns = {"backend": name or UNKNOWN_BACKEND}
            if event.kind == "instruction":
                rest = PROFILING if split.has_profiling else UNATTRIBUTED
                columns |= part(rest, rest) | {"note": split.note}
            elif event.kind == "backend":
                columns |= split.columns(event)
            if link is None:
                yield event, columns, ()
            elif link.operators:
                yield event, columns | _part(None), link.operators
            elif link.is_conversion or link.overhead:
                yield event, columns | part(link.overhead or "conversions"), ()
            else:
                yield event, columns | part(UNATTRIBUTED, UNATTRIBUTED), ()


def _shared_delegates(methods: Sequence[MethodFacts]) -> dict[int, Step]:
    """Return what holds for a delegate call whichever of the methods ran, by its position."""
    shared = {}
    for position, first in methods[0].steps.items() if methods else ():
        steps = [method.steps.get(position) for method in methods]
        if first.backend and all(step and step.backend == first.backend for step in steps):
            is_alike = all(step and step.compile_specs == first.compile_specs for step in steps)
            specs = first.compile_specs if is_alike else {}
            shared[position] = Step(
                position, first.kind, backend=first.backend, compile_specs=specs
            )
    return shared


def _part(name: str | None, kind: str = OTHER) -> Columns:
    """Mark an event as a part of the method's time. Only a part with no operator has a name."""
    return {"is_part": True, "part_name": name, "part_kind": name and kind}
