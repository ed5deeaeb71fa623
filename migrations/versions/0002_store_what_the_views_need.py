"""Store what the views need"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"
#: The views that this format adds.
new_views = (
    "build",
    "build_method",
    "build_run",
    "constant_method",
    "counter",
    "delegation",
    "execution",
    "failure",
    "fallback",
    "fallback_cause",
    "folded_latency",
    "kv_cache",
    "llm_call",
    "llm_generation",
    "llm_phase",
    "memory_part",
    "memory_tensor",
    "method_io",
    "module_size",
    "need",
    "needed_weight",
    "operator_placement",
    "operator_work",
    "phase_latency",
    "quantization",
    "quantization_advice",
    "quantization_harm",
    "roofline",
)

#: Each new column's table, name, type and comment. All may be null.
_COLUMNS: tuple[tuple[str, str, sa.types.TypeEngine[Any], str], ...] = (
    ("arena", "peak_bytes", sa.BigInteger(), "The most bytes that are live in it at once."),
    ("arena", "peak_instruction", sa.BigInteger(), "The first instruction at which they are."),
    (
        "artifact",
        "upgrade_gap",
        sa.Text(),
        "What an upgrade lacks until a new load: steps, program, reasons, counters or logging.",
    ),
    ("byte_range", "owner_name", sa.Text(), "The row of module_size that counts it."),
    ("byte_range", "owner_kind", sa.Text(), "That row's kind: module, shared or other."),
    ("byte_use", "dtype", sa.Text(), "The stored type of a constant in a blob, such as int4."),
    ("comparison", "headline", sa.Text(), "The first line of `etdb accuracy`."),
    (
        "node_result",
        "blame",
        sa.Text(),
        "cause, suspect (in the region where a difference arises) or drift.",
    ),
    (
        "event",
        "part_kind",
        sa.Text(),
        "With a part_name: unattributed, profiling or other.",
    ),
    (
        "instruction",
        "live_bytes",
        sa.BigInteger(),
        "The planned bytes that are live during it, in all arenas.",
    ),
    (
        "program_tensor",
        "graph_name",
        sa.Text(),
        "A planned tensor's operator, input or buffer, if known.",
    ),
    (
        "program_tensor",
        "graph_module",
        sa.Text(),
        "The path of its module, likewise; empty for the model itself.",
    ),
    (
        "program_tensor",
        "is_at_peak",
        sa.Boolean(),
        "Whether a planned tensor is live at the method's first peak.",
    ),
    ("run", "prompt_tokens", sa.Text(), "The prompts' lengths that the user gave, such as 40,12."),
    ("run", "phase_note", sa.Text(), "What is not known about its phases, and why."),
    ("run", "stated_time_unit", sa.Text(), "The unit of its ticks, if the user gave it."),
    (
        "run",
        "lacks_logged_values",
        sa.Boolean(),
        "True if its instructions logged values, and their debug buffer was not loaded.",
    ),
    ("arena", "is_shared", sa.Boolean(), "True if it is one block of state for all the methods."),
    (
        "program_tensor",
        "kv_cache_part",
        sa.Text(),
        "What it holds of a KV cache: entries (keys or values), scales or zero points.",
    ),
    (
        "signature",
        "literal",
        sa.Text(),
        "What a constant method returns; a small tensor as a JSON list.",
    ),
    ("iteration", "phase", sa.Text(), "prefill or decode, for a call of an LLM."),
    ("iteration", "token_count", sa.BigInteger(), "The tokens that it processed, if known."),
    (
        "iteration",
        "token_position",
        sa.BigInteger(),
        "The cache position of its first token, if known.",
    ),
    (
        "iteration",
        "is_warmup",
        sa.Boolean(),
        "True if it is part of a warm-up pass; null if it has no phase.",
    ),
    (
        "backend_op",
        "input_positions",
        sa.Text(),
        "The operations whose results it reads, as a JSON list.",
    ),
    (
        "backend_op",
        "output_name",
        sa.Text(),
        "The blob's name for its first result, if it has one.",
    ),
    ("byte_use", "name_in_blob", sa.Text(), "A blob's own name for the constant, if it has one."),
    (
        "vela_partition",
        "compiled_calls",
        sa.Text(),
        "If etdb ran Vela: the calls that hold its output, as JSON [method, instruction] pairs.",
    ),
    (
        "instruction",
        "kernel_kind",
        sa.Text(),
        "ordinary, custom or bookkeeping, as for operator.op_kind.",
    ),
    ("summary", "has_estimates", sa.Boolean(), "True if a backend estimated some of its time."),
    ("event", "compute_unit", sa.Text(), "Where its backend ran it, such as GPU, if it says."),
    ("event", "placement_note", sa.Text(), "Why it did not run on its backend's accelerator."),
    ("event", "placement_fix", sa.Text(), "What to change so that it runs there."),
    ("event", "stated_op", sa.Text(), "The op that a backend's event says it ran."),
    (
        "event",
        "stated_operator",
        sa.Text(),
        "A name for that call of the op, unique in its delegate.",
    ),
    ("event", "stated_shape", sa.Text(), "The sizes of that call's result, as a JSON list."),
    (
        "event",
        "backend_title",
        sa.Text(),
        "What people call the backend that wrote it, such as QNN.",
    ),
    ("event", "is_time_estimated", sa.Boolean(), "True if its backend estimated its time."),
    (
        "event",
        "timer_step_ms",
        sa.Double(),
        "The step to which its backend's timer rounds down, if it does.",
    ),
    (
        "event",
        "implied_clock_hz",
        sa.Double(),
        "The rate of its cycles by its backend's totals, if none was given.",
    ),
    (
        "signature",
        "memory_layout",
        sa.Text(),
        "contiguous, channels last, or such as dim order [1, 0].",
    ),
    (
        "signature",
        "memory_source",
        sa.Text(),
        "Where it lies: planned, application, constant or input.",
    ),
)


def upgrade() -> None:
    for table, name, kind, comment in _COLUMNS:
        op.add_column(table, sa.Column(name, kind, comment=comment))
    op.create_table(
        "rejected_operator",
        sa.Column("operator_id", sa.Integer, nullable=False, comment="The operator."),
        sa.Column(
            "reason",
            sa.Text,
            comment="Their reasons; null at the final stage, which renames nodes.",
        ),
        sa.Column(
            "is_certain",
            sa.Boolean,
            nullable=False,
            comment="False if one may be about another operator that it fits as well.",
        ),
        _foreign_key("rejected_operator", "operator_id", "operator"),
        sa.PrimaryKeyConstraint("operator_id", name="pk_rejected_operator"),
        comment="An operator of a linked stage that is not known to be delegated, and that rejections name.",
        sqlite_with_rowid=False,
    )
    _add_quantizers()
    _add_saved_quantization()
    _add_fallback_root()
    _add_program_need()
    _add_ram_part()
    _add_delegate_memory()
    _add_run_work()
    _add_work()
    _add_run_failure()
    _add_module()
    _add_generation()
    _add_run_counter()
    _add_runner_report()
    _add_unnamed_rejection()
    _add_attention_cache()
    _add_phase_summary()
    _add_silent_operator()
    _add_reference(
        "iteration",
        "generation_id",
        "generation",
        "SET NULL",
        "The prompt and reply that it is part of.",
    )
    op.add_column(
        "iteration",
        sa.Column(
            "phase_basis",
            sa.Text,
            comment="How its phase is known: etdb run, runner log, prompt tokens, logged inputs, method name or inferred.",
        ),
    )
    op.add_column(
        "operator",
        sa.Column(
            "wrapped_op",
            sa.Text,
            comment="The operator that an auto_functionalized node calls, such as llama.update_cache.default.",
        ),
    )
    op.add_column(
        "operator",
        sa.Column(
            "op_kind",
            sa.Text,
            comment="In the linked stage: ordinary, custom (a custom or optimised kernel), bookkeeping (an assert, or arithmetic on sizes) or fused (into an optimised kernel).",
        ),
    )
    _add_reference(
        "instruction",
        "write_back_of_id",
        "operator",
        "SET NULL",
        "The operator whose result it copies back into a mutated buffer or input.",
    )
    # Format 0001 has a part's kind only in its name.
    op.execute(
        "UPDATE event SET part_kind = CASE WHEN part_name LIKE '(% unattributed)' "
        "THEN 'unattributed' ELSE 'other' END WHERE part_name IS NOT NULL"
    )
    # Only the user could make a unit certain, by naming it or, for cycles, by giving a rate.
    op.execute(
        "UPDATE run SET stated_time_unit = time_unit "
        "WHERE NOT time_unit_is_assumed AND (time_unit <> 'cycles' OR clock_hz IS NULL) "
        "AND id IN (SELECT run_id FROM artifact WHERE kind IN ('etdump', 'console_log'))"
    )
    _note_gaps()


#: Format 0001 kept no sign of values that came without their debug buffer, but they take room in
#: the dump. These are the most bytes that real dumps without values spend on what is stored.
_HAS_ROOM_FOR_VALUES = """
kind = 'etdump'
AND NOT EXISTS (SELECT 1 FROM tensor WHERE artifact_id = artifact.id AND tensor.kind = 'logged')
AND size_bytes > 100
    + (SELECT 40 * count(*) FROM iteration WHERE run_id = artifact.run_id)
    + (SELECT sum(60 + length(name)) FROM event JOIN sample ON event_id = event.id
       WHERE run_id = artifact.run_id)
    + (SELECT coalesce(sum(16 + length(content)), 0)
       FROM event JOIN sample_metadata ON event_id = event.id WHERE run_id = artifact.run_id)
"""


def _note_gaps() -> None:
    """Mark the files that may hold more than format 0001 kept, or that it misread."""
    for gap, condition in (
        ("reasons", "kind = 'partition_log'"),
        ("counters", "kind = 'console_log'"),
        ("logging", _HAS_ROOM_FOR_VALUES),
        ("steps", "run_id IN (SELECT run_id FROM event WHERE name = 'Method::step')"),
    ):
        op.execute(f"UPDATE artifact SET upgrade_gap = '{gap}' WHERE {condition}")


def _add_quantizers() -> None:
    references = (
        ("stage_id", "stage", "CASCADE"),
        ("operator_id", "operator", "CASCADE"),
        ("value_id", "value", "CASCADE"),
        ("scales_id", "value", "SET NULL"),
        ("zero_points_id", "value", "SET NULL"),
    )
    op.create_table(
        "quantizer",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column("stage_id", sa.Integer, nullable=False, comment="The stage."),
        sa.Column("kind", sa.Text, nullable=False, comment="activation or weight."),
        sa.Column(
            "role",
            sa.Text,
            nullable=False,
            comment="An activation is an input, a result or a cache; a weight is a weight, a bias or a constant.",
        ),
        sa.Column(
            "name",
            sa.Text,
            nullable=False,
            comment="An activation's node, input or buffer; a weight's name in the float model.",
        ),
        sa.Column(
            "module",
            sa.Text,
            nullable=False,
            comment="The module that produces an activation. For a weight, an input or a dynamic quantizer, the one that reads it.",
        ),
        sa.Column(
            "operator_id", sa.Integer, comment="That module's operator; null if there is none."
        ),
        sa.Column(
            "value_id",
            sa.Integer,
            nullable=False,
            comment="The float value that is quantized, or else the integers.",
        ),
        sa.Column(
            "dtype",
            sa.Text,
            nullable=False,
            comment="The narrowest type that holds its range, such as int4 or uint8.",
        ),
        sa.Column(
            "quant_min", sa.BigInteger, comment="The least integer; null if the graph does not say."
        ),
        sa.Column("quant_max", sa.BigInteger, comment="The greatest integer, likewise."),
        sa.Column(
            "granularity",
            sa.Text,
            nullable=False,
            comment="What has a scale of its own: tensor, channel, group or token.",
        ),
        sa.Column(
            "axis", sa.BigInteger, comment="The axis of its channels, or that its groups divide."
        ),
        sa.Column("group_size", sa.BigInteger, comment="The elements in a group."),
        sa.Column(
            "is_dynamic",
            sa.Boolean,
            nullable=False,
            comment="True if its scales are worked out on each call.",
        ),
        sa.Column(
            "scale",
            sa.Double,
            comment="Its only or greatest scale; null if it is dynamic, or not in the files.",
        ),
        sa.Column("min_scale", sa.Double, comment="Its least scale, likewise."),
        sa.Column(
            "zero_point",
            sa.BigInteger,
            comment="Its zero point, likewise; also null if several differ.",
        ),
        sa.Column(
            "element_count",
            sa.BigInteger,
            comment="How many numbers it holds; null if that varies.",
        ),
        sa.Column(
            "scales_id", sa.Integer, comment="The stored tensor of its scales, if it has one."
        ),
        sa.Column("zero_points_id", sa.Integer, comment="That of its zero points."),
        *(_foreign_key("quantizer", name, target, rule) for name, target, rule in references),
        sa.PrimaryKeyConstraint("id", name="pk_quantizer"),
        comment="A quantized tensor, however many quantize, dequantize and choose_qparams nodes implement it.",
    )
    for name, _, _ in references:
        _index("quantizer", name, may_be_null=name not in ("stage_id", "value_id"))
    _add_reference(
        "operator", "quantizer_id", "quantizer", "SET NULL", "The quantizer that it implements."
    )
    op.add_column(
        "operator",
        sa.Column(
            "precision",
            sa.Text,
            comment="What it computes in: a dtype, such as float32 or int8; the bits of its activations and weights, as in a16w8 or dynamic a8w4; or such as weight-only int4. Null if unknown.",
        ),
    )


def _add_saved_quantization() -> None:
    op.create_table(
        "quantization_result",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column("stage_id", sa.Integer, nullable=False, comment="The graph."),
        sa.Column(
            "float_model",
            sa.Text,
            comment="The name that the float build had; null if none was named.",
        ),
        sa.Column(
            "inputs",
            sa.Text,
            nullable=False,
            comment="The inputs that it was evaluated on, in words.",
        ),
        sa.Column("headline", sa.Text, nullable=False, comment="The first line of the ranking."),
        sa.Column(
            "target_error",
            sa.Double,
            comment="The error that advice was asked for; null if none was.",
        ),
        sa.Column(
            "advice",
            sa.Text,
            comment="The first line of the advice, and its reasons, one to a line.",
        ),
        sa.Column("code", sa.Text, comment="The Python that tells the quantizer to follow it."),
        sa.Column(
            "saved_at", sa.Text, nullable=False, comment="When it was saved, in UTC, as ISO 8601."
        ),
        _foreign_key("quantization_result", "stage_id", "stage"),
        sa.PrimaryKeyConstraint("id", name="pk_quantization_result"),
        sa.UniqueConstraint("stage_id", name="uq_quantization_result_stage_id"),
        comment="One evaluation of a quantized graph. Saving again replaces it.",
    )
    _add_part_of_result(
        "quantizer_result",
        "What one quantizer did to its tensor and to the outputs.",
        sa.Column(
            "position",
            sa.BigInteger,
            nullable=False,
            comment="Its place in the ranking; 0 is the most harmful.",
        ),
        sa.Column("kind", sa.Text, nullable=False, comment="activation or weight."),
        sa.Column("name", sa.Text, nullable=False, comment="Its name in the table quantizer."),
        sa.Column("module", sa.Text, comment="The module that it belongs to."),
        sa.Column("source", sa.Text, comment="That module's call, as file:line."),
        sa.Column("dtype", sa.Text, comment="Such as int8."),
        sa.Column("scale", sa.Double, comment="Its only or greatest scale."),
        sa.Column(
            "sqnr_db",
            sa.Double,
            comment="The power of its float tensor over that of its error, in decibels.",
        ),
        sa.Column(
            "worst_channel",
            sa.BigInteger,
            comment="The index of the channel with the lowest such ratio.",
        ),
        sa.Column("worst_channel_sqnr_db", sa.Double, comment="That channel's ratio."),
        sa.Column(
            "clipped_pct", sa.Double, comment="The share of its values that lay outside its range."
        ),
        sa.Column(
            "harm_pct",
            sa.Double,
            comment="Its share of the outputs' squared error; null if that is not known.",
        ),
        sa.Column(
            "is_cause", sa.Boolean, comment="True if an evaluation confirmed its layer as a cause."
        ),
    )
    _add_part_of_result(
        "output_result",
        "How far one output of the quantized graph was from the float one.",
        sa.Column(
            "position",
            sa.BigInteger,
            nullable=False,
            comment="Its place among the compared outputs.",
        ),
        sa.Column("output", sa.Text, nullable=False, comment="Its name."),
        sa.Column(
            "relative_error",
            sa.Double,
            comment="The norm of its error over that of the float output.",
        ),
        sa.Column("sqnr_db", sa.Double, comment="The same, as a ratio of powers in decibels."),
        sa.Column(
            "top1_agreement_pct",
            sa.Double,
            comment="For logits, how often the top class was the float model's.",
        ),
        sa.Column(
            "kl_divergence", sa.Double, comment="For logits, the mean KL divergence in nats."
        ),
    )
    _add_part_of_result(
        "advice_step",
        "One more layer to keep in float, on the way to a target error.",
        sa.Column(
            "step",
            sa.BigInteger,
            nullable=False,
            comment="How many layers are in float; 0 is the model as it is.",
        ),
        sa.Column("module", sa.Text, comment="The layer that this step adds; null at step 0."),
        sa.Column(
            "relative_error",
            sa.Double,
            comment="The outputs' error, evaluated with the layers so far in float.",
        ),
        sa.Column("sqnr_db", sa.Double, comment="The same, as a ratio of powers in decibels."),
        sa.Column(
            "extra_bytes",
            sa.BigInteger,
            nullable=False,
            comment="An estimate of how much larger the weights then are.",
        ),
    )
    _add_part_of_result(
        "quantization_note",
        "A note or a warning that went with a saved result.",
        sa.Column("position", sa.BigInteger, nullable=False, comment="Its place among them."),
        sa.Column("message", sa.Text, nullable=False, comment="What it says."),
        sa.Column(
            "is_warning",
            sa.Boolean,
            nullable=False,
            comment="True if the result could mislead without it.",
        ),
    )


def _add_part_of_result(name: str, comment: str, *columns: sa.Column[Any]) -> None:
    """Create a table whose key is a saved result and the first of the columns."""
    op.create_table(
        name,
        sa.Column("result_id", sa.Integer, nullable=False, comment="The saved result."),
        *columns,
        _foreign_key(name, "result_id", "quantization_result"),
        sa.PrimaryKeyConstraint("result_id", columns[0].name, name=f"pk_{name}"),
        comment=comment,
        sqlite_with_rowid=False,
    )


def _add_module() -> None:
    op.create_table(
        "module",
        sa.Column("model_id", sa.Integer, nullable=False, comment="The model."),
        sa.Column("path", sa.Text, nullable=False, comment="Such as layers.0.mlp."),
        sa.Column(
            "folded_path",
            sa.Text,
            nullable=False,
            comment="Such as layers.*.mlp; its path if it is in no repeated block.",
        ),
        sa.Column(
            "instances",
            sa.BigInteger,
            nullable=False,
            comment="How many of the model's modules have that folded path.",
        ),
        _foreign_key("module", "model_id", "model"),
        sa.PrimaryKeyConstraint("model_id", "path", name="pk_module"),
        comment="A module that a model's graphs or the names of its weights show, and its row under --fold.",
        sqlite_with_rowid=False,
    )


def _add_generation() -> None:
    op.create_table(
        "generation",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column("run_id", sa.Integer, nullable=False, comment="The run."),
        sa.Column("position", sa.BigInteger, nullable=False, comment="Its place in the run."),
        sa.Column(
            "basis", sa.Text, nullable=False, comment="How it is known; see iteration.phase_basis."
        ),
        sa.Column(
            "is_warmup",
            sa.Boolean,
            nullable=False,
            comment="True for a warm-up pass, which figures should leave out.",
        ),
        sa.Column("prompt_tokens", sa.BigInteger, comment="The tokens of the prompt, if known."),
        sa.Column(
            "generated_tokens",
            sa.BigInteger,
            comment="The decode steps. The prefill gives one more token.",
        ),
        sa.Column(
            "token_position",
            sa.BigInteger,
            comment="The cache position of its first token, if known.",
        ),
        sa.Column(
            "load_ms",
            sa.Double,
            comment="Loading the model; only on the first generation after each load.",
        ),
        sa.Column(
            "first_token_ms",
            sa.Double,
            comment="The time to the first token, from taking the prompt.",
        ),
        sa.Column(
            "prefill_ms", sa.Double, comment="The prefill by the runner's clock, with tokenizing."
        ),
        sa.Column(
            "decode_ms",
            sa.Double,
            comment="All decode steps by the runner's clock, with sampling and printing.",
        ),
        sa.Column(
            "sampling_ms",
            sa.Double,
            comment="The part of decode_ms that went on choosing tokens from logits.",
        ),
        _foreign_key("generation", "run_id", "run"),
        sa.PrimaryKeyConstraint("id", name="pk_generation"),
        comment="One prompt and its reply, in a run of an LLM. Its times come only from a runner's log.",
    )
    _index("generation", "run_id", may_be_null=False)


def _add_run_counter() -> None:
    op.create_table(
        "run_counter",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column("run_id", sa.Integer, nullable=False, comment="The run."),
        sa.Column(
            "origin",
            sa.Text,
            nullable=False,
            comment="What reported it: console log, etdb run, or the backend's name.",
        ),
        sa.Column(
            "position",
            sa.BigInteger,
            nullable=False,
            comment="Its place among the run's counters of that origin.",
        ),
        sa.Column("method_name", sa.Text, comment="The method that was running, if the files say."),
        sa.Column(
            "instruction_position", sa.BigInteger, comment="The delegate call, if it is of one."
        ),
        sa.Column("name", sa.Text, nullable=False, comment="Its name, as reported."),
        sa.Column(
            "value",
            sa.Double,
            comment="Its sum over iteration_count iterations; or else a level, such as a size.",
        ),
        sa.Column(
            "unit", sa.Text, nullable=False, comment="cycles, us, bytes, beats, count or the like."
        ),
        sa.Column(
            "iteration_count",
            sa.BigInteger,
            comment="The iterations that it is a sum over; null for a level.",
        ),
        sa.Column("meaning", sa.Text, comment="What it counts, in words."),
        sa.Column("note", sa.Text, comment="Why it should not be taken at face value."),
        sa.Column("capacity", sa.Double, comment="For the use of a pool, that pool's size."),
        sa.Column(
            "is_main",
            sa.Boolean,
            nullable=False,
            comment="True for those that sum up the run, which `etdb counters` states first.",
        ),
        _foreign_key("run_counter", "run_id", "run"),
        sa.PrimaryKeyConstraint("id", name="pk_run_counter"),
        comment="One figure that a runner printed, or that a backend reported. Prefer the view `counter`.",
    )
    _index("run_counter", "run_id", may_be_null=False)


def _add_runner_report() -> None:
    op.create_table(
        "runner_report",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column("artifact_id", sa.Integer, nullable=False, comment="The log."),
        sa.Column(
            "position", sa.BigInteger, nullable=False, comment="Its place among the log's reports."
        ),
        sa.Column(
            "prompt_tokens", sa.BigInteger, nullable=False, comment="The tokens of the prompt."
        ),
        sa.Column(
            "generated_tokens",
            sa.BigInteger,
            nullable=False,
            comment="The tokens that followed the one that the prefill gave.",
        ),
        sa.Column(
            "loaded_at_ms",
            sa.Double,
            comment="When the runner began to load the model, on its clock.",
        ),
        sa.Column("started_at_ms", sa.Double, comment="When it took the prompt, likewise."),
        sa.Column(
            "load_ms", sa.Double, comment="Loading the model. Each report of one runner repeats it."
        ),
        sa.Column(
            "first_token_ms", sa.Double, comment="From taking the prompt to the first token."
        ),
        sa.Column(
            "prefill_ms", sa.Double, comment="From taking the prompt to the end of the prefill."
        ),
        sa.Column("decode_ms", sa.Double, comment="From there to the last token."),
        sa.Column(
            "total_sampling_ms",
            sa.Double,
            comment="Choosing tokens from logits, since the runner was last reset.",
        ),
        sa.Column(
            "total_execution_ms",
            sa.Double,
            comment="Calling the model, likewise. Only newer runners give it.",
        ),
        _foreign_key("runner_report", "artifact_id", "artifact"),
        sa.PrimaryKeyConstraint("id", name="pk_runner_report"),
        comment="The statistics that an LLM runner printed after one reply. Prefer `generation`.",
    )
    _index("runner_report", "artifact_id", may_be_null=False)


def _add_unnamed_rejection() -> None:
    op.create_table(
        "unnamed_rejection",
        sa.Column("artifact_id", sa.Integer, nullable=False, comment="The log."),
        sa.Column(
            "position", sa.BigInteger, nullable=False, comment="Its place in the log, among these."
        ),
        sa.Column("rejecting_backend", sa.Text, nullable=False, comment="Such as VulkanBackend."),
        sa.Column(
            "rejected_op",
            sa.Text,
            nullable=False,
            comment="The operator as the log spells it, such as aten.add.Tensor.",
        ),
        sa.Column("reason", sa.Text, nullable=False, comment="The partitioner's words."),
        sa.Column(
            "rejected_tensors",
            sa.Text,
            comment="Such as float32[1,?] -> bool[1,?], if the log says.",
        ),
        sa.Column(
            "covers_type",
            sa.Boolean,
            nullable=False,
            comment="True if it is logged once for all the rejected nodes of its type.",
        ),
        _foreign_key("unnamed_rejection", "artifact_id", "artifact"),
        sa.PrimaryKeyConstraint("artifact_id", "position", name="pk_unnamed_rejection"),
        comment="A rejection by Vulkan, Core ML or QNN, whose logs say what a node calls but do not name it.",
        sqlite_with_rowid=False,
    )


def _add_attention_cache() -> None:
    op.create_table(
        "attention_cache",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column(
            "method_id",
            sa.Integer,
            nullable=False,
            comment="Its method; the first by name, if several share it.",
        ),
        sa.Column(
            "methods",
            sa.Text,
            nullable=False,
            comment="The methods that use it, joined by a comma and a space.",
        ),
        sa.Column(
            "size_bytes",
            sa.BigInteger,
            nullable=False,
            comment="Its size, with any scales and zero points.",
        ),
        sa.Column(
            "bytes_per_token", sa.BigInteger, comment="What one position takes, in all its layers."
        ),
        sa.Column(
            "context_length",
            sa.BigInteger,
            comment="The positions that a layer without a window holds.",
        ),
        sa.Column("dtype", sa.Text, nullable=False, comment="The type of its keys and values."),
        sa.Column("layer_count", sa.BigInteger, comment="Its pairs of keys and values."),
        sa.Column(
            "scale_bytes",
            sa.BigInteger,
            nullable=False,
            comment="The part of its size that is scales and zero points.",
        ),
        sa.Column(
            "window_layer_count",
            sa.BigInteger,
            nullable=False,
            comment="The layers that keep only a sliding window.",
        ),
        sa.Column(
            "window_length", sa.BigInteger, comment="The most positions that one of those holds."
        ),
        sa.Column(
            "window_bytes",
            sa.BigInteger,
            nullable=False,
            comment="The part of its size that is in those layers.",
        ),
        sa.Column(
            "is_planned", sa.Boolean, comment="True if it is in an arena; null without a program."
        ),
        sa.Column(
            "basis",
            sa.Text,
            nullable=False,
            comment="How it is known to be one: kernels, names, graph or metadata.",
        ),
        _foreign_key("attention_cache", "method_id", "method"),
        sa.PrimaryKeyConstraint("id", name="pk_attention_cache"),
        comment="A KV cache, over all its layers. Prefer the view kv_cache.",
    )
    _index("attention_cache", "method_id", may_be_null=False)


def _add_phase_summary() -> None:
    op.create_table(
        "phase_summary",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column("run_id", sa.Integer, nullable=False, comment="The run."),
        sa.Column("grouped_by", sa.Text, nullable=False, comment="As in summary."),
        sa.Column(
            "method_name", sa.Text, nullable=False, comment="The method, as its patterns name it."
        ),
        sa.Column("name", sa.Text, nullable=False, comment="The row's name within that grouping."),
        sa.Column(
            "instruction_position",
            sa.BigInteger,
            comment="The instruction, by instruction and by event.",
        ),
        sa.Column(
            "operator_id",
            sa.Integer,
            comment="The operator, by operator, if the row is exactly one.",
        ),
        sa.Column(
            "instance_count",
            sa.BigInteger,
            comment="The instances pooled, by op_call and module_call.",
        ),
        sa.Column(
            "sample_count",
            sa.BigInteger,
            nullable=False,
            comment="The iterations behind the statistics; or else the samples or calls.",
        ),
        sa.Column("coldstart_ms", sa.Double, comment="The first, in milliseconds."),
        sa.Column("mean_ms", sa.Double, comment="The mean, in milliseconds."),
        sa.Column("min_ms", sa.Double, comment="The least, in milliseconds."),
        sa.Column("p10_ms", sa.Double, comment="The 10th percentile, in milliseconds."),
        sa.Column("p50_ms", sa.Double, comment="The median, in milliseconds."),
        sa.Column("p90_ms", sa.Double, comment="The 90th percentile, in milliseconds."),
        sa.Column("max_ms", sa.Double, comment="The greatest, in milliseconds."),
        sa.Column(
            "coldstart_cycles",
            sa.Double,
            comment="The first, in cycles, where their rate is not known.",
        ),
        sa.Column(
            "mean_cycles", sa.Double, comment="The mean, in cycles, where their rate is not known."
        ),
        sa.Column(
            "min_cycles", sa.Double, comment="The least, in cycles, where their rate is not known."
        ),
        sa.Column(
            "p10_cycles",
            sa.Double,
            comment="The 10th percentile, in cycles, where their rate is not known.",
        ),
        sa.Column(
            "p50_cycles", sa.Double, comment="The median, in cycles, where their rate is not known."
        ),
        sa.Column(
            "p90_cycles",
            sa.Double,
            comment="The 90th percentile, in cycles, where their rate is not known.",
        ),
        sa.Column(
            "max_cycles",
            sa.Double,
            comment="The greatest, in cycles, where their rate is not known.",
        ),
        sa.Column("share_pct", sa.Double, comment="Its part of the method's time."),
        sa.Column("phase", sa.Text, comment="The phase; null for the iterations that are in none."),
        sa.Column("has_estimates", sa.Boolean, comment="As in summary."),
        _foreign_key("phase_summary", "run_id", "run"),
        _foreign_key("phase_summary", "operator_id", "operator", "SET NULL"),
        sa.PrimaryKeyConstraint("id", name="pk_phase_summary"),
        comment="Like summary, but over the iterations of one phase, less any warm-up pass. Only a run that has phases has rows.",
    )
    _index("phase_summary", "operator_id", may_be_null=True)
    op.create_index("ix_phase_summary_run_id_grouped_by", "phase_summary", ["run_id", "grouped_by"])


def _add_silent_operator() -> None:
    op.create_table(
        "silent_operator",
        sa.Column("operator_id", sa.Integer, nullable=False, comment="The operator."),
        sa.Column(
            "inferred_cause",
            sa.Text,
            comment="The likeliest: type, dtype, not_quantized, dynamic_shape, rank, argument, fallback (it serves another) or boundary (it converts an input or output). Null if none shows.",
        ),
        sa.Column(
            "inferred_reason", sa.Text, comment="That cause in words, which begin with inferred."
        ),
        sa.Column(
            "is_log_readable",
            sa.Boolean,
            nullable=False,
            comment="True if etdb can read the log of one of the method's backends.",
        ),
        _foreign_key("silent_operator", "operator_id", "operator"),
        sa.PrimaryKeyConstraint("operator_id", name="pk_silent_operator"),
        comment="An ordinary fallback of a method that was lowered, for which no loaded log gives a reason.",
        sqlite_with_rowid=False,
    )


def _add_fallback_root() -> None:
    op.create_table(
        "fallback_root",
        sa.Column("method_id", sa.Integer, nullable=False, comment="The method."),
        sa.Column(
            "fallback_position",
            sa.BigInteger,
            nullable=False,
            comment="Its place in the linked stage; with no graph, its instruction.",
        ),
        sa.Column(
            "root_position",
            sa.BigInteger,
            nullable=False,
            comment="The root's, likewise. Only a root's row has the cause's columns.",
        ),
        sa.Column(
            "cause_role",
            sa.Text,
            nullable=False,
            comment="root, piece (of the root's call), conversion (a quantize or dequantize), recast (of dtype or layout) or copy.",
        ),
        sa.Column(
            "cause_kind",
            sa.Text,
            comment="As in inferred_cause; or option (of the partitioner), or custom (a chosen kernel).",
        ),
        sa.Column(
            "cause_op",
            sa.Text,
            comment="The operator that was decomposed, if several pieces fell back.",
        ),
        sa.Column(
            "cause_call", sa.Text, comment="The call in the source, such as layer_norm, if known."
        ),
        sa.Column(
            "cause_reason", sa.Text, comment="Why the root stayed on the CPU, logged or inferred."
        ),
        sa.Column("cause_fix", sa.Text, comment="What to change."),
        _foreign_key("fallback_root", "method_id", "method"),
        sa.PrimaryKeyConstraint("method_id", "fallback_position", name="pk_fallback_root"),
        comment="An ordinary fallback of a method that was lowered, and the fallback that is its cause's root.",
        sqlite_with_rowid=False,
    )


def _add_program_need() -> None:
    op.create_table(
        "program_need",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column("program_id", sa.Integer, nullable=False, comment="The program."),
        sa.Column("method_id", sa.Integer, nullable=False, comment="The method."),
        sa.Column("kind", sa.Text, nullable=False, comment="kernel or backend."),
        sa.Column(
            "name", sa.Text, nullable=False, comment="Such as aten::add.out or XnnpackBackend."
        ),
        sa.Column(
            "call_count", sa.BigInteger, nullable=False, comment="The instructions that call it."
        ),
        sa.Column(
            "first_call",
            sa.BigInteger,
            nullable=False,
            comment="The position of the first of them.",
        ),
        sa.Column(
            "kernel_keys",
            sa.Text,
            comment="A kernel's keys, as gen_oplist writes them, between spaces.",
        ),
        sa.Column(
            "dtypes",
            sa.Text,
            comment="The dtypes in those keys, in the order in which they appear.",
        ),
        sa.Column(
            "layouts",
            sa.Text,
            comment="Their dim orders in words, such as contiguous, channels last.",
        ),
        sa.Column(
            "library", sa.Text, comment="The CMake target that registers it; null if none does."
        ),
        sa.Column("build_option", sa.Text, comment="The CMake option that builds that target."),
        sa.Column(
            "availability",
            sa.Text,
            nullable=False,
            comment="standard (a library has it), missing (a PyTorch operator with no kernel, or a backend with no runtime), unlisted (another release may have it) or custom (its author supplies the kernel).",
        ),
        sa.Column(
            "library_release",
            sa.Text,
            nullable=False,
            comment="The release of ExecuTorch whose libraries those are.",
        ),
        _foreign_key("program_need", "program_id", "program"),
        _foreign_key("program_need", "method_id", "method"),
        sa.PrimaryKeyConstraint("id", name="pk_program_need"),
        comment="A kernel or a backend that a method calls, and the library that has it.",
    )
    _index("program_need", "method_id", may_be_null=False)
    _index("program_need", "program_id", may_be_null=False)


def _add_ram_part() -> None:
    op.create_table(
        "ram_part",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column("program_id", sa.Integer, nullable=False, comment="The program."),
        sa.Column("method_id", sa.Integer, comment="The method; null for all of them together."),
        sa.Column("part", sa.Text, nullable=False, comment="Its name, such as XNNPACK workspace."),
        sa.Column(
            "kind",
            sa.Text,
            nullable=False,
            comment="Its name without the backend's, such as workspace.",
        ),
        sa.Column("size_bytes", sa.BigInteger, comment="Its size; null if unknown."),
        sa.Column("basis", sa.Text, nullable=False, comment="stated, estimated or unknown."),
        sa.Column(
            "reason",
            sa.Text,
            nullable=False,
            comment="What it holds and what is assumed, or why its size is unknown.",
        ),
        sa.Column(
            "allowance_bytes",
            sa.BigInteger,
            comment="For an unknown part that is likely small, a bound.",
        ),
        _foreign_key("ram_part", "program_id", "program"),
        _foreign_key("ram_part", "method_id", "method"),
        sa.PrimaryKeyConstraint("id", name="pk_ram_part"),
        comment="A part of the RAM that a program, or one method alone, needs. Prefer the view memory_part.",
    )
    _index("ram_part", "method_id", may_be_null=True)
    _index("ram_part", "program_id", may_be_null=False)


def _add_delegate_memory() -> None:
    op.create_table(
        "delegate_memory",
        sa.Column("delegate_id", sa.Integer, nullable=False, comment="The delegate."),
        sa.Column(
            "position",
            sa.BigInteger,
            nullable=False,
            comment="Its place among the delegate's rows.",
        ),
        sa.Column(
            "kind", sa.Text, nullable=False, comment="Such as scratch, workspace or packed weights."
        ),
        sa.Column("size_bytes", sa.BigInteger, comment="Its size; null if unknown."),
        sa.Column("basis", sa.Text, nullable=False, comment="stated, estimated or unknown."),
        sa.Column(
            "lifetime",
            sa.Text,
            nullable=False,
            comment="kept (from the load on), running (from the first call on), loading (only then), or shared or growing (one block for all the backend's delegates).",
        ),
        sa.Column(
            "reason", sa.Text, nullable=False, comment="What it holds, or why its size is unknown."
        ),
        sa.Column(
            "backend_op_position", sa.BigInteger, comment="The operation that needs the most of it."
        ),
        _foreign_key("delegate_memory", "delegate_id", "delegate"),
        sa.PrimaryKeyConstraint("delegate_id", "position", name="pk_delegate_memory"),
        comment="Memory that a backend takes for one delegate. Prefer the view memory_part.",
        sqlite_with_rowid=False,
    )


def _add_run_work() -> None:
    op.create_table(
        "run_work",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column("run_id", sa.Integer, nullable=False, comment="The run."),
        sa.Column("phase", sa.Text, comment="The phase; null for the iterations that are in none."),
        sa.Column("operator_id", sa.Integer, nullable=False, comment="The operator."),
        sa.Column("flops", sa.BigInteger, comment="As in work."),
        sa.Column("other_flops", sa.BigInteger, comment="As in work."),
        sa.Column("moved_bytes", sa.BigInteger, comment="As in work."),
        sa.Column(
            "sizes",
            sa.Text,
            nullable=False,
            comment="That call's sizes in words, such as 1 token at position 237.",
        ),
        _foreign_key("run_work", "run_id", "run"),
        _foreign_key("run_work", "operator_id", "operator"),
        sa.PrimaryKeyConstraint("id", name="pk_run_work"),
        comment="What an operator whose sizes vary did in a run's median call. Prefer the view roofline.",
    )
    _index("run_work", "operator_id", may_be_null=False)
    _index("run_work", "run_id", may_be_null=False)


def _add_work() -> None:
    op.create_table(
        "work",
        sa.Column(
            "operator_id",
            sa.Integer,
            nullable=False,
            comment="The operator, of its method's main stage.",
        ),
        sa.Column(
            "flops",
            sa.BigInteger,
            comment="Twice the multiply-adds of its products; null if unknown.",
        ),
        sa.Column(
            "other_flops", sa.BigInteger, comment="Any other arithmetic, at one for each element."
        ),
        sa.Column(
            "moved_bytes", sa.BigInteger, comment="What it reads and writes; null if unknown."
        ),
        sa.Column(
            "basis",
            sa.Text,
            nullable=False,
            comment="fixed; upper bound, if it depends on a size or a position that varies; or one pass, in a branch or a loop.",
        ),
        _foreign_key("work", "operator_id", "operator"),
        sa.PrimaryKeyConstraint("operator_id", name="pk_work"),
        comment="What one call of an operator does, by the graph alone. Asserts and arithmetic on sizes have no row. Prefer the view operator_work.",
        sqlite_with_rowid=False,
    )


def _add_run_failure() -> None:
    op.create_table(
        "run_failure",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False, comment="The key."),
        sa.Column("run_id", sa.Integer, nullable=False, comment="The run."),
        sa.Column(
            "position", sa.BigInteger, nullable=False, comment="Its place among the run's failures."
        ),
        sa.Column("kind", sa.Text, nullable=False, comment="What failed; see the view."),
        sa.Column(
            "failed_check",
            sa.Text,
            comment="The runtime's words for what was wrong, if it printed any.",
        ),
        sa.Column(
            "cause",
            sa.Text,
            comment="What that check was about, if it is a known one; see the view.",
        ),
        sa.Column(
            "error_code", sa.BigInteger, comment="The runtime's error code, such as 18 for 0x12."
        ),
        sa.Column("error_name", sa.Text, comment="That code's name, such as InvalidArgument."),
        sa.Column("error_meaning", sa.Text, comment="That code's meaning, in words."),
        sa.Column("logged_method", sa.Text, comment="The method, if the log names it."),
        sa.Column(
            "logged_instruction", sa.BigInteger, comment="The instruction's position, likewise."
        ),
        sa.Column("logged_op", sa.Text, comment="The kernel, likewise, such as aten::add.out."),
        sa.Column(
            "logged_op_index",
            sa.BigInteger,
            comment="A missing kernel's place among the method's kernels.",
        ),
        sa.Column("logged_backend", sa.Text, comment="The backend, if the log names it."),
        sa.Column(
            "logged_input", sa.BigInteger, comment="The position of the input that was refused."
        ),
        sa.Column(
            "logged_arena",
            sa.BigInteger,
            comment="The memory id, from 1, of an arena that was too small.",
        ),
        sa.Column(
            "logged_dtype",
            sa.Text,
            comment="The dtype that an input should have, or that a kernel lacks.",
        ),
        sa.Column(
            "logged_shape",
            sa.Text,
            comment="The fixed shape that a tensor should have, as a JSON list.",
        ),
        sa.Column(
            "requested_bytes", sa.BigInteger, comment="What was asked of a pool that was too small."
        ),
        sa.Column("available_bytes", sa.BigInteger, comment="What that pool could give."),
        sa.Column(
            "occurrences", sa.BigInteger, nullable=False, comment="How often the log shows it."
        ),
        sa.Column(
            "log_line",
            sa.BigInteger,
            comment="The line of the log at which it first occurs, from 1.",
        ),
        sa.Column(
            "messages",
            sa.Text,
            nullable=False,
            comment="The runtime's messages of its first occurrence, one a line.",
        ),
        sa.Column(
            "failed_call",
            sa.Text,
            comment="Which of the run's calls failed, if `etdb run` made it.",
        ),
        sa.Column(
            "backend_library",
            sa.Text,
            comment="The CMake target that registers the logged backend.",
        ),
        sa.Column("backend_option", sa.Text, comment="The CMake option that builds that target."),
        sa.Column(
            "fits_program",
            sa.Boolean,
            comment="False if the log is of another build; null with no program.",
        ),
        sa.Column(
            "fit_note", sa.Text, comment="Why it does not fit the program, or is tied to no layer."
        ),
        sa.Column("failed_method_id", sa.Integer, comment="The method, if it is known and fits."),
        sa.Column(
            "failed_instruction_id",
            sa.Integer,
            comment="The instruction; the first, if several fit.",
        ),
        sa.Column("fitting_instructions", sa.BigInteger, comment="How many instructions fit."),
        sa.Column(
            "failed_module",
            sa.Text,
            comment="That instruction's module; empty for the model itself.",
        ),
        sa.Column("failed_source_id", sa.Integer, comment="Where it was called."),
        sa.Column(
            "program_needs", sa.Text, comment="What the program states of the input or the arena."
        ),
        _foreign_key("run_failure", "run_id", "run"),
        _foreign_key("run_failure", "failed_method_id", "method", "SET NULL"),
        _foreign_key("run_failure", "failed_instruction_id", "instruction", "SET NULL"),
        _foreign_key("run_failure", "failed_source_id", "source", "SET NULL"),
        sa.PrimaryKeyConstraint("id", name="pk_run_failure"),
        comment="One failure of a run, however often its log repeats it. Prefer the view `failure`.",
    )
    _index("run_failure", "failed_instruction_id", may_be_null=True)
    _index("run_failure", "failed_method_id", may_be_null=True)
    _index("run_failure", "failed_source_id", may_be_null=True)
    _index("run_failure", "run_id", may_be_null=False)


def _index(table: str, column: str, may_be_null: bool) -> None:
    where = sa.text(f"{column} IS NOT NULL") if may_be_null else None
    op.create_index(f"ix_{table}_{column}", table, [column], sqlite_where=where)


def _foreign_key(
    table: str, column: str, target: str, rule: str = "CASCADE"
) -> sa.ForeignKeyConstraint:
    name = f"fk_{table}_{column}"
    return sa.ForeignKeyConstraint([column], [f"{target}.id"], name=name, ondelete=rule)


def _add_reference(table: str, column: str, target: str, rule: str, comment: str) -> None:
    """Add a column with a foreign key, and its index.

    Alembic would rebuild the table on SQLite to do this, and so delete the rows that it owns.
    """
    op.execute(
        f"ALTER TABLE {table} ADD COLUMN {column} INTEGER CONSTRAINT fk_{table}_{column} "
        f"REFERENCES {target} (id) ON DELETE {rule} /* {comment} */"
    )
    _index(table, column, may_be_null=True)
    if op.get_bind().dialect.supports_comments:
        op.alter_column(table, column, comment=comment)
