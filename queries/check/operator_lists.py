"""Read a build's list of operators: a selection, a kernel library's YAML, or plain names."""

import math
import os
import re
from dataclasses import dataclass, field
from itertools import product, takewhile
from typing import Any

import msgspec
import yaml

from etdb.errors import InputError
from etdb.options import read_option_file
from etdb.text.bounded_yaml import YamlLimitError, load_yaml

#: The dtypes and dimensions in all the keys of a file's specialized kernels. A key has about 15.
_MAX_KEY_NUMBERS = 1_000_000
_FORMS = "give a selected_operators.yaml, a functions.yaml, or names such as aten::add.out"
_NAME = re.compile(r"(\w+::)?\w+(\.\w+)*")
#: A comment, or the start of the CMake setting as a command line or CMakeCache.txt has it.
_NOT_NAMES = re.compile(r"#.*|(-D)?EXECUTORCH_SELECT_OPS_LIST(:STRING)?=")
#: The dtypes that a library's YAML may specialize a kernel for, with their numbers in a key.
_DTYPE_NUMBERS = {
    "Byte": 0,
    "Char": 1,
    "Short": 2,
    "Int": 3,
    "Long": 4,
    "Float": 6,
    "Double": 7,
    "Bool": 11,
}


@dataclass
class OperatorList:
    """One library of a build. A kernel's keys are empty if it takes any dtype and dim order."""

    file: str
    #: The kernels that it picks from a library that has them, with the keys that it lists.
    selected: dict[str, list[str]] = field(default_factory=dict)
    #: The kernels that it binds to code, with the only keys that the code accepts.
    defined: dict[str, list[str]] = field(default_factory=dict)
    selects_all: bool = False


class _ListedOperator(msgspec.Struct):
    is_root_operator: bool = True
    include_all_overloads: bool = True


class _Selection(msgspec.Struct):
    operators: dict[str, _ListedOperator] = {}
    et_kernel_metadata: dict[str, list[str]] = {}
    include_all_operators: bool = False


class _Kernel(msgspec.Struct):
    #: By argument: the aliases of its dtype and of its dim order.
    arg_meta: dict[str, tuple[str, str]] | None = None


class _Function(msgspec.Struct):
    op: str | None = None
    func: str | None = None
    kernels: list[_Kernel] = []
    dispatch: dict[str, str] = {}
    type_alias: dict[str, list[str]] = {}
    dim_order_alias: dict[str, list[int]] = {}


def read_operator_list(path: str | os.PathLike[str]) -> OperatorList:
    file = os.fspath(path)
    # Text pasted from a web page has no-break spaces, which YAML takes for part of a name.
    text = read_option_file(path, "a list of operators", 1).replace("\xa0", " ")
    words = re.findall(r"[^\s,;\"']+", _NOT_NAMES.sub("", text))
    if not words:
        raise InputError(file, f"is empty; {_FORMS}")
    try:
        return _interpret(file, words if all(map(_NAME.fullmatch, words)) else _load(file, text))
    except msgspec.ValidationError as error:
        raise InputError(file, f"is not a list of operators: {error}") from error


def _load(file: str, text: str) -> Any:
    try:
        document = load_yaml(text)
    except YamlLimitError as error:
        raise InputError(file, str(error)) from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(file, f"line {line}: neither names nor YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(file, f"is not a list of operators; {_FORMS}") from error
    # YAML reads names as one long string, whatever else is among them.
    return re.findall(r"[^\s,;]+", document) if isinstance(document, str) else document


def _interpret(file: str, document: Any) -> OperatorList:
    if isinstance(document, dict) and document.keys() & {"operators", "include_all_operators"}:
        return _from_selection(file, msgspec.convert(document, _Selection))
    if not isinstance(document, list):
        raise InputError(file, f"is not a list of operators; {_FORMS}")
    found = OperatorList(file)
    entries = msgspec.convert(document, list[str | _Function])
    if (
        sum(_key_numbers(each) for each in entries if isinstance(each, _Function))
        > _MAX_KEY_NUMBERS
    ):
        raise InputError(file, f"its kernel keys would hold over {_MAX_KEY_NUMBERS:,} numbers")
    for entry in entries:
        if isinstance(entry, _Function):
            _add_function(found, entry)
        elif _NAME.fullmatch(entry):
            found.selected[entry] = []
        else:
            raise InputError(file, f"{entry[:80]!r} is not the name of an operator; {_FORMS}")
    return found


def _from_selection(file: str, selection: _Selection) -> OperatorList:
    """Keep what ExecuTorch's code generator would: a root operator that has kernel keys."""
    found = OperatorList(file, selects_all=selection.include_all_operators)
    for name, keys in selection.et_kernel_metadata.items():
        family = selection.operators.get(name.partition(".")[0])
        entry = selection.operators.get(name)
        if entry is None and family and family.include_all_overloads:
            entry = family
        if keys and (found.selects_all or (entry and entry.is_root_operator)):
            # The generator reads an operator's dtypes up to the first key that is `default`.
            found.selected[name] = list(takewhile(lambda key: "/" in key, keys))
    return found


def _add_function(found: OperatorList, entry: _Function) -> None:
    name = (entry.op or entry.func or "").partition("(")[0].strip()
    if not name:
        raise InputError(found.file, "has an entry with neither `op` nor `func`")
    name = name if "::" in name else f"aten::{name}"
    if not entry.kernels and not entry.dispatch:
        found.selected[name] = []
        return
    specialized = [kernel.arg_meta for kernel in entry.kernels if kernel.arg_meta]
    try:
        keys = [key for arguments in specialized for key in _keys(entry, arguments)]
    except KeyError as error:
        raise InputError(found.file, f"{name} uses {error}, which is no alias or dtype") from error
    found.defined[name] = keys if len(specialized) == len(entry.kernels) else []


def _key_numbers(entry: _Function) -> int:
    """Count the numbers in a function's keys, without making them."""
    total = 0
    for arguments in (kernel.arg_meta.values() for kernel in entry.kernels if kernel.arg_meta):
        aliases = {alias for alias, _ in arguments}
        keys = math.prod(len(entry.type_alias.get(alias, ())) for alias in aliases)
        total += keys * sum(1 + len(entry.dim_order_alias.get(order, ())) for _, order in arguments)
    return total


def _keys(entry: _Function, arguments: dict[str, tuple[str, str]]) -> list[str]:
    """Return a specialized kernel's keys: one for each choice of a dtype for each alias."""
    aliases = sorted({alias for alias, _ in arguments.values()})
    choices = [entry.type_alias[alias] for alias in aliases]
    keys = []
    for choice in product(*choices):
        dtypes = dict(zip(aliases, choice, strict=True))
        tensors = (
            f"{_DTYPE_NUMBERS[dtypes[alias]]};{','.join(map(str, entry.dim_order_alias[order]))}"
            for alias, order in arguments.values()
        )
        keys.append(f"v1/{'|'.join(tensors)}")
    return keys
