"""Reasons: why a partitioner left a node out."""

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

rejected_operator = keyed_table(
    "rejected_operator",
    "An operator of a linked stage that is not known to be delegated, and that rejections name.",
    ("operator_id",),
    owner("operator_id", "operator", "The operator.", index=False),
    text("reason", "Their reasons; null at the final stage, which renames nodes.", null=True),
    flag("is_certain", "False if one may be about a namesake in another method or branch."),
)
