"""Delegates: what the backends compiled."""

from etdb.store.schema.columns import flag, integer, keyed_table, link, owner, table, text

delegate = table(
    "delegate",
    "One partition that was handed to a backend.",
    owner("method_id", "method", "The method."),
    owner("program_id", "program", "The program; null if only a graph shows it.", null=True),
    integer("position", "Its place among the method's delegate calls."),
    text("backend", "Such as XnnpackBackend."),
    text("target", "What it was compiled for, such as ethos-u55-128.", null=True),
    integer("size_bytes", "The size of its compiled blob.", null=True),
    integer("scratch_bytes", "The working memory that its blob asks for.", null=True),
    link("tosa_stage_id", "stage", "The TOSA graph that it holds, or was compiled from."),
    text("note", "Why its blob could not be read.", null=True),
    integer("node_count", "The nodes that it took, getitem nodes included.", null=True),
    integer("output_count", "The values that it returns.", null=True),
)

compile_spec = keyed_table(
    "compile_spec",
    "An option with which a delegate was compiled.",
    ("delegate_id", "position"),
    owner("delegate_id", "delegate", "The delegate.", index=False),
    integer("position", "Its place among the delegate's options."),
    text("name", "Its key, such as tosa_spec."),
    text("content", "Its value: as text if it is text, and otherwise in hex."),
    flag("is_hex", "True if the content is in hex."),
)

backend_op = table(
    "backend_op",
    "An operation in a delegate's compiled blob, for the backends whose blobs etdb reads.",
    owner("delegate_id", "delegate", "The delegate."),
    integer("position", "Its place in the blob."),
    text("op", "The backend's name for it, such as Conv2d."),
    integer("debug_handle", "Its operator's handle; null if the backend added it.", null=True),
    text("dtype", "The type of its first result, in the backend's words.", null=True),
    text("shape", "That result's sizes as a JSON list, in the backend's layout.", null=True),
    flag("is_bounded", "True if the blob gives bounds for its result, as for a fused activation."),
    text("input_positions", "The operations whose results it reads, as a JSON list.", null=True),
    text("output_name", "The blob's name for its first result, if it has one.", null=True),
)

delegate_memory = keyed_table(
    "delegate_memory",
    "Memory that a backend takes for one delegate. Prefer the view memory_part.",
    ("delegate_id", "position"),
    owner("delegate_id", "delegate", "The delegate.", index=False),
    integer("position", "Its place among the delegate's rows."),
    text("kind", "Such as scratch, workspace or packed weights."),
    integer("size_bytes", "Its size; null if unknown.", null=True),
    text("basis", "stated, estimated or unknown."),
    text(
        "lifetime",
        "kept (from the load on), running (from the first call on), loading (only then), or "
        "shared or growing (one block for all the backend's delegates).",
    ),
    text("reason", "What it holds, or why its size is unknown."),
    integer("backend_op_position", "The operation that needs the most of it.", null=True),
)
