"""Reasons: why a partitioner left a node out, and which fallbacks have one cause."""

from etdb.store.schema.columns import flag, integer, keyed_table, owner, text

rejection = keyed_table(
    "rejection",
    "A partitioner turning a node down. Its log names no method, and the node may be taken later.",
    ("artifact_id", "position"),
    owner("artifact_id", "artifact", "The log.", index=False),
    integer("position", "Its place in the log, less repeats."),
    integer("table_position", "The log's table that lists it; null for a lone line.", null=True),
    text("node_name", "The node's name, such as aten_add_tensor_1."),
    text("reason", "The partitioner's words."),
)

unnamed_rejection = keyed_table(
    "unnamed_rejection",
    "A rejection by Vulkan, Core ML or QNN, whose logs say what a node calls but do not name it.",
    ("artifact_id", "position"),
    owner("artifact_id", "artifact", "The log.", index=False),
    integer("position", "Its place in the log, among these."),
    text("rejecting_backend", "Such as VulkanBackend."),
    text("rejected_op", "The operator as the log spells it, such as aten.add.Tensor."),
    text("reason", "The partitioner's words."),
    text("rejected_tensors", "Such as float32[1,?] -> bool[1,?], if the log says.", null=True),
    flag("covers_type", "True if it is logged once for all the rejected nodes of its type."),
)

rejected_operator = keyed_table(
    "rejected_operator",
    "An operator of a linked stage that is not known to be delegated, and that rejections fit.",
    ("operator_id",),
    owner("operator_id", "operator", "The operator.", index=False),
    text("reason", "Their reasons; null at the final stage, which renames nodes.", null=True),
    flag("is_certain", "False if one may be about another operator that it fits as well."),
)

silent_operator = keyed_table(
    "silent_operator",
    "An ordinary fallback of a method that was lowered, for which no loaded log gives a reason.",
    ("operator_id",),
    owner("operator_id", "operator", "The operator.", index=False),
    text(
        "inferred_cause",
        "The likeliest: type, dtype, not_quantized, dynamic_shape, rank, argument, fallback (it "
        "serves another) or boundary (it converts an input or output). Null if none shows.",
        null=True,
    ),
    text("inferred_reason", "That cause in words, which begin with inferred.", null=True),
    flag("is_log_readable", "True if etdb can read the log of one of the method's backends."),
)

fallback_root = keyed_table(
    "fallback_root",
    "An ordinary fallback of a method that was lowered, and the fallback that is its cause's root.",
    ("method_id", "fallback_position"),
    owner("method_id", "method", "The method.", index=False),
    integer("fallback_position", "Its place in the linked stage; with no graph, its instruction."),
    integer("root_position", "The root's, likewise. Only a root's row has the cause's columns."),
    text(
        "cause_role",
        "root, piece (of the root's call), conversion (a quantize or dequantize), recast (of dtype "
        "or layout) or copy.",
    ),
    text(
        "cause_kind",
        "As in inferred_cause; or option (of the partitioner), or custom (a chosen kernel).",
        null=True,
    ),
    text("cause_op", "The operator that was decomposed, if several pieces fell back.", null=True),
    text("cause_call", "The call in the source, such as layer_norm, if known.", null=True),
    text("cause_reason", "Why the root stayed on the CPU, logged or inferred.", null=True),
    text("cause_fix", "What to change.", null=True),
)
