"""Sizes: what each byte of a .pte or .ptd is, and whose."""

from etdb.store.schema.columns import integer, owner, table, text

#: The roles of constants that only help to decode or apply another one.
COMPANION_ROLES = ("scales", "zero points", "palette", "mask", "sums")

byte_range = table(
    "byte_range",
    "A stretch of a .pte or .ptd. A file's ranges cover it exactly, and do not overlap.",
    owner("program_id", "program", "The program; null in a .ptd.", null=True),
    owner("data_file_id", "data_file", "The .ptd; null in a program.", null=True),
    integer("offset_bytes", "Where it begins in the program or the .ptd."),
    integer("size_bytes", "Its size."),
    text(
        "kind",
        "header, tables, constants, initial values, delegate, named data, padding or unreferenced.",
    ),
    text("part", "Which part of a delegate's blob it is, such as graph or weights.", null=True),
    text("owner_name", "The row of module_size that counts it.", null=True),
    text("owner_kind", "That row's kind: module, shared or other.", null=True),
)

byte_use = table(
    "byte_use",
    "Something that refers to a range: a tensor, a delegate, a constant in its blob, or a key.",
    owner("byte_range_id", "byte_range", "The range; null if it is found by key.", null=True),
    text("data_key", "The key that the range has or, without one, that is looked up.", null=True),
    owner("method_id", "method", "The method of the tensor or delegate.", null=True),
    owner("program_tensor_id", "program_tensor", "The tensor, if it is one.", null=True),
    owner("delegate_id", "delegate", "The delegate, for its blob or its constant.", null=True),
    integer("backend_op_position", "The operation of the blob that reads it.", null=True),
    text("role", "tensor, blob, key, alias (of a tied weight), filter, bias, operand or scales."),
    text("shape", "The sizes of the tensor that it is or scales, as a JSON list.", null=True),
    text("sha256", "The hash of a weight's bytes, as computed or as its key states.", null=True),
    text("weight_name", "The weight's name in the state dict, if that is known.", null=True),
    text("module", "The path of its module, if known; empty for the model itself.", null=True),
    text("dtype", "The stored type of a constant in a blob, such as int4.", null=True),
    text("name_in_blob", "A blob's own name for the constant, if it has one.", null=True),
)
