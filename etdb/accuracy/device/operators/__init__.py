"""Find the function that computes an operator, by the operator's name.

Most are registered with torch. Those that ExecuTorch and torchao add to common models are written
here in plain torch, so they need neither package, and gradients pass through them.
"""

import inspect
import math
import operator
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import torch

from etdb.accuracy.device.operators import llm, quantized

_ARITHMETIC = "add sub mul truediv floordiv mod neg pos eq ne lt le gt ge and_ or_"
#: These take their arguments by position.
_SCALAR_OPS: dict[str, Callable[..., Any]] = {
    **{f"operator.{name}": getattr(operator, name) for name in _ARITHMETIC.split()},
    **{f"math.{name}": getattr(math, name) for name in ("ceil", "floor", "trunc")},
    **{
        f"torch.sym_{name}": getattr(torch, f"sym_{name}")
        for name in ("int", "float", "max", "min", "not", "ite")
    },
    "builtins.round": round,
}
#: By name, without the overload.
_WRITTEN_HERE: dict[str, Callable[..., Any]] = {
    # ExecuTorch's operators for memory layout, which does not change a number.
    "dim_order_ops._to_dim_order_copy": lambda self, dtype=None, **_: self.to(dtype or self.dtype),
    "dim_order_ops._clone_dim_order": lambda self, **_: self.clone(),
    **quantized.OPERATORS,
    **llm.OPERATORS,
}
#: By namespace, the module that registers its other operators when it is imported.
_PROVIDERS = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao",
    "cortex_m": "executorch.backends.cortex_m.ops.operators",
    "llama": "executorch.extension.llm.custom_ops.custom_ops",
}
#: These reach outside the process, or are not operators of a model.
_FORBIDDEN = (
    *("aten.from_file", "aten.save", "aten._print", "aten.warn", "prim.", "profiler."),
    *("c10d", "_c10d", "debugprims.", "inductor", "export.", "symm_mem."),
)


class Kernel(NamedTuple):
    function: Callable[..., Any]  # Takes the node's arguments as keywords.
    written: tuple[str, ...] = ()  # The arguments that it changes in place.


def find_kernel(op: str) -> Kernel:
    """Return how to compute an operator, or raise an error that says why it cannot be."""
    if op in _SCALAR_OPS:
        return Kernel(lambda **arguments: _SCALAR_OPS[op](*arguments.values()))
    namespace, name, overload = [*op.split("."), "default", "default"][:3]
    if (key := f"{namespace}.{name}") in _WRITTEN_HERE:
        return Kernel(_WRITTEN_HERE[key], llm.WRITTEN_ARGUMENTS.get(key, ()))
    if "empty" in name:
        raise ValueError("its result is uninitialised memory")
    function = find_operator(namespace, name, overload)
    may_be_random = torch.Tag.nondeterministic_seeded in function.tags

    def call(**arguments: Any) -> Any:
        is_off = arguments.get("train") is False or (
            "attention" in name and not arguments.get("dropout_p")
        )
        if may_be_random and not is_off:
            raise ValueError("its result is random")
        return function(**arguments)

    declared = function._schema.arguments
    return Kernel(call, tuple(a.name for a in declared if a.alias_info and a.alias_info.is_write))


def find_operator(namespace: str, name: str, overload: str) -> Any:
    """Return an operator that is registered with torch, importing its provider if need be."""
    if f"{namespace}.{name}".startswith(_FORBIDDEN):
        raise ValueError("etdb does not call it")
    found = _registered(namespace, name, overload)
    if found is None and (provider := _PROVIDERS.get(namespace)):
        try:
            import_module(provider)
        except ImportError as error:
            package = provider.partition(".")[0]
            raise LookupError(
                f"it needs {package}, which cannot be imported ({error}); "
                f"run: pip install {package}"
            ) from error
        found = _registered(namespace, name, overload)
    if found is None:
        raise LookupError("it is not registered; import its library, then use the Python API")
    return found


def parameter_names(kernel: str) -> list[str]:
    """Return the names of a kernel's first parameters, in order, as far as they are known."""
    namespace, _, rest = kernel.partition("::")
    name, _, overload = rest.partition(".")
    if function := llm.OPERATORS.get(f"{namespace}.{name}"):
        parameters = inspect.signature(function).parameters.values()
        return [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
    found = _registered(namespace, name, overload or "default")
    return [argument.name for argument in found._schema.arguments] if found else []


def _registered(*parts: str) -> Any:
    found: Any = torch.ops
    for part in parts:
        found = getattr(found, part, None)
    return found if isinstance(found, torch._ops.OpOverload) else None
