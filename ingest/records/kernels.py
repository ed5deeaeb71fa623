"""Match kernels to graph operators by *family*: `aten::add.out` and `aten.add.Tensor` are `add`."""

import json
from functools import cache

from etdb.values.operator_kinds import SCALAR_NAMESPACES

#: Export puts one of these around an operator that writes to its arguments.
WRAPPERS = ("higher_order.auto_functionalized", "higher_order.auto_functionalized_v2")
#: The kernel that copies a mutated buffer's new value into it.
WRITE_BACK = "aten::copy_"
#: ExecuTorch's LLM kernels that write to a KV cache, by how their names begin. Their caches have
#: the layout [batch, position, head, channel].
CACHE_UPDATES = ("update_cache", "sdpa_with_kv_cache")
#: Namespaces whose kernels come straight from a node. Others may be made by a late pass.
_PLAIN_NAMESPACES = {"aten", "dim_order_ops", "executorch_prim", ""}
_SYNONYMS = {
    "_to_dim_order_copy": "_to",
    "_clone_dim_order": "clone",
    "_empty_dim_order": "empty",
    "et_view": "view",
    "item": "_local_scalar_dense",
}
#: These rearrange or cast a tensor, and keep its elements.
LAYOUT_FAMILIES = {
    *("permute", "t", "transpose", "view", "reshape", "_unsafe_view", "flatten", "expand"),
    *("unsqueeze", "squeeze", "clone", "contiguous", "alias", "detach", "lift_fresh", "_to", "to"),
}
#: What a linear layer is decomposed into, between views. After the record is taken, ExecuTorch's
#: LLM exporter turns these back into one `linear` kernel.
DECOMPOSED_LINEAR = ("mm", "addmm")
#: `to_executorch()` can drop these nodes, so that they are neither a kernel nor delegated.
_VANISHING = {
    "_to",
    "clone",
    "alias",
    "detach",
    "slice",
    "dropout",
    "lift_fresh",
    "_assert_scalar",
    "_assert_tensor_metadata",
    "_assert_async",
    "sym_constrain_range",
    "sym_constrain_range_for_size",
    "sym_size",
}


@cache
def _split(name: str) -> tuple[str, str]:
    """Return the namespace and base name of a kernel, such as "aten::add.out" or "add.out"."""
    namespace, _, rest = name.rpartition("::")
    return namespace, rest.partition(".")[0]


def _family(namespace: str, base: str) -> str:
    if base in _SYNONYMS:
        return _SYNONYMS[base]
    if not base.endswith("__"):
        base = base.removesuffix("_")  # In place.
    base = base.removesuffix("_copy")
    return f"scalar {base}" if namespace in SCALAR_NAMESPACES else base


@cache
def kernel_family(kernel: str) -> str:
    return _family(*_split(kernel))


@cache
def op_family(op: str) -> str:
    namespace, _, rest = op.partition(".")
    return _family(namespace, rest.partition(".")[0] or namespace)


def wrapped_op(arguments: str) -> str | None:
    """Return the operator that one of the `WRAPPERS` calls, given its stored arguments."""
    first = next(iter(json.loads(arguments).values()), None)
    name = first.get("text") if isinstance(first, dict) else None
    return name if isinstance(name, str) else None


def is_free(family: str) -> bool:
    """Return whether nodes of this family usually need no instruction with a handle."""
    return family in ("getitem", "view")


def is_dynamic_view(kernel: str | None) -> bool:
    """Return whether it is a view with a dynamic shape, which only sets a tensor's sizes."""
    return kernel is not None and _split(kernel)[1] == "et_view"


def makes_constant(family: str) -> bool:
    """Return whether such a node reads no tensor, so that a late pass may compute it once."""
    return family in ("scalar_tensor", "full", "zeros", "ones", "arange")


@cache
def can_vanish(family: str) -> bool:
    return is_free(family) or family in _VANISHING or family.startswith("scalar ")


def is_added_by_emitter(kernel: str) -> bool:
    """Return whether the emitter adds this kernel with no node, as for a write-back or counter."""
    return kernel_family(kernel) in ("copy", "sym_size") or _split(kernel)[0] == "executorch_prim"


def can_implement(kernel: str, ops: list[str]) -> bool:
    """Return whether lowering could have made `kernel` from the operators that share a handle."""
    if kernel_family(kernel) in map(op_family, ops) or kernel_family(kernel) == "copy":
        return True
    if kernel_family(kernel) == "linear" and any(op_family(op) in DECOMPOSED_LINEAR for op in ops):
        return True
    # Passes that run after the record is taken fuse quantized patterns into kernels of their own.
    namespace, base = _split(kernel)
    is_quantized = "quantize" in base or any("quantize" in op for op in ops)
    return namespace not in _PLAIN_NAMESPACES or (not namespace and is_quantized)


@cache
def same_kernel(one: str, other: str) -> bool:
    """Compare kernel names. Events omit the namespace and the default overload."""
    names = {k.rpartition("::")[2].removesuffix(".default") for k in (one, other)}
    return len(names) == 1
