"""What etdb knows about each backend: one module a backend, each a subclass of `Backend`."""

from __future__ import annotations

from collections.abc import Sequence

from etdb.ingest.backends.arm.early import EarlyArm
from etdb.ingest.backends.arm.ethos_u import EthosU
from etdb.ingest.backends.arm.tosa import Tosa
from etdb.ingest.backends.base import Backend
from etdb.ingest.backends.qnn import Qnn
from etdb.ingest.backends.vulkan import Vulkan
from etdb.ingest.backends.xnnpack import Xnnpack
from etdb.store.rows import Row

BACKENDS: dict[str, Backend] = {
    "XnnpackBackend": Xnnpack(),
    "QnnBackend": Qnn(),
    "VulkanBackend": Vulkan(),
    "TOSABackend": Tosa(),
    "EthosUBackend": EthosU(),
    "ArmBackend": EarlyArm(),
}


def backend_named(name: str | None) -> Backend:
    return BACKENDS.get(name or "", Backend())


def backend_of(name: str | None, events: Sequence[Row]) -> Backend:
    """The backend of that name. A dump alone names none, but its events may show the style."""
    if name in BACKENDS:
        return BACKENDS[name]
    return next((known for known in BACKENDS.values() if known.wrote(events)), Backend())
