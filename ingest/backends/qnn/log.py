"""Read QNN's messages, which give its verdict on each node with the node's operator alone:

    [QnnPartitioner] aten.add.Tensor | False

Older releases print them, and begin with "[QNN Partitioner Op Support]:".
"""

import re
from collections.abc import Sequence

from etdb.ingest.backends.partitioners import Partitioner
from etdb.ingest.backends.refusals import Remedy
from etdb.ingest.decoding.log_lines import Line, messages, without_spaces, wrapped
from etdb.ingest.records.partition_log import PartitionLog, UnnamedRejection

_OPENING = re.compile(f"{wrapped('[QnnPartitioner]')}|{wrapped('[QNN Partitioner Op Support]:')}")
_VERDICT = re.compile(r"([\w.\s]{1,200})\|\s*(\S.*)", re.DOTALL)
#: What each verdict means, by how it begins. None if the node was accepted.
_MEANINGS = {
    "True": None,
    "Forced Passed": None,
    "False": "False (its op builder or the SDK's validation refused it)",
    "No node visitor": "No node visitor, unsupported",
    "Forced Fallback": "Forced Fallback (an earlier pass marked it)",
    "Skipped, this op can": "Skipped (not implemented yet)",
    "Skipped": "Skipped (in skip_node_id_set or skip_node_op_set)",
}


class QnnPartitioner(Partitioner):
    title = "QNN"
    loggers = ("executorch.backends.qualcomm.partition.qnn_partitioner",)
    hints = ("[Qnn", "[QNN", "Partitioner")
    openings = ("[Qnn", "[QNN")
    remedies = (
        Remedy(
            "Take `{call}` out of `QnnPartitioner`'s `skip_node_id_set` or `skip_node_op_set`.",
            reason="skip_node_id_set",
        ),
        Remedy(
            "Find the SDK's message about `{call}` in the export's output, and change the "
            "argument or dtype that it names; or replace the operator.",
            reason="the SDK's validation",
        ),
    )
    refused_ops = frozenset(
        {
            "aten._embedding_bag.default",
            "dim_order_ops._clone_dim_order.default",
            "quantized_decomposed.embedding_4bit.dtype",
        }
    )

    def wrote(self, text: str) -> bool:
        return bool(_OPENING.search(text))

    def read(self, lines: Sequence[Line]) -> PartitionLog:
        log = PartitionLog()
        for line_number, text in messages(lines, _OPENING):
            if not (found := _VERDICT.match(text)):
                log.doubts.append(f"line {line_number}: a message breaks off before its verdict")
                continue
            verdict = without_spaces(found[2])
            start = next((s for s in _MEANINGS if verdict.startswith(without_spaces(s))), None)
            if start is None:
                said = found[2].partition("\n")[0]
                log.doubts.append(f"line {line_number}: {said!r} is no verdict that etdb knows")
            elif meaning := _MEANINGS[start]:
                op = without_spaces(found[1])
                log.unnamed.append(UnnamedRejection("QnnBackend", op, f"QNN: {meaning}"))
        return log
