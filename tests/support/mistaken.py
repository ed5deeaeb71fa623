"""Exports of `mistaken_models`, with the options that make a mistake or put it right."""

import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch

from tests.support.cache import on_disk


class MistakenExport(NamedTuple):
    record: bytes
    program: bytes


def make(model, seed=0):
    """Return the module that a function or class makes, and its example inputs."""
    torch.manual_seed(seed)
    module = model()
    return module, module.example_inputs()


@on_disk
def export(forward=None, lowering="xnnpack", *, change=None, initialized=(), **others):
    """Export each model as a method. `change` names what is done differently from the defaults.

    `initialized` has the patterns for InitializedMutableBufferPass.
    """
    from executorch import exir
    from executorch.exir.memory_planning import MemoryPlanningAlgorithmSuite, naive
    from executorch.exir.passes import MemoryPlanningPass
    from executorch.exir.passes.constant_prop_pass import constant_prop_pass
    from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
    from torch.export.experimental import _export_forward_backward

    from tests.support.live_exports import PARTITIONERS, _export

    exported = {}
    for name, model in ({"forward": forward, **others} if forward else others).items():
        module, inputs = make(model)
        graph = _export(module.eval() if change == "eval" else module, inputs, lowering == "int8")
        if change == "constant_prop_pass":
            graph = constant_prop_pass(graph)
        exported[name] = _export_forward_backward(graph) if change == "train" else graph
    edge = exir.to_edge_transform_and_lower(
        exported,
        partitioner=[partitioner() for partitioner in PARTITIONERS[lowering]],
        compile_config=exir.EdgeCompileConfig(_check_ir_validity=False),
        generate_etrecord=True,
    )
    algorithm = MemoryPlanningAlgorithmSuite([naive]) if change == "naive" else None
    config = exir.ExecutorchBackendConfig(
        passes=[InitializedMutableBufferPass(list(initialized))] if initialized else [],
        memory_planning_pass=MemoryPlanningPass(algorithm, share_mutable_buffers=change == "share"),
        do_quant_fusion_and_const_prop=change == "do_quant_fusion_and_const_prop",
        run_reinplace_pass=change == "run_reinplace_pass",
        emit_mutable_buffer_names=change == "share",
    )
    manager = edge.to_executorch(config)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.etrecord")
        manager.get_etrecord().save(str(path))
        return MistakenExport(path.read_bytes(), bytes(manager.buffer))


@on_disk
def saved_graph(model, is_decomposed=False):
    """Return a .pt2, for a model whose mistake makes `to_executorch()` fail."""
    graph, file = torch.export.export(*make(model)), io.BytesIO()
    torch.export.save(graph.run_decompositions() if is_decomposed else graph, file)
    return file.getvalue()
