"""What ExecuTorch's memory planner leaves on a live program."""

import operator

from executorch.exir import memory as planner_ops
from executorch.exir.memory_planning import get_node_tensor_specs


def memory_plan(program):
    """The bytes that the planner keeps live at each instruction, and each tensor's place."""
    nodes = list(program.graph.nodes)
    calls = [
        index
        for index, node in enumerate(nodes)
        if node.op == "call_function"
        and node.target not in (planner_ops.alloc, planner_ops.view, operator.getitem)
    ]
    # The output node can have specs of its own, which are never emitted.
    own = {
        node: [s for s in get_node_tensor_specs(node) if s.mem_id is not None]
        for node in nodes[:-1]
    }
    specs = {id(spec): spec for node in own for spec in own[node]}.values()
    ends = {id(spec): spec.lifetime[1] for spec in specs}
    # The planner keeps a result that nothing reads until its siblings are picked out.
    picked = {id(spec) for node in own if node.target is operator.getitem for spec in own[node]}
    for index in calls:
        if len(own[nodes[index]]) > 1:
            ends |= {id(spec): index for spec in own[nodes[index]] if id(spec) not in picked}
    live = [
        sum(spec.nbytes() for spec in specs if spec.lifetime[0] <= index <= ends[id(spec)])
        for index in calls
    ]
    return live, sorted((spec.mem_id, spec.mem_offset, spec.nbytes()) for spec in specs)
