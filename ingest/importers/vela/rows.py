"""Rows for Vela's estimate. Its events depend on the model, so linking writes those."""

from __future__ import annotations

from collections.abc import Sequence

import sqlalchemy as sa

from etdb.ingest.records.vela import Estimate, Layer, Origin
from etdb.store import schema as s
from etdb.store.writer import Columns, Writer


def write_estimate(writer: Writer, run_id: int, estimate: Estimate) -> None:
    for partition in estimate.partitions:
        partition_id = writer.add(
            s.vela_partition, run_id=run_id, name=partition.name, **partition.figures
        )
        for position, layer in enumerate(partition.layers):
            writer.add(
                s.vela_layer,
                partition_id=partition_id,
                position=position,
                name=layer.name,
                source_op=layer.source_op,
                op=layer.op,
                **layer.figures,
                **_origin(layer),
            )


def add_origins(writer: Writer, run_id: int, layers: Sequence[Layer]) -> bool:
    """Keep what more debug files say of a stored estimate, and tell whether there was any."""
    query = sa.select(s.vela_layer).join(s.vela_partition)
    query = query.where(s.vela_partition.c.run_id == run_id).order_by(s.vela_layer.c.id)
    better = [
        {"id": row.id, **_origin(layer)}
        for row, layer in zip(writer.connection.execute(query).all(), layers, strict=True)
        if _known(layer.origin) > _known(Origin(*(getattr(row, key) for key in Origin._fields)))
    ]
    writer.update_many(s.vela_layer, better)
    return bool(better)


def _known(origin: Origin) -> int:
    return sum(fact is not None for fact in origin)


def _origin(layer: Layer) -> Columns:
    return {**layer.origin._asdict(), "note": layer.note}
