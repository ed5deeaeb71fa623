"""The registry of backends. Each is a module or package here with a subclass of `Backend`."""

from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name

from etdb.ingest.backends.base import Backend
from etdb.store.rows import Row

#: By the id that programs give it. A backend is imported only when a load meets it.
BACKENDS = {
    "XnnpackBackend": "etdb.ingest.backends.xnnpack:Xnnpack",
    "QnnBackend": "etdb.ingest.backends.qnn:Qnn",
    "VulkanBackend": "etdb.ingest.backends.vulkan:Vulkan",
    "CoreMLBackend": "etdb.ingest.backends.coreml:CoreMl",
    "TOSABackend": "etdb.ingest.backends.arm:TosaBackend",
    "EthosUBackend": "etdb.ingest.backends.arm:EthosU",
    "ArmBackend": "etdb.ingest.backends.arm:EarlyArm",
    "VgfBackend": "etdb.ingest.backends.arm.vgf:Vgf",
    "NeutronBackend": "etdb.ingest.backends.nxp:Neutron",
}


def backend_named(name: str | None) -> Backend:
    """Return the backend with this id, or the defaults if it is unknown."""
    return _create(BACKENDS[name]) if name in BACKENDS else Backend()


def backend_of(name: str | None, events: Sequence[Row]) -> Backend:
    """Return the backend with this id, or else the one whose events fit: a dump names none."""
    if name in BACKENDS:
        return backend_named(name)
    return next((each for each in map(backend_named, BACKENDS) if each.wrote(events)), Backend())


def name_from_events(backend: Backend) -> str | None:
    """Return the id of a backend that `backend_of` found by its events, if they leave no doubt."""
    if not backend.is_named_by_events:
        return None
    return next(name for name in BACKENDS if backend_named(name) is backend)


@cache
def _create(entry: str) -> Backend:
    backend: Backend = resolve_name(entry)()
    return backend
