"""The tables. A change here needs a migration, and `make schema`."""

# Every import below is a re-export.
# ruff: noqa: F401
# mypy: implicit-reexport

from etdb.store.schema.columns import metadata, with_indexes
from etdb.store.schema.comparisons import comparison, node_result, tensor_result
from etdb.store.schema.counters import run_counter
from etdb.store.schema.delegates import backend_op, compile_spec, delegate, delegate_memory
from etdb.store.schema.estimates import vela_layer, vela_partition
from etdb.store.schema.failures import run_failure
from etdb.store.schema.logged import iteration_case, logged_value, test_result
from etdb.store.schema.memory import arena, attention_cache, planned_tensor, ram_part, signature
from etdb.store.schema.numbers import attachment, blob, blob_piece, piece, tensor, test_case
from etdb.store.schema.phase_summary import phase_summary
from etdb.store.schema.programs import (
    data_file,
    instruction,
    instruction_operator,
    instruction_tensor,
    named_data,
    program,
    program_need,
    program_tensor,
)
from etdb.store.schema.provenance import artifact, artifact_part, model, tag
from etdb.store.schema.quantizers import quantizer
from etdb.store.schema.reasons import (
    fallback_root,
    rejected_operator,
    rejection,
    silent_operator,
    unnamed_rejection,
)
from etdb.store.schema.saved_quantization import (
    advice_step,
    output_result,
    quantization_note,
    quantization_result,
    quantizer_result,
)
from etdb.store.schema.sizes import byte_range, byte_use
from etdb.store.schema.structure import (
    edge,
    graph,
    mapped_handle,
    mapped_instruction,
    method,
    module,
    operator,
    operator_origin,
    operator_text,
    source,
    stage,
    subgraph,
    symbol,
    value,
)
from etdb.store.schema.time import (
    event,
    event_operator,
    generation,
    iteration,
    pattern,
    run,
    runner_report,
    sample,
    summary,
)
from etdb.store.schema.traces import allocation, sample_metadata
from etdb.store.schema.work import run_work, work
