"""The tables. A change here needs a migration, and `make schema-doc`."""

from etdb.store.schema.columns import metadata
from etdb.store.schema.numbers import attachment, blob, tensor, test_case
from etdb.store.schema.programs import (
    data_file,
    delegate,
    instruction,
    instruction_operator,
    instruction_tensor,
    named_data,
    program,
    program_tensor,
)
from etdb.store.schema.provenance import artifact, artifact_part, model, tag
from etdb.store.schema.structure import (
    edge,
    graph,
    mapped_handle,
    mapped_instruction,
    method,
    operator,
    operator_origin,
    source,
    stage,
    subgraph,
    symbol,
    value,
)
from etdb.store.schema.time import event, event_operator, iteration, pattern, run, sample, summary

__all__ = [
    "artifact",
    "artifact_part",
    "attachment",
    "blob",
    "data_file",
    "delegate",
    "edge",
    "event",
    "event_operator",
    "graph",
    "instruction",
    "instruction_operator",
    "instruction_tensor",
    "iteration",
    "mapped_handle",
    "mapped_instruction",
    "metadata",
    "method",
    "model",
    "named_data",
    "operator",
    "operator_origin",
    "pattern",
    "program",
    "program_tensor",
    "run",
    "sample",
    "source",
    "stage",
    "subgraph",
    "summary",
    "symbol",
    "tag",
    "tensor",
    "test_case",
    "value",
]
