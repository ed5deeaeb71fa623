"""Arm's TOSA backend, whose blob is a whole graph. Other loads need not import its reader."""

from __future__ import annotations

from collections.abc import Mapping

from etdb.ingest.backends.base import Backend
from etdb.ingest.decoding.flatbuffer import decode_string
from etdb.ingest.decoding.span import Span
from etdb.ingest.records.graph import Graph
from etdb.ingest.records.program import BackendOp


class Tosa(Backend):
    def decoded_bytes(self, blob: Span) -> int:
        return blob.size

    def read_ops(self, blob: Span) -> list[BackendOp]:
        from etdb.ingest.backends.arm.tosa_reader import read_tosa

        return [
            BackendOp(op.op, dtype=op.outputs[0].dtype, shape=op.outputs[0].shape)
            if op.outputs
            else BackendOp(op.op)
            for op in read_tosa(blob).operators
        ]

    def read_graph(self, blob: Span) -> Graph | None:
        from etdb.ingest.backends.arm.tosa_graph import as_graph
        from etdb.ingest.backends.arm.tosa_reader import read_tosa

        return as_graph(read_tosa(blob))

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        return decode_string(compile_specs.get("tosa_spec", b"")) or None
