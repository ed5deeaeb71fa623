"""Store Vela's estimate as a run: one iteration for each method, with an event for each layer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from etdb.ingest.backends.arm import ETHOS_U
from etdb.ingest.link.facts import MethodFacts
from etdb.ingest.link.runs.vela_matching import VelaDelegate, match, targets_of
from etdb.notes import warn
from etdb.store import schema as s
from etdb.store.labels import OTHER, UNATTRIBUTED
from etdb.store.names import listed
from etdb.store.rows import Row, rows_with
from etdb.store.writer import Writer
from etdb.text.numbers import counted

MethodKey = tuple[int | None, str]  # A method's id, if it is known, and its name.
_UNATTRIBUTED = {"part_name": f"({ETHOS_U} unattributed)", "part_kind": UNATTRIBUTED}
_HOW_TO_COMPLETE = (
    "For the whole estimate, load the .pte and the export's intermediate files in one command, "
    "with the same ethos-u-vela installed"
)
_DIFFERENCE = "(Vela's total less its layers)"


def link_estimate(writer: Writer, run: Row, methods: Sequence[MethodFacts]) -> str | None:
    """Write the run's events. If it does not fit the model, change nothing and return why."""
    connection = writer.connection
    partitions = rows_with(connection, s.vela_partition.c.run_id, run.id)
    targets = targets_of(connection, run.model_id)
    has_program = any(method.program is not None for method in methods)
    if has_program and len(partitions) > len(targets):
        sets, delegates = counted(len(partitions), "partition"), len(targets)
        return f"it has {sets}, and the program has {counted(delegates, 'Ethos-U delegate')}"
    layers = {p.id: rows_with(connection, s.vela_layer.c.partition_id, p.id) for p in partitions}
    found = match(partitions, layers, targets)

    for table in (s.event, s.iteration, s.pattern):
        writer.delete(table, table.c.run_id == run.id)
    expected: set[MethodKey] = {target.method for target in targets}
    fallback = next(iter(expected)) if len(expected) == 1 else (None, "(unknown method)")
    by_method: dict[MethodKey, list[Row]] = defaultdict(list)
    for partition in sorted(partitions, key=lambda p: _call_order(found[p.id], targets)):
        target = found[partition.id]
        by_method[fallback if isinstance(target, str) else target.method].append(partition)
    for position, (key, own) in enumerate(by_method.items()):
        in_method = [target for target in targets if target.method == key]
        if note := _coverage_note([found[partition.id] for partition in own], in_method):
            warn(f"in the run {run.name}, {note}")
        iteration = _IterationWriter(writer, run, position, key, note)
        for partition in own:
            iteration.add_partition(partition, layers[partition.id], found[partition.id])
    for _, name in sorted(expected - by_method.keys()):
        warn(f"the run {run.name} has no estimate that is known to be of the method {name}")
    return None


def _call_order(target: VelaDelegate | str, targets: Sequence[VelaDelegate]) -> int:
    return len(targets) if isinstance(target, str) else targets.index(target)


def _coverage_note(
    matches: Sequence[VelaDelegate | str], delegates: Sequence[VelaDelegate]
) -> str | None:
    if len(matches) >= len(delegates):
        return None
    text = f"the estimate covers only {len(matches)} of {len(delegates)} Ethos-U delegates"
    covered = {match.row.id for match in matches if not isinstance(match, str)}
    missing = [each.row.instruction_position for each in delegates if each.row.id not in covered]
    if len(covered) == len(matches) and None not in missing:
        text += f", and not instruction {listed(list(map(str, missing)))}"
    return f"{text}. {_HOW_TO_COMPLETE}"


class _IterationWriter:
    """Writes one method's events back to back, each with a single sample."""

    def __init__(
        self, writer: Writer, run: Row, position: int, key: MethodKey, note: str | None
    ) -> None:
        self._writer = writer
        shared = {"run_id": run.id, "position": position}
        pattern_id = writer.add(
            s.pattern, **shared, kind="execute", method_id=key[0], method_name=key[1], note=note
        )
        self._id = writer.add(s.iteration, **shared, pattern_id=pattern_id, start_ticks=0)
        self._shared = {"run_id": run.id, "pattern_id": pattern_id, "backend": ETHOS_U}
        self._now = 0

    def add_partition(
        self, partition: Row, layers: Sequence[Row], match: VelaDelegate | str
    ) -> None:
        target = None if isinstance(match, str) else match
        delegate_id = target.row.id if target else None
        self._writer.update(s.vela_partition, partition.id, delegate_id=delegate_id)
        layer_operators = [target.operators_of(layer) if target else [] for layer in layers]
        in_layers = sum(layer.cycles for layer in layers)
        total = in_layers if partition.cycles is None else partition.cycles
        instruction = {
            "instruction_id": target.row.instruction_id if target else None,
            "instruction_position": target.row.instruction_position if target else None,
        }
        # With layers, the call's own time is not counted: they and the difference add up to it.
        call = self._event(
            total,
            **instruction,
            name=partition.name,
            kind="instruction",
            is_part=not layers,
            **({} if layers else _UNATTRIBUTED),
            note=_why_unattributed(partition, layers, layer_operators, match),
        )
        end = self._now + total
        inner = {**instruction, "parent_id": call, "kind": "backend", "is_part": True}
        events = []
        for layer, operators in zip(layers, layer_operators, strict=True):
            event_id = self._event(
                layer.cycles,
                **inner,
                name=f"{layer.op} {layer.name}",
                kernel=layer.op,
                **({} if operators else _UNATTRIBUTED),
            )
            self._now += layer.cycles
            events.append({"id": layer.id, "event_id": event_id})
            for operator in operators:
                self._writer.add_keyed(s.event_operator, event_id=event_id, operator_id=operator.id)
        self._writer.update_many(s.vela_layer, events)
        if layers and total != in_layers:
            part = {"part_name": _DIFFERENCE, "part_kind": OTHER}
            self._event(total - in_layers, **inner, **part, name=_DIFFERENCE)
        self._now = end

    def _event(self, cycles: int, **columns: Any) -> int:
        event_id = self._writer.add(s.event, **self._shared, **columns, is_span=True)
        self._writer.add_keyed(
            s.sample,
            event_id=event_id,
            iteration_id=self._id,
            pass_number=0,
            offset_ticks=self._now,
            duration_ticks=cycles,
        )
        return event_id


def _why_unattributed(
    partition: Row,
    layers: Sequence[Row],
    layer_operators: Sequence[Sequence[Row]],
    match: VelaDelegate | str,
) -> str | None:
    if isinstance(match, str):
        return f"{partition.name} is tied to no delegate: {match}"
    if not layers:
        why = "only its summary was loaded, and not the layers that --verbose-performance writes"
        return f"{why}. {_HOW_TO_COMPLETE}"
    if not match.operators:
        return "its operators are not known; load the ETRecord"
    unlinked = [
        layer for layer, operators in zip(layers, layer_operators, strict=True) if not operators
    ]
    if not unlinked:
        return None
    remedies = "; ".join(dict.fromkeys(layer.note for layer in unlinked if layer.note))
    why = f"the files tie {len(unlinked)} of its {counted(len(layers), 'layer')} to no operator"
    return f"{why}: {remedies}" if remedies else why
