"""The kinds of operator, which tell the fallbacks that matter from those that do not.

The link step stores them in `operator.op_kind` and `instruction.kernel_kind`.
"""

from collections.abc import Iterable
from functools import cache

#: A standard operator. Outside a delegate, it is a fallback that matters.
ORDINARY = "ordinary"
#: A custom or optimised kernel. Whoever exported the model chose to run it on the CPU.
CUSTOM = "custom"
#: An assert, or arithmetic on sizes and positions. It computes no activation.
BOOKKEEPING = "bookkeeping"
#: A node that a kernel library's passes merged into another node's kernel, or removed.
FUSED = "fused"
KINDS = (ORDINARY, CUSTOM, BOOKKEEPING, FUSED)

#: Backends that are libraries of optimised kernels with no delegate, by how their names begin.
KERNEL_LIBRARIES = {"cortex_m": "Cortex-M"}

#: Namespaces of arithmetic on sizes, whose `add` is not the `add` of tensors.
SCALAR_NAMESPACES = {"executorch_prim", "operator", "math", "builtins", "torch"}
_STANDARD_NAMESPACES = {"aten", "prims", "dim_order_ops", "higher_order", "executorch", ""}
#: These hold both the reference operators that convert a tensor, and kernels that fuse them.
_QUANTIZING_NAMESPACES = {"quantized_decomposed", "torchao", "quant", "pt2e_quant"}
_CONVERSIONS = ("quantize", "dequantize", "choose_qparams", "fake_quant", "convert_element_type")
#: These change a tensor's dtype, or the order of its dimensions in memory.
_RECASTS = {"_to_copy", "_to_dim_order_copy", "_clone_dim_order"}
_VIEWS = (
    "alias as_strided detach expand lift_fresh narrow permute select slice split split_with_sizes "
    "squeeze t transpose unbind unsqueeze view"
)
_COPIES = {"clone", "et_view", *(f"{name}_copy" for name in _VIEWS.split())}
_CHECKS_AND_SIZES = ("_assert", "_functional_assert", "sym_", "_functional_sym_", "_local_scalar")


@cache
def operator_kind(name: str, is_single_number: bool = False) -> str:
    """Classify an operator, such as `aten.add.Tensor`, or a kernel, such as `aten::add.out`.

    Pass `is_single_number` if its result is a tensor of no dimensions, as `positions[0]` is.
    """
    namespace, _, rest = name.replace("::", ".").partition(".")
    base = rest.partition(".")[0]
    if not rest:
        return ORDINARY
    if namespace in SCALAR_NAMESPACES:
        return ORDINARY if base.startswith("et_") else BOOKKEEPING  # et_view takes a tensor.
    if namespace in _QUANTIZING_NAMESPACES:
        return ORDINARY if is_conversion(name) else CUSTOM
    if namespace not in _STANDARD_NAMESPACES:
        return CUSTOM
    reads_a_number = base == "item" or (is_single_number and base in ("select", "select_copy"))
    return BOOKKEEPING if reads_a_number or base.startswith(_CHECKS_AND_SIZES) else ORDINARY


@cache
def is_conversion(name: str) -> bool:
    """Return whether an operator or kernel quantizes a tensor, or dequantizes it."""
    namespace, _, rest = name.replace("::", ".").partition(".")
    return namespace in _QUANTIZING_NAMESPACES and rest.startswith(_CONVERSIONS)


@cache
def is_recast(name: str) -> bool:
    """Return whether an operator or kernel changes only a tensor's dtype or its memory layout."""
    return base_name(name) in _RECASTS


@cache
def is_copy(name: str) -> bool:
    """Return whether an operator or kernel only views or copies a tensor's elements."""
    return base_name(name) in _COPIES


def kernel_library(names: Iterable[str | None]) -> str | None:
    """Return the title of the kernel library to which any of these operators or kernels belongs."""
    distinct = set(filter(None, names))
    libraries = KERNEL_LIBRARIES.items()
    return next((t for start, t in libraries if any(n.startswith(start) for n in distinct)), None)


@cache
def base_name(name: str) -> str:
    """Return `add` for `aten.add.Tensor`, and for `aten::add.out`."""
    parts = name.replace("::", ".").split(".")
    return parts[1] if parts[1:] else parts[0]
