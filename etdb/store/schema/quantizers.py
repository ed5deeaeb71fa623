"""Quantizers: the tensors that a graph holds as integers, and how they map to real numbers."""

from etdb.store.schema.columns import flag, integer, link, owner, real, sibling, table, text

quantizer = table(
    "quantizer",
    "A quantized tensor, however many quantize, dequantize and choose_qparams nodes implement it.",
    owner("stage_id", "stage", "The stage."),
    text("kind", "activation or weight."),
    text(
        "role",
        "An activation is an input, a result or a cache; a weight is a weight, a bias or a "
        "constant.",
    ),
    text("name", "An activation's node, input or buffer; a weight's name in the float model."),
    text(
        "module",
        "The module that produces an activation. For a weight, an input or a dynamic quantizer, "
        "the one that reads it.",
    ),
    sibling("operator_id", "operator", "That module's operator; null if there is none.", null=True),
    sibling("value_id", "value", "The float value that is quantized, or else the integers."),
    text("dtype", "The narrowest type that holds its range, such as int4 or uint8."),
    integer("quant_min", "The least integer; null if the graph does not say.", null=True),
    integer("quant_max", "The greatest integer, likewise.", null=True),
    text("granularity", "What has a scale of its own: tensor, channel, group or token."),
    integer("axis", "The axis of its channels, or that its groups divide.", null=True),
    integer("group_size", "The elements in a group.", null=True),
    flag("is_dynamic", "True if its scales are worked out on each call."),
    real("scale", "Its only or greatest scale; null if it is dynamic, or not in the files."),
    real("min_scale", "Its least scale, likewise."),
    integer("zero_point", "Its zero point, likewise; also null if several differ.", null=True),
    integer("element_count", "How many numbers it holds; null if that varies.", null=True),
    link("scales_id", "value", "The stored tensor of its scales, if it has one."),
    link("zero_points_id", "value", "That of its zero points."),
)
