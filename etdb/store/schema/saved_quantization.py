"""Saved quantization results: what `etdb quantization --save` keeps."""

from etdb.store.schema.columns import (
    Column,
    flag,
    integer,
    keyed_table,
    owner,
    real,
    table,
    text,
    unique,
)


def _of_result() -> Column:
    return owner("result_id", "quantization_result", "The saved result.", index=False)


quantization_result = table(
    "quantization_result",
    "One evaluation of a quantized graph. Saving again replaces it.",
    owner("stage_id", "stage", "The graph.", index=False),
    text("float_model", "The name that the float build had; null if none was named.", null=True),
    text("inputs", "The inputs that it was evaluated on, in words."),
    text("headline", "The first line of the ranking."),
    real("target_error", "The error that advice was asked for; null if none was."),
    text("advice", "The first line of the advice, and its reasons, one to a line.", null=True),
    text("code", "The Python that tells the quantizer to follow it.", null=True),
    text("saved_at", "When it was saved, in UTC, as ISO 8601."),
    unique("stage_id"),
)

quantizer_result = keyed_table(
    "quantizer_result",
    "What one quantizer did to its tensor and to the outputs.",
    ("result_id", "position"),
    _of_result(),
    integer("position", "Its place in the ranking; 0 is the most harmful."),
    text("kind", "activation or weight."),
    text("name", "Its name in the table quantizer."),
    text("module", "The module that it belongs to.", null=True),
    text("source", "That module's call, as file:line.", null=True),
    text("dtype", "Such as int8.", null=True),
    real("scale", "Its only or greatest scale."),
    real("sqnr_db", "The power of its float tensor over that of its error, in decibels."),
    integer("worst_channel", "The index of the channel with the lowest such ratio.", null=True),
    real("worst_channel_sqnr_db", "That channel's ratio."),
    real("clipped_pct", "The share of its values that lay outside its range."),
    real("harm_pct", "Its share of the outputs' squared error; null if that is not known."),
    flag("is_cause", "True if an evaluation confirmed its layer as a cause.", null=True),
)

output_result = keyed_table(
    "output_result",
    "How far one output of the quantized graph was from the float one.",
    ("result_id", "position"),
    _of_result(),
    integer("position", "Its place among the compared outputs."),
    text("output", "Its name."),
    real("relative_error", "The norm of its error over that of the float output."),
    real("sqnr_db", "The same, as a ratio of powers in decibels."),
    real("top1_agreement_pct", "For logits, how often the top class was the float model's."),
    real("kl_divergence", "For logits, the mean KL divergence in nats."),
)

advice_step = keyed_table(
    "advice_step",
    "One more layer to keep in float, on the way to a target error.",
    ("result_id", "step"),
    _of_result(),
    integer("step", "How many layers are in float; 0 is the model as it is."),
    text("module", "The layer that this step adds; null at step 0.", null=True),
    real("relative_error", "The outputs' error, evaluated with the layers so far in float."),
    real("sqnr_db", "The same, as a ratio of powers in decibels."),
    integer("extra_bytes", "An estimate of how much larger the weights then are."),
)

quantization_note = keyed_table(
    "quantization_note",
    "A note or a warning that went with a saved result.",
    ("result_id", "position"),
    _of_result(),
    integer("position", "Its place among them."),
    text("message", "What it says."),
    flag("is_warning", "True if the result could mislead without it."),
)
