"""Read .npy and .npz files. `numpy.load` is avoided, as it allocates whatever a header claims."""

import io
import math
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdb.ingest.decoding.archive import Archive, first_member_name
from etdb.ingest.decoding.layout import checked_shape
from etdb.ingest.decoding.span import FormatError, Span

_NOT_NUMBERS = "not a .npy or .npz file of plain numbers"
_HEAD_BYTES = 1 << 14
#: A header is Python text, and these are the ways in which numpy fails to parse it.
_BAD_HEADER = (ValueError, TypeError, LookupError, SyntaxError, TokenError)
_TOO_DEEP = (RecursionError, MemoryError)


def read_arrays(span: Span) -> list[NDArray[Any]]:
    """Return the arrays in the order in which they were saved."""
    if first_member_name(span) is None:
        return [_array(span)]
    archive = Archive(span)
    return [_array(archive.member(name)) for name in archive.names]


def _array(span: Span) -> NDArray[Any]:
    head = io.BytesIO(span.read(0, _HEAD_BYTES))
    npy: Any = np.lib.format
    try:
        is_version_1 = npy.read_magic(head) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        sizes, is_fortran, dtype = read_header(head)
    except (*_BAD_HEADER, *_TOO_DEEP) as error:
        raise FormatError(_NOT_NUMBERS) from error
    if dtype.kind not in "biufc":
        raise FormatError(_NOT_NUMBERS)
    shape = checked_shape([int(size) for size in sizes])
    data = span.part(head.tell(), math.prod(shape) * dtype.itemsize, "the array")
    return np.frombuffer(data.read(), dtype).reshape(shape, order="F" if is_fortran else "C")
