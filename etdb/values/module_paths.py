"""Compare and walk up dotted paths of modules, in time that is linear in their length."""

from collections.abc import Container
from itertools import accumulate

#: Limits both the nesting of modules and the parts of a path, as queries walk both by recursion.
MAX_MODULE_DEPTH = 100


def is_inside(path: str, module: str) -> bool:
    """Return whether a dotted path is `module` or one of its submodules."""
    return f"{path}.".startswith(f"{module}.")


def enclosing(path: str) -> list[str]:
    """Return the modules around a path, outermost first, and then the path itself.

    A weight's name may be deeper than any module is. What lies below that depth is one step.
    """
    return list(accumulate(path.split(".", MAX_MODULE_DEPTH), "{}.{}".format)) if path else []


def nearest(path: str, modules: Container[str]) -> str:
    """Return the path if it is among `modules`, or else the innermost around it that is, or ''."""
    if path in modules:
        return path
    return next((each for each in reversed(enclosing(path)) if each in modules), "")
