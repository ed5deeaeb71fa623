"""Find the graph's operators behind each operation of a Core ML model.

A debug handle says, where the blob has them. It has none if methods share the model, or if
coremltools compressed its weights after converting it. Names and data flow say then.
"""

import math
from collections.abc import Iterable, Sequence

from etdb.ingest.backends.coreml.blob import graph_name
from etdb.ingest.records.kernels import op_family
from etdb.ingest.records.ops import Op, group_by_handle
from etdb.ingest.records.program import BackendOp
from etdb.store.rows import grouped

_CONVOLUTIONS = {"convolution", "conv1d", "conv2d", "conv3d"}
_TRANSPOSED = {"convolution", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"}
#: The operations into which coremltools folds what follows, with the families that they come from.
_LAYERS = {
    "conv": _CONVOLUTIONS,
    "conv_transpose": _TRANSPOSED,
    "linear": {"linear", "addmm", "matmul", "mm"},
}
#: The most operators that are folded into one layer, such as a batch norm, a scale and a bias.
_MAX_FOLDED = 4
_MAX_UNMARKED = 16

Sources = list[Sequence[Op]]  # For each operation.


def find_sources(
    ops: Sequence[BackendOp], operators: Sequence[Op], handles: Sequence[int]
) -> Sources:
    """Return each operation's operators: several if it is one of them, and none if unknown."""
    by_handle = group_by_handle([op for op in operators if op.handle is not None])
    if any(op.debug_handle is not None for op in ops):
        return _unfolded(ops, [_among(op, by_handle.get(op.debug_handle, [])) for op in ops])
    found = _unfolded(ops, _by_name(ops, operators))
    ordered = [op for handle in dict.fromkeys(handles) for op in by_handle.get(handle, ())]
    _pair_linears(ops, found, ordered or operators)
    _place_by_readers(ops, found, operators)
    return found


def _among(op: BackendOp, operators: list[Op]) -> list[Op]:
    """Choose among the operators that share a handle."""
    name = graph_name(op.output_name or "")
    return [each for each in operators if each.name == name] or _computing(operators)


def _computing(operators: list[Op]) -> list[Op]:
    """Leave out the (de)quantize nodes that share a handle with the operator they surround."""
    return [op for op in operators if "quantize" not in op.op] or operators


def _unfolded(ops: Sequence[BackendOp], found: Sources) -> Sources:
    """Give each layer its own operator, where it is marked as the last one folded into it."""
    marked = {operator for own in found for operator in own}
    layers = list(found)
    for position, (op, own) in enumerate(zip(ops, found, strict=True)):
        if op.op in _LAYERS and own and (layer := _layer_before(own, _LAYERS[op.op], marked)):
            layers[position] = [layer]
    return layers


def _layer_before(operators: Sequence[Op], families: set[str], marked: set[Op]) -> Op | None:
    for _ in range(_MAX_FOLDED + 1):
        if layers := [op for op in operators if op_family(op.op) in families]:
            return layers[0] if len(layers) == 1 else None
        operators = list(_producers(operators) - marked)
    return None


def _by_name(ops: Sequence[BackendOp], operators: Sequence[Op]) -> Sources:
    """Find the operations that give an operator's result, and so were named after it."""
    by_name = {operator.name: operator for operator in operators}
    named = [by_name.get(graph_name(op.output_name or "")) for op in ops]
    if not all(_fits(op, each) for op, each in zip(ops, named, strict=True) if each):
        return [[] for _ in ops]  # The partition's nodes were numbered afresh.
    return [[each] if each else [] for each in named]


def _fits(op: BackendOp, operator: Op) -> bool:
    if op.shape is None or operator.shape is None:
        return True
    return math.prod(op.shape) == math.prod(map(int, operator.shape))


def _pair_linears(ops: Sequence[BackendOp], found: Sources, operators: Sequence[Op]) -> None:
    """Pair the linear layers in order, since coremltools only numbers them."""
    positions = [at for at, op in enumerate(ops) if op.op == "linear"]
    taken = {operator for at in positions for operator in found[at]}
    unplaced = [at for at in positions if not found[at]]
    linears = [op for op in operators if op_family(op.op) == "linear" and op not in taken]
    pairs = list(zip(unplaced, linears, strict=False))
    if len(unplaced) == len(linears) and all(_fits(ops[at], linear) for at, linear in pairs):
        for at, linear in pairs:
            found[at] = [linear]


def _place_by_readers(ops: Sequence[BackendOp], found: Sources, operators: Sequence[Op]) -> None:
    """Place the rest. Each is a step of its reader's operator, or of an unmarked one before it."""
    marked = {operator for own in found for operator in own}
    # What follows a placed operation cannot be from the part of the graph that computes constants.
    following: set[Op] = set()
    for operator in operators:
        if any(each in marked or each in following for each, _ in operator.inputs):
            following.add(operator)
    follows: list[bool] = []
    for op, own in zip(ops, found, strict=True):
        follows.append(bool(own) or any(follows[each] for each in op.inputs))
    unmarked = {True: following - marked, False: set(operators) - marked}
    readers = grouped((each, at) for at, op in enumerate(ops) for each in op.inputs)
    for at in reversed(range(len(ops))):
        if not found[at] and (placed := [found[each] for each in readers[at] if found[each]]):
            regions = (_with_unmarked(own, unmarked[follows[at]]) for own in placed)
            found[at] = _computing(sorted(set.intersection(*regions), key=lambda op: op.id))


def _with_unmarked(operators: Sequence[Op], unmarked: set[Op]) -> set[Op]:
    """Return the operators with the unmarked ones that lead to them; none if those are many."""
    region, new = set(operators), set(operators)
    while new and len(region) <= _MAX_UNMARKED:
        new = (_producers(new) & unmarked) - region
        region |= new
    return set() if new else region


def _producers(operators: Iterable[Op]) -> set[Op]:
    return {producer for operator in operators for producer, _ in operator.inputs}
