"""Vulkan: an event for each shader, timed on the GPU and named in JSON, inside ETVK_* spans."""

import json
import re
from collections.abc import Sequence

from etdb.ingest.backends.base import Backend, EventLink
from etdb.ingest.records.ops import Op
from etdb.ingest.records.program import BackendOp
from etdb.store.rows import Row

_CONVERSION = re.compile(r"ETVK_COPY_(IN|OUT)PUTS$|nchw_to_|(image|buffer|bitw8_image)_to_nchw")


class Vulkan(Backend):
    may_nest = False  # Shaders and spans use different clocks, so times cannot show nesting.

    def wrote(self, events: Sequence[Row]) -> bool:
        return any(e.name.startswith("ETVK_") or self.kernel(e.name) != e.name for e in events)

    def kernel(self, name: str) -> str:
        try:
            kernel = json.loads(name)["kernel_name"] if name.startswith("{") else name
        except (ValueError, KeyError, RecursionError):
            return name
        return kernel if isinstance(kernel, str) and kernel.isprintable() and kernel else name

    def is_total(self, name: str) -> bool:
        return name.startswith("ETVK_") and not _CONVERSION.match(name)

    def link(
        self, names: Sequence[str], ops: Sequence[BackendOp], operators: Sequence[Op]
    ) -> list[EventLink]:
        return [
            EventLink(is_conversion=bool(_CONVERSION.match(self.kernel(name)))) for name in names
        ]
