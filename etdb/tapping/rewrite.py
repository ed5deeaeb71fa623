"""Add the chosen nodes to a program's outputs, with ExecuTorch's intermediate-output tap."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from types import SimpleNamespace

import torch
from executorch.devtools import intermediate_output_tap as upstream
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind, OutputSpec, TensorArgument
from torch.utils import _pytree as pytree

from etdb.errors import UsageError
from etdb.ingest.records.taps import KEYS
from etdb.tapping.choice import choose

_COPY = torch.ops.aten.alias_copy.default


def with_taps(original: ExportedProgram, patterns: Sequence[str], inputs: bool) -> ExportedProgram:
    structure = original.call_spec.out_spec
    if structure.context == KEYS:
        raise UsageError("the program is tapped already; tap the original, with all the modules")
    # This decomposes nothing. It gives a new graph without in-place operators, which would
    # overwrite a tapped value before it is returned.
    program: ExportedProgram = original.run_decompositions({})
    program._module_call_graph = copy.deepcopy(program.module_call_graph)
    chosen = choose(program, patterns)
    rule = (chosen.__contains__, upstream.FULL_TENSOR)
    upstream.tap_intermediate_outputs_(program, [rule])
    # ExecuTorch leaves a placeholder operator at each tap, to be stripped after lowering. Whole
    # tensors need none, and stripping now keeps it out of the ETRecord and the partitioner's way.
    upstream.strip_taps_(SimpleNamespace(methods=[None], exported_program=lambda _: program))
    names = [chosen[node] for node in program.graph.nodes if node in chosen]
    names += _return_inputs(program) if inputs else []
    signature = program.module_call_graph[0].signature
    own = pytree.tree_unflatten([0] * structure.num_leaves, structure)
    added = dict.fromkeys(_numbered(names), 0)
    signature.out_spec = pytree.tree_structure(dict(zip(KEYS, (own, added), strict=True)))
    program.validate()  # type: ignore[no-untyped-call]
    return program


def _return_inputs(program: ExportedProgram) -> list[str]:
    """Add a copy of each input tensor to the outputs, and return the inputs' names.

    If an input itself were returned, a runner that gives its own memory to the outputs would
    overwrite it.
    """
    graph, signature = program.graph, program.graph_signature
    output, names = graph.output_node(), []
    first = next(node for node in graph.nodes if node.op != "placeholder")
    for node in graph.find_nodes(op="placeholder"):
        if node.name in signature.user_inputs and isinstance(node.meta["val"], torch.Tensor):
            with graph.inserting_before(first):
                added = graph.call_function(_COPY, (node,))
            added.meta["val"] = _COPY(node.meta["val"])
            output.args = ((*output.args[0], added),)
            spec = OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(added.name), None)
            signature.output_specs.append(spec)
            names.append(node.name)
    program.graph_module.recompile()
    return names


def _numbered(names: Iterable[str]) -> Iterable[str]:
    """Tell apart the values of one module: `relu`, `relu@1`."""
    seen: Counter[str] = Counter()
    for name in names:
        yield f"{name}@{seen[name]}" if seen[name] else name
        seen[name] += 1
