-- The rows of `etdb latency` for a run that has phases: like the view latency, but each phase has
-- its own rows, and a warm-up pass is left out. Choose one grouping with grouped_by.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    own.method_name AS method,                 -- The method.
    own.phase,                                 -- prefill or decode; null for the calls that are in no phase.
    own.grouped_by,                            -- As in the view latency.
    own.name,                                  -- The row's name within that grouping.
    own.instruction_position AS instruction,   -- The instruction, by instruction and by event.
    own.sample_count,                          -- The iterations behind it; by event, the samples.
    own.coldstart_ms,                          -- The first; null in a prefill.
    own.mean_ms,                               -- The mean.
    own.min_ms,                                -- The least.
    own.p10_ms,                                -- The 10th percentile.
    own.p50_ms,                                -- The median: of one call, so not of a prompt that took several.
    own.p90_ms,                                -- The 90th percentile.
    own.max_ms,                                -- The greatest.
    own.share_pct,                             -- Its mean over that of the method in this phase.
    CASE WHEN own.share_pct IS NOT NULL THEN
        100 * coalesce(own.p50_ms, own.p50_cycles) / nullif((
            SELECT coalesce(whole.p50_ms, whole.p50_cycles) FROM phase_summary AS whole
            WHERE whole.run_id = own.run_id AND whole.grouped_by = 'method'
                AND whole.method_name = own.method_name
                AND coalesce(whole.phase, '') = coalesce(own.phase, '')
        ), 0)
    END AS typical_share_pct,                  -- Its median over that of the method in this phase.
    total.p50_ms AS total_p50_ms,              -- By module: with its submodules, if all their time is known.
    own.coldstart_cycles,                      -- The first, in cycles whose rate is not known.
    own.mean_cycles,                           -- The mean, in cycles whose rate is not known.
    own.min_cycles,                            -- The least, in cycles whose rate is not known.
    own.p10_cycles,                            -- The 10th percentile, in cycles whose rate is not known.
    own.p50_cycles,                            -- The median, in cycles whose rate is not known.
    own.p90_cycles,                            -- The 90th percentile, in cycles whose rate is not known.
    own.max_cycles,                            -- The greatest, in cycles whose rate is not known.
    total.p50_cycles AS total_p50_cycles,      -- As total_p50_ms, in cycles whose rate is not known.
    own.operator_id,                           -- By operator, its row in operator, to join with fallback.
    own.run_id,                                -- The run's row, to join with tag.
    own.has_estimates                          -- True if a backend estimated some of its time, as Core ML does.
FROM phase_summary AS own
JOIN run ON run.id = own.run_id
JOIN model ON model.id = run.model_id
LEFT JOIN phase_summary AS total ON own.grouped_by = 'module' AND total.run_id = own.run_id
    AND total.grouped_by = 'module_total' AND total.method_name = own.method_name
    AND total.name = own.name AND coalesce(total.phase, '') = coalesce(own.phase, '')
