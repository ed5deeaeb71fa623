"""Memory: what each method takes and returns, and where its tensors are planned to live."""

from etdb.store.schema.columns import flag, integer, keyed_table, owner, sibling, table, text

signature = table(
    "signature",
    "An input or output of one of a program's methods.",
    owner("program_id", "program", "The program."),
    sibling("method_id", "method", "The method."),
    text("kind", "input or output."),
    integer("position", "Its place among the inputs or the outputs."),
    text("dtype", "Such as float32; for what is not a tensor int, float, bool, str, none or list."),
    text("shape", "A tensor's sizes as a JSON list; their upper bounds if dynamic.", null=True),
    flag("is_dynamic", "True if its sizes can change between calls."),
    text("literal", "What a constant method returns; a small tensor as a JSON list.", null=True),
    text("memory_layout", "contiguous, channels last, or such as dim order [1, 0].", null=True),
    text("memory_source", "Where it lies: planned, application, constant or input.", null=True),
)

arena = table(
    "arena",
    "A block of memory that the application gives a method, and in which the plan places tensors.",
    owner("program_id", "program", "The program."),
    sibling("method_id", "method", "The method."),
    integer("position", "Its memory id, from 1."),
    integer("size_bytes", "Its size."),
    integer("peak_bytes", "The most bytes that are live in it at once.", null=True),
    integer("peak_instruction", "The first instruction at which they are.", null=True),
    flag("is_shared", "True if it is one block of state for all the methods.", null=True),
)

planned_tensor = keyed_table(
    "planned_tensor",
    "A tensor's place in an arena. A view has no row: it prolongs the life of what it shows.",
    ("arena_id", "program_tensor_id"),
    owner("arena_id", "arena", "The arena.", index=False),
    sibling("program_tensor_id", "program_tensor", "The tensor."),
    text("kind", "input, output, state (kept between calls) or intermediate."),
    integer("offset_bytes", "Where it begins in the arena."),
    integer("size_bytes", "Its size, at the upper bound of its shape; null if unknown.", null=True),
    integer("first_instruction", "The first instruction during which it is live."),
    integer("last_instruction", "The last."),
)

attention_cache = table(
    "attention_cache",
    "A KV cache, over all its layers. Prefer the view kv_cache.",
    owner("method_id", "method", "Its method; the first by name, if several share it."),
    text("methods", "The methods that use it, joined by a comma and a space."),
    integer("size_bytes", "Its size, with any scales and zero points."),
    integer("bytes_per_token", "What one position takes, in all its layers.", null=True),
    integer("context_length", "The positions that a layer without a window holds.", null=True),
    text("dtype", "The type of its keys and values."),
    integer("layer_count", "Its pairs of keys and values.", null=True),
    integer("scale_bytes", "The part of its size that is scales and zero points."),
    integer("window_layer_count", "The layers that keep only a sliding window."),
    integer("window_length", "The most positions that one of those holds.", null=True),
    integer("window_bytes", "The part of its size that is in those layers."),
    flag("is_planned", "True if it is in an arena; null without a program.", null=True),
    text("basis", "How it is known to be one: kernels, names, graph or metadata."),
)

ram_part = table(
    "ram_part",
    "A part of the RAM that a program, or one method alone, needs. Prefer the view memory_part.",
    owner("program_id", "program", "The program."),
    owner("method_id", "method", "The method; null for all of them together.", null=True),
    text("part", "Its name, such as XNNPACK workspace."),
    text("kind", "Its name without the backend's, such as workspace."),
    integer("size_bytes", "Its size; null if unknown.", null=True),
    text("basis", "stated, estimated or unknown."),
    text("reason", "What it holds and what is assumed, or why its size is unknown."),
    integer("allowance_bytes", "For an unknown part that is likely small, a bound.", null=True),
)
