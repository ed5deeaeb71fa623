"""Structure: each method's graph, at each stage of the export."""

from etdb.store.schema.columns import (
    flag,
    integer,
    keyed_table,
    link,
    owner,
    sibling,
    table,
    text,
    unique,
)

method = table(
    "method",
    "An entry point of a model, such as forward or decode.",
    owner("model_id", "model", "The model.", index=False),
    text("name", "Its name."),
    flag("name_is_assumed", "True while no file names it, and it is only taken to be forward."),
    link("program_id", "program", "The stored program, if that holds this method."),
    unique("model_id", "name"),
)

stage = table(
    "stage",
    "A method's graph at one point of the export; or the calls that one iteration recorded.",
    owner("artifact_id", "artifact", "The file that it was read from."),
    owner("method_id", "method", "The method; null for recorded calls.", null=True, index=False),
    owner("iteration_id", "iteration", "The iteration, for recorded calls.", null=True),
    text(
        "name",
        "aten, quantized, edge, lowered, final, or a name that the user gave; "
        "for recorded calls, such as step0/rank0.",
    ),
    flag("is_linked", "True for the one stage of a method that delegation and timings refer to."),
    text("note", "How the linked stage differs from what was lowered, if it does.", null=True),
    unique("method_id", "name"),
)

symbol = keyed_table(
    "symbol",
    "A size that is not fixed, as it appears in symbolic shapes.",
    ("stage_id", "name"),
    owner("stage_id", "stage", "The stage.", index=False),
    text("name", "Such as s27."),
    integer("lower_bound", "Its least value; null if there is no bound.", null=True),
    integer("upper_bound", "Its greatest value; null if there is no bound.", null=True),
)

graph = table(
    "graph",
    "A group of nodes. Graphs nest.",
    owner("stage_id", "stage", "The stage."),
    sibling("parent_id", "graph", "The graph around it; null for the root.", null=True),
    text(
        "kind",
        "root, module, branch (of control flow) or delegate (in a lowered stage); among recorded "
        "calls also gradients (of a module's parameters) or collection (of operators).",
    ),
    text(
        "name",
        "The path of a module, or the name of a branch or delegate; empty for the root. "
        "Among recorded calls, msprobe's name for it.",
    ),
    text("module", "The path of the module that it is, or is in; empty for the model itself."),
    text("class_name", "The class of the module or model, such as Conv2d.", null=True),
    integer("call_count", "How many places in the graph call the module.", null=True),
    text("backend", "The backend of a delegate.", null=True),
    integer("position", "When a recorded call ended, counted with the operators.", null=True),
    flag("is_backward", "Whether a recorded call is of the backward pass.", null=True),
    link("source_id", "source", "Where a recorded call was made."),
)

module = keyed_table(
    "module",
    "A module that a model's graphs or the names of its weights show, and its row under --fold.",
    ("model_id", "path"),
    owner("model_id", "model", "The model.", index=False),
    text("path", "Such as layers.0.mlp."),
    text("folded_path", "Such as layers.*.mlp; its path if it is in no repeated block."),
    integer("instances", "How many of the model's modules have that folded path."),
)

source = table(
    "source",
    "A place in the model's Python source. Models share these rows.",
    text("sha256", "The hash of the stack trace."),
    text("file", "The innermost file that is the model's own, not torch's.", null=True),
    integer("line", "The line in that file.", null=True),
    text("function_name", "The function around that line.", null=True),
    text("code", "The text of that line.", null=True),
    text("stack_trace", "The whole trace, outermost call first."),
    unique("sha256"),
)

operator_text = table(
    "operator_text",
    "What is long about an exported operator. Stages and models share these rows.",
    text("sha256", "The hash of the other columns."),
    text("arguments", "All its arguments, as a JSON object."),
    text(
        "torch_fn",
        "The call in the source that it was made from, as torch numbers them.",
        null=True,
    ),
    text(
        "ancestors", "The nodes that it was made from, nearest first: name:op, spaced.", null=True
    ),
    unique("sha256"),
)

operator = table(
    "operator",
    "A node that computes. A getitem is not a row, but is counted on the node that it reads.",
    owner("stage_id", "stage", "The stage."),
    sibling("graph_id", "graph", "The graph that holds it directly."),
    sibling("scope_id", "graph", "The nearest graph around it that is not a module."),
    integer("position", "Its place in the stage. A branch's nodes follow the node that calls it."),
    text("name", "The node's name, such as aten_add_tensor_1."),
    text("branch", "The control-flow branches around it, joined by a slash; or empty."),
    text("op", "What it calls, such as aten.add.Tensor."),
    text("op_type", "Its name less the numeric suffix, by which ExecuTorch counts delegation."),
    text("module", "The path of its innermost module; empty for the model itself."),
    link("source_id", "source", "Where it was called."),
    link("text_id", "operator_text", "Its arguments and ancestry; null for a recorded call."),
    flag("is_backward", "Whether a recorded call is of the backward pass.", null=True),
    integer("debug_handle", "ExecuTorch's handle. Decomposed operators share one.", null=True),
    integer("getitem_count", "The getitem nodes that read its results."),
    flag("is_delegated", "Null if the files do not say, or the stage is not linked.", null=True),
    text("backend", "The backend that took it, if one did.", null=True),
    link("delegate_id", "delegate", "The delegate that took it, if the files say which."),
    integer(
        "tie_group",
        "Shared by nodes of which the files say how many are delegated, but not which.",
        null=True,
    ),
    integer("tie_delegated_count", "That number, getitem nodes included.", null=True),
    link("quantizer_id", "quantizer", "The quantizer that it implements.", closes_cycle=True),
    text(
        "precision",
        "What it computes in: a dtype, such as float32 or int8; the bits of its activations and "
        "weights, as in a16w8 or dynamic a8w4; or such as weight-only int4. Null if unknown.",
        null=True,
    ),
    text(
        "wrapped_op",
        "The operator that an auto_functionalized node calls, such as llama.update_cache.default.",
        null=True,
    ),
    text(
        "op_kind",
        "In the linked stage: ordinary, custom (a custom or optimised kernel), bookkeeping "
        "(an assert, or arithmetic on sizes) or fused (into an optimised kernel).",
        null=True,
    ),
)

operator_origin = keyed_table(
    "operator_origin",
    "An operator, and one that it came from in the nearest earlier stage that shows any.",
    ("operator_id", "origin_id"),
    owner("operator_id", "operator", "The later operator.", index=False),
    owner("origin_id", "operator", "The earlier one."),
)

subgraph = keyed_table(
    "subgraph",
    "Joins a branch, or a delegate's body, to the operator that calls it.",
    ("operator_id", "position"),
    owner("operator_id", "operator", "The caller.", index=False),
    integer("position", "0 for its first graph, such as the true branch."),
    sibling("graph_id", "graph", "The graph that is called."),
)

value = table(
    "value",
    "What flows along edges: a graph's inputs, weights and outputs, and each operator's results.",
    owner("stage_id", "stage", "The stage."),
    sibling("graph_id", "graph", "The graph that holds it directly."),
    sibling("scope_id", "graph", "The nearest graph around it that is not a module."),
    text("name", "Its name in the graph."),
    text("kind", "input, parameter, buffer, constant, output or result."),
    integer(
        "position", "Its place among the scope's inputs or outputs, or its operator's results."
    ),
    sibling("operator_id", "operator", "The operator that computes a result.", null=True),
    sibling("returned_id", "value", "The value that an output returns.", null=True),
    text(
        "output_role", "What an output is for, such as user_output or buffer_mutation.", null=True
    ),
    text("qualified_name", "The weight that it is or updates, as in the state dict.", null=True),
    text("dtype", "Such as float32; for a scalar int, float, bool or str.", null=True),
    text("shape", 'A tensor\'s sizes as a JSON list, such as [1, "s27", 16].', null=True),
    text("literal", "A constant scalar, or the expression of a symbolic one.", null=True),
)

edge = keyed_table(
    "edge",
    "An operator reading a value.",
    ("operator_id", "position"),
    owner("operator_id", "operator", "The reader.", index=False),
    integer("position", "Its place among the values that the operator reads."),
    text("argument", "The argument that it is passed as."),
    sibling("value_id", "value", "What is read."),
)

mapped_instruction = table(
    "mapped_instruction",
    "An instruction as an ETRecord's maps describe it. Prefer instruction, which uses all files.",
    owner("artifact_id", "artifact", "The record."),
    owner("method_id", "method", "The method."),
    integer("position", "The instruction's id."),
    text("backend", "The backend, for a delegate call.", null=True),
    integer("output_count", "A delegate call's outputs, from ExecuTorch 1.0 on.", null=True),
)

mapped_handle = keyed_table(
    "mapped_handle",
    "A debug handle that an ETRecord lists for an instruction, or for one of a backend's events.",
    ("mapped_instruction_id", "position"),
    owner("mapped_instruction_id", "mapped_instruction", "The instruction.", index=False),
    integer("position", "Its place in the instruction's lists."),
    text("backend_event", "The backend's event; null in the list of all its nodes.", null=True),
    integer("debug_handle", "The handle."),
)
