-- The means of `etdb latency --by module --fold`, for every run, and by phase where it has phases.
-- It has no median, since that of a sum needs the samples: the command gives it.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    coalesce(split.method_name, whole.method_name) AS method,  -- The method.
    split.phase,                               -- prefill or decode; null if the calls are in no phase.
    coalesce(module.folded_path, split.name, whole.name)
        AS module,                             -- Such as layers.*.mlp, or what else took the time.
    count(*) AS instances,                     -- The modules whose own time it adds up.
    max(coalesce(split.sample_count, whole.sample_count)) AS iterations,  -- The iterations behind it.
    sum(coalesce(split.mean_ms, whole.mean_ms)) AS mean_ms,  -- The mean of all its instances together.
    sum(coalesce(split.share_pct, whole.share_pct)) AS share_pct,  -- That over the method's mean.
    sum(coalesce(split.mean_cycles, whole.mean_cycles))
        AS mean_cycles,                        -- The mean, in cycles whose rate is not known.
    run.id AS run_id,                          -- The run's row.
    model.id AS model_id,                      -- The model's row.
    count(CASE WHEN coalesce(split.has_estimates, whole.has_estimates) THEN 1 END) > 0
        AS has_estimates                       -- True if a backend estimated some of its time, as Core ML does.
FROM model
JOIN run ON run.model_id = model.id
LEFT JOIN phase_summary AS split ON split.run_id = run.id AND split.grouped_by = 'module'
LEFT JOIN summary AS whole ON whole.run_id = CASE WHEN split.id IS NULL THEN run.id END
    AND whole.grouped_by = 'module'
LEFT JOIN module ON module.model_id = model.id AND module.path = coalesce(split.name, whole.name)
WHERE coalesce(split.id, whole.id) IS NOT NULL
GROUP BY model.id, model.name, run.id, run.name, coalesce(split.method_name, whole.method_name),
    split.phase, coalesce(module.folded_path, split.name, whole.name)
