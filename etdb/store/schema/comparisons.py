"""Comparisons: how two runs differ in their numbers, as `etdb accuracy --save` keeps it."""

from etdb.store.schema.columns import Column, flag, integer, link, owner, real, table, text


def _statistics() -> list[Column]:
    return [
        column
        for name in ("max", "min", "mean", "norm")
        for column in (
            real(f"{name}_diff", f"t - r of their {name}."),
            real(f"{name}_diff_relative", "The size of that, over r's; null if r is 0."),
        )
    ]


comparison = table(
    "comparison",
    "One run's numbers compared with another's. It is removed with either.",
    owner("run_id", "run", "The target."),
    owner("reference_run_id", "run", "The reference; null for the exported graph.", null=True),
    text("match_rule", "auto, exact or fuzzy."),
    text("mapping_yaml", "The text of the layer mapping, if there was one.", null=True),
    real("rtol", "The relative tolerance; null if it went by dtype."),
    real("atol", "The absolute tolerance; null if it went by dtype."),
    text("saved_at", "When it was saved, in UTC, as ISO 8601."),
    text("headline", "The first line of `etdb accuracy`.", null=True),
)

node_result = table(
    "node_result",
    "How one node compared, in one step on one rank. The target's ids are in order of completion.",
    owner("comparison_id", "comparison", "The comparison."),
    text("method_name", "The method, if the target ran on a device.", null=True),
    integer("step", "The step, or iteration."),
    integer("rank", "The rank, if the target has one.", null=True),
    text("mode", "real_data, checksum or summary."),
    text("node", "The target's node; null if only the reference has it.", null=True),
    text("reference_node", "Its partner; null if only the target has it.", null=True),
    link("graph_id", "graph", "The target's node, if it is not an operator."),
    link("operator_id", "operator", "The target's node, if it is an operator."),
    text("module", "The path of the module that it is, or is in."),
    text("verdict", "Of its outputs: agrees, differs, not compared or unmatched."),
    flag("is_cause", "True for the first node whose output differs."),
    text("origin", "For the cause: parameters, model inputs, inputs, neither or unknown.", True),
    real("precision_index", "0 for a pass, 0.5 for a warning, 1 for an error."),
    real("worst_index_beneath", "The worst index among its descendants."),
    text("overflow", "critical, high or medium, in the target.", null=True),
    text("reference_overflow", "The same in the reference.", null=True),
    real("input_error", "The largest relative_l2_err of its inputs, apart from parameters."),
    real("output_error", "The largest relative_l2_err of its outputs."),
    real("own_error", "By how much output_error exceeds input_error, in real_data mode."),
    text("blame", "cause, suspect (in the region where a difference arises) or drift.", null=True),
)

tensor_result = table(
    "tensor_result",
    "How one value of the target, t, compared with the reference's, r. NaN is stored as null.",
    owner("node_result_id", "node_result", "Its node."),
    text("name", "Its name in the target."),
    text("reference_name", "Its partner's name.", null=True),
    link("tensor_id", "tensor", "The target's tensor."),
    text("kind", "input, parameter, output or gradient."),
    text("verdict", "agrees, differs, not compared or unmatched."),
    real("relative_l2_err", "The norm of t - r over that of r; from statistics, a lower bound."),
    real("cosine", "The cosine of the angle between them."),
    real("max_abs_err", "The largest size of t - r."),
    real("max_relative_err", "The largest size of (t - r) / r."),
    real("one_thousandth_ratio", "The fraction of elements with a relative error below 0.001."),
    real("five_thousandths_ratio", "The fraction of elements with a relative error below 0.005."),
    real("euclidean_distance", "The norm of t - r."),
    real("mse", "The mean square of t - r."),
    real("l1_distance", "The sum of the sizes of t - r."),
    real("snr_db", "The power of r over that of t - r, in decibels; infinite if they are equal."),
    *_statistics(),
    text("note", "Why metrics are lacking.", null=True),
)
