"""Read Vulkan's messages, which give a rejected node's operator and tensors, but not its name:

    [Vulkan Partitioner] Due to [REASON], skipping RESULT = OPERATOR(ARGUMENTS,  ...)

Before ExecuTorch 1.0 they ended with the node as FX prints it, which has its name. A terminal may
have wrapped a message anywhere, so it is read without its spaces.
"""

import logging
import re
from collections.abc import Sequence

from etdb.ingest.backends.partitioners import Partitioner
from etdb.ingest.backends.refusals import Remedy
from etdb.ingest.decoding.log_lines import Line, messages, without_spaces, wrapped
from etdb.ingest.records.partition_log import (
    PartitionLog,
    Rejection,
    TensorType,
    UnnamedRejection,
    describe_tensors,
)

_TAG = "[Vulkan Partitioner]"
_OPENING = re.compile(wrapped(f"{_TAG} Due to ["))
_SKIPPING = re.compile(wrapped("], skipping"))
_SUMMARY = re.compile("Vulkan subgraphs (to|can) be partitioned")
_NAMED = re.compile(r"%(\w+):")
_CALL = re.compile(r"=(?:<built-infunction(\w+)>|([\w.:]+))\(")
_END = "...)"
_TENSOR = re.compile(r"torch\.(\w+):torch\.Size\(\[([^\[\]]*)\]\)")
_BRACKETED = re.compile(r"\([^()]*\)")
_MAX_NESTING = 20
#: The reasons whose words are fixed. Others are read with a space for each line break.
_REASONS = {
    without_spaces(reason): reason
    for reason in (
        "dtype not supported",
        "no operator implementation",
        "no dynamic shape support",
        "op args not supported",
        "op does not support high dim tensors",
        "op is in blocklist",
        "op is not in allowlist",
        "permute node of non compatible linear node",
        "source nn.Module is in blocklist",
        "source nn.Module is not in allowlist",
    )
}
_WRONG_DTYPE = re.compile(r"((?:in|out)put[\[\]\d]*)dtype([\w.]+)notin\{([\w.,]*)\}")


class VulkanPartitioner(Partitioner):
    title = "Vulkan"
    loggers = ("",)
    hints = ("Vulkan", "skipping")
    openings = ("[Vulkan",)
    skips_branches = True
    remedies = (
        Remedy(
            "Take `{call}` out of `VulkanPartitioner`'s `operator_blocklist`, or add it to its "
            "`operator_allowlist`.",
            reason="op is (not )?in (allow|block)list",
        ),
        Remedy(
            "Take the module out of `VulkanPartitioner`'s `nn_module_blocklist`, or add it to its "
            "`nn_module_allowlist`.",
            reason="nn.Module is",
        ),
        Remedy(
            "Drop the compile option `skip_bool_tensors`, if the GPU has 8-bit storage buffers.",
            reason="contains bool tensor",
        ),
        Remedy(
            "If the shapes that reach `{call}` never change, drop the compile option "
            "`require_dynamic_shapes`. Otherwise, replace it.",
            reason="no dynamic shape support",
        ),
        Remedy(
            "Raise the compile option `texture_limits` to what the GPU allows, or split the "
            "tensors of `{call}`.",
            reason="no valid representations",
        ),
        Remedy(
            "Convert the int64 tensors of `{call}` to a dtype that the reason lists, as with "
            "`.float()`. Vulkan takes int32 only where it takes int64.",
            reason=r"torch\.int64 not in",
        ),
        Remedy(
            "Write the attention out as `softmax(q @ k.transpose(-2, -1) * scale + mask, -1) @ v`, "
            "with a float mask; for a Hugging Face model, load it with "
            '`attn_implementation="eager"`.',
            ops="scaled_dot_product_attention",
            causes="type unknown",
        ),
    )

    def logged(self, record: logging.LogRecord) -> bool:
        return isinstance(record.msg, str) and record.msg.startswith(_TAG)

    def wrote(self, text: str) -> bool:
        return bool(_OPENING.search(text) or _SUMMARY.search(text))

    def read(self, lines: Sequence[Line]) -> PartitionLog:
        log = PartitionLog()
        for line_number, text in messages(lines, _OPENING):
            reason, *rest = _SKIPPING.split(text, maxsplit=1)
            node = without_spaces("".join(rest))
            if named := _NAMED.match(node):
                log.rejections.append(Rejection(named[1], _worded(reason)))
            elif call := _CALL.search(node.partition(_END)[0]):
                log.unnamed.append(_rejection(node, call, _worded(reason)))
            else:
                log.doubts.append(f"line {line_number}: a message breaks off before its operator")
        return log


def _rejection(node: str, call: re.Match[str], reason: str) -> UnnamedRejection:
    op = call[1] or call[2]
    if "::" in op:  # Not an edge operator. Its name leaves out the default overload.
        op = op.replace("::", ".") + ("" if "." in op else ".default")
    arguments, is_whole, _ = node[call.end() :].partition(_END)
    tensors = describe_tensors(_tensors(arguments), _tensors(node[: call.start()]))
    return UnnamedRejection("VulkanBackend", op, reason, tensors if is_whole else None)


def _tensors(text: str) -> list[TensorType]:
    found = []
    for dtype, sizes in _TENSOR.findall(text):
        for _ in range(_MAX_NESTING if "(" in sizes else 0):  # As in Max(1, s0), with its comma.
            sizes = _BRACKETED.sub("?", sizes)
        found.append(TensorType(dtype, sizes.split(",") if sizes else []))
    return found


def _worded(reason: str) -> str:
    """Put back a reason's spaces, and leave out the node where the reason repeats it."""
    joined = without_spaces(reason)
    if wrong := _WRONG_DTYPE.fullmatch(joined):
        allowed = ", ".join(sorted(wrong[3].split(",")))
        words = f"{wrong[1]} dtype {wrong[2]} not in {{{allowed}}}"
    elif joined.startswith("novalidrepresentations"):
        words = "no valid representations for op"
    elif joined.endswith("containsbooltensor"):
        words = "op contains bool tensor"
    else:
        words = _REASONS.get(joined) or " ".join(reason.split())
    return f"Vulkan: {words}"
