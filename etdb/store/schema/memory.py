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
