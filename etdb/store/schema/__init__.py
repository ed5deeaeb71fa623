"""The tables. A change here needs a migration, and `make schema`."""

from etdb.store.schema.columns import metadata
from etdb.store.schema.comparisons import comparison, node_result, tensor_result
from etdb.store.schema.delegates import backend_op, compile_spec, delegate
from etdb.store.schema.estimates import vela_layer, vela_partition
from etdb.store.schema.logged import iteration_case, logged_value, test_result
from etdb.store.schema.memory import arena, planned_tensor, signature
from etdb.store.schema.numbers import attachment, blob, blob_piece, piece, tensor, test_case
from etdb.store.schema.programs import (
    data_file,
    instruction,
    instruction_operator,
    instruction_tensor,
    named_data,
    program,
    program_tensor,
)
from etdb.store.schema.provenance import artifact, artifact_part, model, tag
from etdb.store.schema.reasons import rejected_operator, rejection
from etdb.store.schema.sizes import byte_range, byte_use
from etdb.store.schema.structure import (
    edge,
    graph,
    mapped_handle,
    mapped_instruction,
    method,
    operator,
    operator_origin,
    operator_text,
    source,
    stage,
    subgraph,
    symbol,
    value,
)
from etdb.store.schema.time import event, event_operator, iteration, pattern, run, sample, summary
from etdb.store.schema.traces import allocation, sample_metadata

__all__ = [
    "allocation",
    "arena",
    "artifact",
    "artifact_part",
    "attachment",
    "backend_op",
    "blob",
    "blob_piece",
    "byte_range",
    "byte_use",
    "comparison",
    "compile_spec",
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
    "iteration_case",
    "logged_value",
    "mapped_handle",
    "mapped_instruction",
    "metadata",
    "method",
    "model",
    "named_data",
    "node_result",
    "operator",
    "operator_origin",
    "operator_text",
    "pattern",
    "piece",
    "planned_tensor",
    "program",
    "program_tensor",
    "rejected_operator",
    "rejection",
    "run",
    "sample",
    "sample_metadata",
    "signature",
    "source",
    "stage",
    "subgraph",
    "summary",
    "symbol",
    "tag",
    "tensor",
    "tensor_result",
    "test_case",
    "test_result",
    "value",
    "vela_layer",
    "vela_partition",
]
