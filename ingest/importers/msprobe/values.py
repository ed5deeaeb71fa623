"""Read the values of a node in msprobe's dump.json, and the files that hold their elements."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

from etdb.errors import InputError
from etdb.ingest.decoding import json_text as js
from etdb.ingest.decoding.span import FormatError, Span, Tensor, named
from etdb.ingest.decoding.torch_pickle import read_saved
from etdb.ingest.records.recording import MissingElementsError, RecordedValue
from etdb.values.snapshots import CallValue, Statistics, as_statistics

TENSOR_FOLDER = "dump_tensor_data"
MAX_DEPTH = 64

#: An entry's key, the role of what it holds, and the word for that in a value's name.
_SECTIONS = (
    ("input_args", "input", "input"),
    ("input_kwargs", "input", "input"),
    ("input", "input", "input"),
    ("parameters", "parameter", "parameters"),
    ("output", "output", "output"),
)
_NOT_SAVED = (None, "-1")
_NON_FINITE = ("nan", "inf", "-inf", "infinity", "-infinity")


class ValueReader:
    """Reads the entries of the dump.json in `folder`."""

    def __init__(self, folder: Path) -> None:
        # The dump's own `dump_data_dir` is stale once the folder has been copied.
        self._tensor_folder = folder.resolve() / TENSOR_FOLDER
        self._types: dict[tuple[Any, ...], tuple[str, tuple[int, ...]]] = {}

    def of_call(self, node: str, entry: js.Object) -> list[CallValue]:
        values: list[CallValue] = []
        for key, role, word in _SECTIONS:
            if key in entry:
                self._collect(values, f"{node}.{word}", role, entry[key])
        return values

    def of_gradients(self, node: str, entry: js.Object) -> list[CallValue]:
        values: list[CallValue] = []
        for parameter, content in entry.items():
            if isinstance(content, list | dict):
                only = content[0] if isinstance(content, list) and len(content) == 1 else content
                self._collect(values, f"{node}.{js.text(parameter)}", "gradient", only)
        return values

    def _collect(
        self, values: list[CallValue], name: str, role: str, item: object, depth: int = 0
    ) -> None:
        if depth > MAX_DEPTH:
            raise FormatError(f"values are nested more than {MAX_DEPTH} deep")
        js.short_name(name)
        if isinstance(item, list):
            for position, inner in enumerate(item):
                self._collect(values, f"{name}.{position}", role, inner, depth + 1)
        elif not isinstance(item, dict):
            if item is not None:
                values.append(_scalar(name, role, type(item).__name__, item))
        elif not isinstance(item.get("type"), str):
            for key, inner in item.items():
                self._collect(values, f"{name}.{js.text(key)}", role, inner, depth + 1)
        elif "shape" in item:
            values.append(self._tensor(name, role, item))
        else:
            content = item.get("value", item.get("group_ranks"))
            values.append(_scalar(name, role, js.text(item["type"]), content))

    def _tensor(self, name: str, role: str, item: js.Object) -> CallValue:
        dtype, shape = self._type_of(item)
        value = RecordedValue(name, role, dtype, shape, None, _statistics(item))
        if isinstance(requires_grad := item.get("requires_grad"), bool):
            value.requires_grad = requires_grad
        if "md5" in item:
            value.checksum = js.optional_text(item["md5"], "a checksum") or None
        if item.get("data_name") not in _NOT_SAVED:
            path = self._path_of(js.text(item["data_name"], "a file's name"))
            value.elements = partial(_read_elements, path, dtype, shape)
        return value

    def _type_of(self, item: js.Object) -> tuple[str, tuple[int, ...]]:
        """Return a tensor's dtype and shape. Cached: a dump has many tensors and few types."""
        key = item.get("dtype"), *js.sequence(item["shape"], "a shape")
        try:
            return self._types[key]
        except (KeyError, TypeError):
            dtype = js.text(key[0], "a dtype").removeprefix("torch.")
            shape = tuple(js.integer(size, "a size") for size in key[1:])
            return self._types.setdefault(key, (dtype, shape))

    def _path_of(self, data_name: str) -> Path:
        path = Path(os.path.realpath(self._tensor_folder / data_name))
        if path.parent != self._tensor_folder:
            raise FormatError(f"the data_name {data_name!r} leads outside {TENSOR_FOLDER}")
        return path


def _scalar(name: str, role: str, kind: str, content: object) -> CallValue:
    try:
        literal = js.text(content) if isinstance(content, str) else json.dumps(content)
    except RecursionError as error:
        raise FormatError("a value is nested too deeply") from error
    if isinstance(content, float):
        literal = str(content)  # Not JSON's spelling of NaN and infinity.
    return CallValue(name, role, kind, literal=literal)


def _statistics(item: js.Object) -> Statistics:
    numbers = item.get("Max"), item.get("Min"), item.get("Mean"), item.get("Norm")
    high, low, mean, norm = numbers
    are_plain = type(high) is type(low) is type(mean) is type(norm) is float
    return as_statistics(numbers if are_plain else map(_number, numbers))


def _number(content: Any) -> float | None:
    if content is None or type(content) is float:
        return content
    if isinstance(content, str) and content.lower() in _NON_FINITE:
        return float(content)
    return float(content if isinstance(content, bool) else js.integer(content, "a statistic"))


def _read_elements(path: Path, dtype: str, shape: tuple[int, ...]) -> Tensor:
    with named(path):
        if not path.is_file():
            raise MissingElementsError(f"{path.name} is not in {TENSOR_FOLDER}")
        saved = read_saved(Span.of_file(path))
    if not isinstance(saved, Tensor):
        raise InputError(str(path), "it holds something other than one tensor")
    if (saved.dtype, saved.shape) != (dtype, shape):
        raise MissingElementsError(
            f"{path.name} holds {saved.dtype} {list(saved.shape)}, not {dtype} {list(shape)}"
        )
    return saved
