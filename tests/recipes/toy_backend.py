"""A toy backend, as an example. It reads the blobs of ExecuTorch's `BackendWithCompilerDemo`:

2version:0#op:demo::aten.sin.default, numel:4, dtype:torch.float32<debug_handle>1#op:...#
"""

import re

from etdb.ingest.backends.base import Backend
from etdb.ingest.decoding.span import FormatError
from etdb.ingest.records.program import BackendOp

#: The line that would go into `BACKENDS`, in ingest/backends/__init__.py.
REGISTRY_LINE = {"BackendWithCompilerDemo": "tests.recipes.toy_backend:Demo"}

_HEADER = re.compile(rb"\d+version:\d+#")
_OP = re.compile(r"op:([^,]+), numel:\d+, dtype:torch\.(\w+)<debug_handle>(\d+)#")


class Demo(Backend):
    def decoded_bytes(self, blob):
        return blob.size

    def read_ops(self, blob):
        text = blob.read(_header_size(blob)).decode(errors="replace")
        return [BackendOp(op, int(handle), dtype) for op, dtype, handle in _OP.findall(text)]

    def sections(self, blob):
        size = _header_size(blob)
        return [("version", blob.part(0, size)), ("commands", blob.part(size, blob.size - size))]


def _header_size(blob):
    header = _HEADER.match(blob.read(0, 64))
    if header is None:
        raise FormatError("it does not start with a version")
    return header.end()
