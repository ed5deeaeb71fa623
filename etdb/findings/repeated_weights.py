"""Tell whether the files hold a weight twice, as they often do an LLM's tied embedding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from etdb.queries.catalog.contents import array_of
from etdb.queries.choice import among
from etdb.store import schema as s
from etdb.store.constants import is_from_llm_exporter, read_constants
from etdb.store.ranges import Range, read_ranges
from etdb.store.rows import Row
from etdb.text.words import joined
from etdb.values import dtypes
from etdb.values.literals import parse_sizes

#: How many of two matrices' first elements are compared, and how many must be nonzero in both.
_SAMPLE, _FEWEST_SIGNS = 1 << 16, 1000


def describe_repeat(connection: sa.Connection, model_id: int, module: str | None) -> str | None:
    """Return a sentence if the module's largest weight is stored again, equal or requantized."""
    weights = [r for r in read_ranges(connection, model_id) if r.weights]
    own = max((r for r in weights if r.owner == module), key=lambda r: r.size, default=None)
    if own is None:
        return None
    return _equal_copies(connection, own, weights) or _requantized_copy(
        connection, model_id, own, weights
    )


def _equal_copies(connection: sa.Connection, own: Range, weights: Sequence[Range]) -> str | None:
    u, peers = s.byte_use.c, {r.id: r for r in weights if r.size == own.size}
    hashed = sa.select(u.byte_range_id, u.sha256).where(among(u.byte_range_id, peers))
    hashes = {id_: sha256 for id_, sha256 in connection.execute(hashed) if sha256}
    equal = (peers[id_] for id_ in sorted(hashes) if hashes[id_] == hashes.get(own.id))
    copies = [r.weights[0] for r in equal if r is not own]
    if not copies:
        return None
    name, repeated = own.weights[0], own.size * len(copies)
    others = [other for other in copies if other != name]
    again = f"as {joined(others)}" if others else "for another layer that reads it"
    return f"The files hold {name} again, {again}: {repeated:,} bytes are a repeat."


def _requantized_copy(
    connection: sa.Connection, model_id: int, own: Range, weights: Sequence[Range]
) -> str | None:
    """Find the same matrix in another precision. Symmetric quantization keeps every sign."""
    matrices, name = _recorded_matrices(connection, model_id), own.weights[0]
    if name not in matrices:
        return None
    others = {r.weights[0]: r for r in weights if r is not own and r.weights[0] != name}
    alike = [
        other
        for other, row in matrices.items()
        if other in others and _shape(row) == _shape(matrices[name])
    ]
    # Many matrices of one shape are those of repeated blocks, and reading them all takes long.
    if len(alike) != 1 or not _have_same_signs(connection, matrices[name], matrices[alike[0]]):
        return None
    words = (
        f"By their elements' signs, {name} and {alike[0]} are one tied weight, stored in two "
        f"precisions: {own.size:,} and {others[alike[0]].size:,} bytes."
    )
    if is_from_llm_exporter(read_constants(connection, model_id)):
        words += " With torchao's kernels, export_llama's --use_shared_embedding stores it once."
    return words


def _recorded_matrices(connection: sa.Connection, model_id: int) -> dict[str, Row]:
    """Return the graphs' two-dimensional weights, by their names in the float model."""
    name = sa.func.coalesce(s.quantizer.c.name, s.value.c.qualified_name).label("weight_name")
    query = (
        sa.select(name, s.tensor)
        .select_from(s.method.join(s.stage).join(s.value))
        .join(s.tensor, s.tensor.c.value_id == s.value.c.id)
        .outerjoin(s.quantizer, s.quantizer.c.value_id == s.value.c.id)
        .where(s.method.c.model_id == model_id, s.stage.c.is_linked)
        .where(s.tensor.c.blob_id.is_not(None))
    )
    rows = (row for row in connection.execute(query) if dtypes.item_size(row.dtype))
    return {row.weight_name: row for row in rows if len(parse_sizes(row.shape) or ()) == 2}


def _shape(matrix: Row) -> tuple[int, int]:
    """Return its shape. A uint8 matrix is taken for a 4-bit embedding, with two elements a byte."""
    rows, columns = parse_sizes(matrix.shape) or (0, 0)
    return rows, columns * 2 if matrix.dtype == "uint8" else columns


def _have_same_signs(connection: sa.Connection, first: Row, second: Row) -> bool:
    signs, other = _first_signs(connection, first), _first_signs(connection, second)
    shared = signs[signs * other > 0]
    has_both_signs = min((shared > 0).sum(), (shared < 0).sum()) >= _FEWEST_SIGNS // 2
    return bool(has_both_signs and not (signs * other < 0).any())


def _first_signs(connection: sa.Connection, matrix: Row) -> NDArray[Any]:
    numbers = array_of(connection, matrix).reshape(-1)[:_SAMPLE]
    if matrix.dtype == "uint8":
        numbers = np.stack([numbers >> 4, numbers & 15], axis=-1).ravel().astype(np.int8) - 8
    signs: NDArray[Any] = np.sign(numbers[:_SAMPLE].astype(np.float32))
    return signs
