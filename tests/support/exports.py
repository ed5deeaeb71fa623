"""Export, lower, bundle and profile models with the installed ExecuTorch.

`build` is cached, so a model is exported once a test session. Treat what it gives as read-only.
"""

import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.devtools import BundledProgram
from executorch.devtools.backend_debug import get_delegation_info
from executorch.devtools.bundled_program.config import MethodTestCase, MethodTestSuite
from executorch.devtools.bundled_program.serialize import (
    serialize_from_bundled_program_to_flatbuffer,
)
from executorch.exir import ExecutorchProgramManager, to_edge_transform_and_lower
from executorch.exir.backend.test.op_partitioner_demo import AddMulPartitionerDemo
from executorch.runtime import Runtime
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

PARTITIONERS = {
    "portable": [],
    "xnnpack": [XnnpackPartitioner],
    "int8": [XnnpackPartitioner],
    "addmul": [AddMulPartitionerDemo],
}
ITERATIONS = 5


@dataclass(frozen=True)
class Build:
    """One export. Its dictionaries are keyed by method name."""

    modules: dict
    inputs: dict
    #: What `get_delegation_info` said of the lowered graph.
    delegation: dict
    manager: ExecutorchProgramManager
    record: bytes
    program: bytes

    @cached_property
    def dump(self):
        """A profile of `ITERATIONS` iterations of each method."""
        return self.profile(list(self.modules) * ITERATIONS)

    def profile(self, order):
        """Run the methods named in `order` on the real runtime, and return the ETDump."""
        return self._execute([(name, self.inputs[name]) for name in order])[0]

    def logged(self, cases):
        """Run `forward` on each tuple of inputs, and return the ETDump and its debug buffer."""
        return self._execute([("forward", inputs) for inputs in cases], debug_buffer_size=1 << 20)

    def _execute(self, calls, **options):
        program = Runtime.get().load_program(self.program, enable_etdump=True, **options)
        methods = {name: program.load_method(name) for name in dict(calls)}
        for name, inputs in calls:
            methods[name].execute(inputs)
        with tempfile.TemporaryDirectory() as folder:
            dump, buffer = Path(folder, "run.etdp"), Path(folder, "debug.bin")
            program.write_etdump_result_to_file(str(dump), str(buffer))
            return dump.read_bytes(), buffer.read_bytes() if options else None

    def bundle(self, cases):
        """Bundle the program with `cases`: for each method, a list of input tuples.

        The expected outputs are what the eager modules give.
        """
        with torch.no_grad():
            suites = [
                MethodTestSuite(name, [MethodTestCase(x, self.modules[name](*x)) for x in inputs])
                for name, inputs in cases.items()
            ]
        return serialize_from_bundled_program_to_flatbuffer(BundledProgram(self.manager, suites))


@cache
def build(forward=None, lowering="xnnpack", seed=0, **others):
    """Export model classes as the methods of one program: `build(Cnn)`, `build(a=Cnn, b=Mlp)`.

    `lowering` is a key of `PARTITIONERS`. Builds with different seeds differ only in weights.
    """
    torch.manual_seed(seed)
    classes = {"forward": forward, **others} if forward else others
    modules = {name: model().eval() for name, model in classes.items()}
    inputs = {name: module.example_inputs() for name, module in modules.items()}
    exported = {
        name: _export(module, inputs[name], quantize=lowering == "int8")
        for name, module in modules.items()
    }
    partitioners = [partitioner() for partitioner in PARTITIONERS[lowering]]
    edge = to_edge_transform_and_lower(exported, partitioner=partitioners, generate_etrecord=True)
    # Counted now, because to_executorch changes the graphs in place.
    delegation = {
        name: get_delegation_info(edge.exported_program(name).graph_module) for name in modules
    }
    manager = edge.to_executorch()
    return Build(modules, inputs, delegation, manager, _record(manager), bytes(manager.buffer))


def _export(module, inputs, quantize):
    shapes = getattr(module, "dynamic_shapes", None)
    exported = torch.export.export(module, inputs, dynamic_shapes=shapes)
    if not quantize:
        return exported
    quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config())
    observed = prepare_pt2e(exported.module(), quantizer)
    observed(*inputs)
    return torch.export.export(convert_pt2e(observed), inputs, dynamic_shapes=shapes)


def _record(manager):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        return path.read_bytes()
