-- The stored statistics of every run, over all its iterations. Choose one grouping with grouped_by.
-- Eight are those of `etdb latency --by`: op_type, instruction, operator, module, source, backend,
-- method and event. Three are those of `etdb graph`: module_total (a module with all that it calls),
-- op_call (one call of an op) and module_call (one call of a module class). None is by iteration.
-- It pools an LLM's prefill and decode; phase_latency keeps them apart.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    summary.method_name AS method,             -- The method.
    summary.grouped_by,                        -- One of the eleven groupings above.
    summary.name,                              -- The row's name within that grouping.
    summary.instruction_position AS instruction,  -- The instruction, by instruction and by event.
    summary.sample_count,                      -- The iterations behind it; by event, the samples.
    summary.coldstart_ms,                      -- The first.
    summary.mean_ms,                           -- The mean.
    summary.min_ms,                            -- The least.
    summary.p10_ms,                            -- The 10th percentile.
    summary.p50_ms,                            -- The median.
    summary.p90_ms,                            -- The 90th percentile.
    summary.max_ms,                            -- The greatest.
    summary.share_pct,                         -- Its mean over the method's.
    summary.run_id,                            -- The run's row, to join with tag.
    summary.coldstart_cycles,                  -- The first, in cycles whose rate is not known.
    summary.mean_cycles,                       -- The mean, in cycles whose rate is not known.
    summary.min_cycles,                        -- The least, in cycles whose rate is not known.
    summary.p10_cycles,                        -- The 10th percentile, in cycles whose rate is not known.
    summary.p50_cycles,                        -- The median, in cycles whose rate is not known.
    summary.p90_cycles,                        -- The 90th percentile, in cycles whose rate is not known.
    summary.max_cycles,                        -- The greatest, in cycles whose rate is not known.
    CASE WHEN summary.share_pct IS NOT NULL THEN
        100 * coalesce(summary.p50_ms, summary.p50_cycles) / nullif((
            SELECT coalesce(whole.p50_ms, whole.p50_cycles) FROM summary AS whole
            WHERE whole.run_id = summary.run_id AND whole.grouped_by = 'method'
                AND whole.method_name = summary.method_name
        ), 0)
    END AS typical_share_pct,                  -- Its median over the method's.
    CASE WHEN summary.grouped_by = 'module' THEN (
        SELECT total.p50_ms FROM summary AS total
        WHERE total.run_id = summary.run_id AND total.grouped_by = 'module_total'
            AND total.method_name = summary.method_name AND total.name = summary.name
    ) END AS total_p50_ms,                     -- By module: with its submodules, if all their time is known.
    CASE WHEN summary.grouped_by = 'module' THEN (
        SELECT total.p50_cycles FROM summary AS total
        WHERE total.run_id = summary.run_id AND total.grouped_by = 'module_total'
            AND total.method_name = summary.method_name AND total.name = summary.name
    ) END AS total_p50_cycles,                 -- The same, in cycles whose rate is not known.
    summary.has_estimates                      -- True if a backend estimated some of its time, as Core ML does.
FROM summary
JOIN run ON run.id = summary.run_id
JOIN model ON model.id = run.model_id
