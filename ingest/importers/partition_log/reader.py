"""Read XNNPACK's WhyNoPartition lines and Arm's tables from a log, among any other output."""

from etdb.ingest.decoding.console_text import may_be_text
from etdb.ingest.decoding.span import CHUNK_BYTES, Span
from etdb.ingest.importers.partition_log import arm, xnnpack
from etdb.ingest.importers.partition_log.collecting import HEADING
from etdb.ingest.importers.partition_log.lines import plain_text, split_lines
from etdb.ingest.records.partition_log import PartitionLog
from etdb.text.decoding import decode_text

_NONE_REJECTED = "No nodes rejected."  # Arm's words. XNNPACK has none for it.
#: Wherever a message or a table was wrapped, one of these is whole.
_HINTS = ("WhyNo", "Partition:", "partitioned", "because", "╒═")
_HEAD_BYTES = 512
_MAX_STRAY_NULS = 4  # With more in its head, a file is taken to be binary and is not searched.
_OVERLAP_BYTES = 4096


def is_partition_log(span: Span) -> bool:
    head = decode_text(span.read(0, _HEAD_BYTES))
    if head.count("\0") > _MAX_STRAY_NULS or not may_be_text(span):
        return False
    for start in range(0, span.size, CHUNK_BYTES):
        text = plain_text(span.read(start, CHUNK_BYTES + _OVERLAP_BYTES))
        if _NONE_REJECTED in text or HEADING in text or _has_reasons(text):
            return True
        if any(hint in text for hint in _HINTS) and _has_reasons(
            "\n".join(line.text for line in split_lines(text))
        ):
            return True
    return False


def _has_reasons(text: str) -> bool:
    return any(found[1] for found in xnnpack.OPENING.finditer(text)) or arm.has_table(text)


def read_partition_log(span: Span) -> PartitionLog:
    text = plain_text(span.read())
    lines = split_lines(text)
    rejections, doubts = xnnpack.read_messages(lines)
    rejections += arm.read_tables([line.text for line in lines])
    distinct = [found for found in dict.fromkeys(rejections) if found.reason]
    return PartitionLog(distinct, doubts, _NONE_REJECTED in text)
