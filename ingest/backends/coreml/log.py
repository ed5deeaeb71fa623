"""Read Core ML's messages. Each names a type of operator, and is logged once for each graph:

    Skipping op for CoreML delegation because it is not supported by CoreML: aten.atan2.default

Where ExecuTorch overrides coremltools for some arguments, an earlier message says which.
"""

import re
from collections.abc import Sequence

from etdb.ingest.backends.partitioners import Partitioner
from etdb.ingest.backends.refusals import Remedy
from etdb.ingest.decoding.log_lines import Line, messages, without_spaces, wrapped
from etdb.ingest.records.partition_log import PartitionLog, UnnamedRejection

_OPENING = re.compile(wrapped("Skipping op for CoreML delegation because it is"))
_START = "CoreMLPartitioner::partition"
_UNSUPPORTED = "not supported by CoreML"
_REASONS = {without_spaces(r): r for r in (_UNSUPPORTED, "in skip_ops_for_coreml_delegation")}
_NO_OPERATOR = "notget_attrorcall_function"  # Said of the graph's inputs and outputs.
#: A name, and any lines that hold only more of it, and a logging format's suffix.
_OPERATOR = re.compile(r"\s*([\w.]+(?:\n *[a-z\d_.]+(?=$| [(\[]))*)", re.MULTILINE)
_OVERRIDE = re.compile(
    wrapped("torch.ops.aten.{")
    + rf"([\w,\s]{{1,80}})\}}[\w.\s]{{1,16}}?{wrapped('with')}([\w=!\s]{{1,80}}?)"
    + wrapped(f"is {_UNSUPPORTED}")
)


class CoreMLPartitioner(Partitioner):
    title = "Core ML"
    loggers = ("executorch.backends.apple.coreml.partition.coreml_partitioner",)
    hints = ("Skipping", "CoreML")
    openings = ("Skipping", "torch.ops")
    remedies = (
        Remedy(
            "Take `{call}` out of `CoreMLPartitioner`'s `skip_ops_for_coreml_delegation`.",
            reason="skip_ops_for_coreml_delegation",
        ),
        Remedy("Drop `alpha`, and multiply first: `x + y * alpha`.", reason="CoreML with alpha"),
    )

    def wrote(self, text: str) -> bool:
        return _START in text or bool(_OPENING.search(text))

    def read(self, lines: Sequence[Line]) -> PartitionLog:
        conditions = {
            f"aten.{name}": without_spaces(condition).replace("!=", " != ")
            for names, condition in _OVERRIDE.findall("\n".join(line.text for line in lines))
            for name in without_spaces(names).split(",")
        }
        log = PartitionLog()
        for line_number, text in messages(lines, _OPENING):
            said, _, rest = text.partition(":")
            if without_spaces(said) == _NO_OPERATOR:
                continue
            reason, name = _REASONS.get(without_spaces(said)), _OPERATOR.match(rest)
            if reason is None or name is None:
                log.doubts.append(f"line {line_number}: a message breaks off before its operator")
                continue
            op = without_spaces(name[1])
            if reason == _UNSUPPORTED and (condition := conditions.get(op.rpartition(".")[0])):
                reason = f"{reason} with {condition}"
            rejection = UnnamedRejection("CoreMLBackend", op, reason, covers_type=True)
            log.unnamed.append(rejection)
        return log
