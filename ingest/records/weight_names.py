"""Tell a weight's module and plain name from its qualified name."""

import re

#: Prefixes of the names that export and quantization generate, which include no module path.
_GENERATED = ("_", "lifted_tensor")
#: How torch names what a parametrized weight is computed from, such as its integers and scales.
_PARAMETRIZED = re.compile(r"(^|\.)parametrizations\.([^.]+)\.(?:original\d*|\d+\.[^.]+)$")


def is_generated(name: str) -> bool:
    return "." not in name and name.startswith(_GENERATED)


def plain_name(name: str) -> str:
    """Return `fc.weight` for `fc.parametrizations.weight.original0`, and other names unchanged."""
    while "parametrizations" in name and (plain := _PARAMETRIZED.sub(r"\1\2", name)) != name:
        name = plain
    return name


def module_of(name: str) -> str:
    return plain_name(name).rpartition(".")[0]
