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
from etdb.store.names import listed
from etdb.store.rows import Row
from etdb.text.numbers import counted
from etdb.values.dtypes import Scalar
from etdb.values.literals import parse_scalar, parse_sizes

#: The key of a method's attachment that lists the largest error allowed in each of its outputs.
ERROR_LIMITS = "etdb.error_limits"


@dataclass
class Case:
    method: str
    origin: str  # As in the `test_case` table.
    position: int
    inputs: list[Tensor | Scalar | None]
    expected: list[Tensor | Scalar] = field(default_factory=list)
    id: int | None = None  # If it is stored already.
    #: Each output's `atol`, for a run that gives no tolerance. `Database.profile` stores these.
    error_limits: Sequence[float] = ()


def cases_for(
    connection: sa.Connection, row: Row, method: Method, given: Sequence[Any], seed: int
) -> list[Case]:
    """Return a case of the given inputs, or else the bundled cases, or else a random one."""
    if given:
        return [given_case(method, given, input_names(connection, row))]
    bundled = [with_none_inputs(case, method) for case in bundled_cases(connection, row)]
    return bundled or [seeded_case(method, seed)]


def _is_bundled_for(method: Row) -> sa.ColumnElement[bool]:
    return sa.and_(s.test_case.c.method_id == method.id, s.test_case.c.origin == "bundle")


def has_bundled_cases(connection: sa.Connection, method: Row) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(_is_bundled_for(method)))))


def bundled_cases(connection: sa.Connection, method: Row) -> list[Case]:
    own, limits = _is_bundled_for(method), _error_limits(connection, method)
    cases = {
        row.id: Case(method.name, row.origin, row.position, [], id=row.id, error_limits=limits)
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


def _error_limits(connection: sa.Connection, method: Row) -> list[float]:
    query = sa.select(s.attachment.c.literal).filter_by(method_id=method.id, name=ERROR_LIMITS)
    text = connection.scalar(query) or ""
    try:
        return [float(word) for word in text.split()]
    except ValueError:
        raise UsageError(f"the attachment {ERROR_LIMITS} must list numbers, not {text!r}") from None


def with_none_inputs(case: Case, method: Method) -> Case:
    """Put None where the method takes it, as a stored case cannot hold that."""
    is_none = [method.scalar_types.get(index) == "none" for index in method.inputs]
    if len(case.inputs) + sum(is_none) == len(is_none):
        given = iter(case.inputs)
        case.inputs = [None if is_absent else next(given) for is_absent in is_none]
    return case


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


def input_names(connection: sa.Connection, method: Row) -> list[str]:
    """Return the names of a method's inputs, or none if its graph is not loaded."""
    query = sa.select(s.value.c.name).select_from(s.value.join(s.stage))
    query = query.join(s.graph, s.graph.c.id == s.value.c.scope_id).where(
        s.stage.c.method_id == method.id,
        s.stage.c.is_linked,
        s.graph.c.kind == "root",
        s.value.c.kind == "input",
    )
    return list(connection.scalars(query.order_by(s.value.c.position)))


def given_case(method: Method, given: Sequence[Any], names: Sequence[str] = ()) -> Case:
    """Make a case from the user's inputs. Omitted scalars keep their exported values."""
    loaded = [(value, item) for item in given for value in _load_input(item)]
    files = [
        f" (from {os.fspath(item)})" if isinstance(item, str | os.PathLike) else ""
        for _, item in loaded
    ]
    arrays = [_as_array(value) for value, _ in loaded]
    labels = [f" ({name})" for name in names] if len(names) == len(method.inputs) else []
    tensors = sum(index in method.tensors for index in method.inputs)
    if len(arrays) not in (tensors, len(method.inputs)):
        wanted = [
            _describe_input(method, index) + (labels[position] if labels else "")
            for position, index in enumerate(method.inputs)
        ]
        got = [f"{a.dtype} {list(a.shape)}{file}" for a, file in zip(arrays, files, strict=True)]
        raise UsageError(
            f"{method.name} takes {counted(tensors, 'tensor')}, not {len(arrays)}. Its inputs are "
            f"{listed(wanted) or 'none'}, and it was given {listed(got) or 'none'}"
        )
    return Case(method.name, "given", 0, convert_inputs(method, arrays, labels, files))


def _describe_input(method: Method, index: int) -> str:
    if (tensor := method.tensors.get(index)) is None:
        return method.scalar_types.get(index, "a scalar")
    return f"{tensor.dtype} {_describe_shape(tensor)}"


def _describe_shape(tensor: ProgramTensor) -> str:
    return f"{'at most ' * tensor.is_dynamic}{list(tensor.shape)}"


def _as_array(value: Any) -> NDArray[Any]:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise UsageError(f"an input is not an array of numbers: {error}") from error


def _load_input(item: Any) -> list[Any]:
    if isinstance(item, str | os.PathLike):
        with named(os.fspath(item)):
            return read_arrays(Span.of_file(Path(item)))
    if hasattr(item, "detach"):  # A torch tensor. numpy has no bfloat16.
        return [(item.detach().float() if "bfloat" in str(item.dtype) else item.detach()).numpy()]
    return [item]


def convert_inputs(
    method: Method,
    arrays: Sequence[NDArray[Any]],
    labels: Sequence[str] = (),
    files: Sequence[str] = (),
) -> list[Tensor | Scalar | None]:
    """Return a value for each input. Errors give an input's label, and an array's file."""
    has_scalars = len(arrays) == len(method.inputs)
    pending = zip(arrays, files or [""] * len(arrays), strict=True)
    inputs: list[Tensor | Scalar | None] = []
    for position, index in enumerate(method.inputs):
        if index not in method.tensors and not has_scalars:
            inputs.append(method.scalars.get(index))
            continue
        (array, file), wanted = next(pending), method.tensors.get(index)
        try:
            inputs.append(_as_tensor(array, wanted) if wanted else _as_scalar(array))
        except _Misfit as error:
            label = labels[position] if labels else ""
            raise UsageError(f"input {position} of {method.name}{label} {error}{file}") from None
    return inputs


class _Misfit(Exception):
    """An array cannot be an input. The message says what the input must be, and the array is."""


def _as_scalar(array: NDArray[Any]) -> Scalar:
    if array.size != 1:
        raise _Misfit(f"must be a scalar, not {list(array.shape)}")
    scalar: Scalar = array.item()
    return scalar


def _as_tensor(array: NDArray[Any], wanted: ProgramTensor) -> Tensor:
    sizes = zip(array.shape, wanted.shape, strict=False)
    fits = all(a <= b if wanted.is_dynamic else a == b for a, b in sizes)
    if array.ndim != len(wanted.shape) or not fits:
        raise _Misfit(f"must be {_describe_shape(wanted)}, not {list(array.shape)}")
    required = f"must be {wanted.dtype}"
    try:
        with np.errstate(invalid="ignore"):  # A NaN for an integer is refused below.
            converted = array.astype(wanted.dtype.replace("bfloat16", "float32"), order="C")
    except (TypeError, ValueError) as error:
        raise _Misfit(f"{required}, which cannot be made from {array.dtype}") from error
    if "float" not in wanted.dtype and (lost := array[converted != array]).size:
        raise _Misfit(f"{required}, which cannot hold the values given, such as {lost[0]}")
    if wanted.dtype == "bfloat16":  # The upper half of a float32, rounded to the nearest even.
        bits = converted.view(np.uint32)
        converted = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)
    return Tensor(wanted.dtype, array.shape, Span.of_bytes(converted.tobytes()))
