-- Each operator's time in one iteration, for every run. Rows in parentheses are time that belongs
-- to no operator; with them, mean_ms adds up to the method's mean. It pools an LLM's prefill and
-- decode; phase_latency keeps them apart.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    summary.method_name AS method,             -- The method.
    summary.name AS operator,                  -- The operator's name, or what else took the time.
    coalesce(operator.wrapped_op, operator.op) AS op,  -- What it calls, such as aten.add.Tensor.
    operator.module,                           -- Its innermost module.
    source.file || ':' || source.line AS source,  -- Where it was called.
    CASE WHEN NOT operator.is_delegated THEN 'CPU' ELSE operator.backend END
        AS backend,                            -- The backend that ran it, or CPU.
    summary.sample_count AS iterations,        -- The iterations behind the statistics.
    summary.coldstart_ms,                      -- In the first iteration.
    summary.mean_ms,                           -- The mean.
    summary.min_ms,                            -- The least.
    summary.p10_ms,                            -- The 10th percentile.
    summary.p50_ms,                            -- The median.
    summary.p90_ms,                            -- The 90th percentile.
    summary.max_ms,                            -- The greatest.
    summary.share_pct,                         -- Its mean over the method's.
    summary.operator_id,                       -- Its row in operator.
    CASE WHEN summary.share_pct IS NOT NULL THEN
        100 * coalesce(summary.p50_ms, summary.p50_cycles) / nullif((
            SELECT coalesce(whole.p50_ms, whole.p50_cycles) FROM summary AS whole
            WHERE whole.run_id = summary.run_id AND whole.grouped_by = 'method'
                AND whole.method_name = summary.method_name
        ), 0)
    END AS typical_share_pct,                  -- Its median over the method's.
    operator.precision,                        -- What it computes in, such as float32 or int8.
    summary.has_estimates                      -- True if a backend estimated some of its time, as Core ML does.
FROM summary
JOIN run ON run.id = summary.run_id
JOIN model ON model.id = run.model_id
LEFT JOIN operator ON operator.id = summary.operator_id
LEFT JOIN source ON source.id = operator.source_id
WHERE summary.grouped_by = 'operator'
