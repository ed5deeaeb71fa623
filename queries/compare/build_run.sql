-- The figures of `etdb compare`: a row for each method and phase of each run, and one for a run that
-- timed nothing or a build with no run. The standings and relative errors need the samples and
-- tensors, which SQL cannot read; max_abs_err is what `etdb run` found.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run; null if the model has none.
    timed.method_name AS method,               -- The method; null if the run timed none.
    timed.phase,                               -- prefill or decode, in an LLM's run.
    timed.p50_ms,                              -- The median of one call, over all iterations.
    timed.p50_cycles,                          -- The same, in cycles whose rate is not known.
    run.is_estimated,                          -- True if the time is a compiler's estimate.
    (SELECT bytes FROM build WHERE model_id = model.id)
        AS bytes,                              -- The size of its program and .ptd files.
    (SELECT CAST(sum(bytes) AS BIGINT) FROM memory_part WHERE model_id = model.id)
        AS ram_bytes,                          -- The RAM of all its methods, as in memory_part.
    EXISTS (SELECT 1 FROM memory_part WHERE model_id = model.id AND basis = 'unknown')
        AS is_ram_lower_bound,                 -- True if a part of the RAM is unknown.
    (SELECT delegated_pct FROM build WHERE model_id = model.id)
        AS delegated_pct,                      -- The share of all its nodes that is delegated.
    (SELECT max(max_abs_err) FROM test_result WHERE run_id = run.id)
        AS max_abs_err,                        -- The run's largest difference from an expected output.
    EXISTS (SELECT 1 FROM run_failure WHERE run_id = run.id)
        OR EXISTS (SELECT 1 FROM test_result WHERE run_id = run.id AND verdict = 'failed')
        AS has_failed,                         -- True if the run failed, or failed a test case.
    run.id AS run_id,                          -- The run's row, to join with tag.
    model.id AS model_id                       -- The model's row.
FROM model
LEFT JOIN run ON run.model_id = model.id
LEFT JOIN (
    SELECT run_id, method_name, CAST(NULL AS TEXT) AS phase, p50_ms, p50_cycles FROM summary
    WHERE grouped_by = 'method'
        AND NOT EXISTS (SELECT 1 FROM phase_summary WHERE run_id = summary.run_id)
    UNION ALL
    SELECT run_id, method_name, phase, p50_ms, p50_cycles FROM phase_summary
    WHERE grouped_by = 'method'
) AS timed ON timed.run_id = run.id
