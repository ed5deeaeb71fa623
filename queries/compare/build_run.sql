-- The figures of `etdb compare`: a row for each method and phase of each run, and one for a run that
-- timed nothing or a build with no run. The standings and relative errors need the samples and
-- tensors, which SQL cannot read; max_abs_err is what `etdb run` found.
SELECT
    build.model,                               -- The model.
    run.name AS run,                           -- The run; null if the model has none.
    coalesce(phased.method_name, whole.method_name)
        AS method,                             -- The method; null if the run timed none.
    phased.phase,                              -- prefill or decode, in an LLM's run.
    coalesce(phased.p50_ms, whole.p50_ms)
        AS p50_ms,                             -- The median of one call, over all iterations.
    coalesce(phased.p50_cycles, whole.p50_cycles)
        AS p50_cycles,                         -- The same, in cycles whose rate is not known.
    run.is_estimated,                          -- True if the time is a compiler's estimate.
    build.bytes,                               -- The size of its program and .ptd files.
    (
        -- This repeats the rule of memory_part, as SQLite would compute that view for every model.
        SELECT CAST(CASE WHEN peak - parts > 1000000 THEN peak ELSE parts END AS BIGINT) FROM (
            SELECT sum(size_bytes) AS parts, (
                SELECT max(value) FROM run AS measured JOIN run_counter ON run_id = measured.id
                WHERE measured.model_id = build.model_id
                    AND origin = 'etdb run' AND run_counter.name = 'peak_ram'
            ) AS peak
            FROM program JOIN ram_part ON program_id = program.id
            WHERE program.model_id = build.model_id AND method_id IS NULL
        ) AS ram
    ) AS ram_bytes,                            -- The RAM of all its methods, as in memory_part.
    EXISTS (
        SELECT 1 FROM program JOIN ram_part ON program_id = program.id
        WHERE program.model_id = build.model_id AND method_id IS NULL AND basis = 'unknown'
    ) AS is_ram_lower_bound,                   -- True if a part of the RAM is unknown.
    build.delegated_pct,                       -- The share of all its nodes that is delegated.
    (SELECT max(max_abs_err) FROM test_result WHERE run_id = run.id)
        AS max_abs_err,                        -- The run's largest difference from an expected output.
    EXISTS (SELECT 1 FROM run_failure WHERE run_id = run.id)
        OR EXISTS (SELECT 1 FROM test_result WHERE run_id = run.id AND verdict = 'failed')
        AS has_failed,                         -- True if the run failed, or failed a test case.
    run.id AS run_id,                          -- The run's row, to join with tag.
    build.model_id                             -- The model's row.
FROM build
LEFT JOIN run ON run.model_id = build.model_id
LEFT JOIN phase_summary AS phased ON phased.run_id = run.id AND phased.grouped_by = 'method'
LEFT JOIN summary AS whole ON whole.run_id = run.id AND whole.grouped_by = 'method'
    AND NOT EXISTS (SELECT 1 FROM phase_summary WHERE run_id = run.id)
