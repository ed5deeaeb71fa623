"""Time: recordings, and the statistics that are derived from them."""

from sqlalchemy import Index

from etdb.store.schema.columns import (
    Column,
    flag,
    integer,
    keyed_table,
    link,
    owner,
    real,
    sibling,
    table,
    text,
    unique,
)

STATISTICS = {
    "coldstart": "The first",
    "mean": "The mean",
    "min": "The least",
    "p10": "The 10th percentile",
    "p50": "The median",
    "p90": "The 90th percentile",
    "max": "The greatest",
}


def _statistics(unit: str, wording: str) -> list[Column]:
    return [real(f"{name}_{unit}", f"{what}, {wording}.") for name, what in STATISTICS.items()]


run = table(
    "run",
    "One recording of a model.",
    owner("model_id", "model", "The model.", index=False),
    text("name", "The name that commands take after the @."),
    text("sha256", "The hash of the recording, which identifies the run within its model."),
    flag("is_estimated", "True if its times are a compiler's estimate, not measured.", null=True),
    text("time_unit", "The unit of its ticks: ns, us, ms, s or cycles."),
    flag("time_unit_is_assumed", "True unless the user gave the unit; no dump records it."),
    real("clock_hz", "The rate at which its cycles were counted, if the user gave it."),
    text("prompt_tokens", "The prompts' lengths that the user gave, such as 40,12.", null=True),
    text("phase_note", "What is not known about its phases, and why.", null=True),
    text("stated_time_unit", "The unit of its ticks, if the user gave it.", null=True),
    flag(
        "lacks_logged_values",
        "True if its instructions logged values, and their debug buffer was not loaded.",
        null=True,
    ),
    unique("model_id", "name"),
)

runner_report = table(
    "runner_report",
    "The statistics that an LLM runner printed after one reply. Prefer `generation`.",
    owner("artifact_id", "artifact", "The log."),
    integer("position", "Its place among the log's reports."),
    integer("prompt_tokens", "The tokens of the prompt."),
    integer("generated_tokens", "The tokens that followed the one that the prefill gave."),
    real("loaded_at_ms", "When the runner began to load the model, on its clock."),
    real("started_at_ms", "When it took the prompt, likewise."),
    real("load_ms", "Loading the model. Each report of one runner repeats it."),
    real("first_token_ms", "From taking the prompt to the first token."),
    real("prefill_ms", "From taking the prompt to the end of the prefill."),
    real("decode_ms", "From there to the last token."),
    real("total_sampling_ms", "Choosing tokens from logits, since the runner was last reset."),
    real("total_execution_ms", "Calling the model, likewise. Only newer runners give it."),
)

generation = table(
    "generation",
    "One prompt and its reply, in a run of an LLM. Its times come only from a runner's log.",
    owner("run_id", "run", "The run."),
    integer("position", "Its place in the run."),
    text("basis", "How it is known; see iteration.phase_basis."),
    flag("is_warmup", "True for a warm-up pass, which figures should leave out."),
    integer("prompt_tokens", "The tokens of the prompt, if known.", null=True),
    integer("generated_tokens", "The decode steps. The prefill gives one more token.", null=True),
    integer("token_position", "The cache position of its first token, if known.", null=True),
    real("load_ms", "Loading the model; only on the first generation after each load."),
    real("first_token_ms", "The time to the first token, from taking the prompt."),
    real("prefill_ms", "The prefill by the runner's clock, with tokenizing."),
    real("decode_ms", "All decode steps by the runner's clock, with sampling and printing."),
    real("sampling_ms", "The part of decode_ms that went on choosing tokens from logits."),
)

pattern = table(
    "pattern",
    "The iterations of a run that executed the same code. A dump never names their method.",
    owner("run_id", "run", "The run."),
    integer("position", "Its place in the run, by first appearance."),
    text("kind", "execute, or load for the loading of a method."),
    text("stated_method", "The method that the user said it was.", null=True),
    link("method_id", "method", "The method that it matches, if exactly one does."),
    text("method_name", "That method's name, or else a description in parentheses."),
    text("note", "Why it has no method.", null=True),
)

iteration = table(
    "iteration",
    "One execution or one load of a method within a run; or one step of one rank.",
    owner("run_id", "run", "The run."),
    sibling("pattern_id", "pattern", "Its kind and method; null if it is not timed.", null=True),
    integer("position", "Its place in the run."),
    integer("start_ticks", "When it began, on the device's clock.", null=True),
    integer("step", "The step, in an msprobe dump or a capture.", null=True),
    integer("rank", "The process's rank, if an msprobe dump gives one.", null=True),
    integer("bundled_input", "The test case that it ran, if the dump says.", null=True),
    text("phase", "prefill or decode, for a call of an LLM.", null=True),
    integer("token_count", "The tokens that it processed, if known.", null=True),
    integer("token_position", "The cache position of its first token, if known.", null=True),
    flag("is_warmup", "True if it is part of a warm-up pass; null if it has no phase.", null=True),
    link("generation_id", "generation", "The prompt and reply that it is part of."),
    text(
        "phase_basis",
        "How its phase is known: etdb run, runner log, prompt tokens, logged inputs, method name "
        "or inferred.",
        null=True,
    ),
)

event = table(
    "event",
    "A thing that is timed. Events nest, so the sum of all of them means nothing.",
    owner("run_id", "run", "The run."),
    sibling("pattern_id", "pattern", "The iterations in which it occurs."),
    sibling("parent_id", "event", "The event whose time contains its own.", null=True),
    text("name", "Its name, or the backend's identifier for it, as recorded."),
    text("kind", "method, instruction, kernel, backend, load or other."),
    integer("instruction_position", "The id of the instruction that it occurred in.", null=True),
    flag("is_span", "False if it always starts at 0: a backend reporting an amount, not a time."),
    text("time_unit", "The unit of its ticks, where that is not the run's.", null=True),
    link("instruction_id", "instruction", "That instruction."),
    text("kernel", "The kernel that ran, as far as the files say.", null=True),
    text("backend", "The backend that ran it, or CPU.", null=True),
    flag("is_part", "True if its time, less that of its parts, is one part of the method's."),
    text("part_name", "What that part is called if it belongs to no operator.", null=True),
    text("note", "Why a delegate call's time is not attributed to operators.", null=True),
    text("part_kind", "With a part_name: unattributed, profiling or other.", null=True),
    text("compute_unit", "Where its backend ran it, such as GPU, if it says.", null=True),
    text("placement_note", "Why it did not run on its backend's accelerator.", null=True),
    text("placement_fix", "What to change so that it runs there.", null=True),
    text("stated_op", "The op that a backend's event says it ran.", null=True),
    text("stated_operator", "A name for that call of the op, unique in its delegate.", null=True),
    text("stated_shape", "The sizes of that call's result, as a JSON list.", null=True),
    text("backend_title", "What people call the backend that wrote it, such as QNN.", null=True),
    flag("is_time_estimated", "True if its backend estimated its time.", null=True),
    real("timer_step_ms", "The step to which its backend's timer rounds down, if it does."),
    real("implied_clock_hz", "The rate of its cycles by its backend's totals, if none was given."),
)

event_operator = keyed_table(
    "event_operator",
    "An event timing an operator of the linked stage.",
    ("event_id", "operator_id"),
    owner("event_id", "event", "The event.", index=False),
    owner("operator_id", "operator", "The operator."),
)

# A second index would make loading many times slower, so iteration_id has none.
sample = keyed_table(
    "sample",
    "One timing of an event.",
    ("event_id", "iteration_id", "pass_number"),
    owner("event_id", "event", "The event.", index=False),
    sibling("iteration_id", "iteration", "The iteration.", index=False),
    integer("pass_number", "0 for its first time in the iteration; a loop makes more."),
    integer("offset_ticks", "When it began, after the iteration's start_ticks."),
    integer("duration_ticks", "How long it took."),
)

summary = table(
    "summary",
    "The statistics of one row of `etdb latency` or `etdb graph`, over all iterations.",
    owner("run_id", "run", "The run.", index=False),
    text(
        "grouped_by",
        "op_type, instruction, operator, module, source, backend, method or event; "
        "module_total for a module with all that it calls, by path; "
        "op_call and module_call for one call of an op or of a module class.",
    ),
    text("method_name", "The method, as its patterns name it."),
    text("name", "The row's name within that grouping."),
    integer("instruction_position", "The instruction, by instruction and by event.", null=True),
    link("operator_id", "operator", "The operator, by operator, if the row is exactly one."),
    integer("instance_count", "The instances pooled, by op_call and module_call.", null=True),
    integer("sample_count", "The iterations behind the statistics; or else the samples or calls."),
    *_statistics("ms", "in milliseconds"),
    *_statistics("cycles", "in cycles, where their rate is not known"),
    real("share_pct", "Its part of the method's time."),
    flag("has_estimates", "True if a backend estimated some of its time.", null=True),
    Index(None, "run_id", "grouped_by"),
)
