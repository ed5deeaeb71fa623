"""Count how many of its levels a quantized weight really uses."""

import numpy as np
import sqlalchemy as sa

from etdb.store import schema as s
from etdb.store.blobs import blob_chunks
from etdb.store.rows import Row
from etdb.values import dtypes

#: The share of a weight's values that counts. The rest may be the outliers themselves.
BULK_PCT = 80
#: A smaller weight cannot fill its levels anyway.
_MIN_ELEMENTS = 128
_MAX_LEVELS = 1 << 16
_TENSOR = (
    sa.select(s.tensor.c.blob_id, s.tensor.c.dtype, s.blob.c.size_bytes)
    .select_from(s.tensor.join(s.blob))
    .join(s.quantizer, s.quantizer.c.value_id == s.tensor.c.value_id)
    .where(s.quantizer.c.id == sa.bindparam("id"))
)


def levels_used(connection: sa.Connection, quantizer: Row) -> int | None:
    """Return the fewest levels that hold the bulk of a weight; None if its numbers do not say.

    A weight with a scale for each channel or group is judged by its first megabyte. Raise
    InputError or NoDataError if it was too large to store, and its file has gone or changed.
    """
    stored = connection.execute(_TENSOR, {"id": quantizer.quantizer_id}).first()
    elements, levels = quantizer.elements or 0, quantizer.levels or 0
    if stored is None or elements < _MIN_ELEMENTS or not 0 < levels <= _MAX_LEVELS:
        return None
    has_one_scale = quantizer.granularity == "tensor"
    is_float = "float" in stored.dtype
    is_packed = stored.size_bytes != elements * (dtypes.item_size(stored.dtype) or 0)
    if is_packed or (is_float and not (has_one_scale and quantizer.scale)):
        return None
    counts = np.zeros(levels, np.int64)
    # Every chunk is read, since a file is known to be unchanged only after the last.
    for index, chunk in enumerate(blob_chunks(connection, stored.blob_id)):
        if has_one_scale or index == 0:
            numbers = dtypes.to_array(chunk, stored.dtype)
            if is_float:
                numbers = np.rint(np.nan_to_num(numbers / quantizer.scale).clip(-levels, levels))
            if numbers.itemsize == 1:  # Counting bytes first spares a division for each number.
                each_byte = np.arange(256, dtype=np.uint8).view(numbers.dtype).astype(np.int64)
                uses = np.bincount(numbers.view(np.uint8), minlength=256)
                np.add.at(counts, each_byte % levels, uses)
            else:
                counts += np.bincount(numbers.astype(np.int64) % levels, minlength=levels)
    held = np.sort(counts)[::-1].cumsum()
    return int(np.searchsorted(100 * held, BULK_PCT * held[-1])) + 1
