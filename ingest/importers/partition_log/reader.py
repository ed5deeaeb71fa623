"""Read what each backend's partitioner wrote in a log, among any other output."""

from etdb.ingest.backends.partitioners import all_partitioners
from etdb.ingest.decoding.console_text import may_be_text
from etdb.ingest.decoding.log_lines import Line, plain_text, split_lines
from etdb.ingest.decoding.span import CHUNK_BYTES, Span
from etdb.ingest.importers.partition_log.collecting import HEADING
from etdb.ingest.records.partition_log import PartitionLog
from etdb.text.decoding import decode_text

_HEAD_BYTES = 512
_MAX_STRAY_NULS = 4  # With more in its head, a file is taken to be binary and is not searched.
_OVERLAP_BYTES = 4096


def is_partition_log(span: Span) -> bool:
    head = decode_text(span.read(0, _HEAD_BYTES))
    if head.count("\0") > _MAX_STRAY_NULS or not may_be_text(span):
        return False
    for start in range(0, span.size, CHUNK_BYTES):
        text = plain_text(span.read(start, CHUNK_BYTES + _OVERLAP_BYTES))
        if HEADING in text or any(one.wrote(text) for one in all_partitioners()):
            return True
        if hinted := [one for one in all_partitioners() if any(h in text for h in one.hints)]:
            unstamped = "\n".join(line.text for line in _lines(text))
            if any(one.wrote(unstamped) for one in hinted):
                return True
    return False


def read_partition_log(span: Span) -> PartitionLog:
    lines = _lines(plain_text(span.read()))
    parts = [one.read(lines) for one in all_partitioners()]
    named = dict.fromkeys(found for part in parts for found in part.rejections)
    return PartitionLog(
        [found for found in named if found.reason],
        [doubt for part in parts for doubt in part.doubts],
        any(part.says_none_rejected for part in parts),
        [found for part in parts for found in part.unnamed],
    )


def _lines(text: str) -> list[Line]:
    return split_lines(text, [opening for one in all_partitioners() for opening in one.openings])
