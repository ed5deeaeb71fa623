"""The names and kinds of rows that both the link step and the queries produce."""

from collections.abc import Iterable, Sequence

TOP_LEVEL = "(top level)"
UNKNOWN_MODULE = "(unknown module)"

#: What a row stands for: one module, several that share it, a delegate's time that is tied to no
#: operator, or anything else. Code tests a row's kind, and never the look of its label.
MODULE, SHARED, UNATTRIBUTED, OTHER = "module", "shared", "unattributed", "other"
#: The rest of a delegate call whose backend spent time on its profile, and not on inference.
PROFILING = "profiling"

#: The kinds of graph value that a model holds, as opposed to its inputs and operators' results.
HELD_KINDS = ("parameter", "buffer", "constant")

_NAMES_IN_A_LABEL = 2


def module_label(path: str, depth: int | None = None) -> str:
    return (".".join(path.split(".")[:depth]) if depth else path) or TOP_LEVEL


def shared_label(names: Sequence[str]) -> str:
    """Join the first names, and count the rest: `a + b + 3 more`."""
    more = len(names) - _NAMES_IN_A_LABEL
    return " + ".join([*names[:_NAMES_IN_A_LABEL], *[f"{more} more"] * (more > 0)])


def common_module(paths: Iterable[str]) -> str:
    """Return the innermost module that holds all of `paths`."""
    distinct, shared = set(paths), []
    if len(distinct) == 1:
        return distinct.pop()
    for parts in zip(*(path.split(".") for path in distinct), strict=False):
        if len(set(parts)) > 1:
            break
        shared.append(parts[0])
    return ".".join(shared)


def layer_name(module: str) -> str:
    """Name a module in a sentence, where a bare `0` would read as a number."""
    return f"module {module}" if module[:1].isdigit() else module
