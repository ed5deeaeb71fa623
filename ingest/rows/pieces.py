"""Store a file in pieces, so that builds share the weights that did not change.

This is content-defined chunking: the bytes decide where the cuts fall, so the same cuts are found
after an insertion has shifted everything behind it. It needs no knowledge of any backend's blobs.
"""

import hashlib
from collections.abc import Iterator
from itertools import count

import numpy as np

from etdb.ingest.decoding.span import CHUNK_BYTES, Span
from etdb.store import schema as s
from etdb.store.writer import Writer, batches

MIN_BYTES, MAX_BYTES = 4 << 10, 256 << 10
#: Flatbuffers and segments are aligned to this at least, so data only ever moves by whole words.
_WORD = np.dtype("<u4")
#: A cut goes before a word whose hash is below the bound: on average, every 32 KiB.
_MULTIPLIER, _ADDEND, _BOUND = np.uint32(0x9E3779B1), np.uint32(0x7F4A7C15), 1 << 19
_CACHED_WORDS = 1 << 15  # So few stay in the processor's cache while they are hashed.


def write_pieces(writer: Writer, blob_id: int, span: Span) -> None:
    position, view = 0, span.view
    for batch in batches(list(_ranges(span)), 200):
        contents = [view[start:end].tobytes() for start, end in batch]
        span.release(batch[0][0], batch[-1][1])
        rows = [{"sha256": hashlib.sha256(data).hexdigest(), "content": data} for data in contents]
        for piece_id in writer.share(s.piece, rows):
            writer.add_keyed(s.blob_piece, blob_id=blob_id, position=position, piece_id=piece_id)
            position += 1


def _ranges(span: Span) -> Iterator[tuple[int, int]]:
    start = 0
    for cut in (*_candidate_cuts(span), span.size):
        while cut - start > MAX_BYTES:
            yield start, start + MAX_BYTES
            start += MAX_BYTES
        if cut - start >= MIN_BYTES or start < cut == span.size:
            yield start, cut
            start = cut


def _candidate_cuts(span: Span) -> Iterator[int]:
    for offset, chunk in zip(count(0, CHUNK_BYTES), span.chunks()):
        words = np.frombuffer(chunk, _WORD, len(chunk) // _WORD.itemsize)
        is_cut = np.empty(len(words), np.bool_)
        for start in range(0, len(words), _CACHED_WORDS):
            part = slice(start, start + _CACHED_WORDS)
            is_cut[part] = words[part] * _MULTIPLIER + _ADDEND < _BOUND
        offsets = np.flatnonzero(is_cut) * _WORD.itemsize
        # Of cuts that are too close together, as in a run of one value, only the first can be used.
        is_apart = np.diff(offsets, prepend=-MIN_BYTES) >= MIN_BYTES
        yield from (offsets[is_apart] + offset).tolist()
