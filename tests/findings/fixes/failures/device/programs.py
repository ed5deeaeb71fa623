"""Export one line of code as a program, and make the files of other releases and backends."""

import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from flatbuffers.table import Table
from torch import nn

from tests.support.cache import on_disk


class Program(NamedTuple):
    line: str
    rows: int
    record: bytes | None
    pte: bytes
    ptd: bytes | None

    def eager(self, *inputs):
        return Line(self.line, self.rows)(*inputs)


class Line(nn.Module):
    """Computes a line of this project's own code from `x`, `y` and a table."""

    def __init__(self, line, rows):
        super().__init__()
        self.line = line
        self.table = nn.Parameter(torch.arange(2.0 * rows).reshape(-1, 2), requires_grad=False)

    def forward(self, x, y=None):
        return eval(self.line, {"torch": torch, "F": F, "x": x, "y": y, "table": self.table})


def export(line, *examples, rows=4, **options):
    """`examples` are code too. The options are those of `_export`."""
    return Program(line, rows, *_export(line, rows, examples, **options))


@on_disk
def _export(line, rows, examples, dims=(), method="forward", partitioner=None, has_ptd=False):
    """`dims` is code for each input's first dimension."""
    from executorch import exir
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.kernels import quantized  # noqa: F401 (Defines their out variants.)

    scope = {"torch": torch, "Dim": torch.export.Dim, "XnnpackPartitioner": XnnpackPartitioner}
    inputs = tuple(eval(each, scope) for each in examples)
    shapes = tuple({0: eval(each, scope)} for each in dims) or None
    with torch.library._scoped_library("own", "DEF") as library:
        library.define("lgamma(Tensor x) -> Tensor")
        library.define("lgamma.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")
        library.impl("lgamma", torch.lgamma, "CompositeExplicitAutograd")
        exported = torch.export.export(Line(line, rows), inputs, dynamic_shapes=shapes)
        manager = exir.to_edge_transform_and_lower(
            {method: exported},
            partitioner=[eval(partitioner, scope)] if partitioner else None,
            compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
            generate_etrecord=True,
        ).to_executorch(exir.ExecutorchBackendConfig(external_constants=has_ptd))
        with tempfile.TemporaryDirectory() as folder:
            record = Path(folder, "model.etrecord")
            manager.get_etrecord().save(str(record))
            manager.write_tensor_data_to_file(folder)
            ptd = next(map(Path.read_bytes, Path(folder).glob("*.ptd")), None)
            return record.read_bytes(), bytes(manager.buffer), ptd


def of_backend(program, backend):
    """Return the program with its delegate given to another backend."""
    return program._replace(record=None, pte=_rename_backend(program.pte, backend))


@on_disk
def _rename_backend(pte, backend):
    from executorch.exir._serialize._program import deserialize_pte_binary, serialize_pte_binary

    file = deserialize_pte_binary(pte)
    file.program.execution_plan[0].delegates[0].id = backend
    return bytes(serialize_pte_binary(file))


def of_later_format(program):
    return program._replace(pte=program.pte.replace(b"ET12", b"ET13", 1))


def of_later_xnnpack_format(program):
    return program._replace(pte=program.pte.replace(b"XN01", b"XN09", 1))


def with_later_xnnpack_node(program):
    """Return the program with its first XNNPACK node of a type that this release does not have."""
    pte = bytearray(program.pte)
    start = pte.index(b"XN01") - 4
    graph = Table(pte, start + struct.unpack_from("<I", pte, start)[0])
    node = Table(pte, graph.Indirect(graph.Vector(graph.Offset(6))))  # The first of `xnodes`.
    pte[node.Pos + node.Offset(4)] = 250  # Its `xnode_union_type`.
    return program._replace(pte=bytes(pte))
