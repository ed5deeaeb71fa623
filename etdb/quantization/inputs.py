"""Choose the inputs on which a graph is evaluated, and read them one case at a time."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa

from etdb.accuracy.device.stored_graph import StoredGraph
from etdb.errors import InputError, UsageError
from etdb.ingest.decoding.span import Tensor
from etdb.ingest.records.program import Method, ProgramTensor
from etdb.queries.catalog.contents import array_of
from etdb.queries.catalog.logged import read_cases
from etdb.runner.cases import given_case
from etdb.store import schema as s
from etdb.store.rows import Row, rows_with
from etdb.text.numbers import counted
from etdb.values import dtypes
from etdb.values.literals import fits_shape, parse_scalar, parse_shape, shape_text

_RANDOM = "random input"
#: The origins of stored cases, best first, with what a case is called and whether it is made up.
_ORIGINS = {
    "bundle": ("bundled case", False),
    "record": ("recorded input", False),
    "given": ("earlier run's input", False),
    "example": ("example input", True),
    "seeded": (_RANDOM, True),
}
_SUFFIXES = (".npy", ".npz")
_RANDOM_CASES = 4


@dataclass(frozen=True)
class Inputs:
    """Cases that can be iterated again and again. Each has a value for every input of the graph."""

    readers: Sequence[Callable[[], list[Any]]]
    noun: str = "input"
    #: Whether they are random, or may well be, as the example inputs of an export are.
    is_made_up: bool = False

    def __iter__(self) -> Iterator[list[Any]]:
        return (read() for read in self.readers)

    @property
    def count(self) -> int:
        return len(self.readers)

    @property
    def is_random(self) -> bool:
        return self.noun == _RANDOM

    @property
    def description(self) -> str:
        label = " (made up)" if self.is_random else " (possibly made up)"
        return counted(self.count, self.noun) + label * self.is_made_up


class InputSignature:
    """The inputs that a method's graph takes."""

    def __init__(self, connection: sa.Connection, graph: StoredGraph, stage: Row) -> None:
        self._name = stage.method
        self._values = graph.top_level("input")
        symbols = rows_with(connection, s.symbol.c.stage_id, stage.id)
        self._bounds = {row.name: row.upper_bound for row in symbols if row.upper_bound}
        self.tensor_count = sum(value.shape is not None for value in self._values)
        self.count = len(self._values)

    def float_shapes(self) -> list[tuple[int, ...]] | None:
        """Return the tensors' shapes, if all are floats of fixed sizes and no scalar varies."""
        shapes = []
        for value in self._values:
            if value.shape is None and exported_scalar(value) is not None:
                continue
            shape = parse_shape(value.shape)
            if shape is None or "float" not in value.dtype or str in map(type, shape):
                return None
            shapes.append(tuple(map(int, shape)))
        return shapes

    def convert(self, values: Sequence[Any]) -> list[Any]:
        """Check and convert a case as `etdb run` does, and return its arrays and scalars."""
        method = Method(self._name, [], {}, [], list(range(self.count)), [], {}, [])
        for index, value in enumerate(self._values):
            if (shape := parse_shape(value.shape)) is not None:
                sizes = [
                    n if isinstance(n, int) else self._bounds.get(n, sys.maxsize) for n in shape
                ]
                is_dynamic = any(isinstance(size, str) for size in shape)
                method.tensors[index] = ProgramTensor(value.dtype, tuple(sizes), is_dynamic)
            elif (scalar := exported_scalar(value)) is not None:
                method.scalars[index] = scalar
        case: list[Any] = list(given_case(method, values).inputs)
        for index, (each, value) in enumerate(zip(case, self._values, strict=True)):
            if not isinstance(each, Tensor):
                continue
            if not fits_shape(shape_text(each.shape), value.shape):  # A fixed size is too small.
                wanted = value.shape.replace('"', "")
                what = f"input {index} of {self._name}"
                raise UsageError(f"{what} must be {wanted}, not {list(each.shape)}")
            case[index] = dtypes.to_array(each.data.read(), each.dtype).reshape(each.shape).copy()
        return case


def exported_scalar(value: Row) -> dtypes.Scalar | None:
    """Return a scalar input's value at export, or None if it is symbolic."""
    if value.literal is None or (value.dtype == "int" and not value.literal.lstrip("-").isdigit()):
        return None
    return parse_scalar(
        value.dtype, value.literal if value.dtype == "str" else value.literal.lower()
    )


def given_inputs(signature: InputSignature, given: Sequence[Any]) -> Inputs:
    """Divide the user's files, folders, arrays and tuples into cases.

    A tuple, a .npz file and each entry of a folder are whole cases. Other items are taken in order,
    as many at a time as the method has inputs.
    """
    cases: list[Sequence[Any]] = []
    loose = []
    for item in given:
        if isinstance(item, tuple):
            cases.append(item)
        elif isinstance(item, str | os.PathLike) and Path(item).is_dir():
            cases += _cases_in(Path(item))
        elif isinstance(item, str | os.PathLike) and Path(item).suffix.lower() == ".npz":
            cases.append([item])
        else:
            loose.append(item)
    size = signature.count if len(loose) == signature.count else signature.tensor_count or 1
    cases += [loose[start : start + size] for start in range(0, len(loose), size)]
    inputs = Inputs([partial(_read_given, signature, case) for case in cases])
    for _ in inputs:  # Report a bad file now, and not after minutes of work.
        pass
    return inputs


def _cases_in(folder: Path) -> list[list[Path]]:
    """Return a case for each array file in the folder, and for each subfolder that has any."""
    try:
        entries = _visible_entries(folder)
        groups = [_visible_entries(entry) if entry.is_dir() else [entry] for entry in entries]
    except OSError as error:
        raise InputError(error.filename, error.strerror or "it cannot be read") from error
    cases = [[path for path in group if path.suffix.lower() in _SUFFIXES] for group in groups]
    if not any(cases):
        raise UsageError(f"{folder} holds no .npy or .npz file")
    return [case for case in cases if case]


def _visible_entries(folder: Path) -> list[Path]:
    """List a folder by name, with numbers in order: 2.npy comes before 10.npy."""
    entries = (entry for entry in folder.iterdir() if not entry.name.startswith("."))
    return sorted(entries, key=lambda entry: re.sub(r"\d+", lambda n: n[0].zfill(20), entry.name))


def _read_given(signature: InputSignature, case: Sequence[Any]) -> list[Any]:
    try:
        values = signature.convert(case)
        for index, value in enumerate(values):
            if isinstance(value, np.ndarray) and np.isnan(value).any():
                raise UsageError(f"input {index} holds NaN, so its error cannot be measured")
    except UsageError as error:
        if files := [os.fspath(item) for item in case if isinstance(item, str | os.PathLike)]:
            raise UsageError(f"{', '.join(files)}: {error}") from None
        raise
    return values


def random_inputs(signature: InputSignature) -> Inputs | None:
    """Return seeded normal values. Token ids, masks and sizes cannot usefully be made up."""
    shapes = signature.float_shapes()
    if shapes is None:
        return None

    def draw(seed: int) -> list[Any]:
        random = np.random.default_rng(seed)
        return signature.convert([random.standard_normal(shape) for shape in shapes])

    return Inputs([partial(draw, seed) for seed in range(_RANDOM_CASES)], _RANDOM, is_made_up=True)


def stored_inputs(
    connection: sa.Connection, signature: InputSignature, method_id: int
) -> Inputs | None:
    """Return the most realistic kind of inputs that is stored for the method, if there are any."""
    origins = {
        row.id: row.origin for row in rows_with(connection, s.test_case.c.method_id, method_id)
    }
    cases = read_cases(connection, method_id)

    def read(rows: Sequence[Row]) -> list[Any]:
        return signature.convert([array_of(connection, row) for row in rows])

    for origin, (noun, is_made_up) in _ORIGINS.items():
        found = [case["input"] for id_, case in cases.items() if origins[id_] == origin]
        distinct = {tuple((r.sha256, r.literal) for r in rows): rows for rows in found if rows}
        if distinct:
            return Inputs([partial(read, rows) for rows in distinct.values()], noun, is_made_up)
    return None
