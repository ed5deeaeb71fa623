-- The work and the rates of each operator that a run timed on its own; an LLM's phases each have a
-- row. A rate is as coarse as its time, so leave out times of a few steps of the timer.
SELECT
    timed.model,                               -- The model.
    run.name AS run,                           -- The run.
    counted.method,                            -- The method.
    timed.phase,                               -- prefill or decode; null for calls that are in no phase.
    counted.operator,                          -- The operator's name.
    counted.op,                                -- What it calls, such as aten.linear.default.
    counted.module,                            -- Its innermost module.
    counted.backend,                           -- The backend that ran it, or CPU.
    counted.precision,                         -- What it computes in, such as float32 or int8.
    coalesce(sized.flops, counted.flops) AS flops,  -- As in operator_work, in the median call.
    coalesce(sized.other_flops, counted.other_flops) AS other_flops,  -- Likewise.
    coalesce(sized.moved_bytes, counted.bytes) AS bytes,  -- Likewise.
    CASE WHEN sized.id IS NULL THEN counted.basis ELSE 'run' END
        AS basis,                              -- As in operator_work; or run, if the run gave its sizes.
    sized.sizes,                               -- Those sizes, in words.
    timed.sample_count AS iterations,          -- The iterations behind the times.
    timed.p10_ms,                              -- The 10th percentile.
    timed.p50_ms,                              -- The median.
    nullif(coalesce(sized.flops, CASE WHEN counted.basis = 'fixed' THEN counted.flops END), 0)
        / nullif(timed.p50_ms, 0) / 1e6 AS gflops_per_s,  -- Null unless basis is fixed or run.
    nullif(coalesce(sized.moved_bytes, CASE WHEN counted.basis = 'fixed' THEN counted.bytes END), 0)
        / nullif(timed.p50_ms, 0) / 1e6 AS gb_per_s,  -- Likewise.
    timed.p10_cycles,                          -- The 10th percentile, in cycles whose rate is not known.
    timed.p50_cycles,                          -- The median, likewise.
    coalesce(run.is_estimated, FALSE) OR coalesce(timed.has_estimates, FALSE)
        AS has_estimates,                      -- True if a compiler or a backend estimated its time.
    counted.operator_id,                       -- Its row in operator.
    timed.run_id,                              -- The run's row, to join with tag.
    timed.model_id                             -- The model's row.
FROM (
    SELECT model.name AS model, model.id AS model_id, run_id, phase, operator_id, sample_count,
        p10_ms, p50_ms, p10_cycles, p50_cycles, has_estimates
    FROM model JOIN run ON run.model_id = model.id JOIN phase_summary ON run_id = run.id
    WHERE grouped_by = 'operator'
    UNION ALL
    SELECT model.name, model.id, run_id, NULL, operator_id, sample_count,
        p10_ms, p50_ms, p10_cycles, p50_cycles, has_estimates
    FROM model JOIN run ON run.model_id = model.id JOIN summary ON run_id = run.id
    WHERE grouped_by = 'operator'
        AND NOT EXISTS (SELECT 1 FROM phase_summary WHERE run_id = summary.run_id)
) AS timed
JOIN run ON run.id = timed.run_id
JOIN operator_work AS counted ON counted.operator_id = timed.operator_id
-- Without the + 0, SQLite goes through all the run's rows for each operator.
LEFT JOIN run_work AS sized ON sized.operator_id = timed.operator_id AND sized.run_id + 0 = run.id
    AND coalesce(sized.phase, '') = coalesce(timed.phase, '')
WHERE timed.sample_count > 0
