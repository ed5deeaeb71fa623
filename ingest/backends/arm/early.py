"""Arm's one backend of early releases, whose blob is either a TOSA graph or a Vela stream."""

from __future__ import annotations

from collections.abc import Mapping

from etdb.ingest.backends.arm.ethos_u import EthosU
from etdb.ingest.backends.arm.tosa import Tosa
from etdb.ingest.backends.base import Backend
from etdb.ingest.decoding.span import Span
from etdb.ingest.records.graph import Graph
from etdb.ingest.records.program import BackendOp


class EarlyArm(Backend):
    def decoded_bytes(self, blob: Span) -> int:
        return blob.size

    def read_ops(self, blob: Span) -> list[BackendOp]:
        return _successor(blob).read_ops(blob)

    def read_graph(self, blob: Span) -> Graph | None:
        return _successor(blob).read_graph(blob)

    def scratch_bytes(self, blob: Span) -> int | None:
        return _successor(blob).scratch_bytes(blob)

    def target(self, compile_specs: Mapping[str, bytes], blob: Span) -> str | None:
        return _successor(blob).target(compile_specs, blob)

    def sections(self, blob: Span) -> list[tuple[str, Span]]:
        return _successor(blob).sections(blob)


def _successor(blob: Span) -> Backend:
    return Tosa() if blob.read(4, 4) == b"TOSA" else EthosU()
