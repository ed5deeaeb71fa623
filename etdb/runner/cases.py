"""Build a method's test cases: from the user's inputs, from its bundle, or from a random seed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.errors import UsageError
from etdb.ingest.decoding.arrays import read_arrays
from etdb.ingest.decoding.span import Span, Tensor, named
from etdb.ingest.records.program import Method, ProgramTensor
from etdb.notes import note
from etdb.store import schema as s
from etdb.store.blobs import read_blob
from etdb.store.rows import Row
from etdb.text.numbers import counted
from etdb.values.dtypes import Scalar
from etdb.values.literals import parse_scalar, parse_sizes


@dataclass
class Case:
    method: str
    origin: str  # As in the `test_case` table.
    position: int
    inputs: list[Tensor | Scalar | None]
    expected: list[Tensor | Scalar] = field(default_factory=list)
    id: int | None = None  # If it is stored already.


def _is_bundled_for(method: Row) -> sa.ColumnElement[bool]:
    return sa.and_(s.test_case.c.method_id == method.id, s.test_case.c.origin == "bundle")


def has_bundled_cases(connection: sa.Connection, method: Row) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(_is_bundled_for(method)))))


def bundled_cases(connection: sa.Connection, method: Row) -> list[Case]:
    own = _is_bundled_for(method)
    cases = {
        row.id: Case(method.name, row.origin, row.position, [], id=row.id)
        for row in connection.execute(sa.select(s.test_case).where(own).order_by("position"))
    }
    query = sa.select(s.tensor).join(s.test_case).where(own).order_by(s.tensor.c.id)
    for row in connection.execute(query).all():
        case, value = cases[row.test_case_id], _read_value(connection, row)
        if row.kind == "input":
            case.inputs.append(value)
        else:
            case.expected.append(value)
    return list(cases.values())


def _read_value(connection: sa.Connection, row: Row) -> Tensor | Scalar:
    if row.literal is not None:
        return parse_scalar(row.dtype, row.literal)
    shape = parse_sizes(row.shape) or ()
    return Tensor(row.dtype, shape, Span.of_bytes(read_blob(connection, row.blob_id)))


def seeded_case(method: Method, seed: int) -> Case:
    """Draw random inputs. Integers are 0 or 1, as they are often indices; scalars are kept."""
    random = np.random.default_rng(seed)

    def draw(tensor: ProgramTensor) -> NDArray[Any]:
        if "float" in tensor.dtype:
            return random.standard_normal(tensor.shape)
        return random.integers(2, size=tensor.shape)

    note(f"{method.name} has no bundled cases, so it runs on values from the seed {seed}")
    arrays = [draw(method.tensors[index]) for index in method.inputs if index in method.tensors]
    return Case(method.name, "seeded", 0, convert_inputs(method, arrays))


def given_case(method: Method, given: Sequence[Any]) -> Case:
    """Make a case from the user's inputs. Omitted scalars keep their exported values."""
    values = [value for item in given for value in _load_input(item)]
    tensors = sum(index in method.tensors for index in method.inputs)
    if len(values) not in (tensors, len(method.inputs)):
        raise UsageError(f"{method.name} takes {counted(tensors, 'tensor')}, not {len(values)}")
    return Case(method.name, "given", 0, convert_inputs(method, values))


def _load_input(item: Any) -> list[Any]:
    if isinstance(item, str | os.PathLike):
        with named(os.fspath(item)):
            return read_arrays(Span.of_file(Path(item)))
    if hasattr(item, "detach"):  # A torch tensor. numpy has no bfloat16.
        return [(item.detach().float() if "bfloat" in str(item.dtype) else item.detach()).numpy()]
    return [item]


def convert_inputs(method: Method, values: Sequence[Any]) -> list[Tensor | Scalar | None]:
    has_scalars = len(values) == len(method.inputs)
    pending = iter(values)
    inputs: list[Tensor | Scalar | None] = []
    for position, index in enumerate(method.inputs):
        what = f"input {position} of {method.name}"
        if index in method.tensors:
            inputs.append(_as_tensor(np.asarray(next(pending)), method.tensors[index], what))
        elif has_scalars:
            inputs.append(_as_scalar(np.asarray(next(pending)), what))
        else:
            inputs.append(method.scalars.get(index))
    return inputs


def _as_scalar(array: NDArray[Any], what: str) -> Scalar:
    if array.size != 1:
        raise UsageError(f"{what} must be a scalar, not {list(array.shape)}")
    scalar: Scalar = array.item()
    return scalar


def _as_tensor(array: NDArray[Any], wanted: ProgramTensor, what: str) -> Tensor:
    sizes = zip(array.shape, wanted.shape, strict=False)
    fits = all(a <= b if wanted.is_dynamic else a == b for a, b in sizes)
    if array.ndim != len(wanted.shape) or not fits:
        bound = "at most " * wanted.is_dynamic
        raise UsageError(f"{what} must be {bound}{list(wanted.shape)}, not {list(array.shape)}")
    required = f"{what} must be {wanted.dtype}"
    try:
        converted = array.astype(wanted.dtype.replace("bfloat16", "float32"), order="C")
    except (TypeError, ValueError) as error:
        raise UsageError(f"{required}, which cannot be made from {array.dtype}") from error
    if "float" not in wanted.dtype and not np.array_equal(converted, array):
        raise UsageError(f"{required}, which cannot hold the values given")
    if wanted.dtype == "bfloat16":  # The upper half of a float32, rounded to the nearest even.
        bits = converted.view(np.uint32)
        converted = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)
    return Tensor(wanted.dtype, array.shape, Span.of_bytes(converted.tobytes()))
