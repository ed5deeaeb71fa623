"""Numbers: test sets, weights, and the bytes behind them."""

from etdb.store.schema.columns import (
    binary,
    flag,
    integer,
    keyed_table,
    link,
    owner,
    real,
    table,
    text,
    unique,
)

blob = table(
    "blob",
    "Bytes, stored once however many models hold them. Large ones stay in their file.",
    text("sha256", "Their hash."),
    integer("size_bytes", "Their size."),
    text("path", "The file that holds them, if they are too large to store.", null=True),
    integer("offset_bytes", "Where they begin in that file.", null=True),
    binary("content", "The bytes; null if they are in pieces, or too large to store."),
    flag("is_in_pieces", "True if blob_piece lists them, as it does for a .pte or .ptd."),
    unique("sha256"),
)

piece = table(
    "piece",
    "A stretch of a .pte or .ptd, stored once however many builds hold it.",
    text("sha256", "The hash of its bytes."),
    binary("content", "The bytes."),
    unique("sha256"),
)

blob_piece = keyed_table(
    "blob_piece",
    "A piece of a blob.",
    ("blob_id", "position"),
    owner("blob_id", "blob", "The blob.", index=False),
    integer("position", "Its place in the blob."),
    owner("piece_id", "piece", "The piece."),
)

test_case = table(
    "test_case",
    "One set of a method's inputs, of its expected outputs, or of both.",
    owner("artifact_id", "artifact", "The bundle, the record, or the profile of `etdb run`."),
    text("origin", "bundle; from a record, record or example; from `etdb run`, given or seeded."),
    owner("method_id", "method", "The method that it tests."),
    integer("position", "Its place in the method's suite."),
)

tensor = table(
    "tensor",
    "A tensor or scalar whose numbers are known: a test value, a weight or a recorded value.",
    owner("artifact_id", "artifact", "The file that it was read from."),
    owner("test_case_id", "test_case", "The test case, for a test value.", null=True),
    owner("value_id", "value", "The graph's value, for a weight.", null=True),
    owner(
        "iteration_id", "iteration", "The iteration, for a value that a device logged.", null=True
    ),
    owner("graph_id", "graph", "The module's call that it was recorded at.", null=True),
    owner("operator_id", "operator", "The operator that it was recorded at.", null=True),
    text("name", "A weight's qualified name, method/case/role/position, or msprobe's name."),
    text(
        "kind",
        "input, expected_output, weight or logged; if recorded also parameter, output, gradient.",
    ),
    integer("position", "Its place among the inputs or the outputs.", null=True),
    text("dtype", "Such as float32; for a scalar int, float, bool or str."),
    text("shape", "Its sizes as a JSON list; null for a scalar.", null=True),
    text("literal", "A scalar, as text.", null=True),
    real("min_value", "Its least finite element."),
    real("max_value", "Its greatest finite element."),
    real("mean_value", "The mean of its finite elements."),
    real("l2_norm", "The Euclidean norm of its finite elements."),
    integer("nan_count", "How many elements are NaN.", null=True),
    integer("infinity_count", "How many elements are infinite.", null=True),
    real("recorded_max", "The greatest of all its elements, as recorded. It may be infinite."),
    real("recorded_min", "The least of all its elements, likewise."),
    real("recorded_mean", "The mean of all its elements, likewise."),
    real("recorded_norm", "The Euclidean norm of all its elements, likewise."),
    text("recorded_nans", "Which of max, min, mean and norm are null for being NaN.", null=True),
    flag("requires_grad", "Whether autograd tracked it, if that was recorded.", null=True),
    text("checksum", "The checksum of its bytes that msprobe recorded.", null=True),
    text("missing_reason", "Why it has no elements, although they were recorded.", null=True),
    link("blob_id", "blob", "Its elements, little-endian and in row-major order."),
)

attachment = table(
    "attachment",
    "A note that a bundled program carries, for itself or for one method.",
    owner("artifact_id", "artifact", "The bundle."),
    owner("method_id", "method", "The method; null for the program's own.", null=True),
    text("name", "Its key."),
    text("kind", "bytes, int, double, bool or string."),
    text("literal", "Its value as text; bytes as hex."),
)
