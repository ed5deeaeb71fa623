"""A toy backend, as an example. It reads the blobs of ExecuTorch's `BackendWithCompilerDemo`:

2version:0#op:demo::aten.sin.default, numel:4, dtype:torch.float32<debug_handle>1#op:...#

It also links events that are named by the position of their operation, as in "op 0".
"""

import re

from etdb.ingest.backends.base import Backend, EventLink, EventMismatchError
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.records.ops import group_by_handle
from etdb.ingest.records.program import BackendOp

#: The line that would go into `BACKENDS`, in ingest/backends/__init__.py.
REGISTRY_LINE = {"BackendWithCompilerDemo": "tests.recipes.toy_backend:Demo"}

_HEADER = re.compile(rb"\d+version:\d+#")
_OP = re.compile(r"op:([^,]+), numel:\d+, dtype:torch\.(\w+)<debug_handle>(\d+)#")


class Demo(Backend):
    title = "the demo backend"
    may_nest = False
    map_names_events = False

    def decoded_bytes(self, blob):
        return blob.size

    def read_ops(self, blob):
        text = blob.read(_header_size(blob)).decode(errors="replace")
        return [BackendOp(op, int(handle), dtype) for op, dtype, handle in _OP.findall(text)]

    def sections(self, blob):
        size = _header_size(blob)
        return [("version", blob.part(0, size)), ("commands", blob.part(size, blob.size - size))]

    def link_events(self, call):
        if not call.ops:  # The program is not loaded.
            return super().link_events(call)
        if list(call.names) != [f"op {position}" for position in range(len(call.ops))]:
            raise EventMismatchError("it did not write one event for each operation")
        by_handle = group_by_handle(call.operators)
        return [EventLink(by_handle.get(op.debug_handle, ())) for op in call.ops]


def _header_size(blob):
    header = _HEADER.match(blob.read(0, 64))
    if header is None:
        raise FormatError("it does not start with a version")
    return header.end()
