-- The rows of `etdb latency`, for every run and grouping. Choose one grouping with grouped_by.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    summary.method_name AS method,             -- The method.
    summary.grouped_by,                        -- The grouping, as given to --by.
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
    summary.share_pct,                         -- Its part of the method's time.
    summary.run_id                             -- The run's row, to join with tag.
FROM summary
JOIN run ON run.id = summary.run_id
JOIN model ON model.id = run.model_id
