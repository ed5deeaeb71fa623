"""Snapshots made by hand."""

import zlib

import numpy as np

from etdb.accuracy.compare.comparison import compare_snapshots
from etdb.accuracy.compare.matching import match
from etdb.accuracy.compare.tolerance import Tolerance
from etdb.values.snapshots import CallNode, CallValue, Snapshot, Statistics


def value(name, role, array, mode="real_data"):
    array = np.asarray(array)
    with np.errstate(all="ignore"):
        numbers = array.max(), array.min(), array.mean(), np.linalg.norm(array.ravel())
    made = CallValue(
        name, role, str(array.dtype), array.shape, None, Statistics(*map(float, numbers))
    )
    if mode == "real_data":
        made.read = lambda: array
    elif mode == "checksum":
        made.checksum = f"{zlib.crc32(array.tobytes()):08x}"
    return made


def layer(path, op, before, after, weight=None, mode="real_data", children=()):
    node = CallNode(f"Module.{path}.{op}.forward.0", "module", module=path, op=op)
    node.values.append(value(f"{node.name}.input.0", "input", before, mode))
    if weight is not None:
        node.values.append(value(f"{node.name}.parameters.weight", "parameter", weight, mode))
    node.values.append(value(f"{node.name}.output.0", "output", after, mode))
    return adopt(node, children)


def operator(op, inputs, output, mode="real_data"):
    node = CallNode(f"{op}.0.forward", "operator", op=op)
    node.values = [value(f"{node.name}.input.{i}", "input", x, mode) for i, x in enumerate(inputs)]
    node.values.append(value(f"{node.name}.output.0", "output", output, mode))
    return node


def adopt(parent, children):
    parent.children = list(children)
    for child in parent.children:
        child.parent = parent
    return parent


def snapshot(*nodes):
    def completed(parent):
        return [node for child in parent.children for node in (*completed(child), child)]

    root = adopt(CallNode("DefaultModel", "root"), nodes)
    return Snapshot(0, None, root, completed(root))


def compared(ours, theirs, **tolerance):
    """The result for two lists of top-level nodes."""
    target, reference = snapshot(*ours), snapshot(*theirs)
    return compare_snapshots(target, reference, match(target, reference), Tolerance(**tolerance))
