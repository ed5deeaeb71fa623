-- The rows of `etdb counters`: the figures that each run reports which are not times of events.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    reported.method_name AS method,            -- The method that was running, if the files say.
    reported.name AS counter,                  -- Its name, as reported.
    reported.value,                            -- Its sum over the iterations; or else a level, such as a size.
    reported.unit,                             -- cycles, us, bytes, beats, count or the like.
    reported.value / nullif(reported.iteration_count, 0)
        AS per_iteration,                      -- Its mean for one iteration; null for a level.
    reported.iteration_count AS iterations,    -- The iterations that it is a sum over.
    reported.capacity,                         -- For the use of a pool, that pool's size.
    reported.instruction_position AS instruction, -- The delegate call, if it is of one.
    reported.origin,                           -- What reported it: console log, etdb run, or the backend's name.
    reported.meaning,                          -- What it counts, in words.
    reported.note,                             -- Why it should not be taken at face value.
    reported.is_main,                          -- True for those that sum up the run.
    reported.position,                         -- Its place among the run's counters of that origin.
    reported.run_id,                           -- The run's row.
    run.model_id                               -- The model's row.
FROM run_counter AS reported
JOIN run ON run.id = reported.run_id
JOIN model ON model.id = run.model_id
