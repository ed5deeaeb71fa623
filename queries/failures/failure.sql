-- Each failure of each run, from a device's log or from `etdb run`. It has a module and a source
-- only where the log fits the stored program.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    failed.kind,                               -- kernel, delegate, delegate_init, missing_operator, missing_backend, excluded_dtype, pool, input, program, data_file, abort, error, crash, timeout or out_of_memory.
    failed.cause,                              -- What the check was about, such as index, dtype, rank, static_shape, bound, dim_order or temp_pool.
    coalesce(method.name, failed.logged_method)
        AS method,                             -- The method, if the log or the program tells.
    coalesce(failed.logged_instruction, instruction.position)
        AS instruction,                        -- The instruction's position.
    coalesce(instruction.kernel, failed.logged_op)
        AS op,                                 -- The kernel, such as aten::add.out.
    coalesce(failed.logged_backend, delegate.backend)
        AS backend,                            -- The backend.
    CASE WHEN failed.failed_module = '' THEN '(top level)' ELSE failed.failed_module END
        AS module,                             -- The instruction's module.
    source.file || ':' || source.line AS source,  -- Where it was called.
    source.code,                               -- The text of that line.
    failed.failed_check,                       -- The runtime's words for what was wrong.
    failed.error_code,                         -- The runtime's error code, such as 18 for 0x12.
    failed.error_name,                         -- Its name, such as InvalidArgument.
    failed.error_meaning,                      -- Its meaning, in words.
    failed.logged_input AS input_position,     -- The input that was refused.
    failed.logged_dtype AS dtype,              -- The dtype that an input should have, or that a kernel lacks.
    failed.requested_bytes,                    -- What was asked of a pool that was too small.
    failed.available_bytes,                    -- What that pool could give.
    failed.program_needs,                      -- What the program states of the input or the arena.
    failed.fitting_instructions,               -- How many instructions fit, as all that call a missing kernel do.
    NOT failed.fits_program AS is_other_build, -- True if the log does not fit the program; null with no program.
    failed.fit_note,                           -- Why it does not fit, or is tied to no layer.
    failed.occurrences,                        -- How often the log shows it.
    failed.log_line,                           -- The line of the log at which it first occurs.
    failed.messages,                           -- The runtime's messages, one a line.
    failed.failed_call,                        -- Which of the run's calls failed, if `etdb run` made it.
    failed.backend_library,                    -- The CMake target that registers a backend which the log names.
    failed.backend_option,                     -- The CMake option that builds that target.
    failed.position,                           -- Its place among the run's failures.
    failed.run_id,                             -- The run's row.
    run.model_id                               -- The model's row.
FROM run_failure AS failed
JOIN run ON run.id = failed.run_id
JOIN model ON model.id = run.model_id
LEFT JOIN method ON method.id = failed.failed_method_id
LEFT JOIN instruction ON instruction.id = failed.failed_instruction_id
LEFT JOIN delegate ON delegate.id = instruction.delegate_id
LEFT JOIN source ON source.id = failed.failed_source_id
