"""Provenance: the models, and the files that their rows came from."""

from etdb.store.schema.columns import flag, integer, owner, table, text, unique

model = table(
    "model",
    "One exported build. Its record, program, bundle and runs all attach to it.",
    text("name", "The name that commands take."),
    unique("name"),
)

artifact = table(
    "artifact",
    "A file, or bytes, that was loaded.",
    owner("model_id", "model", "The model that it was loaded into.", index=False),
    owner("run_id", "run", "The run that it holds, if it is a recording.", null=True),
    text("kind", "What it is, such as etrecord, pte, bundle or etdump."),
    text("path", "Where it was; null if it came from memory.", null=True),
    text("sha256", "The hash of its bytes."),
    integer("size_bytes", "Its size."),
    text("loaded_at", "When it was first loaded, in UTC, as ISO 8601."),
    text(
        "upgrade_gap",
        "What an upgrade lacks until a new load: steps, program, reasons, counters or logging.",
        null=True,
    ),
    unique("model_id", "sha256"),
)

artifact_part = table(
    "artifact_part",
    "A place in its model that a file fills. Files that fill the same place must agree.",
    owner("artifact_id", "artifact", "The file."),
    text("kind", "program, tests, cases, maps, graph or data."),
    owner("method_id", "method", "The method, for a graph.", null=True),
    text("name", "The stage of a graph; the first name in a file of data.", null=True),
    text("outline_sha256", "A hash of the instructions or operators alone."),
    text("content_sha256", "A hash that takes in the weights too."),
    flag("is_stored", "True for the one file whose rows fill the place."),
)

tag = table(
    "tag",
    "A label of a model or of one of its runs.",
    owner("model_id", "model", "The model."),
    owner("run_id", "run", "The run; null if the label is the model's.", null=True),
    text("name", "Such as commit or device."),
    text("tag_value", "What it is set to."),
)
