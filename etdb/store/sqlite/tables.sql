-- Written by `make schema` from etdb/store/schema. Do not edit.
CREATE TABLE blob (
	id INTEGER NOT NULL /* The key. */,
	sha256 TEXT NOT NULL /* Their hash. */,
	size_bytes BIGINT NOT NULL /* Their size. */,
	path TEXT /* The file that holds them, if they are too large to store. */,
	offset_bytes BIGINT /* Where they begin in that file. */,
	content BLOB /* The bytes; null if they are in pieces, or too large to store. */,
	is_in_pieces BOOLEAN NOT NULL /* True if blob_piece lists them, as it does for a .pte or .ptd. */,
	CONSTRAINT pk_blob PRIMARY KEY (id),
	CONSTRAINT uq_blob_sha256 UNIQUE (sha256)
);
CREATE TABLE model (
	id INTEGER NOT NULL /* The key. */,
	name TEXT NOT NULL /* The name that commands take. */,
	CONSTRAINT pk_model PRIMARY KEY (id),
	CONSTRAINT uq_model_name UNIQUE (name)
);
CREATE TABLE operator_text (
	id INTEGER NOT NULL /* The key. */,
	sha256 TEXT NOT NULL /* The hash of the other columns. */,
	arguments TEXT NOT NULL /* All its arguments, as a JSON object. */,
	torch_fn TEXT /* The call in the source that it was made from, as torch numbers them. */,
	ancestors TEXT /* The nodes that it was made from, nearest first: name:op, spaced. */,
	CONSTRAINT pk_operator_text PRIMARY KEY (id),
	CONSTRAINT uq_operator_text_sha256 UNIQUE (sha256)
);
CREATE TABLE piece (
	id INTEGER NOT NULL /* The key. */,
	sha256 TEXT NOT NULL /* The hash of its bytes. */,
	content BLOB /* The bytes. */,
	CONSTRAINT pk_piece PRIMARY KEY (id),
	CONSTRAINT uq_piece_sha256 UNIQUE (sha256)
);
CREATE TABLE source (
	id INTEGER NOT NULL /* The key. */,
	sha256 TEXT NOT NULL /* The hash of the stack trace. */,
	file TEXT /* The innermost file that is the model's own, not torch's. */,
	line BIGINT /* The line in that file. */,
	function_name TEXT /* The function around that line. */,
	code TEXT /* The text of that line. */,
	stack_trace TEXT NOT NULL /* The whole trace, outermost call first. */,
	CONSTRAINT pk_source PRIMARY KEY (id),
	CONSTRAINT uq_source_sha256 UNIQUE (sha256)
);
CREATE TABLE blob_piece (
	blob_id INTEGER NOT NULL /* The blob. */,
	position BIGINT NOT NULL /* Its place in the blob. */,
	piece_id INTEGER NOT NULL /* The piece. */,
	CONSTRAINT pk_blob_piece PRIMARY KEY (blob_id, position),
	CONSTRAINT fk_blob_piece_blob_id FOREIGN KEY(blob_id) REFERENCES blob (id) ON DELETE CASCADE,
	CONSTRAINT fk_blob_piece_piece_id FOREIGN KEY(piece_id) REFERENCES piece (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE INDEX ix_blob_piece_piece_id ON blob_piece (piece_id);
CREATE TABLE module (
	model_id INTEGER NOT NULL /* The model. */,
	path TEXT NOT NULL /* Such as layers.0.mlp. */,
	folded_path TEXT NOT NULL /* Such as layers.*.mlp; its path if it is in no repeated block. */,
	instances BIGINT NOT NULL /* How many of the model's modules have that folded path. */,
	CONSTRAINT pk_module PRIMARY KEY (model_id, path),
	CONSTRAINT fk_module_model_id FOREIGN KEY(model_id) REFERENCES model (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE run (
	id INTEGER NOT NULL /* The key. */,
	model_id INTEGER NOT NULL /* The model. */,
	name TEXT NOT NULL /* The name that commands take after the @. */,
	sha256 TEXT NOT NULL /* The hash of the recording, which identifies the run within its model. */,
	is_estimated BOOLEAN /* True if its times are a compiler's estimate, not measured. */,
	time_unit TEXT NOT NULL /* The unit of its ticks: ns, us, ms, s or cycles. */,
	time_unit_is_assumed BOOLEAN NOT NULL /* True unless the user gave the unit; no dump records it. */,
	clock_hz DOUBLE /* The rate at which its cycles were counted, if the user gave it. */,
	prompt_tokens TEXT /* The prompts' lengths that the user gave, such as 40,12. */,
	phase_note TEXT /* What is not known about its phases, and why. */,
	stated_time_unit TEXT /* The unit of its ticks, if the user gave it. */,
	lacks_logged_values BOOLEAN /* True if its instructions logged values, and their debug buffer was not loaded. */,
	CONSTRAINT pk_run PRIMARY KEY (id),
	CONSTRAINT uq_run_model_id_name UNIQUE (model_id, name),
	CONSTRAINT fk_run_model_id FOREIGN KEY(model_id) REFERENCES model (id) ON DELETE CASCADE
);
CREATE TABLE artifact (
	id INTEGER NOT NULL /* The key. */,
	model_id INTEGER NOT NULL /* The model that it was loaded into. */,
	run_id INTEGER /* The run that it holds, if it is a recording. */,
	kind TEXT NOT NULL /* What it is, such as etrecord, pte, bundle or etdump. */,
	path TEXT /* Where it was; null if it came from memory. */,
	sha256 TEXT NOT NULL /* The hash of its bytes. */,
	size_bytes BIGINT NOT NULL /* Its size. */,
	loaded_at TEXT NOT NULL /* When it was first loaded, in UTC, as ISO 8601. */,
	upgrade_gap TEXT /* What an upgrade lacks until a new load: steps, program, reasons, counters or logging. */,
	CONSTRAINT pk_artifact PRIMARY KEY (id),
	CONSTRAINT uq_artifact_model_id_sha256 UNIQUE (model_id, sha256),
	CONSTRAINT fk_artifact_model_id FOREIGN KEY(model_id) REFERENCES model (id) ON DELETE CASCADE,
	CONSTRAINT fk_artifact_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE
);
CREATE INDEX ix_artifact_run_id ON artifact (run_id) WHERE run_id IS NOT NULL;
CREATE TABLE comparison (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The target. */,
	reference_run_id INTEGER /* The reference; null for the exported graph. */,
	match_rule TEXT NOT NULL /* auto, exact or fuzzy. */,
	mapping_yaml TEXT /* The text of the layer mapping, if there was one. */,
	rtol DOUBLE /* The relative tolerance; null if it went by dtype. */,
	atol DOUBLE /* The absolute tolerance; null if it went by dtype. */,
	saved_at TEXT NOT NULL /* When it was saved, in UTC, as ISO 8601. */,
	headline TEXT /* The first line of `etdb accuracy`. */,
	CONSTRAINT pk_comparison PRIMARY KEY (id),
	CONSTRAINT fk_comparison_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_comparison_reference_run_id FOREIGN KEY(reference_run_id) REFERENCES run (id) ON DELETE CASCADE
);
CREATE INDEX ix_comparison_reference_run_id ON comparison (reference_run_id) WHERE reference_run_id IS NOT NULL;
CREATE INDEX ix_comparison_run_id ON comparison (run_id);
CREATE TABLE generation (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	position BIGINT NOT NULL /* Its place in the run. */,
	basis TEXT NOT NULL /* How it is known; see iteration.phase_basis. */,
	is_warmup BOOLEAN NOT NULL /* True for a warm-up pass, which figures should leave out. */,
	prompt_tokens BIGINT /* The tokens of the prompt, if known. */,
	generated_tokens BIGINT /* The decode steps. The prefill gives one more token. */,
	token_position BIGINT /* The cache position of its first token, if known. */,
	load_ms DOUBLE /* Loading the model; only on the first generation after each load. */,
	first_token_ms DOUBLE /* The time to the first token, from taking the prompt. */,
	prefill_ms DOUBLE /* The prefill by the runner's clock, with tokenizing. */,
	decode_ms DOUBLE /* All decode steps by the runner's clock, with sampling and printing. */,
	sampling_ms DOUBLE /* The part of decode_ms that went on choosing tokens from logits. */,
	CONSTRAINT pk_generation PRIMARY KEY (id),
	CONSTRAINT fk_generation_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE
);
CREATE INDEX ix_generation_run_id ON generation (run_id);
CREATE TABLE run_counter (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	origin TEXT NOT NULL /* What reported it: console log, etdb run, or the backend's name. */,
	position BIGINT NOT NULL /* Its place among the run's counters of that origin. */,
	method_name TEXT /* The method that was running, if the files say. */,
	instruction_position BIGINT /* The delegate call, if it is of one. */,
	name TEXT NOT NULL /* Its name, as reported. */,
	value DOUBLE /* Its sum over iteration_count iterations; or else a level, such as a size. */,
	unit TEXT NOT NULL /* cycles, us, bytes, beats, count or the like. */,
	iteration_count BIGINT /* The iterations that it is a sum over; null for a level. */,
	meaning TEXT /* What it counts, in words. */,
	note TEXT /* Why it should not be taken at face value. */,
	capacity DOUBLE /* For the use of a pool, that pool's size. */,
	is_main BOOLEAN NOT NULL /* True for those that sum up the run, which `etdb counters` states first. */,
	CONSTRAINT pk_run_counter PRIMARY KEY (id),
	CONSTRAINT fk_run_counter_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE
);
CREATE INDEX ix_run_counter_run_id ON run_counter (run_id);
CREATE TABLE tag (
	id INTEGER NOT NULL /* The key. */,
	model_id INTEGER NOT NULL /* The model. */,
	run_id INTEGER /* The run; null if the label is the model's. */,
	name TEXT NOT NULL /* Such as commit or device. */,
	tag_value TEXT NOT NULL /* What it is set to. */,
	CONSTRAINT pk_tag PRIMARY KEY (id),
	CONSTRAINT fk_tag_model_id FOREIGN KEY(model_id) REFERENCES model (id) ON DELETE CASCADE,
	CONSTRAINT fk_tag_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE
);
CREATE INDEX ix_tag_model_id ON tag (model_id);
CREATE INDEX ix_tag_run_id ON tag (run_id) WHERE run_id IS NOT NULL;
CREATE TABLE data_file (
	id INTEGER NOT NULL /* The key. */,
	artifact_id INTEGER NOT NULL /* The file. */,
	blob_id INTEGER /* Its bytes. */,
	CONSTRAINT pk_data_file PRIMARY KEY (id),
	CONSTRAINT fk_data_file_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE,
	CONSTRAINT fk_data_file_blob_id FOREIGN KEY(blob_id) REFERENCES blob (id) ON DELETE SET NULL
);
CREATE INDEX ix_data_file_artifact_id ON data_file (artifact_id);
CREATE INDEX ix_data_file_blob_id ON data_file (blob_id) WHERE blob_id IS NOT NULL;
CREATE TABLE program (
	id INTEGER NOT NULL /* The key. */,
	model_id INTEGER NOT NULL /* The model. */,
	artifact_id INTEGER NOT NULL /* The file that it was read from. */,
	blob_id INTEGER /* Its bytes. */,
	CONSTRAINT pk_program PRIMARY KEY (id),
	CONSTRAINT uq_program_model_id UNIQUE (model_id),
	CONSTRAINT fk_program_model_id FOREIGN KEY(model_id) REFERENCES model (id) ON DELETE CASCADE,
	CONSTRAINT fk_program_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE,
	CONSTRAINT fk_program_blob_id FOREIGN KEY(blob_id) REFERENCES blob (id) ON DELETE SET NULL
);
CREATE INDEX ix_program_artifact_id ON program (artifact_id);
CREATE INDEX ix_program_blob_id ON program (blob_id) WHERE blob_id IS NOT NULL;
CREATE TABLE rejection (
	artifact_id INTEGER NOT NULL /* The log. */,
	position BIGINT NOT NULL /* Its place in the log, less repeats. */,
	table_position BIGINT /* The log's table that lists it; null for a lone line. */,
	node_name TEXT NOT NULL /* The node's name, such as aten_add_tensor_1. */,
	reason TEXT NOT NULL /* The partitioner's words. */,
	CONSTRAINT pk_rejection PRIMARY KEY (artifact_id, position),
	CONSTRAINT fk_rejection_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE runner_report (
	id INTEGER NOT NULL /* The key. */,
	artifact_id INTEGER NOT NULL /* The log. */,
	position BIGINT NOT NULL /* Its place among the log's reports. */,
	prompt_tokens BIGINT NOT NULL /* The tokens of the prompt. */,
	generated_tokens BIGINT NOT NULL /* The tokens that followed the one that the prefill gave. */,
	loaded_at_ms DOUBLE /* When the runner began to load the model, on its clock. */,
	started_at_ms DOUBLE /* When it took the prompt, likewise. */,
	load_ms DOUBLE /* Loading the model. Each report of one runner repeats it. */,
	first_token_ms DOUBLE /* From taking the prompt to the first token. */,
	prefill_ms DOUBLE /* From taking the prompt to the end of the prefill. */,
	decode_ms DOUBLE /* From there to the last token. */,
	total_sampling_ms DOUBLE /* Choosing tokens from logits, since the runner was last reset. */,
	total_execution_ms DOUBLE /* Calling the model, likewise. Only newer runners give it. */,
	CONSTRAINT pk_runner_report PRIMARY KEY (id),
	CONSTRAINT fk_runner_report_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE
);
CREATE INDEX ix_runner_report_artifact_id ON runner_report (artifact_id);
CREATE TABLE unnamed_rejection (
	artifact_id INTEGER NOT NULL /* The log. */,
	position BIGINT NOT NULL /* Its place in the log, among these. */,
	rejecting_backend TEXT NOT NULL /* Such as VulkanBackend. */,
	rejected_op TEXT NOT NULL /* The operator as the log spells it, such as aten.add.Tensor. */,
	reason TEXT NOT NULL /* The partitioner's words. */,
	rejected_tensors TEXT /* Such as float32[1,?] -> bool[1,?], if the log says. */,
	covers_type BOOLEAN NOT NULL /* True if it is logged once for all the rejected nodes of its type. */,
	CONSTRAINT pk_unnamed_rejection PRIMARY KEY (artifact_id, position),
	CONSTRAINT fk_unnamed_rejection_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE byte_range (
	id INTEGER NOT NULL /* The key. */,
	program_id INTEGER /* The program; null in a .ptd. */,
	data_file_id INTEGER /* The .ptd; null in a program. */,
	offset_bytes BIGINT NOT NULL /* Where it begins in the program or the .ptd. */,
	size_bytes BIGINT NOT NULL /* Its size. */,
	kind TEXT NOT NULL /* header, tables, constants, initial values, delegate, named data, padding or unreferenced. */,
	part TEXT /* Which part of a delegate's blob it is, such as graph or weights. */,
	owner_name TEXT /* The row of module_size that counts it. */,
	owner_kind TEXT /* That row's kind: module, shared or other. */,
	CONSTRAINT pk_byte_range PRIMARY KEY (id),
	CONSTRAINT fk_byte_range_program_id FOREIGN KEY(program_id) REFERENCES program (id) ON DELETE CASCADE,
	CONSTRAINT fk_byte_range_data_file_id FOREIGN KEY(data_file_id) REFERENCES data_file (id) ON DELETE CASCADE
);
CREATE INDEX ix_byte_range_data_file_id ON byte_range (data_file_id) WHERE data_file_id IS NOT NULL;
CREATE INDEX ix_byte_range_program_id ON byte_range (program_id) WHERE program_id IS NOT NULL;
CREATE TABLE method (
	id INTEGER NOT NULL /* The key. */,
	model_id INTEGER NOT NULL /* The model. */,
	name TEXT NOT NULL /* Its name. */,
	name_is_assumed BOOLEAN NOT NULL /* True while no file names it, and it is only taken to be forward. */,
	program_id INTEGER /* The stored program, if that holds this method. */,
	CONSTRAINT pk_method PRIMARY KEY (id),
	CONSTRAINT uq_method_model_id_name UNIQUE (model_id, name),
	CONSTRAINT fk_method_model_id FOREIGN KEY(model_id) REFERENCES model (id) ON DELETE CASCADE,
	CONSTRAINT fk_method_program_id FOREIGN KEY(program_id) REFERENCES program (id) ON DELETE SET NULL
);
CREATE INDEX ix_method_program_id ON method (program_id) WHERE program_id IS NOT NULL;
CREATE TABLE named_data (
	id INTEGER NOT NULL /* The key. */,
	data_file_id INTEGER NOT NULL /* The .ptd. */,
	name TEXT NOT NULL /* A weight's qualified name, or a backend's key. */,
	offset_bytes BIGINT NOT NULL /* Where it begins in the file. */,
	size_bytes BIGINT NOT NULL /* Its size. */,
	dtype TEXT /* Its type, if the file says that it is a tensor. */,
	shape TEXT /* Its sizes as a JSON list, likewise. */,
	CONSTRAINT pk_named_data PRIMARY KEY (id),
	CONSTRAINT fk_named_data_data_file_id FOREIGN KEY(data_file_id) REFERENCES data_file (id) ON DELETE CASCADE
);
CREATE INDEX ix_named_data_data_file_id ON named_data (data_file_id);
CREATE TABLE arena (
	id INTEGER NOT NULL /* The key. */,
	program_id INTEGER NOT NULL /* The program. */,
	method_id INTEGER NOT NULL /* The method. */,
	position BIGINT NOT NULL /* Its memory id, from 1. */,
	size_bytes BIGINT NOT NULL /* Its size. */,
	peak_bytes BIGINT /* The most bytes that are live in it at once. */,
	peak_instruction BIGINT /* The first instruction at which they are. */,
	is_shared BOOLEAN /* True if it is one block of state for all the methods. */,
	CONSTRAINT pk_arena PRIMARY KEY (id),
	CONSTRAINT fk_arena_program_id FOREIGN KEY(program_id) REFERENCES program (id) ON DELETE CASCADE,
	CONSTRAINT fk_arena_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
);
CREATE INDEX ix_arena_method_id ON arena (method_id);
CREATE INDEX ix_arena_program_id ON arena (program_id);
CREATE TABLE artifact_part (
	id INTEGER NOT NULL /* The key. */,
	artifact_id INTEGER NOT NULL /* The file. */,
	kind TEXT NOT NULL /* program, tests, cases, maps, graph or data. */,
	method_id INTEGER /* The method, for a graph. */,
	name TEXT /* The stage of a graph; the first name in a file of data. */,
	outline_sha256 TEXT NOT NULL /* A hash of the instructions or operators alone. */,
	content_sha256 TEXT NOT NULL /* A hash that takes in the weights too. */,
	is_stored BOOLEAN NOT NULL /* True for the one file whose rows fill the place. */,
	CONSTRAINT pk_artifact_part PRIMARY KEY (id),
	CONSTRAINT fk_artifact_part_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE,
	CONSTRAINT fk_artifact_part_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
);
CREATE INDEX ix_artifact_part_artifact_id ON artifact_part (artifact_id);
CREATE INDEX ix_artifact_part_method_id ON artifact_part (method_id) WHERE method_id IS NOT NULL;
CREATE TABLE attachment (
	id INTEGER NOT NULL /* The key. */,
	artifact_id INTEGER NOT NULL /* The bundle. */,
	method_id INTEGER /* The method; null for the program's own. */,
	name TEXT NOT NULL /* Its key. */,
	kind TEXT NOT NULL /* bytes, int, double, bool or string. */,
	literal TEXT NOT NULL /* Its value as text; bytes as hex. */,
	CONSTRAINT pk_attachment PRIMARY KEY (id),
	CONSTRAINT fk_attachment_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE,
	CONSTRAINT fk_attachment_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
);
CREATE INDEX ix_attachment_artifact_id ON attachment (artifact_id);
CREATE INDEX ix_attachment_method_id ON attachment (method_id) WHERE method_id IS NOT NULL;
CREATE TABLE attention_cache (
	id INTEGER NOT NULL /* The key. */,
	method_id INTEGER NOT NULL /* Its method; the first by name, if several share it. */,
	methods TEXT NOT NULL /* The methods that use it, joined by a comma and a space. */,
	size_bytes BIGINT NOT NULL /* Its size, with any scales and zero points. */,
	bytes_per_token BIGINT /* What one position takes, in all its layers. */,
	context_length BIGINT /* The positions that a layer without a window holds. */,
	dtype TEXT NOT NULL /* The type of its keys and values. */,
	layer_count BIGINT /* Its pairs of keys and values. */,
	scale_bytes BIGINT NOT NULL /* The part of its size that is scales and zero points. */,
	window_layer_count BIGINT NOT NULL /* The layers that keep only a sliding window. */,
	window_length BIGINT /* The most positions that one of those holds. */,
	window_bytes BIGINT NOT NULL /* The part of its size that is in those layers. */,
	is_planned BOOLEAN /* True if it is in an arena; null without a program. */,
	basis TEXT NOT NULL /* How it is known to be one: kernels, names, graph or metadata. */,
	CONSTRAINT pk_attention_cache PRIMARY KEY (id),
	CONSTRAINT fk_attention_cache_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
);
CREATE INDEX ix_attention_cache_method_id ON attention_cache (method_id);
CREATE TABLE fallback_root (
	method_id INTEGER NOT NULL /* The method. */,
	fallback_position BIGINT NOT NULL /* Its place in the linked stage; with no graph, its instruction. */,
	root_position BIGINT NOT NULL /* The root's, likewise. Only a root's row has the cause's columns. */,
	cause_role TEXT NOT NULL /* root, piece (of the root's call), conversion (a quantize or dequantize), recast (of dtype or layout) or copy. */,
	cause_kind TEXT /* As in inferred_cause; or option (of the partitioner), or custom (a chosen kernel). */,
	cause_op TEXT /* The operator that was decomposed, if several pieces fell back. */,
	cause_call TEXT /* The call in the source, such as layer_norm, if known. */,
	cause_reason TEXT /* Why the root stayed on the CPU, logged or inferred. */,
	cause_fix TEXT /* What to change. */,
	CONSTRAINT pk_fallback_root PRIMARY KEY (method_id, fallback_position),
	CONSTRAINT fk_fallback_root_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE mapped_instruction (
	id INTEGER NOT NULL /* The key. */,
	artifact_id INTEGER NOT NULL /* The record. */,
	method_id INTEGER NOT NULL /* The method. */,
	position BIGINT NOT NULL /* The instruction's id. */,
	backend TEXT /* The backend, for a delegate call. */,
	output_count BIGINT /* A delegate call's outputs, from ExecuTorch 1.0 on. */,
	CONSTRAINT pk_mapped_instruction PRIMARY KEY (id),
	CONSTRAINT fk_mapped_instruction_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE,
	CONSTRAINT fk_mapped_instruction_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
);
CREATE INDEX ix_mapped_instruction_artifact_id ON mapped_instruction (artifact_id);
CREATE INDEX ix_mapped_instruction_method_id ON mapped_instruction (method_id);
CREATE TABLE pattern (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	position BIGINT NOT NULL /* Its place in the run, by first appearance. */,
	kind TEXT NOT NULL /* execute, or load for the loading of a method. */,
	stated_method TEXT /* The method that the user said it was. */,
	method_id INTEGER /* The method that it matches, if exactly one does. */,
	method_name TEXT NOT NULL /* That method's name, or else a description in parentheses. */,
	note TEXT /* Why it has no method. */,
	CONSTRAINT pk_pattern PRIMARY KEY (id),
	CONSTRAINT fk_pattern_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_pattern_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE SET NULL
);
CREATE INDEX ix_pattern_method_id ON pattern (method_id) WHERE method_id IS NOT NULL;
CREATE INDEX ix_pattern_run_id ON pattern (run_id);
CREATE TABLE program_need (
	id INTEGER NOT NULL /* The key. */,
	program_id INTEGER NOT NULL /* The program. */,
	method_id INTEGER NOT NULL /* The method. */,
	kind TEXT NOT NULL /* kernel or backend. */,
	name TEXT NOT NULL /* Such as aten::add.out or XnnpackBackend. */,
	call_count BIGINT NOT NULL /* The instructions that call it. */,
	first_call BIGINT NOT NULL /* The position of the first of them. */,
	kernel_keys TEXT /* A kernel's keys, as gen_oplist writes them, between spaces. */,
	dtypes TEXT /* The dtypes in those keys, in the order in which they appear. */,
	layouts TEXT /* Their dim orders in words, such as contiguous, channels last. */,
	library TEXT /* The CMake target that registers it; null if none does. */,
	build_option TEXT /* The CMake option that builds that target. */,
	availability TEXT NOT NULL /* standard (a library has it), missing (a PyTorch operator with no kernel, or a backend with no runtime), unlisted (another release may have it) or custom (its author supplies the kernel). */,
	library_release TEXT NOT NULL /* The release of ExecuTorch whose libraries those are. */,
	CONSTRAINT pk_program_need PRIMARY KEY (id),
	CONSTRAINT fk_program_need_program_id FOREIGN KEY(program_id) REFERENCES program (id) ON DELETE CASCADE,
	CONSTRAINT fk_program_need_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
);
CREATE INDEX ix_program_need_method_id ON program_need (method_id);
CREATE INDEX ix_program_need_program_id ON program_need (program_id);
CREATE TABLE program_tensor (
	id INTEGER NOT NULL /* The key. */,
	program_id INTEGER NOT NULL /* The program. */,
	method_id INTEGER NOT NULL /* The method. */,
	position BIGINT NOT NULL /* Its index in that table. */,
	dtype TEXT NOT NULL /* Such as float32. */,
	shape TEXT NOT NULL /* Its sizes as a JSON list; their upper bounds if it is dynamic. */,
	is_dynamic BOOLEAN NOT NULL /* True if its sizes can change between calls. */,
	qualified_name TEXT /* Its name in the state dict, if the program keeps it. */,
	is_external BOOLEAN NOT NULL /* True if its bytes are in a .ptd, under that name. */,
	input_position BIGINT /* Its place among the method's inputs, if it is one. */,
	output_position BIGINT /* Its place among the method's outputs, if it is one. */,
	graph_name TEXT /* A planned tensor's operator, input or buffer, if known. */,
	graph_module TEXT /* The path of its module, likewise; empty for the model itself. */,
	is_at_peak BOOLEAN /* Whether a planned tensor is live at the method's first peak. */,
	kv_cache_part TEXT /* What it holds of a KV cache: entries (keys or values), scales or zero points. */,
	CONSTRAINT pk_program_tensor PRIMARY KEY (id),
	CONSTRAINT fk_program_tensor_program_id FOREIGN KEY(program_id) REFERENCES program (id) ON DELETE CASCADE,
	CONSTRAINT fk_program_tensor_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
);
CREATE INDEX ix_program_tensor_method_id ON program_tensor (method_id);
CREATE INDEX ix_program_tensor_program_id ON program_tensor (program_id);
CREATE TABLE ram_part (
	id INTEGER NOT NULL /* The key. */,
	program_id INTEGER NOT NULL /* The program. */,
	method_id INTEGER /* The method; null for all of them together. */,
	part TEXT NOT NULL /* Its name, such as XNNPACK workspace. */,
	kind TEXT NOT NULL /* Its name without the backend's, such as workspace. */,
	size_bytes BIGINT /* Its size; null if unknown. */,
	basis TEXT NOT NULL /* stated, estimated or unknown. */,
	reason TEXT NOT NULL /* What it holds and what is assumed, or why its size is unknown. */,
	allowance_bytes BIGINT /* For an unknown part that is likely small, a bound. */,
	CONSTRAINT pk_ram_part PRIMARY KEY (id),
	CONSTRAINT fk_ram_part_program_id FOREIGN KEY(program_id) REFERENCES program (id) ON DELETE CASCADE,
	CONSTRAINT fk_ram_part_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
);
CREATE INDEX ix_ram_part_method_id ON ram_part (method_id) WHERE method_id IS NOT NULL;
CREATE INDEX ix_ram_part_program_id ON ram_part (program_id);
CREATE TABLE signature (
	id INTEGER NOT NULL /* The key. */,
	program_id INTEGER NOT NULL /* The program. */,
	method_id INTEGER NOT NULL /* The method. */,
	kind TEXT NOT NULL /* input or output. */,
	position BIGINT NOT NULL /* Its place among the inputs or the outputs. */,
	dtype TEXT NOT NULL /* Such as float32; for what is not a tensor int, float, bool, str, none or list. */,
	shape TEXT /* A tensor's sizes as a JSON list; their upper bounds if dynamic. */,
	is_dynamic BOOLEAN NOT NULL /* True if its sizes can change between calls. */,
	literal TEXT /* What a constant method returns; a small tensor as a JSON list. */,
	memory_layout TEXT /* contiguous, channels last, or such as dim order [1, 0]. */,
	memory_source TEXT /* Where it lies: planned, application, constant or input. */,
	CONSTRAINT pk_signature PRIMARY KEY (id),
	CONSTRAINT fk_signature_program_id FOREIGN KEY(program_id) REFERENCES program (id) ON DELETE CASCADE,
	CONSTRAINT fk_signature_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
);
CREATE INDEX ix_signature_method_id ON signature (method_id);
CREATE INDEX ix_signature_program_id ON signature (program_id);
CREATE TABLE test_case (
	id INTEGER NOT NULL /* The key. */,
	artifact_id INTEGER NOT NULL /* The bundle, the record, or the profile of `etdb run`. */,
	origin TEXT NOT NULL /* bundle; from a record, record or example; from `etdb run`, given or seeded. */,
	method_id INTEGER NOT NULL /* The method that it tests. */,
	position BIGINT NOT NULL /* Its place in the method's suite. */,
	CONSTRAINT pk_test_case PRIMARY KEY (id),
	CONSTRAINT fk_test_case_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE,
	CONSTRAINT fk_test_case_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE
);
CREATE INDEX ix_test_case_artifact_id ON test_case (artifact_id);
CREATE INDEX ix_test_case_method_id ON test_case (method_id);
CREATE TABLE iteration (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	pattern_id INTEGER /* Its kind and method; null if it is not timed. */,
	position BIGINT NOT NULL /* Its place in the run. */,
	start_ticks BIGINT /* When it began, on the device's clock. */,
	step BIGINT /* The step, in an msprobe dump or a capture. */,
	rank BIGINT /* The process's rank, if an msprobe dump gives one. */,
	bundled_input BIGINT /* The test case that it ran, if the dump says. */,
	phase TEXT /* prefill or decode, for a call of an LLM. */,
	token_count BIGINT /* The tokens that it processed, if known. */,
	token_position BIGINT /* The cache position of its first token, if known. */,
	is_warmup BOOLEAN /* True if it is part of a warm-up pass; null if it has no phase. */,
	generation_id INTEGER /* The prompt and reply that it is part of. */,
	phase_basis TEXT /* How its phase is known: etdb run, runner log, prompt tokens, logged inputs, method name or inferred. */,
	CONSTRAINT pk_iteration PRIMARY KEY (id),
	CONSTRAINT fk_iteration_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_iteration_pattern_id FOREIGN KEY(pattern_id) REFERENCES pattern (id) ON DELETE CASCADE,
	CONSTRAINT fk_iteration_generation_id FOREIGN KEY(generation_id) REFERENCES generation (id) ON DELETE SET NULL
);
CREATE INDEX ix_iteration_generation_id ON iteration (generation_id) WHERE generation_id IS NOT NULL;
CREATE INDEX ix_iteration_pattern_id ON iteration (pattern_id) WHERE pattern_id IS NOT NULL;
CREATE INDEX ix_iteration_run_id ON iteration (run_id);
CREATE TABLE mapped_handle (
	mapped_instruction_id INTEGER NOT NULL /* The instruction. */,
	position BIGINT NOT NULL /* Its place in the instruction's lists. */,
	backend_event TEXT /* The backend's event; null in the list of all its nodes. */,
	debug_handle BIGINT NOT NULL /* The handle. */,
	CONSTRAINT pk_mapped_handle PRIMARY KEY (mapped_instruction_id, position),
	CONSTRAINT fk_mapped_handle_mapped_instruction_id FOREIGN KEY(mapped_instruction_id) REFERENCES mapped_instruction (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE planned_tensor (
	arena_id INTEGER NOT NULL /* The arena. */,
	program_tensor_id INTEGER NOT NULL /* The tensor. */,
	kind TEXT NOT NULL /* input, output, state (kept between calls) or intermediate. */,
	offset_bytes BIGINT NOT NULL /* Where it begins in the arena. */,
	size_bytes BIGINT /* Its size, at the upper bound of its shape; null if unknown. */,
	first_instruction BIGINT NOT NULL /* The first instruction during which it is live. */,
	last_instruction BIGINT NOT NULL /* The last. */,
	CONSTRAINT pk_planned_tensor PRIMARY KEY (arena_id, program_tensor_id),
	CONSTRAINT fk_planned_tensor_arena_id FOREIGN KEY(arena_id) REFERENCES arena (id) ON DELETE CASCADE,
	CONSTRAINT fk_planned_tensor_program_tensor_id FOREIGN KEY(program_tensor_id) REFERENCES program_tensor (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE INDEX ix_planned_tensor_program_tensor_id ON planned_tensor (program_tensor_id);
CREATE TABLE test_result (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	test_case_id INTEGER NOT NULL /* The test case. */,
	position BIGINT NOT NULL /* The output's place among the method's. */,
	verdict TEXT NOT NULL /* passed, failed or not checked. */,
	mismatch_count BIGINT /* The elements that are beyond the tolerance. */,
	max_abs_err DOUBLE /* The largest difference from the expected element. */,
	max_relative_err DOUBLE /* The largest such difference, relative to that element. */,
	rtol DOUBLE /* The relative tolerance. */,
	atol DOUBLE /* The absolute tolerance. */,
	note TEXT /* Why the elements were not compared. */,
	CONSTRAINT pk_test_result PRIMARY KEY (id),
	CONSTRAINT fk_test_result_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_test_result_test_case_id FOREIGN KEY(test_case_id) REFERENCES test_case (id) ON DELETE CASCADE
);
CREATE INDEX ix_test_result_run_id ON test_result (run_id);
CREATE INDEX ix_test_result_test_case_id ON test_result (test_case_id);
CREATE TABLE allocation (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	iteration_id INTEGER /* The iteration; null if its block has none. */,
	block_position BIGINT NOT NULL /* Its block's place in the dump, counting those with no timings. */,
	block_name TEXT NOT NULL /* That block's name, as recorded. */,
	position BIGINT NOT NULL /* Its place among the allocations of its block. */,
	allocator_number BIGINT NOT NULL /* The allocator's id, as recorded. The runtime counts from 1. */,
	allocator TEXT /* The allocator's name, if the block lists it. */,
	size_bytes BIGINT NOT NULL /* How much was taken. */,
	CONSTRAINT pk_allocation PRIMARY KEY (id),
	CONSTRAINT fk_allocation_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_allocation_iteration_id FOREIGN KEY(iteration_id) REFERENCES iteration (id) ON DELETE CASCADE
);
CREATE INDEX ix_allocation_iteration_id ON allocation (iteration_id) WHERE iteration_id IS NOT NULL;
CREATE INDEX ix_allocation_run_id ON allocation (run_id);
CREATE TABLE iteration_case (
	iteration_id INTEGER NOT NULL /* The iteration. */,
	test_case_id INTEGER NOT NULL /* The test case. */,
	basis TEXT NOT NULL /* How that is known: bundled index, logged inputs, or etdb run. */,
	CONSTRAINT pk_iteration_case PRIMARY KEY (iteration_id),
	CONSTRAINT fk_iteration_case_iteration_id FOREIGN KEY(iteration_id) REFERENCES iteration (id) ON DELETE CASCADE,
	CONSTRAINT fk_iteration_case_test_case_id FOREIGN KEY(test_case_id) REFERENCES test_case (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE INDEX ix_iteration_case_test_case_id ON iteration_case (test_case_id);
CREATE TABLE stage (
	id INTEGER NOT NULL /* The key. */,
	artifact_id INTEGER NOT NULL /* The file that it was read from. */,
	method_id INTEGER /* The method; null for recorded calls. */,
	iteration_id INTEGER /* The iteration, for recorded calls. */,
	name TEXT NOT NULL /* aten, quantized, edge, lowered, final, or a name that the user gave; for recorded calls, such as step0/rank0. */,
	is_linked BOOLEAN NOT NULL /* True for the one stage of a method that delegation and timings refer to. */,
	note TEXT /* How the linked stage differs from what was lowered, if it does. */,
	CONSTRAINT pk_stage PRIMARY KEY (id),
	CONSTRAINT uq_stage_method_id_name UNIQUE (method_id, name),
	CONSTRAINT fk_stage_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE,
	CONSTRAINT fk_stage_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE,
	CONSTRAINT fk_stage_iteration_id FOREIGN KEY(iteration_id) REFERENCES iteration (id) ON DELETE CASCADE
);
CREATE INDEX ix_stage_artifact_id ON stage (artifact_id);
CREATE INDEX ix_stage_iteration_id ON stage (iteration_id) WHERE iteration_id IS NOT NULL;
CREATE TABLE delegate (
	id INTEGER NOT NULL /* The key. */,
	method_id INTEGER NOT NULL /* The method. */,
	program_id INTEGER /* The program; null if only a graph shows it. */,
	position BIGINT NOT NULL /* Its place among the method's delegate calls. */,
	backend TEXT NOT NULL /* Such as XnnpackBackend. */,
	target TEXT /* What it was compiled for, such as ethos-u55-128. */,
	size_bytes BIGINT /* The size of its compiled blob. */,
	scratch_bytes BIGINT /* The working memory that its blob asks for. */,
	tosa_stage_id INTEGER /* The TOSA graph that it holds, or was compiled from. */,
	note TEXT /* Why its blob could not be read. */,
	node_count BIGINT /* The nodes that it took, getitem nodes included. */,
	output_count BIGINT /* The values that it returns. */,
	CONSTRAINT pk_delegate PRIMARY KEY (id),
	CONSTRAINT fk_delegate_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE,
	CONSTRAINT fk_delegate_program_id FOREIGN KEY(program_id) REFERENCES program (id) ON DELETE CASCADE,
	CONSTRAINT fk_delegate_tosa_stage_id FOREIGN KEY(tosa_stage_id) REFERENCES stage (id) ON DELETE SET NULL
);
CREATE INDEX ix_delegate_method_id ON delegate (method_id);
CREATE INDEX ix_delegate_program_id ON delegate (program_id) WHERE program_id IS NOT NULL;
CREATE INDEX ix_delegate_tosa_stage_id ON delegate (tosa_stage_id) WHERE tosa_stage_id IS NOT NULL;
CREATE TABLE graph (
	id INTEGER NOT NULL /* The key. */,
	stage_id INTEGER NOT NULL /* The stage. */,
	parent_id INTEGER /* The graph around it; null for the root. */,
	kind TEXT NOT NULL /* root, module, branch (of control flow) or delegate (in a lowered stage); among recorded calls also gradients (of a module's parameters) or collection (of operators). */,
	name TEXT NOT NULL /* The path of a module, or the name of a branch or delegate; empty for the root. Among recorded calls, msprobe's name for it. */,
	module TEXT NOT NULL /* The path of the module that it is, or is in; empty for the model itself. */,
	class_name TEXT /* The class of the module or model, such as Conv2d. */,
	call_count BIGINT /* How many places in the graph call the module. */,
	backend TEXT /* The backend of a delegate. */,
	position BIGINT /* When a recorded call ended, counted with the operators. */,
	is_backward BOOLEAN /* Whether a recorded call is of the backward pass. */,
	source_id INTEGER /* Where a recorded call was made. */,
	CONSTRAINT pk_graph PRIMARY KEY (id),
	CONSTRAINT fk_graph_stage_id FOREIGN KEY(stage_id) REFERENCES stage (id) ON DELETE CASCADE,
	CONSTRAINT fk_graph_parent_id FOREIGN KEY(parent_id) REFERENCES graph (id) ON DELETE CASCADE,
	CONSTRAINT fk_graph_source_id FOREIGN KEY(source_id) REFERENCES source (id) ON DELETE SET NULL
);
CREATE INDEX ix_graph_parent_id ON graph (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX ix_graph_source_id ON graph (source_id) WHERE source_id IS NOT NULL;
CREATE INDEX ix_graph_stage_id ON graph (stage_id);
CREATE TABLE quantization_result (
	id INTEGER NOT NULL /* The key. */,
	stage_id INTEGER NOT NULL /* The graph. */,
	float_model TEXT /* The name that the float build had; null if none was named. */,
	inputs TEXT NOT NULL /* The inputs that it was evaluated on, in words. */,
	headline TEXT NOT NULL /* The first line of the ranking. */,
	target_error DOUBLE /* The error that advice was asked for; null if none was. */,
	advice TEXT /* The first line of the advice, and its reasons, one to a line. */,
	code TEXT /* The Python that tells the quantizer to follow it. */,
	saved_at TEXT NOT NULL /* When it was saved, in UTC, as ISO 8601. */,
	CONSTRAINT pk_quantization_result PRIMARY KEY (id),
	CONSTRAINT uq_quantization_result_stage_id UNIQUE (stage_id),
	CONSTRAINT fk_quantization_result_stage_id FOREIGN KEY(stage_id) REFERENCES stage (id) ON DELETE CASCADE
);
CREATE TABLE symbol (
	stage_id INTEGER NOT NULL /* The stage. */,
	name TEXT NOT NULL /* Such as s27. */,
	lower_bound BIGINT /* Its least value; null if there is no bound. */,
	upper_bound BIGINT /* Its greatest value; null if there is no bound. */,
	CONSTRAINT pk_symbol PRIMARY KEY (stage_id, name),
	CONSTRAINT fk_symbol_stage_id FOREIGN KEY(stage_id) REFERENCES stage (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE advice_step (
	result_id INTEGER NOT NULL /* The saved result. */,
	step BIGINT NOT NULL /* How many layers are in float; 0 is the model as it is. */,
	module TEXT /* The layer that this step adds; null at step 0. */,
	relative_error DOUBLE /* The outputs' error, evaluated with the layers so far in float. */,
	sqnr_db DOUBLE /* The same, as a ratio of powers in decibels. */,
	extra_bytes BIGINT NOT NULL /* An estimate of how much larger the weights then are. */,
	CONSTRAINT pk_advice_step PRIMARY KEY (result_id, step),
	CONSTRAINT fk_advice_step_result_id FOREIGN KEY(result_id) REFERENCES quantization_result (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE backend_op (
	id INTEGER NOT NULL /* The key. */,
	delegate_id INTEGER NOT NULL /* The delegate. */,
	position BIGINT NOT NULL /* Its place in the blob. */,
	op TEXT NOT NULL /* The backend's name for it, such as Conv2d. */,
	debug_handle BIGINT /* Its operator's handle; null if the backend added it. */,
	dtype TEXT /* The type of its first result, in the backend's words. */,
	shape TEXT /* That result's sizes as a JSON list, in the backend's layout. */,
	is_bounded BOOLEAN NOT NULL /* True if the blob gives bounds for its result, as for a fused activation. */,
	input_positions TEXT /* The operations whose results it reads, as a JSON list. */,
	output_name TEXT /* The blob's name for its first result, if it has one. */,
	CONSTRAINT pk_backend_op PRIMARY KEY (id),
	CONSTRAINT fk_backend_op_delegate_id FOREIGN KEY(delegate_id) REFERENCES delegate (id) ON DELETE CASCADE
);
CREATE INDEX ix_backend_op_delegate_id ON backend_op (delegate_id);
CREATE TABLE byte_use (
	id INTEGER NOT NULL /* The key. */,
	byte_range_id INTEGER /* The range; null if it is found by key. */,
	data_key TEXT /* The key that the range has or, without one, that is looked up. */,
	method_id INTEGER /* The method of the tensor or delegate. */,
	program_tensor_id INTEGER /* The tensor, if it is one. */,
	delegate_id INTEGER /* The delegate, for its blob or its constant. */,
	backend_op_position BIGINT /* The operation of the blob that reads it. */,
	role TEXT NOT NULL /* tensor, blob, key, alias (of a tied weight), filter, bias, operand or scales. */,
	shape TEXT /* The sizes of the tensor that it is or scales, as a JSON list. */,
	sha256 TEXT /* The hash of a weight's bytes, as computed or as its key states. */,
	weight_name TEXT /* The weight's name in the state dict, if that is known. */,
	module TEXT /* The path of its module, if known; empty for the model itself. */,
	dtype TEXT /* The stored type of a constant in a blob, such as int4. */,
	name_in_blob TEXT /* A blob's own name for the constant, if it has one. */,
	CONSTRAINT pk_byte_use PRIMARY KEY (id),
	CONSTRAINT fk_byte_use_byte_range_id FOREIGN KEY(byte_range_id) REFERENCES byte_range (id) ON DELETE CASCADE,
	CONSTRAINT fk_byte_use_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE,
	CONSTRAINT fk_byte_use_program_tensor_id FOREIGN KEY(program_tensor_id) REFERENCES program_tensor (id) ON DELETE CASCADE,
	CONSTRAINT fk_byte_use_delegate_id FOREIGN KEY(delegate_id) REFERENCES delegate (id) ON DELETE CASCADE
);
CREATE INDEX ix_byte_use_byte_range_id ON byte_use (byte_range_id) WHERE byte_range_id IS NOT NULL;
CREATE INDEX ix_byte_use_delegate_id ON byte_use (delegate_id) WHERE delegate_id IS NOT NULL;
CREATE INDEX ix_byte_use_method_id ON byte_use (method_id) WHERE method_id IS NOT NULL;
CREATE INDEX ix_byte_use_program_tensor_id ON byte_use (program_tensor_id) WHERE program_tensor_id IS NOT NULL;
CREATE TABLE compile_spec (
	delegate_id INTEGER NOT NULL /* The delegate. */,
	position BIGINT NOT NULL /* Its place among the delegate's options. */,
	name TEXT NOT NULL /* Its key, such as tosa_spec. */,
	content TEXT NOT NULL /* Its value: as text if it is text, and otherwise in hex. */,
	is_hex BOOLEAN NOT NULL /* True if the content is in hex. */,
	CONSTRAINT pk_compile_spec PRIMARY KEY (delegate_id, position),
	CONSTRAINT fk_compile_spec_delegate_id FOREIGN KEY(delegate_id) REFERENCES delegate (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE delegate_memory (
	delegate_id INTEGER NOT NULL /* The delegate. */,
	position BIGINT NOT NULL /* Its place among the delegate's rows. */,
	kind TEXT NOT NULL /* Such as scratch, workspace or packed weights. */,
	size_bytes BIGINT /* Its size; null if unknown. */,
	basis TEXT NOT NULL /* stated, estimated or unknown. */,
	lifetime TEXT NOT NULL /* kept (from the load on), running (from the first call on), loading (only then), or shared or growing (one block for all the backend's delegates). */,
	reason TEXT NOT NULL /* What it holds, or why its size is unknown. */,
	backend_op_position BIGINT /* The operation that needs the most of it. */,
	CONSTRAINT pk_delegate_memory PRIMARY KEY (delegate_id, position),
	CONSTRAINT fk_delegate_memory_delegate_id FOREIGN KEY(delegate_id) REFERENCES delegate (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE operator (
	id INTEGER NOT NULL /* The key. */,
	stage_id INTEGER NOT NULL /* The stage. */,
	graph_id INTEGER NOT NULL /* The graph that holds it directly. */,
	scope_id INTEGER NOT NULL /* The nearest graph around it that is not a module. */,
	position BIGINT NOT NULL /* Its place in the stage. A branch's nodes follow the node that calls it. */,
	name TEXT NOT NULL /* The node's name, such as aten_add_tensor_1. */,
	branch TEXT NOT NULL /* The control-flow branches around it, joined by a slash; or empty. */,
	op TEXT NOT NULL /* What it calls, such as aten.add.Tensor. */,
	op_type TEXT NOT NULL /* Its name less the numeric suffix, by which ExecuTorch counts delegation. */,
	module TEXT NOT NULL /* The path of its innermost module; empty for the model itself. */,
	source_id INTEGER /* Where it was called. */,
	text_id INTEGER /* Its arguments and ancestry; null for a recorded call. */,
	is_backward BOOLEAN /* Whether a recorded call is of the backward pass. */,
	debug_handle BIGINT /* ExecuTorch's handle. Decomposed operators share one. */,
	getitem_count BIGINT NOT NULL /* The getitem nodes that read its results. */,
	is_delegated BOOLEAN /* Null if the files do not say, or the stage is not linked. */,
	backend TEXT /* The backend that took it, if one did. */,
	delegate_id INTEGER /* The delegate that took it, if the files say which. */,
	tie_group BIGINT /* Shared by nodes of which the files say how many are delegated, but not which. */,
	tie_delegated_count BIGINT /* That number, getitem nodes included. */,
	quantizer_id INTEGER /* The quantizer that it implements. */,
	precision TEXT /* What it computes in: a dtype, such as float32 or int8; the bits of its activations and weights, as in a16w8 or dynamic a8w4; or such as weight-only int4. Null if unknown. */,
	wrapped_op TEXT /* The operator that an auto_functionalized node calls, such as llama.update_cache.default. */,
	op_kind TEXT /* In the linked stage: ordinary, custom (a custom or optimised kernel), bookkeeping (an assert, or arithmetic on sizes) or fused (into an optimised kernel). */,
	CONSTRAINT pk_operator PRIMARY KEY (id),
	CONSTRAINT fk_operator_stage_id FOREIGN KEY(stage_id) REFERENCES stage (id) ON DELETE CASCADE,
	CONSTRAINT fk_operator_graph_id FOREIGN KEY(graph_id) REFERENCES graph (id) ON DELETE CASCADE,
	CONSTRAINT fk_operator_scope_id FOREIGN KEY(scope_id) REFERENCES graph (id) ON DELETE CASCADE,
	CONSTRAINT fk_operator_source_id FOREIGN KEY(source_id) REFERENCES source (id) ON DELETE SET NULL,
	CONSTRAINT fk_operator_text_id FOREIGN KEY(text_id) REFERENCES operator_text (id) ON DELETE SET NULL,
	CONSTRAINT fk_operator_delegate_id FOREIGN KEY(delegate_id) REFERENCES delegate (id) ON DELETE SET NULL,
	CONSTRAINT fk_operator_quantizer_id FOREIGN KEY(quantizer_id) REFERENCES quantizer (id) ON DELETE SET NULL
);
CREATE INDEX ix_operator_delegate_id ON operator (delegate_id) WHERE delegate_id IS NOT NULL;
CREATE INDEX ix_operator_graph_id ON operator (graph_id);
CREATE INDEX ix_operator_quantizer_id ON operator (quantizer_id) WHERE quantizer_id IS NOT NULL;
CREATE INDEX ix_operator_scope_id ON operator (scope_id);
CREATE INDEX ix_operator_source_id ON operator (source_id) WHERE source_id IS NOT NULL;
CREATE INDEX ix_operator_stage_id ON operator (stage_id);
CREATE INDEX ix_operator_text_id ON operator (text_id) WHERE text_id IS NOT NULL;
CREATE TABLE output_result (
	result_id INTEGER NOT NULL /* The saved result. */,
	position BIGINT NOT NULL /* Its place among the compared outputs. */,
	output TEXT NOT NULL /* Its name. */,
	relative_error DOUBLE /* The norm of its error over that of the float output. */,
	sqnr_db DOUBLE /* The same, as a ratio of powers in decibels. */,
	top1_agreement_pct DOUBLE /* For logits, how often the top class was the float model's. */,
	kl_divergence DOUBLE /* For logits, the mean KL divergence in nats. */,
	CONSTRAINT pk_output_result PRIMARY KEY (result_id, position),
	CONSTRAINT fk_output_result_result_id FOREIGN KEY(result_id) REFERENCES quantization_result (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE quantization_note (
	result_id INTEGER NOT NULL /* The saved result. */,
	position BIGINT NOT NULL /* Its place among them. */,
	message TEXT NOT NULL /* What it says. */,
	is_warning BOOLEAN NOT NULL /* True if the result could mislead without it. */,
	CONSTRAINT pk_quantization_note PRIMARY KEY (result_id, position),
	CONSTRAINT fk_quantization_note_result_id FOREIGN KEY(result_id) REFERENCES quantization_result (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE quantizer_result (
	result_id INTEGER NOT NULL /* The saved result. */,
	position BIGINT NOT NULL /* Its place in the ranking; 0 is the most harmful. */,
	kind TEXT NOT NULL /* activation or weight. */,
	name TEXT NOT NULL /* Its name in the table quantizer. */,
	module TEXT /* The module that it belongs to. */,
	source TEXT /* That module's call, as file:line. */,
	dtype TEXT /* Such as int8. */,
	scale DOUBLE /* Its only or greatest scale. */,
	sqnr_db DOUBLE /* The power of its float tensor over that of its error, in decibels. */,
	worst_channel BIGINT /* The index of the channel with the lowest such ratio. */,
	worst_channel_sqnr_db DOUBLE /* That channel's ratio. */,
	clipped_pct DOUBLE /* The share of its values that lay outside its range. */,
	harm_pct DOUBLE /* Its share of the outputs' squared error; null if that is not known. */,
	is_cause BOOLEAN /* True if an evaluation confirmed its layer as a cause. */,
	CONSTRAINT pk_quantizer_result PRIMARY KEY (result_id, position),
	CONSTRAINT fk_quantizer_result_result_id FOREIGN KEY(result_id) REFERENCES quantization_result (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE vela_partition (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The estimated run. */,
	name TEXT NOT NULL /* The name of the .tosa file that Vela compiled. */,
	delegate_id INTEGER /* The delegate that it became, if the files say which. */,
	accelerator TEXT /* Such as Ethos_U55_128. */,
	system_config TEXT /* Such as Ethos_U55_High_End_Embedded. */,
	memory_mode TEXT /* Such as Shared_Sram. */,
	weights_area TEXT /* The memory that holds the weights. */,
	feature_map_area TEXT /* The memory that holds the activations. */,
	clock_hz DOUBLE /* The clock rate that Vela assumed. */,
	cycles BIGINT /* The cycles of one inference. */,
	npu_cycles BIGINT /* The cycles of computing, which overlap memory access. */,
	mac_count BIGINT /* Its multiply-accumulate operations. */,
	original_weights_bytes BIGINT /* The size of its weights. */,
	encoded_weights_bytes BIGINT /* Their size once encoded for the NPU. */,
	sram_used_bytes BIGINT /* The SRAM that it occupies. */,
	dram_used_bytes BIGINT /* The DRAM that it occupies. */,
	on_chip_flash_used_bytes BIGINT /* The on-chip flash that it occupies. */,
	off_chip_flash_used_bytes BIGINT /* The off-chip flash that it occupies. */,
	sram_traffic_bytes BIGINT /* What one inference reads and writes in SRAM. */,
	dram_traffic_bytes BIGINT /* What one inference reads and writes in DRAM. */,
	on_chip_flash_traffic_bytes BIGINT /* What one inference reads and writes in on-chip flash. */,
	off_chip_flash_traffic_bytes BIGINT /* What one inference reads and writes in off-chip flash. */,
	sram_access_cycles BIGINT /* The cycles of access to SRAM. */,
	dram_access_cycles BIGINT /* The cycles of access to DRAM. */,
	on_chip_flash_access_cycles BIGINT /* The cycles of access to on-chip flash. */,
	off_chip_flash_access_cycles BIGINT /* The cycles of access to off-chip flash. */,
	sram_gib_per_s DOUBLE /* The assumed bandwidth of SRAM. */,
	dram_gib_per_s DOUBLE /* The assumed bandwidth of DRAM. */,
	on_chip_flash_gib_per_s DOUBLE /* The assumed bandwidth of on-chip flash. */,
	off_chip_flash_gib_per_s DOUBLE /* The assumed bandwidth of off-chip flash. */,
	compiled_calls TEXT /* If etdb ran Vela: the calls that hold its output, as JSON [method, instruction] pairs. */,
	CONSTRAINT pk_vela_partition PRIMARY KEY (id),
	CONSTRAINT fk_vela_partition_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_vela_partition_delegate_id FOREIGN KEY(delegate_id) REFERENCES delegate (id) ON DELETE SET NULL
);
CREATE INDEX ix_vela_partition_delegate_id ON vela_partition (delegate_id) WHERE delegate_id IS NOT NULL;
CREATE INDEX ix_vela_partition_run_id ON vela_partition (run_id);
CREATE TABLE instruction (
	id INTEGER NOT NULL /* The key. */,
	method_id INTEGER NOT NULL /* The method. */,
	program_id INTEGER /* The program; null if only the record shows it. */,
	position BIGINT NOT NULL /* The instruction id that events carry. */,
	kind TEXT NOT NULL /* kernel, delegate, move, jump, free or unknown. */,
	kernel TEXT /* The kernel that it calls, such as aten::add.out. */,
	delegate_id INTEGER /* The delegate that it calls. */,
	jump_target BIGINT /* Where a jump goes if its condition is false. */,
	live_bytes BIGINT /* The planned bytes that are live during it, in all arenas. */,
	kernel_kind TEXT /* ordinary, custom or bookkeeping, as for operator.op_kind. */,
	write_back_of_id INTEGER /* The operator whose result it copies back into a mutated buffer or input. */,
	CONSTRAINT pk_instruction PRIMARY KEY (id),
	CONSTRAINT uq_instruction_method_id_position UNIQUE (method_id, position),
	CONSTRAINT fk_instruction_method_id FOREIGN KEY(method_id) REFERENCES method (id) ON DELETE CASCADE,
	CONSTRAINT fk_instruction_program_id FOREIGN KEY(program_id) REFERENCES program (id) ON DELETE CASCADE,
	CONSTRAINT fk_instruction_delegate_id FOREIGN KEY(delegate_id) REFERENCES delegate (id) ON DELETE SET NULL,
	CONSTRAINT fk_instruction_write_back_of_id FOREIGN KEY(write_back_of_id) REFERENCES operator (id) ON DELETE SET NULL
);
CREATE INDEX ix_instruction_delegate_id ON instruction (delegate_id) WHERE delegate_id IS NOT NULL;
CREATE INDEX ix_instruction_program_id ON instruction (program_id) WHERE program_id IS NOT NULL;
CREATE INDEX ix_instruction_write_back_of_id ON instruction (write_back_of_id) WHERE write_back_of_id IS NOT NULL;
CREATE TABLE node_result (
	id INTEGER NOT NULL /* The key. */,
	comparison_id INTEGER NOT NULL /* The comparison. */,
	method_name TEXT /* The method, if the target ran on a device. */,
	step BIGINT NOT NULL /* The step, or iteration. */,
	rank BIGINT /* The rank, if the target has one. */,
	mode TEXT NOT NULL /* real_data, checksum or summary. */,
	node TEXT /* The target's node; null if only the reference has it. */,
	reference_node TEXT /* Its partner; null if only the target has it. */,
	graph_id INTEGER /* The target's node, if it is not an operator. */,
	operator_id INTEGER /* The target's node, if it is an operator. */,
	module TEXT NOT NULL /* The path of the module that it is, or is in. */,
	verdict TEXT NOT NULL /* Of its outputs: agrees, differs, not compared or unmatched. */,
	is_cause BOOLEAN NOT NULL /* True for the first node whose output differs. */,
	origin TEXT /* For the cause: parameters, model inputs, inputs, neither or unknown. */,
	precision_index DOUBLE /* 0 for a pass, 0.5 for a warning, 1 for an error. */,
	worst_index_beneath DOUBLE /* The worst index among its descendants. */,
	overflow TEXT /* critical, high or medium, in the target. */,
	reference_overflow TEXT /* The same in the reference. */,
	input_error DOUBLE /* The largest relative_l2_err of its inputs, apart from parameters. */,
	output_error DOUBLE /* The largest relative_l2_err of its outputs. */,
	own_error DOUBLE /* By how much output_error exceeds input_error, in real_data mode. */,
	blame TEXT /* cause, suspect (in the region where a difference arises) or drift. */,
	CONSTRAINT pk_node_result PRIMARY KEY (id),
	CONSTRAINT fk_node_result_comparison_id FOREIGN KEY(comparison_id) REFERENCES comparison (id) ON DELETE CASCADE,
	CONSTRAINT fk_node_result_graph_id FOREIGN KEY(graph_id) REFERENCES graph (id) ON DELETE SET NULL,
	CONSTRAINT fk_node_result_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE SET NULL
);
CREATE INDEX ix_node_result_comparison_id ON node_result (comparison_id);
CREATE INDEX ix_node_result_graph_id ON node_result (graph_id) WHERE graph_id IS NOT NULL;
CREATE INDEX ix_node_result_operator_id ON node_result (operator_id) WHERE operator_id IS NOT NULL;
CREATE TABLE operator_origin (
	operator_id INTEGER NOT NULL /* The later operator. */,
	origin_id INTEGER NOT NULL /* The earlier one. */,
	CONSTRAINT pk_operator_origin PRIMARY KEY (operator_id, origin_id),
	CONSTRAINT fk_operator_origin_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE,
	CONSTRAINT fk_operator_origin_origin_id FOREIGN KEY(origin_id) REFERENCES operator (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE INDEX ix_operator_origin_origin_id ON operator_origin (origin_id);
CREATE TABLE phase_summary (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	grouped_by TEXT NOT NULL /* As in summary. */,
	method_name TEXT NOT NULL /* The method, as its patterns name it. */,
	name TEXT NOT NULL /* The row's name within that grouping. */,
	instruction_position BIGINT /* The instruction, by instruction and by event. */,
	operator_id INTEGER /* The operator, by operator, if the row is exactly one. */,
	instance_count BIGINT /* The instances pooled, by op_call and module_call. */,
	sample_count BIGINT NOT NULL /* The iterations behind the statistics; or else the samples or calls. */,
	coldstart_ms DOUBLE /* The first, in milliseconds. */,
	mean_ms DOUBLE /* The mean, in milliseconds. */,
	min_ms DOUBLE /* The least, in milliseconds. */,
	p10_ms DOUBLE /* The 10th percentile, in milliseconds. */,
	p50_ms DOUBLE /* The median, in milliseconds. */,
	p90_ms DOUBLE /* The 90th percentile, in milliseconds. */,
	max_ms DOUBLE /* The greatest, in milliseconds. */,
	coldstart_cycles DOUBLE /* The first, in cycles, where their rate is not known. */,
	mean_cycles DOUBLE /* The mean, in cycles, where their rate is not known. */,
	min_cycles DOUBLE /* The least, in cycles, where their rate is not known. */,
	p10_cycles DOUBLE /* The 10th percentile, in cycles, where their rate is not known. */,
	p50_cycles DOUBLE /* The median, in cycles, where their rate is not known. */,
	p90_cycles DOUBLE /* The 90th percentile, in cycles, where their rate is not known. */,
	max_cycles DOUBLE /* The greatest, in cycles, where their rate is not known. */,
	share_pct DOUBLE /* Its part of the method's time. */,
	phase TEXT /* The phase; null for the iterations that are in none. */,
	has_estimates BOOLEAN /* As in summary. */,
	CONSTRAINT pk_phase_summary PRIMARY KEY (id),
	CONSTRAINT fk_phase_summary_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_phase_summary_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE SET NULL
);
CREATE INDEX ix_phase_summary_operator_id ON phase_summary (operator_id) WHERE operator_id IS NOT NULL;
CREATE INDEX ix_phase_summary_run_id_grouped_by ON phase_summary (run_id, grouped_by);
CREATE TABLE rejected_operator (
	operator_id INTEGER NOT NULL /* The operator. */,
	reason TEXT /* Their reasons; null at the final stage, which renames nodes. */,
	is_certain BOOLEAN NOT NULL /* False if one may be about another operator that it fits as well. */,
	CONSTRAINT pk_rejected_operator PRIMARY KEY (operator_id),
	CONSTRAINT fk_rejected_operator_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE run_work (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	phase TEXT /* The phase; null for the iterations that are in none. */,
	operator_id INTEGER NOT NULL /* The operator. */,
	flops BIGINT /* As in work. */,
	other_flops BIGINT /* As in work. */,
	moved_bytes BIGINT /* As in work. */,
	sizes TEXT NOT NULL /* That call's sizes in words, such as 1 token at position 237. */,
	CONSTRAINT pk_run_work PRIMARY KEY (id),
	CONSTRAINT fk_run_work_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_run_work_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE
);
CREATE INDEX ix_run_work_operator_id ON run_work (operator_id);
CREATE INDEX ix_run_work_run_id ON run_work (run_id);
CREATE TABLE silent_operator (
	operator_id INTEGER NOT NULL /* The operator. */,
	inferred_cause TEXT /* The likeliest: type, dtype, not_quantized, dynamic_shape, rank, argument, fallback (it serves another) or boundary (it converts an input or output). Null if none shows. */,
	inferred_reason TEXT /* That cause in words, which begin with inferred. */,
	is_log_readable BOOLEAN NOT NULL /* True if etdb can read the log of one of the method's backends. */,
	CONSTRAINT pk_silent_operator PRIMARY KEY (operator_id),
	CONSTRAINT fk_silent_operator_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE subgraph (
	operator_id INTEGER NOT NULL /* The caller. */,
	position BIGINT NOT NULL /* 0 for its first graph, such as the true branch. */,
	graph_id INTEGER NOT NULL /* The graph that is called. */,
	CONSTRAINT pk_subgraph PRIMARY KEY (operator_id, position),
	CONSTRAINT fk_subgraph_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE,
	CONSTRAINT fk_subgraph_graph_id FOREIGN KEY(graph_id) REFERENCES graph (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE INDEX ix_subgraph_graph_id ON subgraph (graph_id);
CREATE TABLE summary (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	grouped_by TEXT NOT NULL /* op_type, instruction, operator, module, source, backend, method or event; module_total for a module with all that it calls, by path; op_call and module_call for one call of an op or of a module class. */,
	method_name TEXT NOT NULL /* The method, as its patterns name it. */,
	name TEXT NOT NULL /* The row's name within that grouping. */,
	instruction_position BIGINT /* The instruction, by instruction and by event. */,
	operator_id INTEGER /* The operator, by operator, if the row is exactly one. */,
	instance_count BIGINT /* The instances pooled, by op_call and module_call. */,
	sample_count BIGINT NOT NULL /* The iterations behind the statistics; or else the samples or calls. */,
	coldstart_ms DOUBLE /* The first, in milliseconds. */,
	mean_ms DOUBLE /* The mean, in milliseconds. */,
	min_ms DOUBLE /* The least, in milliseconds. */,
	p10_ms DOUBLE /* The 10th percentile, in milliseconds. */,
	p50_ms DOUBLE /* The median, in milliseconds. */,
	p90_ms DOUBLE /* The 90th percentile, in milliseconds. */,
	max_ms DOUBLE /* The greatest, in milliseconds. */,
	coldstart_cycles DOUBLE /* The first, in cycles, where their rate is not known. */,
	mean_cycles DOUBLE /* The mean, in cycles, where their rate is not known. */,
	min_cycles DOUBLE /* The least, in cycles, where their rate is not known. */,
	p10_cycles DOUBLE /* The 10th percentile, in cycles, where their rate is not known. */,
	p50_cycles DOUBLE /* The median, in cycles, where their rate is not known. */,
	p90_cycles DOUBLE /* The 90th percentile, in cycles, where their rate is not known. */,
	max_cycles DOUBLE /* The greatest, in cycles, where their rate is not known. */,
	share_pct DOUBLE /* Its part of the method's time. */,
	has_estimates BOOLEAN /* True if a backend estimated some of its time. */,
	CONSTRAINT pk_summary PRIMARY KEY (id),
	CONSTRAINT fk_summary_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_summary_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE SET NULL
);
CREATE INDEX ix_summary_operator_id ON summary (operator_id) WHERE operator_id IS NOT NULL;
CREATE INDEX ix_summary_run_id_grouped_by ON summary (run_id, grouped_by);
CREATE TABLE value (
	id INTEGER NOT NULL /* The key. */,
	stage_id INTEGER NOT NULL /* The stage. */,
	graph_id INTEGER NOT NULL /* The graph that holds it directly. */,
	scope_id INTEGER NOT NULL /* The nearest graph around it that is not a module. */,
	name TEXT NOT NULL /* Its name in the graph. */,
	kind TEXT NOT NULL /* input, parameter, buffer, constant, output or result. */,
	position BIGINT NOT NULL /* Its place among the scope's inputs or outputs, or its operator's results. */,
	operator_id INTEGER /* The operator that computes a result. */,
	returned_id INTEGER /* The value that an output returns. */,
	output_role TEXT /* What an output is for, such as user_output or buffer_mutation. */,
	qualified_name TEXT /* The weight that it is or updates, as in the state dict. */,
	dtype TEXT /* Such as float32; for a scalar int, float, bool or str. */,
	shape TEXT /* A tensor's sizes as a JSON list, such as [1, "s27", 16]. */,
	literal TEXT /* A constant scalar, or the expression of a symbolic one. */,
	CONSTRAINT pk_value PRIMARY KEY (id),
	CONSTRAINT fk_value_stage_id FOREIGN KEY(stage_id) REFERENCES stage (id) ON DELETE CASCADE,
	CONSTRAINT fk_value_graph_id FOREIGN KEY(graph_id) REFERENCES graph (id) ON DELETE CASCADE,
	CONSTRAINT fk_value_scope_id FOREIGN KEY(scope_id) REFERENCES graph (id) ON DELETE CASCADE,
	CONSTRAINT fk_value_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE,
	CONSTRAINT fk_value_returned_id FOREIGN KEY(returned_id) REFERENCES value (id) ON DELETE CASCADE
);
CREATE INDEX ix_value_graph_id ON value (graph_id);
CREATE INDEX ix_value_operator_id ON value (operator_id) WHERE operator_id IS NOT NULL;
CREATE INDEX ix_value_returned_id ON value (returned_id) WHERE returned_id IS NOT NULL;
CREATE INDEX ix_value_scope_id ON value (scope_id);
CREATE INDEX ix_value_stage_id ON value (stage_id);
CREATE TABLE work (
	operator_id INTEGER NOT NULL /* The operator, of its method's main stage. */,
	flops BIGINT /* Twice the multiply-adds of its products; null if unknown. */,
	other_flops BIGINT /* Any other arithmetic, at one for each element. */,
	moved_bytes BIGINT /* What it reads and writes; null if unknown. */,
	basis TEXT NOT NULL /* fixed; upper bound, if it depends on a size or a position that varies; or one pass, in a branch or a loop. */,
	CONSTRAINT pk_work PRIMARY KEY (operator_id),
	CONSTRAINT fk_work_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE edge (
	operator_id INTEGER NOT NULL /* The reader. */,
	position BIGINT NOT NULL /* Its place among the values that the operator reads. */,
	argument TEXT NOT NULL /* The argument that it is passed as. */,
	value_id INTEGER NOT NULL /* What is read. */,
	CONSTRAINT pk_edge PRIMARY KEY (operator_id, position),
	CONSTRAINT fk_edge_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE,
	CONSTRAINT fk_edge_value_id FOREIGN KEY(value_id) REFERENCES value (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE INDEX ix_edge_value_id ON edge (value_id);
CREATE TABLE event (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	pattern_id INTEGER NOT NULL /* The iterations in which it occurs. */,
	parent_id INTEGER /* The event whose time contains its own. */,
	name TEXT NOT NULL /* Its name, or the backend's identifier for it, as recorded. */,
	kind TEXT NOT NULL /* method, instruction, kernel, backend, load or other. */,
	instruction_position BIGINT /* The id of the instruction that it occurred in. */,
	is_span BOOLEAN NOT NULL /* False if it always starts at 0: a backend reporting an amount, not a time. */,
	time_unit TEXT /* The unit of its ticks, where that is not the run's. */,
	instruction_id INTEGER /* That instruction. */,
	kernel TEXT /* The kernel that ran, as far as the files say. */,
	backend TEXT /* The backend that ran it, or CPU. */,
	is_part BOOLEAN NOT NULL /* True if its time, less that of its parts, is one part of the method's. */,
	part_name TEXT /* What that part is called if it belongs to no operator. */,
	note TEXT /* Why a delegate call's time is not attributed to operators. */,
	part_kind TEXT /* With a part_name: unattributed, profiling or other. */,
	compute_unit TEXT /* Where its backend ran it, such as GPU, if it says. */,
	placement_note TEXT /* Why it did not run on its backend's accelerator. */,
	placement_fix TEXT /* What to change so that it runs there. */,
	stated_op TEXT /* The op that a backend's event says it ran. */,
	stated_operator TEXT /* A name for that call of the op, unique in its delegate. */,
	stated_shape TEXT /* The sizes of that call's result, as a JSON list. */,
	backend_title TEXT /* What people call the backend that wrote it, such as QNN. */,
	is_time_estimated BOOLEAN /* True if its backend estimated its time. */,
	timer_step_ms DOUBLE /* The step to which its backend's timer rounds down, if it does. */,
	implied_clock_hz DOUBLE /* The rate of its cycles by its backend's totals, if none was given. */,
	CONSTRAINT pk_event PRIMARY KEY (id),
	CONSTRAINT fk_event_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_event_pattern_id FOREIGN KEY(pattern_id) REFERENCES pattern (id) ON DELETE CASCADE,
	CONSTRAINT fk_event_parent_id FOREIGN KEY(parent_id) REFERENCES event (id) ON DELETE CASCADE,
	CONSTRAINT fk_event_instruction_id FOREIGN KEY(instruction_id) REFERENCES instruction (id) ON DELETE SET NULL
);
CREATE INDEX ix_event_instruction_id ON event (instruction_id) WHERE instruction_id IS NOT NULL;
CREATE INDEX ix_event_parent_id ON event (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX ix_event_pattern_id ON event (pattern_id);
CREATE INDEX ix_event_run_id ON event (run_id);
CREATE TABLE instruction_operator (
	instruction_id INTEGER NOT NULL /* The instruction. */,
	operator_id INTEGER NOT NULL /* The operator. */,
	is_certain BOOLEAN NOT NULL /* False if the files would also allow another node of the same handle. */,
	CONSTRAINT pk_instruction_operator PRIMARY KEY (instruction_id, operator_id),
	CONSTRAINT fk_instruction_operator_instruction_id FOREIGN KEY(instruction_id) REFERENCES instruction (id) ON DELETE CASCADE,
	CONSTRAINT fk_instruction_operator_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE INDEX ix_instruction_operator_operator_id ON instruction_operator (operator_id);
CREATE TABLE instruction_tensor (
	instruction_id INTEGER NOT NULL /* The instruction. */,
	position BIGINT NOT NULL /* Its place among the instruction's tensors, reads first. */,
	program_tensor_id INTEGER NOT NULL /* The tensor. */,
	is_written BOOLEAN NOT NULL /* True if the instruction writes it. */,
	CONSTRAINT pk_instruction_tensor PRIMARY KEY (instruction_id, position),
	CONSTRAINT fk_instruction_tensor_instruction_id FOREIGN KEY(instruction_id) REFERENCES instruction (id) ON DELETE CASCADE,
	CONSTRAINT fk_instruction_tensor_program_tensor_id FOREIGN KEY(program_tensor_id) REFERENCES program_tensor (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE INDEX ix_instruction_tensor_program_tensor_id ON instruction_tensor (program_tensor_id);
CREATE TABLE quantizer (
	id INTEGER NOT NULL /* The key. */,
	stage_id INTEGER NOT NULL /* The stage. */,
	kind TEXT NOT NULL /* activation or weight. */,
	role TEXT NOT NULL /* An activation is an input, a result or a cache; a weight is a weight, a bias or a constant. */,
	name TEXT NOT NULL /* An activation's node, input or buffer; a weight's name in the float model. */,
	module TEXT NOT NULL /* The module that produces an activation. For a weight, an input or a dynamic quantizer, the one that reads it. */,
	operator_id INTEGER /* That module's operator; null if there is none. */,
	value_id INTEGER NOT NULL /* The float value that is quantized, or else the integers. */,
	dtype TEXT NOT NULL /* The narrowest type that holds its range, such as int4 or uint8. */,
	quant_min BIGINT /* The least integer; null if the graph does not say. */,
	quant_max BIGINT /* The greatest integer, likewise. */,
	granularity TEXT NOT NULL /* What has a scale of its own: tensor, channel, group or token. */,
	axis BIGINT /* The axis of its channels, or that its groups divide. */,
	group_size BIGINT /* The elements in a group. */,
	is_dynamic BOOLEAN NOT NULL /* True if its scales are worked out on each call. */,
	scale DOUBLE /* Its only or greatest scale; null if it is dynamic, or not in the files. */,
	min_scale DOUBLE /* Its least scale, likewise. */,
	zero_point BIGINT /* Its zero point, likewise; also null if several differ. */,
	element_count BIGINT /* How many numbers it holds; null if that varies. */,
	scales_id INTEGER /* The stored tensor of its scales, if it has one. */,
	zero_points_id INTEGER /* That of its zero points. */,
	CONSTRAINT pk_quantizer PRIMARY KEY (id),
	CONSTRAINT fk_quantizer_stage_id FOREIGN KEY(stage_id) REFERENCES stage (id) ON DELETE CASCADE,
	CONSTRAINT fk_quantizer_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE,
	CONSTRAINT fk_quantizer_value_id FOREIGN KEY(value_id) REFERENCES value (id) ON DELETE CASCADE,
	CONSTRAINT fk_quantizer_scales_id FOREIGN KEY(scales_id) REFERENCES value (id) ON DELETE SET NULL,
	CONSTRAINT fk_quantizer_zero_points_id FOREIGN KEY(zero_points_id) REFERENCES value (id) ON DELETE SET NULL
);
CREATE INDEX ix_quantizer_operator_id ON quantizer (operator_id) WHERE operator_id IS NOT NULL;
CREATE INDEX ix_quantizer_scales_id ON quantizer (scales_id) WHERE scales_id IS NOT NULL;
CREATE INDEX ix_quantizer_stage_id ON quantizer (stage_id);
CREATE INDEX ix_quantizer_value_id ON quantizer (value_id);
CREATE INDEX ix_quantizer_zero_points_id ON quantizer (zero_points_id) WHERE zero_points_id IS NOT NULL;
CREATE TABLE run_failure (
	id INTEGER NOT NULL /* The key. */,
	run_id INTEGER NOT NULL /* The run. */,
	position BIGINT NOT NULL /* Its place among the run's failures. */,
	kind TEXT NOT NULL /* What failed; see the view. */,
	failed_check TEXT /* The runtime's words for what was wrong, if it printed any. */,
	cause TEXT /* What that check was about, if it is a known one; see the view. */,
	error_code BIGINT /* The runtime's error code, such as 18 for 0x12. */,
	error_name TEXT /* That code's name, such as InvalidArgument. */,
	error_meaning TEXT /* That code's meaning, in words. */,
	logged_method TEXT /* The method, if the log names it. */,
	logged_instruction BIGINT /* The instruction's position, likewise. */,
	logged_op TEXT /* The kernel, likewise, such as aten::add.out. */,
	logged_op_index BIGINT /* A missing kernel's place among the method's kernels. */,
	logged_backend TEXT /* The backend, if the log names it. */,
	logged_input BIGINT /* The position of the input that was refused. */,
	logged_arena BIGINT /* The memory id, from 1, of an arena that was too small. */,
	logged_dtype TEXT /* The dtype that an input should have, or that a kernel lacks. */,
	logged_shape TEXT /* The fixed shape that a tensor should have, as a JSON list. */,
	requested_bytes BIGINT /* What was asked of a pool that was too small. */,
	available_bytes BIGINT /* What that pool could give. */,
	occurrences BIGINT NOT NULL /* How often the log shows it. */,
	log_line BIGINT /* The line of the log at which it first occurs, from 1. */,
	messages TEXT NOT NULL /* The runtime's messages of its first occurrence, one a line. */,
	failed_call TEXT /* Which of the run's calls failed, if `etdb run` made it. */,
	backend_library TEXT /* The CMake target that registers the logged backend. */,
	backend_option TEXT /* The CMake option that builds that target. */,
	fits_program BOOLEAN /* False if the log is of another build; null with no program. */,
	fit_note TEXT /* Why it does not fit the program, or is tied to no layer. */,
	failed_method_id INTEGER /* The method, if it is known and fits. */,
	failed_instruction_id INTEGER /* The instruction; the first, if several fit. */,
	fitting_instructions BIGINT /* How many instructions fit. */,
	failed_module TEXT /* That instruction's module; empty for the model itself. */,
	failed_source_id INTEGER /* Where it was called. */,
	program_needs TEXT /* What the program states of the input or the arena. */,
	CONSTRAINT pk_run_failure PRIMARY KEY (id),
	CONSTRAINT fk_run_failure_run_id FOREIGN KEY(run_id) REFERENCES run (id) ON DELETE CASCADE,
	CONSTRAINT fk_run_failure_failed_method_id FOREIGN KEY(failed_method_id) REFERENCES method (id) ON DELETE SET NULL,
	CONSTRAINT fk_run_failure_failed_instruction_id FOREIGN KEY(failed_instruction_id) REFERENCES instruction (id) ON DELETE SET NULL,
	CONSTRAINT fk_run_failure_failed_source_id FOREIGN KEY(failed_source_id) REFERENCES source (id) ON DELETE SET NULL
);
CREATE INDEX ix_run_failure_failed_instruction_id ON run_failure (failed_instruction_id) WHERE failed_instruction_id IS NOT NULL;
CREATE INDEX ix_run_failure_failed_method_id ON run_failure (failed_method_id) WHERE failed_method_id IS NOT NULL;
CREATE INDEX ix_run_failure_failed_source_id ON run_failure (failed_source_id) WHERE failed_source_id IS NOT NULL;
CREATE INDEX ix_run_failure_run_id ON run_failure (run_id);
CREATE TABLE tensor (
	id INTEGER NOT NULL /* The key. */,
	artifact_id INTEGER NOT NULL /* The file that it was read from. */,
	test_case_id INTEGER /* The test case, for a test value. */,
	value_id INTEGER /* The graph's value, for a weight. */,
	iteration_id INTEGER /* The iteration, for a value that a device logged. */,
	graph_id INTEGER /* The module's call that it was recorded at. */,
	operator_id INTEGER /* The operator that it was recorded at. */,
	name TEXT NOT NULL /* A weight's qualified name, method/case/role/position, or msprobe's name. */,
	kind TEXT NOT NULL /* input, expected_output, weight or logged; if recorded also parameter, output, gradient. */,
	position BIGINT /* Its place among the inputs or the outputs. */,
	dtype TEXT NOT NULL /* Such as float32; for a scalar int, float, bool or str. */,
	shape TEXT /* Its sizes as a JSON list; null for a scalar. */,
	literal TEXT /* A scalar, as text. */,
	min_value DOUBLE /* Its least finite element. */,
	max_value DOUBLE /* Its greatest finite element. */,
	mean_value DOUBLE /* The mean of its finite elements. */,
	l2_norm DOUBLE /* The Euclidean norm of its finite elements. */,
	nan_count BIGINT /* How many elements are NaN. */,
	infinity_count BIGINT /* How many elements are infinite. */,
	recorded_max DOUBLE /* The greatest of all its elements, as recorded. It may be infinite. */,
	recorded_min DOUBLE /* The least of all its elements, likewise. */,
	recorded_mean DOUBLE /* The mean of all its elements, likewise. */,
	recorded_norm DOUBLE /* The Euclidean norm of all its elements, likewise. */,
	recorded_nans TEXT /* Which of max, min, mean and norm are null for being NaN. */,
	requires_grad BOOLEAN /* Whether autograd tracked it, if that was recorded. */,
	checksum TEXT /* The checksum of its bytes that msprobe recorded. */,
	missing_reason TEXT /* Why it has no elements, although they were recorded. */,
	blob_id INTEGER /* Its elements, little-endian and in row-major order. */,
	CONSTRAINT pk_tensor PRIMARY KEY (id),
	CONSTRAINT fk_tensor_artifact_id FOREIGN KEY(artifact_id) REFERENCES artifact (id) ON DELETE CASCADE,
	CONSTRAINT fk_tensor_test_case_id FOREIGN KEY(test_case_id) REFERENCES test_case (id) ON DELETE CASCADE,
	CONSTRAINT fk_tensor_value_id FOREIGN KEY(value_id) REFERENCES value (id) ON DELETE CASCADE,
	CONSTRAINT fk_tensor_iteration_id FOREIGN KEY(iteration_id) REFERENCES iteration (id) ON DELETE CASCADE,
	CONSTRAINT fk_tensor_graph_id FOREIGN KEY(graph_id) REFERENCES graph (id) ON DELETE CASCADE,
	CONSTRAINT fk_tensor_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE,
	CONSTRAINT fk_tensor_blob_id FOREIGN KEY(blob_id) REFERENCES blob (id) ON DELETE SET NULL
);
CREATE INDEX ix_tensor_artifact_id ON tensor (artifact_id);
CREATE INDEX ix_tensor_blob_id ON tensor (blob_id) WHERE blob_id IS NOT NULL;
CREATE INDEX ix_tensor_graph_id ON tensor (graph_id) WHERE graph_id IS NOT NULL;
CREATE INDEX ix_tensor_iteration_id ON tensor (iteration_id) WHERE iteration_id IS NOT NULL;
CREATE INDEX ix_tensor_operator_id ON tensor (operator_id) WHERE operator_id IS NOT NULL;
CREATE INDEX ix_tensor_test_case_id ON tensor (test_case_id) WHERE test_case_id IS NOT NULL;
CREATE INDEX ix_tensor_value_id ON tensor (value_id) WHERE value_id IS NOT NULL;
CREATE TABLE event_operator (
	event_id INTEGER NOT NULL /* The event. */,
	operator_id INTEGER NOT NULL /* The operator. */,
	CONSTRAINT pk_event_operator PRIMARY KEY (event_id, operator_id),
	CONSTRAINT fk_event_operator_event_id FOREIGN KEY(event_id) REFERENCES event (id) ON DELETE CASCADE,
	CONSTRAINT fk_event_operator_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE INDEX ix_event_operator_operator_id ON event_operator (operator_id);
CREATE TABLE logged_value (
	tensor_id INTEGER NOT NULL /* Its type, shape and statistics. */,
	instruction_position BIGINT /* The instruction; null for an output of the method. */,
	pass_number BIGINT NOT NULL /* 0 for the instruction's first time in the iteration. */,
	position BIGINT NOT NULL /* Its place among what that call logged, with lists flattened. */,
	backend_event TEXT /* The backend's identifier, if the backend logged it. */,
	role TEXT /* input (of a delegate) or output; null if the files do not say. */,
	value_id INTEGER /* The graph's value that it is. */,
	operator_id INTEGER /* The operator that computed it. */,
	CONSTRAINT pk_logged_value PRIMARY KEY (tensor_id),
	CONSTRAINT fk_logged_value_tensor_id FOREIGN KEY(tensor_id) REFERENCES tensor (id) ON DELETE CASCADE,
	CONSTRAINT fk_logged_value_value_id FOREIGN KEY(value_id) REFERENCES value (id) ON DELETE SET NULL,
	CONSTRAINT fk_logged_value_operator_id FOREIGN KEY(operator_id) REFERENCES operator (id) ON DELETE SET NULL
)
 WITHOUT ROWID;
CREATE INDEX ix_logged_value_operator_id ON logged_value (operator_id);
CREATE INDEX ix_logged_value_value_id ON logged_value (value_id);
CREATE TABLE sample (
	event_id INTEGER NOT NULL /* The event. */,
	iteration_id INTEGER NOT NULL /* The iteration. */,
	pass_number BIGINT NOT NULL /* 0 for its first time in the iteration; a loop makes more. */,
	offset_ticks BIGINT NOT NULL /* When it began, after the iteration's start_ticks. */,
	duration_ticks BIGINT NOT NULL /* How long it took. */,
	CONSTRAINT pk_sample PRIMARY KEY (event_id, iteration_id, pass_number),
	CONSTRAINT fk_sample_event_id FOREIGN KEY(event_id) REFERENCES event (id) ON DELETE CASCADE,
	CONSTRAINT fk_sample_iteration_id FOREIGN KEY(iteration_id) REFERENCES iteration (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE TABLE sample_metadata (
	event_id INTEGER NOT NULL /* The sample's event. */,
	iteration_id INTEGER NOT NULL /* The sample's iteration. */,
	pass_number BIGINT NOT NULL /* The sample's pass. */,
	content BLOB /* The bytes, whose meaning is the backend's own. */,
	CONSTRAINT pk_sample_metadata PRIMARY KEY (event_id, iteration_id, pass_number),
	CONSTRAINT fk_sample_metadata_event_id FOREIGN KEY(event_id) REFERENCES event (id) ON DELETE CASCADE,
	CONSTRAINT fk_sample_metadata_iteration_id FOREIGN KEY(iteration_id) REFERENCES iteration (id) ON DELETE CASCADE
)
 WITHOUT ROWID;
CREATE INDEX ix_sample_metadata_iteration_id ON sample_metadata (iteration_id);
CREATE TABLE tensor_result (
	id INTEGER NOT NULL /* The key. */,
	node_result_id INTEGER NOT NULL /* Its node. */,
	name TEXT NOT NULL /* Its name in the target. */,
	reference_name TEXT /* Its partner's name. */,
	tensor_id INTEGER /* The target's tensor. */,
	kind TEXT NOT NULL /* input, parameter, output or gradient. */,
	verdict TEXT NOT NULL /* agrees, differs, not compared or unmatched. */,
	relative_l2_err DOUBLE /* The norm of t - r over that of r; from statistics, a lower bound. */,
	cosine DOUBLE /* The cosine of the angle between them. */,
	max_abs_err DOUBLE /* The largest size of t - r. */,
	max_relative_err DOUBLE /* The largest size of (t - r) / r. */,
	one_thousandth_ratio DOUBLE /* The fraction of elements with a relative error below 0.001. */,
	five_thousandths_ratio DOUBLE /* The fraction of elements with a relative error below 0.005. */,
	euclidean_distance DOUBLE /* The norm of t - r. */,
	mse DOUBLE /* The mean square of t - r. */,
	l1_distance DOUBLE /* The sum of the sizes of t - r. */,
	snr_db DOUBLE /* The power of r over that of t - r, in decibels; infinite if they are equal. */,
	max_diff DOUBLE /* t - r of their max. */,
	max_diff_relative DOUBLE /* The size of that, over r's; null if r is 0. */,
	min_diff DOUBLE /* t - r of their min. */,
	min_diff_relative DOUBLE /* The size of that, over r's; null if r is 0. */,
	mean_diff DOUBLE /* t - r of their mean. */,
	mean_diff_relative DOUBLE /* The size of that, over r's; null if r is 0. */,
	norm_diff DOUBLE /* t - r of their norm. */,
	norm_diff_relative DOUBLE /* The size of that, over r's; null if r is 0. */,
	note TEXT /* Why metrics are lacking. */,
	CONSTRAINT pk_tensor_result PRIMARY KEY (id),
	CONSTRAINT fk_tensor_result_node_result_id FOREIGN KEY(node_result_id) REFERENCES node_result (id) ON DELETE CASCADE,
	CONSTRAINT fk_tensor_result_tensor_id FOREIGN KEY(tensor_id) REFERENCES tensor (id) ON DELETE SET NULL
);
CREATE INDEX ix_tensor_result_node_result_id ON tensor_result (node_result_id);
CREATE INDEX ix_tensor_result_tensor_id ON tensor_result (tensor_id) WHERE tensor_id IS NOT NULL;
CREATE TABLE vela_layer (
	id INTEGER NOT NULL /* The key. */,
	partition_id INTEGER NOT NULL /* The partition. */,
	position BIGINT NOT NULL /* Its place in the schedule. */,
	name TEXT NOT NULL /* The tensor that it writes. */,
	source_op TEXT NOT NULL /* The TOSA operator that it was made from, in Vela's spelling. */,
	op TEXT NOT NULL /* What Vela made of that. */,
	event_id INTEGER /* Its event, which event_operator ties to operators. */,
	cycles BIGINT NOT NULL /* Its cycles. */,
	npu_cycles BIGINT NOT NULL /* The cycles of computing, which overlap memory access. */,
	sram_access_cycles BIGINT /* The cycles of access to SRAM. */,
	dram_access_cycles BIGINT /* The cycles of access to DRAM. */,
	on_chip_flash_access_cycles BIGINT /* The cycles of access to on-chip flash. */,
	off_chip_flash_access_cycles BIGINT /* The cycles of access to off-chip flash. */,
	mac_count BIGINT NOT NULL /* Its multiply-accumulate operations. */,
	staging_bytes BIGINT NOT NULL /* The fast memory that is in use while it runs. */,
	torch_fn TEXT /* The call that it came from, as in operator_text.torch_fn. */,
	module TEXT /* The module of that call. */,
	ancestor TEXT /* The nearest node that it was made from. */,
	weights TEXT /* The constants that its TOSA operator reads, spaced. */,
	note TEXT /* Which file would say more of where it came from. */,
	CONSTRAINT pk_vela_layer PRIMARY KEY (id),
	CONSTRAINT fk_vela_layer_partition_id FOREIGN KEY(partition_id) REFERENCES vela_partition (id) ON DELETE CASCADE,
	CONSTRAINT fk_vela_layer_event_id FOREIGN KEY(event_id) REFERENCES event (id) ON DELETE SET NULL
);
CREATE INDEX ix_vela_layer_event_id ON vela_layer (event_id) WHERE event_id IS NOT NULL;
CREATE INDEX ix_vela_layer_partition_id ON vela_layer (partition_id);
