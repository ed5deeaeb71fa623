-- The means of `etdb latency --by module --fold`, for every run, and by phase where it has phases.
-- It has no median, since that of a sum needs the samples: the command gives it.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    own.method_name AS method,                 -- The method.
    own.phase,                                 -- prefill or decode; null if the calls are in no phase.
    coalesce(module.folded_path, own.name) AS module,  -- Such as layers.*.mlp, or what else took the time.
    count(*) AS instances,                     -- The modules whose own time it adds up.
    max(own.sample_count) AS iterations,       -- The iterations behind it.
    sum(own.mean_ms) AS mean_ms,               -- The mean of all its instances together.
    sum(own.share_pct) AS share_pct,           -- That over the method's mean.
    sum(own.mean_cycles) AS mean_cycles,       -- The mean, in cycles whose rate is not known.
    run.id AS run_id,                          -- The run's row.
    model.id AS model_id                       -- The model's row.
FROM (
    SELECT run_id, method_name, phase, name, sample_count, mean_ms, mean_cycles, share_pct
    FROM phase_summary WHERE grouped_by = 'module'
    UNION ALL
    SELECT run_id, method_name, NULL, name, sample_count, mean_ms, mean_cycles, share_pct
    FROM summary
    WHERE grouped_by = 'module' AND NOT EXISTS (SELECT 1 FROM phase_summary WHERE run_id = summary.run_id)
) AS own
JOIN run ON run.id = own.run_id
JOIN model ON model.id = run.model_id
LEFT JOIN module ON module.model_id = model.id AND module.path = own.name
GROUP BY model.id, model.name, run.id, run.name, own.method_name, own.phase,
    coalesce(module.folded_path, own.name)
