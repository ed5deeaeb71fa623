"""Match an operator's name in any of its common spellings."""

import re
from functools import cache

from etdb.errors import UsageError

_DIALECTS = re.compile(
    r"^(torch_ops|executorch_exir_dialects_(edge|backend)_+ops|exir_ops_(edge|backend))(_|$)"
)
_SEPARATORS = re.compile(r"::|\.")
_OVERLOAD = re.compile(r"(?:\.|::)\w+\.(\w+)$|[._](default|tensor|scalar)$", re.IGNORECASE)
_OPTIONAL_NAMESPACES = ("aten", "higher_order", "operator")


def normalize(spelling: str) -> str:
    """Turn `torch.ops.aten.select.int` or `aten::select.int` into `aten_select_int`."""
    name = _DIALECTS.sub("", _SEPARATORS.sub("_", spelling.strip().lower()))
    if not name:
        raise UsageError(f"{spelling!r} names no operator")
    return name


def is_out_variant(spelling: str) -> bool:
    return normalize(spelling).endswith("_out")


@cache
def _spellings(op: str) -> frozenset[str]:
    """Return the operator's names with and without its overload and its namespace."""
    parts = op.lower().split(".")
    names = {"_".join(parts), "_".join(parts[:2])}
    if len(parts) > 1:
        names |= {"_".join(parts[1:]), parts[1]}
    else:
        names.add(f"higher_order_{op}")
    return frozenset(names)


def _as_operator(kernel: str, spelling: str) -> str:
    """Name a kernel as the operator that it runs, whose overload is not the kernel's own.

    The program calls `aten::add.out` for `aten.add.Tensor`, so the overload that is asked for fits.
    """
    if "::" not in kernel:
        return kernel
    name = kernel.replace("::", ".")
    base = ".".join(name.split(".")[:2])
    asked = _OVERLOAD.search(spelling.strip().rstrip("."))
    overload = asked and (asked[1] or asked[2])
    is_other = overload and not overload.endswith("out") and not base.endswith(overload)
    return f"{base}.{overload}" if is_other else name


def matches(op: str, spelling: str) -> bool:
    return normalize(spelling) in _spellings(_as_operator(op, spelling))


def begins_with(op: str, prefix: str) -> bool:
    """Test a prefix: `aten.add` matches `aten.addmm.default` too, but `aten.add.` does not."""
    op = _as_operator(op, prefix)
    if prefix.endswith(".") and matches(op, prefix[:-1]):
        return True
    wanted = normalize(prefix)
    if prefix.endswith((".", "::")):
        return wanted == f"{op.partition('.')[0].lower()}_"
    namespace, _, rest = op.partition(".")
    names = [op, rest] if namespace in _OPTIONAL_NAMESPACES else [op]
    return matches(op, prefix) or any(
        name.lower().replace(".", "_").startswith(wanted) for name in names
    )
