"""Match Vela's partitions to Ethos-U delegates, and its layers to operators."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from msgspec import Struct, field

from etdb.ingest.backends.arm import VELA_BACKENDS
from etdb.ingest.records.vela import Estimate
from etdb.store import schema as s
from etdb.store.rows import Row, grouped

_ALIGNMENT = 16


class VelaDelegate(Struct):
    """An Ethos-U delegate."""

    row: Row
    operators: list[Row] = field(default_factory=list)
    readers: dict[str, list[Row]] = field(default_factory=dict)  # By the weight that they read.

    @property
    def method(self) -> tuple[int, str]:
        return self.row.method_id, self.row.method_name

    def operators_of(self, layer: Row) -> list[Row]:
        if layer.torch_fn is None:
            names = (layer.weights or "").split()
            found = {op.id: op for name in names for op in self.readers.get(name, ())}
            return list(found.values()) if len(found) == 1 else []
        # A quantizer's node had no module when Vela saw it.
        called = [
            op
            for op in self.operators
            if op.torch_fn == layer.torch_fn
            and (op.module == layer.module or (op.quantizer_id and not layer.module))
        ]
        # One call may have been decomposed into several operators.
        own = [op for op in called if (op.ancestors or "").startswith(f"{layer.ancestor}:")]
        return own or called


def targets_of(connection: sa.Connection, model_id: int) -> list[VelaDelegate]:
    """Return the model's Ethos-U delegates, by method and in the order of their calls."""
    i = s.instruction.c
    weights = (
        sa.select(sa.func.sum(s.byte_range.c.size_bytes))
        .select_from(s.byte_range.join(s.byte_use))
        .where(s.byte_use.c.delegate_id == s.delegate.c.id, s.byte_range.c.part == "weights")
        .scalar_subquery()
    )
    query = (
        sa.select(s.delegate, s.method.c.name.label("method_name"), weights.label("weights_bytes"))
        .add_columns(i.id.label("instruction_id"), i.position.label("instruction_position"))
        .select_from(s.delegate)
        .join(s.method, s.method.c.id == s.delegate.c.method_id)
        .outerjoin(s.instruction, i.delegate_id == s.delegate.c.id)
        .where(s.method.c.model_id == model_id, s.delegate.c.backend.in_(VELA_BACKENDS))
        .order_by(s.method.c.name, s.delegate.c.position)
    )
    rows = {row.id: row for row in connection.execute(query)}
    return [_read_delegate(connection, row) for row in rows.values()]


def _read_delegate(connection: sa.Connection, delegate: Row) -> VelaDelegate:
    is_own = s.operator.c.delegate_id == delegate.id
    query = sa.select(s.operator, *s.operator_text.c["torch_fn", "ancestors"]).join(s.operator_text)
    found = connection.execute(query.where(is_own).order_by(s.operator.c.id))
    operators = {row.id: row for row in found}
    reads = (
        sa.select(s.edge.c.operator_id, s.value.c.name, s.value.c.operator_id)
        .select_from(s.edge.join(s.value, s.value.c.id == s.edge.c.value_id))
        .where(s.edge.c.operator_id.in_(sa.select(s.operator.c.id).where(is_own)))
    )
    rows = connection.execute(reads)
    users = grouped((producer or weight, reader) for reader, weight, producer in rows)

    def consumers(source: str | int) -> list[Row]:
        """Return the operators that use a weight, looking through any dequantize in between."""
        return [
            found
            for id_ in users.get(source, ())
            for found in (consumers(id_) if "quantize" in operators[id_].op else [operators[id_]])
        ]

    readers = {name: consumers(name) for name in users if isinstance(name, str)}
    return VelaDelegate(delegate, list(operators.values()), readers)


def match(
    partitions: Sequence[Row], layers: Mapping[int, Sequence[Row]], targets: Sequence[VelaDelegate]
) -> dict[int, VelaDelegate | str]:
    """Return each partition's delegate, or why it is unknown. A partition's number is no guide."""
    if not targets:
        return dict.fromkeys((p.id for p in partitions), "load the model's .pte and ETRecord")
    options = {p.id: _candidates(p, layers[p.id], targets) for p in partitions}
    found: dict[int, VelaDelegate | str] = {}
    for id_, own in options.items():
        if not own:
            found[id_] = (
                "its memory use or its layers fit none of the Ethos-U delegates, so it is from "
                "another build or from other options of Vela's"
            )
        elif len(own) > 1:
            found[id_] = "it fits several delegates; export with dump_debug_info(DebugMode.TOSA)"
        elif list(options.values()).count(own) > 1:
            found[id_] = "another of the loaded sets fits the same delegate"
        else:
            found[id_] = own[0]
    # Delegates that hold the same bytes cost the same, so any that is left will do.
    taken = {target.row.id for target in found.values() if not isinstance(target, str)}
    for partition in (p for p in partitions if isinstance(found[p.id], str)):
        for target in _compiled_for(partition, targets):
            if target.row.id not in taken:
                found[partition.id] = target
                taken.add(target.row.id)
                break
    return found


def _compiled_for(partition: Row, targets: Sequence[VelaDelegate]) -> list[VelaDelegate]:
    calls = json.loads(partition.compiled_calls or "[]")
    return [t for t in targets if [t.row.method_name, t.row.instruction_position] in calls]


def _candidates(
    partition: Row, layers: Sequence[Row], targets: Sequence[VelaDelegate]
) -> list[VelaDelegate]:
    sized = _compiled_for(partition, targets) or [
        target for target in targets if _sizes_agree(partition._asdict(), target.row)
    ]
    tied = [target for target in sized if any(map(target.operators_of, layers))]
    if tied or not any(layer.torch_fn for layer in layers):
        return tied or sized
    return [target for target in sized if not target.operators]


def could_be_of(connection: sa.Connection, estimate: Estimate, model_id: int) -> bool:
    delegates = [target.row for target in targets_of(connection, model_id)]
    return len(estimate.partitions) <= len(delegates) and all(
        any(_sizes_agree(partition.figures, delegate) for delegate in delegates)
        for partition in estimate.partitions
    )


def _sizes_agree(summary: Mapping[str, Any], delegate: Row) -> bool:
    """Return whether the memory that Vela reports matches the delegate's weights and scratch."""
    weights, scratch = (_used_bytes(summary, key) for key in ("weights_area", "feature_map_area"))
    if weights is None or scratch is None or delegate.scratch_bytes is None:
        return True
    if summary["weights_area"] == summary["feature_map_area"]:
        weights, scratch = scratch - delegate.scratch_bytes, min(scratch, delegate.scratch_bytes)
    sizes = ((scratch, delegate.scratch_bytes), (weights, delegate.weights_bytes))
    return all(held is None or abs(reported - held) < _ALIGNMENT for reported, held in sizes)


def _used_bytes(summary: Mapping[str, Any], key: str) -> int | None:
    area = (summary.get(key) or "").lower().replace("-", "_").replace(" ", "_")
    return summary.get(f"{area}_used_bytes")
