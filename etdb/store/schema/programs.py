"""Program: what the runtime executes."""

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

program = table(
    "program",
    "A model's .pte, loaded alone or inside a bundle.",
    owner("model_id", "model", "The model.", index=False),
    owner("artifact_id", "artifact", "The file that it was read from."),
    link("blob_id", "blob", "Its bytes."),
    unique("model_id"),
)

data_file = table(
    "data_file",
    "A .ptd, which holds weights outside the program.",
    owner("artifact_id", "artifact", "The file."),
    link("blob_id", "blob", "Its bytes."),
)

named_data = table(
    "named_data",
    "An entry of a .ptd. Several may share their bytes.",
    owner("data_file_id", "data_file", "The .ptd."),
    text("name", "A weight's qualified name, or a backend's key."),
    integer("offset_bytes", "Where it begins in the file."),
    integer("size_bytes", "Its size."),
    text("dtype", "Its type, if the file says that it is a tensor.", null=True),
    text("shape", "Its sizes as a JSON list, likewise.", null=True),
)

instruction = table(
    "instruction",
    "One step of a method. Without a program, only the steps that the ETRecord maps are here.",
    owner("method_id", "method", "The method.", index=False),
    owner("program_id", "program", "The program; null if only the record shows it.", null=True),
    integer("position", "The instruction id that events carry."),
    text("kind", "kernel, delegate, move, jump, free or unknown."),
    text("kernel", "The kernel that it calls, such as aten::add.out.", null=True),
    link("delegate_id", "delegate", "The delegate that it calls."),
    integer("jump_target", "Where a jump goes if its condition is false.", null=True),
    integer("live_bytes", "The planned bytes that are live during it, in all arenas.", null=True),
    text("kernel_kind", "ordinary, custom or bookkeeping, as for operator.op_kind.", null=True),
    link(
        "write_back_of_id",
        "operator",
        "The operator whose result it copies back into a mutated buffer or input.",
    ),
    unique("method_id", "position"),
)

instruction_operator = keyed_table(
    "instruction_operator",
    "An instruction computing an operator of the linked stage.",
    ("instruction_id", "operator_id"),
    owner("instruction_id", "instruction", "The instruction.", index=False),
    owner("operator_id", "operator", "The operator."),
    flag("is_certain", "False if the files would also allow another node of the same handle."),
)

program_tensor = table(
    "program_tensor",
    "A tensor in a method's table of values.",
    owner("program_id", "program", "The program."),
    sibling("method_id", "method", "The method."),
    integer("position", "Its index in that table."),
    text("dtype", "Such as float32."),
    text("shape", "Its sizes as a JSON list; their upper bounds if it is dynamic."),
    flag("is_dynamic", "True if its sizes can change between calls."),
    text("qualified_name", "Its name in the state dict, if the program keeps it.", null=True),
    flag("is_external", "True if its bytes are in a .ptd, under that name."),
    integer("input_position", "Its place among the method's inputs, if it is one.", null=True),
    integer("output_position", "Its place among the method's outputs, if it is one.", null=True),
    text("graph_name", "A planned tensor's operator, input or buffer, if known.", null=True),
    text(
        "graph_module", "The path of its module, likewise; empty for the model itself.", null=True
    ),
    flag("is_at_peak", "Whether a planned tensor is live at the method's first peak.", null=True),
    text(
        "kv_cache_part",
        "What it holds of a KV cache: entries (keys or values), scales or zero points.",
        null=True,
    ),
)

instruction_tensor = keyed_table(
    "instruction_tensor",
    "An instruction reading or writing a tensor.",
    ("instruction_id", "position"),
    owner("instruction_id", "instruction", "The instruction.", index=False),
    integer("position", "Its place among the instruction's tensors, reads first."),
    sibling("program_tensor_id", "program_tensor", "The tensor."),
    flag("is_written", "True if the instruction writes it."),
)

program_need = table(
    "program_need",
    "A kernel or a backend that a method calls, and the library that has it.",
    owner("program_id", "program", "The program."),
    sibling("method_id", "method", "The method."),
    text("kind", "kernel or backend."),
    text("name", "Such as aten::add.out or XnnpackBackend."),
    integer("call_count", "The instructions that call it."),
    integer("first_call", "The position of the first of them."),
    text("kernel_keys", "A kernel's keys, as gen_oplist writes them, between spaces.", null=True),
    text("dtypes", "The dtypes in those keys, in the order in which they appear.", null=True),
    text("layouts", "Their dim orders in words, such as contiguous, channels last.", null=True),
    text("library", "The CMake target that registers it; null if none does.", null=True),
    text("build_option", "The CMake option that builds that target.", null=True),
    text(
        "availability",
        "standard (a library has it), missing (a PyTorch operator with no kernel, or a backend "
        "with no runtime), unlisted (another release may have it) or custom (its author supplies "
        "the kernel).",
    ),
    text("library_release", "The release of ExecuTorch whose libraries those are."),
)
